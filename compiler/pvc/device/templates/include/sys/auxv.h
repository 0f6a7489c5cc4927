/* The part of <sys/auxv.h> with which code for a 64-bit Raspberry Pi chooses its kernels. */
#pragma once

#define AT_HWCAP 16
#define HWCAP_ASIMDDP (1 << 20)

unsigned long getauxval(unsigned long key);
