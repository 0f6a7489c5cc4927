VECTORS = 0;
RAM = 0x21000000;
INCLUDE cortex-m/sections.ld
