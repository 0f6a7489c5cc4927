"""Plain C for every operation and every core."""

from collections.abc import Iterable

from pvc.backend.core import Core
from pvc.backend.kernels.convolution import Convolution
from pvc.backend.kernels.elementwise import Binary, Lookup
from pvc.backend.kernels.kernel_set import KernelSet
from pvc.backend.kernels.layer import Kernel, Operation
from pvc.backend.kernels.matmul import MatrixProduct
from pvc.backend.kernels.movement import Copy, Move, Rearrangement, Resample
from pvc.backend.kernels.pooling import Pool, Reduction
from pvc.backend.kernels.rare import Pairwise, PickBest, VectorFunction
from pvc.backend.kernels.resize import Bilinear
from pvc.backend.kernels.softmax import Softmax

from . import convolution, elementwise, matmul, movement, pooling, rare


class PortableKernels:
    def kernels(self, operation: Operation, core: Core) -> Iterable[Kernel]:
        match operation:
            case Convolution():
                return convolution.kernels(operation)
            case MatrixProduct():
                return matmul.kernels(operation)
            case Pairwise():
                return [rare.pairwise(operation)]
            case VectorFunction():
                return [rare.vector_function(operation)]
            case PickBest():
                return [rare.pick_best(operation)]
            case Lookup():
                return [elementwise.lookup(operation)]
            case Binary():
                return [elementwise.binary(operation)]
            case Softmax():
                return [elementwise.softmax(operation)]
            case Pool():
                return [pooling.pool(operation)]
            case Reduction():
                return pooling.reductions(operation)
            case Rearrangement():
                return [movement.rearrangement(operation)]
            case Copy():
                return [movement.copy(operation)]
            case Move():
                return [movement.move(operation)]
            case Resample():
                return [movement.resample(operation)]
            case Bilinear():
                return [movement.bilinear(operation)]
        return []


KERNELS: KernelSet = PortableKernels()
