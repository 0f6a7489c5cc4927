/* A QEMU plugin that meters calls: instructions, and on Xtensa an ESP32's stalls and cache misses.
 *
 * The file `meter.in` holds the address of the multiply stubs (0 turns the ESP32 model off), a
 * count, and that many functions' addresses. Each call of the first adds a line to `meter.out`:
 * its frames' bytes, its narrow loads from code, then for each function the calls, instructions,
 * stalls and misses, callees included.
 */
#include <inttypes.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The ESP32 model: assumptions, never compared with a board. docs/running.md gives them. */
enum { TAKEN = 3, LOAD_USE = 2, MAC16_LOAD_USE = 1, MULTIPLY_USE = 1, DIVIDE = 12 };
enum { LINE = 32, SETS = 512 };                    /* two ways: 32 KiB */
enum { RODATA = 0x01000000, RAM = 0x02000000 };    /* as in xtensa/link.ld; code lies below both */

/* Debian ships no header for the plugin interface. This part is the same in versions 1 and 2. */
int qemu_plugin_version = PLUGIN_VERSION;
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*)(uint64_t, void *tb));
void qemu_plugin_register_vcpu_tb_exec_cb(void *tb, void (*)(unsigned, void *), int, void *);
void qemu_plugin_register_vcpu_mem_cb(void *insn, void (*)(unsigned, uint32_t, uint64_t, void *),
                                      int flags, int directions, void *);
size_t qemu_plugin_tb_n_insns(void *tb);
void *qemu_plugin_tb_get_insn(void *tb, size_t index);
uint64_t qemu_plugin_insn_vaddr(void *insn);
size_t qemu_plugin_insn_size(void *insn);
char *qemu_plugin_insn_disas(void *insn);
unsigned qemu_plugin_mem_size_shift(uint32_t access);

/* Register sets (a0-a15 in bits 0-15, m0-m3 above) whose values are one and two cycles away. */
typedef struct { uint32_t one, two; } Pending;

typedef struct { uint64_t instructions, stalls, misses; } Counts;

typedef struct Function {
    uint32_t start, return_address;
    bool running;
    struct Function *caller;
    uint64_t calls;
    Counts at_entry, total;
} Function;

/* A straight run of instructions, priced once, when QEMU translates it. */
typedef struct {
    uint32_t start, last, end;
    uint32_t instructions, stalls, frame;
    uint32_t first_reads[2];
    Pending pending;
    bool jumps, returns;
    Function *function; /* the metered one that starts here */
} Block;

static FILE *out;
static uint32_t stubs, function_count;
static Function *functions, *innermost;
static const Block *previous;
static Counts now;
static uint64_t narrow_code_loads;
static uint32_t cache[SETS][2], stack_at[256], stack;
static uint8_t depth;

static void touch_flash(uint32_t line) {
    uint32_t *set = cache[line % SETS]; /* most recently used first */
    if (set[0] == line) return;
    now.misses += set[1] != line;
    set[1] = set[0];
    set[0] = line;
}

static void on_load(unsigned cpu, uint32_t access, uint64_t address, void *unused) {
    if (address >= RAM || !innermost) return;
    touch_flash(address / LINE);
    narrow_code_loads += address < RODATA && qemu_plugin_mem_size_shift(access) < 2;
}

static unsigned stall(Pending pending, uint32_t reads) {
    return pending.two & reads ? 2 : pending.one & reads ? 1 : 0;
}

static void model_esp32(const Block *block) {
    /* QEMU replays an instruction after it has spilled or refilled a register window. */
    if (block->start == previous->last && (block != previous || previous->returns)) {
        now.instructions--;
        if (previous->returns || previous->frame) return;
    } else if (previous->jumps && block->start != previous->end) {
        now.stalls += TAKEN;
    } else {
        unsigned wait = stall(previous->pending, block->first_reads[0]);
        now.stalls += wait ? wait : (previous->pending.two & block->first_reads[1]) != 0;
    }
    now.stalls += block->stalls;
    for (uint32_t line = block->start / LINE; line <= (block->end - 1) / LINE; line++)
        touch_flash(line);
    /* Painting misses the frames that only an interrupt would fill, so add them up as well. */
    if (block->frame) {
        uint32_t bytes = stack_at[depth] + block->frame;
        stack_at[++depth] = bytes;
        if (bytes > stack) stack = bytes;
    }
    depth -= block->returns;
}

static void report_and_reset(void) {
    fprintf(out, "%" PRIu32 " %" PRIu64, stack, narrow_code_loads);
    for (Function *f = functions; f < functions + function_count; f++) {
        fprintf(out, " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64, f->calls,
                f->total.instructions, f->total.stalls, f->total.misses);
        *f = (Function){.start = f->start};
    }
    fputc('\n', out);
    fflush(out);
    memset(cache, 0, sizeof cache);
    stack = depth = narrow_code_loads = 0;
}

