/* For a 1x1 convolution, whose input's bytes are its patches. */
KERNEL void multiply_direct(const Gemm *gemm) { multiply_all(gemm, 1, 1); }
