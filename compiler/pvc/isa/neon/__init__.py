"""NEON, for the Raspberry Pi and other Arm computers, with `sdot` where a core has it."""

from pvc.backend.kernels.kernel_set import KernelSet
from pvc.backend.kernels.simd.kernels import SimdKernels

KERNELS: KernelSet = SimdKernels("neon")
