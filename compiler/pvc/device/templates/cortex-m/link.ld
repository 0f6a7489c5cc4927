/* mps2-an500: 4 MiB at 0 for code, and 16 MiB at 0x60000000 for weights, arena and stack. */
ENTRY(_start)
MEMORY {
    CODE : ORIGIN = 0, LENGTH = 4M
    DATA : ORIGIN = 0x60000000, LENGTH = 15M
}
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text .text.*) } > CODE
    .ARM.exidx : { *(.ARM.exidx*) } > CODE
    .rodata : { *(.rodata .rodata.*) } > DATA
    .data : { *(.data .data.*) } > DATA
    .bss : { *(.bss .bss.* COMMON) } > DATA
}
__stack_top = 0x61000000;
