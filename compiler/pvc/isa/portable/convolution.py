"""Convolutions in C, eight channels at a time."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.convolution import Convolution, depthwise_geometry
from pvc.backend.kernels.gemm import Gemm
from pvc.backend.kernels.layer import Kernel, Work, round_up
from pvc.backend.kernels.packing import WORD_BYTES, as_bytes, overlapping_tiles, reference_scales
from pvc.ir.graph import Array

_LANES = 8
_POINTER_BYTES = 8
_SCALE_BYTES = 16  # of a channel in the C struct `ChannelScales`


def kernels(convolution: Convolution) -> list[Kernel]:
    """They are fallbacks: they take several times the cycles of any in a core's own set."""
    conv = convolution.conv
    if conv.depthwise and conv.channels >= _LANES:
        found = [_depthwise(conv)]
    else:
        found = [one for same in convolution.equivalents() for one in VectorGemm(same).kernels()]
    return [replace(kernel, fallback=True) for kernel in found]


@dataclass(frozen=True)
class VectorGemm(Gemm):
    name = "vector"
    tile = _LANES
    gather_unit = "vector"

    @property
    def tile_bytes(self) -> int:
        return _LANES * (_SCALE_BYTES + self.depth)

    @property
    def last_tile_start(self) -> int:
        """It stays in its place, and keeps only the channels that exist."""
        return self.outputs // _LANES * _LANES

    def multiply_work(self, tile_passes: int, outputs: int) -> Work:
        return {
            "vector.tile": tile_passes,
            "vector.output": outputs,
            "vector.position": outputs * (self.conv.positions - 1),
            "multiply.vector": outputs * self.conv.positions * self.depth,
        }

    def routines(self, context: Context) -> tuple[str, str]:
        context.uses("sums", "vector_multiply")
        return "gather_vector", "multiply_vector"

    def packed_filters(self) -> Array:
        order = np.arange(round_up(self.outputs, _LANES)).clip(0, self.outputs - 1)
        tiles = self.in_every_group(order.reshape(-1, _LANES))
        rows = self.filter_rows[tiles]
        filters = rows.reshape(len(tiles), _LANES, -1, WORD_BYTES).swapaxes(1, 2)
        scales = reference_scales(self.conv, self.conv.bias_for(0), tiles)
        return np.hstack([scales, as_bytes(filters, "i1")])


def _depthwise(conv: Conv) -> Kernel:
    """It reads its input where it lies."""
    channels, taps = round_up(conv.channels, _LANES), math.prod(conv.window)
    outputs = math.prod(conv.size) * channels
    return Kernel(
        "vector depthwise",
        partial(_write_depthwise, conv),
        {"depthwise.call": conv.size[0], "vector_depthwise.pixel": math.prod(conv.size)},
        {"vector_depthwise.output": outputs, "vector_depthwise.mac": outputs * taps},
        scratch=_POINTER_BYTES * conv.window[0],
        constants=channels * (_SCALE_BYTES + 2 * taps),
    )


def _write_depthwise(conv: Conv, context: Context) -> str:
    tiles = overlapping_tiles(conv.channels, _LANES)
    lanes = conv.weights.reshape(conv.channels, -1)[tiles].swapaxes(1, 2)
    filters = np.hstack([reference_scales(conv, conv.bias, tiles), as_bytes(lanes, "<i2")])
    context.uses("window_rows", "sums", "vector_depthwise")
    fields = {
        **depthwise_geometry(conv),
        "filters": context.constant(filters.tobytes()),
        "tile_bytes": filters.shape[1],
        "in_zero_point": conv.zero_point,
        "zero_point": conv.output_zero_point,
    }
    return context.call("depthwise_vector", "VectorDepthwise", fields)
