"""A grey image's first layer: a 3x3 convolution and a 2x2 max-pool, from one 4x4 patch."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.gemm import Gemm
from pvc.backend.kernels.int16.folding import folded
from pvc.backend.kernels.int16.requantize import BYTE_HEADROOM, requantizer_for
from pvc.backend.kernels.layer import Kernel, Work
from pvc.ir.graph import Array

from .packing import Mac16


def pooled_kernels(conv: Conv, isa: Mac16) -> Iterator[Kernel]:
    plain = conv.stride == conv.dilation == (1, 1) and conv.source[2] == 1
    if not (plain and conv.window == (3, 3) and conv.pool == (2, 2)):
        return
    exact = requantizer_for(conv, BYTE_HEADROOM)
    if not exact or not (requantizer := folded(conv, exact)).folded_shift:
        return
    taps = conv.weights[..., 0].astype(np.int32) << BYTE_HEADROOM
    biases = requantizer.biases(conv.bias_for(isa.input_offset), BYTE_HEADROOM)
    patch = np.zeros((conv.channels, 4, 4, 1), np.int8)
    gathering = replace(conv, weights=patch, stride=conv.pool, pool=(1, 1))
    filters = isa.pack_sliding(taps, biases, requantizer)
    yield from _Pooled(gathering, filters, requantizer.folded_shift).kernels()


@dataclass(frozen=True)
class _Pooled(Gemm):
    """Its `conv` only has the patch's shape."""

    filters: Array
    shift: int

    name = "pooled"
    tile = 1
    gather_unit = "byte"

    @property
    def tile_bytes(self) -> int:
        return int(self.filters.shape[1])

    def multiply_work(self, tile_passes: int, outputs: int) -> Work:
        return {"resident.tile": tile_passes, "pooled.output": outputs}

    def routines(self, context: Context) -> tuple[str, str]:
        return (
            context.assembly("gather", "Gather", count=self.im2col.run, words=False, paired=False),
            context.assembly(
                "multiply_pooled", "Multiply", channels=self.conv.channels, folded=self.shift
            ),
        )

    def packed_filters(self) -> Array:
        return self.filters
