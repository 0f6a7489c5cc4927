"""The Xtensa's MAC16 unit, in zero-overhead loops."""

from collections.abc import Iterator

from pvc.backend.core import Core
from pvc.backend.kernels.convolution import Convolution
from pvc.backend.kernels.elementwise import Binary
from pvc.backend.kernels.int16.kernels import Int16Kernels
from pvc.backend.kernels.kernel_set import KernelSet
from pvc.backend.kernels.layer import Kernel, Operation

from .add import add_kernels
from .packing import Mac16
from .pooled import pooled_kernels


class XtensaKernels:
    def kernels(self, operation: Operation, core: Core) -> Iterator[Kernel]:
        yield from Int16Kernels(Mac16()).kernels(operation, core)
        match operation:
            case Convolution(conv=conv):
                yield from pooled_kernels(conv, Mac16())
            case Binary():
                yield from add_kernels(operation)


KERNELS: KernelSet = XtensaKernels()
