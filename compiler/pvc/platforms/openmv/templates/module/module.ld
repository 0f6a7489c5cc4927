/* A native module is one block of text, which the loader copies into the heap and then calls. */
ENTRY(entry)
SECTIONS {
    .text BASE : {
        KEEP(*(.entry))
        *(.text .text.* .rodata .rodata.* .data .data.* .bss .bss.* COMMON)
        . = ALIGN(4);
    }
    /DISCARD/ : { *(.ARM.exidx* .ARM.extab*) }
}
