"""Every way to compute a convolution."""

import numpy as np

from pvc.backend.compiled import Isa
from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.depthwise import depthwise_kernel
from pvc.backend.kernels.layer import Computation, Kernel, Read, Store
from pvc.backend.kernels.matmul import matmul_kernels
from pvc.backend.kernels.winograd import winograd_kernels

_FEW_CHANNELS = 8  # groups this thin are faster as one, zeros and all


def convolution(conv: Conv, source: Store, isa: Isa) -> Computation:
    conv = conv.cropped()
    taps, height = conv.taps(0), conv.size[0]
    first = np.arange(height) * conv.step(0) + taps.min()
    read = Read.of(source, conv.source[0], first, np.ptp(taps) + 1)
    return Computation(height, (read,), _kernels(conv, isa))


def _kernels(conv: Conv, isa: Isa) -> tuple[Kernel, ...]:
    if conv.depthwise and (kernel := depthwise_kernel(conv, isa)):
        return (kernel,)
    kernels = (*matmul_kernels(conv, isa), *winograd_kernels(conv, isa))
    if conv.groups > 1 and conv.source[2] < _FEW_CHANNELS:
        kernels += _kernels(conv.ungrouped(), isa)
    return kernels