static void enter(Function *function) {
    function->running = true;
    function->return_address = previous->end;
    function->caller = innermost;
    function->at_entry = now;
    function->calls++;
    innermost = function;
}

static void leave(Function *function) {
    function->running = false;
    function->total.instructions += now.instructions - function->at_entry.instructions;
    function->total.stalls += now.stalls - function->at_entry.stalls;
    function->total.misses += now.misses - function->at_entry.misses;
    innermost = function->caller;
    if (!innermost) report_and_reset();
}

static void on_block(unsigned cpu, void *data) {
    const Block *block = data;
    if (innermost && block->start == innermost->return_address) leave(innermost);
    if (block->function && !block->function->running && (innermost || block->function == functions))
        enter(block->function);
    if (innermost) {
        now.instructions += block->instructions;
        if (stubs) model_esp32(block);
    }
    previous = block;
}

/* Whether `text` starts with one of the space-separated `prefixes`. */
static bool starts(const char *text, const char *prefixes) {
    for (size_t n; (n = strcspn(prefixes, " ")); prefixes += n + (prefixes[n] == ' '))
        if (!strncmp(text, prefixes, n)) return true;
    return false;
}

static void price_xtensa(Block *block, void *insn) {
    char *text = qemu_plugin_insn_disas(insn); /* such as "l32i\ta4, a5, 0" */
    uint32_t first = 0, reads = 0, number = 0;
    bool is_first = true;
    for (char *at = text; (at = strpbrk(at, "\t ")); is_first = false) {
        char kind = *++at;
        if (kind == 'a' || kind == 'm')
            *(is_first ? &first : &reads) |= 1u << (atoi(at + 1) + (kind == 'm' ? 16 : 0));
        else
            number = strtoul(at, NULL, 0);
    }
    bool mac16_load = strstr(text, "ldinc") || strstr(text, "lddec");
    bool mac16 = starts(text, "mul.a mul.d mula. muls. umul.");
    bool load = starts(text, "l8ui l16 l32");
    bool high_multiply = starts(text, "j\t") && number >= stubs;
    block->jumps = starts(text, "b j call ret loopnez loopgtz") && !high_multiply;
    block->returns = starts(text, "retw");
    if (starts(text, "entry")) block->frame = number;
    if (starts(text, "s8i s16i s32 ssl ssr ssa b jx callx loop wsr") || (mac16 && !mac16_load))
        reads |= first;

    unsigned wait = stall(block->pending, reads);
    unsigned latency = load ? LOAD_USE : mac16_load ? MAC16_LOAD_USE
                     : starts(text, "mull mul16") ? MULTIPLY_USE : 0;
    block->pending.one = (wait ? 0 : block->pending.two) | (latency == 1 ? first : 0);
    block->pending.two = latency == 2 ? first : 0;
    block->stalls += wait + high_multiply * MULTIPLY_USE + starts(text, "quo rem") * DIVIDE;
    if (block->instructions < 2) block->first_reads[block->instructions] = reads;
    block->instructions += strcmp(text, "mov.n\ta0, a0") != 0; /* a stub's loop padding */
    if (load || mac16_load || starts(text, "lsi lsx"))
        qemu_plugin_register_vcpu_mem_cb(insn, on_load, 0, 3 /* either */, NULL);
    free(text);
}

static void on_translation(uint64_t id, void *tb) {
    uint32_t address = qemu_plugin_insn_vaddr(qemu_plugin_tb_get_insn(tb, 0));
    if (stubs && address >= stubs) return; /* the jump to a stub has been counted in its place */
    Block *block = calloc(1, sizeof *block);
    block->start = address;
    for (uint32_t i = 0; i < function_count; i++)
        if (functions[i].start == address) block->function = &functions[i];
    for (size_t i = 0; i < qemu_plugin_tb_n_insns(tb); i++) {
        void *insn = qemu_plugin_tb_get_insn(tb, i);
        block->last = qemu_plugin_insn_vaddr(insn);
        block->end = block->last + qemu_plugin_insn_size(insn);
        if (stubs) price_xtensa(block, insn);
        else block->instructions++;
    }
    qemu_plugin_register_vcpu_tb_exec_cb(tb, on_block, 0, block);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
    FILE *in = fopen("meter.in", "r");
    if (!in || fscanf(in, "%" SCNu32 "%" SCNu32, &stubs, &function_count) != 2) return 1;
    functions = calloc(function_count, sizeof *functions);
    for (uint32_t i = 0; i < function_count; i++)
        if (fscanf(in, "%" SCNu32, &functions[i].start) != 1) return 1;
    fclose(in);
    out = fopen("meter.out", "a");
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    return !out;
}
