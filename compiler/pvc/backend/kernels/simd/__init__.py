"""Kernels for application processors. An instruction set supplies only its `simd.c`."""
