/* Runs a static ESP32-S3 program in user mode, since QEMU lacks the vector instructions.
 *
 *   interpreter [--meter] PROGRAM
 *
 * It knows the LX7's integer instructions, MAC16, and the vector instructions of instructions.tsv.
 * Anything else ends the run with SIGILL, a bad access with SIGSEGV, and a vector access that is
 * not aligned with SIGBUS. Each names the address.
 */
#include <elf.h>
#include <inttypes.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core.h"
#include "scalar.h"
#include "vector.h"
#include "meter.h"

_Noreturn static void run(u32 code, u32 code_bytes) {
    Instruction **decoded = calloc(code_bytes, sizeof *decoded);
    for (;; pc = next) {
        if (pc - code >= code_bytes) stop(SIGSEGV, "no code at", pc);
        if (!decoded[pc - code]) decoded[pc - code] = decode();
        const Instruction *in = decoded[pc - code];
        if (in->op == OP_entry && function_count) meter_entry();
        u32 w = in->word, r = w >> 12 & 15, s = w >> 8 & 15, t = w >> 4 & 15;
        next = pc + in->size, jumped = false;
        switch (in->op) {
#define CASE(name, pattern, action) case OP_##name: action; break;
            SCALARS(CASE)
        default: run_vector(in);
        }
        if (next == loop_end && loop_count && !jumped) loop_count--, next = loop_begin;
        if (innermost) meter_instruction(in);
    }
}

_Noreturn static void refuse(const char *why, const char *what) {
    fprintf(stderr, "%s%s\n", why, what);
    exit(2);
}

static void protect(u32 address, u32 bytes, int access) {
    mprotect(memory + (address & -PAGE), (size_t)bytes + address % PAGE, access);
}

int main(int argc, char **argv) {
    if (argc == 3 && !strcmp(argv[1], "--meter")) {
        if (!open_meter()) refuse("cannot read ", "meter.in");
    } else if (argc != 2) {
        refuse("usage: interpreter [--meter] PROGRAM", "");
    }
    const char *path = argv[argc - 1];
    FILE *file = fopen(path, "rb");
    Elf32_Ehdr head;
    if (!file || !fread(&head, sizeof head, 1, file) || memcmp(head.e_ident, ELFMAG, SELFMAG) ||
        head.e_machine != EM_XTENSA || head.e_type != ET_EXEC)
        refuse("not an Xtensa program: ", path);

    memory = mmap(NULL, 2ULL << 32, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) refuse("no room for the address space", "");
    Elf32_Phdr part, code = {0};
    for (int i = 0; i < head.e_phnum; i++) {
        fseek(file, head.e_phoff + i * head.e_phentsize, SEEK_SET);
        if (!fread(&part, sizeof part, 1, file)) refuse("cut short: ", path);
        if (part.p_type != PT_LOAD) continue;
        protect(part.p_vaddr, part.p_memsz, PROT_READ | PROT_WRITE);
        ssize_t got = pread(fileno(file), memory + part.p_vaddr, part.p_filesz, part.p_offset);
        if (got != part.p_filesz) refuse("cut short: ", path);
        if (!(part.p_flags & PF_W)) protect(part.p_vaddr, part.p_memsz, PROT_READ);
        if (part.p_flags & PF_X) code = part;
    }
    fclose(file);
    protect(STACK_TOP - STACK_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE);
    struct sigaction handler = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER};
    sigaction(SIGSEGV, &handler, NULL);

    /* Another task may have left anything in the vector unit. */
    memset(q, 0xA5, sizeof q), memset(qacc, 0xA5, 40), memset(accx, 0xA5, 5), *sar_byte = 5;
    a[1] = STACK_TOP - 64;
    store(a[1] - 12, 4, STACK_TOP);
    pc = head.e_entry;
    run(code.p_vaddr, code.p_memsz);
}
