/* Starts main() under qemu-riscv32, with read and write. */

#define SYSCALL(name, number) ".global " #name "\n" #name ": li a7, " #number "; ecall; ret\n"

__asm__(".text\n" SYSCALL(read, 63) SYSCALL(write, 64)
        ".global _start\n_start: call main; li a7, 94; ecall\n");
