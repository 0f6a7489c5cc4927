"""The kernel set of an instruction set that supplies the operations in simd_plain.c."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from pvc.backend.core import Core
from pvc.backend.kernels.convolution import Convolution
from pvc.backend.kernels.elementwise import Binary, Lookup
from pvc.backend.kernels.layer import Kernel, Operation
from pvc.backend.kernels.movement import Rearrangement, Resample
from pvc.backend.kernels.pooling import Pool, Reduction
from pvc.backend.kernels.simd import elementwise, movement, pooling
from pvc.backend.kernels.simd.convolution import Depthwise, Gemm
from pvc.backend.kernels.simd.library import simd_sets


@dataclass(frozen=True)
class SimdKernels:
    """Of a core's SIMD sets, the first prices the kernels, and the source also runs on the rest."""

    name: str

    def kernels(self, operation: Operation, core: Core) -> Iterable[Kernel]:
        """They are decisive, as what plain C costs depends on whether a compiler vectorises it."""
        if simd_sets(core)[0] != self.name:
            return []
        return [replace(kernel, decisive=True) for kernel in _kernels(operation)]


def _kernels(operation: Operation) -> Iterable[Kernel]:
    match operation:
        case Convolution() if operation.conv.depthwise:
            return Depthwise(operation.conv).kernels()
        case Convolution():
            return [one for same in operation.equivalents() for one in Gemm(same).kernels()]
        case Lookup():
            return elementwise.lookups(operation)
        case Binary():
            return elementwise.binaries(operation)
        case Pool():
            return pooling.pools(operation)
        case Reduction():
            return pooling.means(operation)
        case Rearrangement():
            return movement.rearrangements(operation)
        case Resample():
            return movement.resamplings(operation)
    return []
