"""A kernel set made of the 16-bit drivers and one instruction set's routines."""

from collections.abc import Iterator
from dataclasses import dataclass

from pvc.backend.core import Core
from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.convolution import FEW_CHANNELS, Convolution, StreamedDense
from pvc.backend.kernels.int16.dense import streamed_kernel
from pvc.backend.kernels.int16.depthwise import depthwise_kernel
from pvc.backend.kernels.int16.gemm import gemm_kernels
from pvc.backend.kernels.int16.instruction_set import InstructionSet
from pvc.backend.kernels.int16.sliding import sliding_kernel
from pvc.backend.kernels.int16.winograd import winograd_kernels
from pvc.backend.kernels.int16.winograd4 import winograd4_kernels
from pvc.backend.kernels.layer import Kernel, Operation
from pvc.backend.kernels.matmul import MatrixProduct, matmul_kernels


@dataclass(frozen=True)
class Int16Kernels:
    isa: InstructionSet

    def kernels(self, operation: Operation, core: Core) -> Iterator[Kernel]:
        match operation:
            case Convolution(conv=conv) if kernel := (
                sliding_kernel(conv, self.isa) or depthwise_kernel(conv, self.isa)
            ):
                yield kernel
            case Convolution(conv=conv) if not _is_wide_depthwise(conv):
                for equivalent in operation.equivalents():
                    yield from gemm_kernels(equivalent, self.isa)
                    yield from winograd_kernels(equivalent, self.isa)
                    yield from winograd4_kernels(equivalent, self.isa)
            case StreamedDense():
                yield streamed_kernel(operation, self.isa)
            case MatrixProduct():
                yield from matmul_kernels(operation)


def _is_wide_depthwise(conv: Conv) -> bool:
    """A matrix product for each of its channels would be slower than C."""
    return conv.depthwise and conv.channels >= FEW_CHANNELS
