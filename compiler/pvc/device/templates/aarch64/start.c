/* Starts main() under qemu-aarch64, with read, write and getauxval. */
#include <sys/auxv.h>

#define SYSCALL(name, number) ".global " #name "\n" #name ": mov x8, #" #number "; svc #0; ret\n"

__asm__(".text\n" SYSCALL(read, 63) SYSCALL(write, 64)
        ".global _start\n_start: mov x0, sp; bl begin; mov x8, #94; svc #0\n");

int main(void);
static const unsigned long *auxiliary;

/* The stack holds a count, the arguments and the environment, then pairs of key and value. */
int begin(const unsigned long *stack) {
    auxiliary = stack + stack[0] + 2;
    while (*auxiliary++) {}
    return main();
}

unsigned long getauxval(unsigned long key) {
    for (const unsigned long *pair = auxiliary; pair[0]; pair += 2)
        if (pair[0] == key) return pair[1];
    return 0;
}
