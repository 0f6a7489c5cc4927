VECTORS = 0;
RAM = 0x60000000;
INCLUDE cortex-m/sections.ld
