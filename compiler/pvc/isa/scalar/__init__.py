"""Convolutions in plain C for cores with no vector or DSP unit: RISC-V and the Cortex-M0+."""

from collections.abc import Iterable

from pvc.backend.core import Core
from pvc.backend.kernels.convolution import FEW_CHANNELS, Convolution
from pvc.backend.kernels.kernel_set import KernelSet
from pvc.backend.kernels.layer import Kernel, Operation

from .depthwise import depthwise
from .gemm import gemms


class ScalarKernels:
    def kernels(self, operation: Operation, core: Core) -> Iterable[Kernel]:
        if not isinstance(operation, Convolution):
            return []
        conv = operation.conv
        if conv.depthwise and conv.positions == 1:
            return [depthwise(conv)]
        if conv.depthwise and conv.channels >= FEW_CHANNELS:
            return []
        return [kernel for same in operation.equivalents() for kernel in gemms(same)]


KERNELS: KernelSet = ScalarKernels()
