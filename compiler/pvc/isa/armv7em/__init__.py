"""The DSP extension of Armv7E-M: two 16-bit products in one SMLAD."""

from pvc.backend.kernels.int16.kernels import Int16Kernels
from pvc.backend.kernels.kernel_set import KernelSet

from .packing import Dsp

KERNELS: KernelSet = Int16Kernels(Dsp())
