VECTORS = 0;
RAM = 0x20000000;
INCLUDE cortex-m/sections.ld
