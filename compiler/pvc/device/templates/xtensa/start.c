/* Starts main() under qemu-xtensa, with read and write. */
#include <stdint.h>

/* Linux on Xtensa takes the call's number in a2, and its arguments in a6, a3 and a4. */
#define SYSCALL(name, number) \
    ".balign 4; .global " #name "\n" #name ": entry a1, 32\n" \
    "mov a6, a2; movi a2, " #number "; syscall; retw\n"

__asm__(".text\n" SYSCALL(read, 12) SYSCALL(write, 13)
        ".global _start\n_start: call4 main; movi a2, 119; syscall\n");

uint32_t __stub_scratch[4]; /* where the multiply stubs park the registers that they borrow */
