"""AVX2, for x86 computers, with VNNI where the compiler has it."""

from pvc.backend.kernels.kernel_set import KernelSet
from pvc.backend.kernels.simd.kernels import SimdKernels

KERNELS: KernelSet = SimdKernels("avx2")
