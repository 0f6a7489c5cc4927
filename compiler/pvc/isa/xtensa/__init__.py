"""The Xtensa's MAC16 unit, in zero-overhead loops."""

from pvc.backend.kernels.int16.kernels import Int16Kernels
from pvc.backend.kernels.kernel_set import KernelSet

from .packing import Mac16

KERNELS: KernelSet = Int16Kernels(Mac16())
