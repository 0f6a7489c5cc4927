"""Kernels for the ESP32-S3's vector unit, which Espressif calls PIE."""

from collections.abc import Iterator
from dataclasses import replace

from pvc.backend.core import Core
from pvc.backend.kernels.convolution import Convolution, StreamedDense
from pvc.backend.kernels.elementwise import Binary, Lookup
from pvc.backend.kernels.kernel_set import KernelSet
from pvc.backend.kernels.layer import Kernel, Operation
from pvc.backend.kernels.matmul import MatrixProduct, matmul_kernels
from pvc.backend.kernels.movement import Move, Rearrangement, Resample
from pvc.backend.kernels.pooling import Pool, Reduction

from . import convolution, dense, depthwise, elementwise, movement, pooling


def _convolutions(operation: Convolution) -> Iterator[Kernel]:
    if not operation.conv.depthwise:
        for equivalent in operation.equivalents():
            yield from convolution.kernels(equivalent)
    elif operation.conv.weights[0].size <= depthwise.MOST_TAPS:
        yield from depthwise.kernels(operation.conv)


class PieKernels:
    def kernels(self, operation: Operation, core: Core) -> Iterator[Kernel]:
        match operation:
            case Convolution(conv=conv):
                # Thin groups leave most lanes empty, so the scalar kernels may still win there.
                decisive = conv.depthwise or conv.groups == 1
                yield from (replace(one, decisive=decisive) for one in _convolutions(operation))
            case StreamedDense():
                yield dense.streamed(operation)
            case MatrixProduct():
                yield from matmul_kernels(operation)
            case Lookup():
                yield from elementwise.lookup(operation)
            case Binary():
                yield from elementwise.binary(operation)
            case Pool():
                yield from pooling.pool(operation)
            case Reduction():
                yield from pooling.reductions(operation)
            case Rearrangement():
                yield from movement.rearrangement(operation)
            case Move():
                yield from movement.move(operation)
            case Resample():
                yield from movement.resample(operation)


KERNELS: KernelSet = PieKernels()
