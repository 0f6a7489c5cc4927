/* For a board whose script has set VECTORS and RAM. All but the vectors lie in 16 MiB of RAM. */
ENTRY(_start)
SECTIONS {
    .vectors VECTORS : { KEEP(*(.vectors)) }
    .text RAM : { *(.text .text.*) }
    .ARM.exidx : { *(.ARM.exidx*) }
    .rodata : { *(.rodata .rodata.*) }
    .data : { *(.data .data.*) }
    .bss : { *(.bss .bss.* COMMON) }
    ASSERT(. <= RAM + 15M, "the model does not fit the emulated board's 15 MiB")
}
__stack_top = RAM + 16M;
