"""Depthwise convolution.

The assembly widens four channels of the window's rows into a strip, column after column, so that
the taps of an output are neighbours in memory. The C kernel reads its input where it lies.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pvc.backend.compiled import Isa
from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.layer import Kernel, ceil_divide, round_up
from pvc.backend.kernels.packing import (
    INPUT_OFFSET,
    VECTOR_LANES,
    as_bytes,
    overlapping_tiles,
    padded_to,
    swap_lanes,
    vector_scales,
)
from pvc.backend.kernels.requantize import BYTE_HEADROOM, Requantizer, requantizer
from pvc.backend.kernels.site import Site
from pvc.ir.graph import Array

_QUAD = 4
_MOST_TAPS = 121  # Arm's assembly unrolls them
_POINTER_BYTES = 8
_READ_AHEAD = 12


def depthwise_kernel(conv: Conv, isa: Isa) -> Kernel | None:
    """None where there are too few channels to fill a tile."""
    suits = isa in INPUT_OFFSET and conv.channels >= _QUAD and conv.weights[0].size <= _MOST_TAPS
    if suits and (form := requantizer(conv, BYTE_HEADROOM)):
        return Strip(_undilated(conv) if isa == "xtensa" else conv, isa, form).kernel()
    return _vector_kernel(conv) if conv.channels >= VECTOR_LANES else None


def _slides(conv: Conv) -> bool:
    """Whether the Xtensa keeps the window in registers."""
    return conv.window[1] == 3 and conv.window[0] <= 3


def _undilated(conv: Conv) -> Conv:
    """With columns of zeros between its own, unless it slides: taps that stream have no gaps."""
    if _slides(conv):
        return conv
    (tall, wide), gap = conv.window, conv.dilation[1]
    weights = np.zeros((conv.channels, tall, (wide - 1) * gap + 1, 1), np.int8)
    weights[:, :, ::gap] = conv.weights
    return replace(conv, weights=weights, dilation=(conv.dilation[0], 1))


def _window(conv: Conv) -> str:
    """As the C struct `Window`."""
    rows = (conv.source[0], conv.origin[0], conv.stride[0], conv.dilation[0], conv.window[0])
    return "{" + ", ".join(map(str, rows)) + "}"


@dataclass(frozen=True)
class Strip:
    conv: Conv
    isa: Isa
    form: Requantizer

    @property
    def columns(self) -> int:
        conv = self.conv
        return (conv.size[1] - 1) * conv.stride[1] + (conv.window[1] - 1) * conv.dilation[1] + 1

    @property
    def inside(self) -> range:
        """The strip's columns that are not padding."""
        left = self.conv.origin[1]
        return range(self.columns)[max(left, 0) : max(left + self.conv.source[1], 0)]

    @property
    def cell(self) -> int:
        """Bytes for a pixel in each plane. The Xtensa keeps each pair of channels apart."""
        return 4 if self.isa == "xtensa" else 8

    @property
    def strip_bytes(self) -> int:
        return 8 * self.columns * self.conv.window[0]

    @property
    def by_words(self) -> bool:
        return self.isa != "xtensa" or self.conv.channels % 4 == 0

    def kernel(self) -> Kernel:
        conv, (height, width) = self.conv, self.conv.size
        quads, taps = ceil_divide(conv.channels, _QUAD), math.prod(conv.window)
        first, end = conv.inside(0)
        rows = int((end - first).sum())
        edges = height - max(int(end.min() - first.max()), 0) if self.by_words else height
        border = 2 * conv.window[0] * (self.columns - len(self.inside))
        outputs = height * width * quads * _QUAD
        method = "sliding" if _slides(conv) else "streaming"
        shift, rest = divmod(conv.stride[1], conv.dilation[1])
        fresh_columns = 0 if method == "streaming" else 3 if rest else min(shift, 3)
        return Kernel(
            "depthwise",
            self._write,
            {
                "depthwise.call": height,
                "depthwise.fill": edges * self.strip_bytes // 4 + (height - edges) * border,
            },
            {
                "depthwise.quad": height * quads,
                "depthwise.row": rows * quads,
                f"depthwise.{'word' if self.by_words else 'byte'}": rows * quads * len(self.inside),
                f"depthwise.{method}.output": outputs,
                f"depthwise.{method}.mac": outputs * taps,
                f"depthwise.{method}.load": outputs * conv.window[0] * fresh_columns,
                "depthwise.signed": outputs * self.form.signed,
            },
            scratch=4 * conv.window[0] + self.strip_bytes + _READ_AHEAD,
            constants=quads * _QUAD * (4 * self.form.words + 2 * round_up(taps, 2)),
        )

    def _write(self, site: Site) -> str:
        conv, inside = self.conv, self.inside
        rows, column = conv.window[0], self.cell * conv.window[0]
        filters = self._filters()
        routine = site.assembly(
            "depthwise",
            "Convolve",
            channels=conv.channels,
            words=self.by_words,
            inside=len(inside),
            column=column,
            plane=self.columns * column,
            tall=rows,
            wide=conv.window[1],
            gap=conv.dilation[1] * column,
            step=conv.stride[1] * column,
            width=conv.size[1],
            signed=self.form.signed,
        )
        site.uses("window_rows", "depthwise")
        fields = {
            "window": _window(conv),
            "channels": conv.channels,
            "filters": site.constant(filters.tobytes()),
            "quad_bytes": filters.size // ceil_divide(conv.channels, _QUAD),
            "padding": f"0x{(conv.zero_point & 255) * 0x01000100:08x}u",
            "cell": self.cell,
            "planes": 8 // self.cell,
            "left": inside.start * column // 4,
            "right": max(inside.start, inside.stop) * column // 4,
            "plane": self.columns * column // 4,
            "first_byte": (inside.start - conv.origin[1]) * conv.channels if inside else 0,
            "whole_rows": rows if self.by_words else -1,
        }
        return site.call("depthwise", "Depthwise", fields, routine)

    def _filters(self) -> Array:
        weights = self.conv.weights[..., 0].swapaxes(1, 2).reshape(self.conv.channels, -1)
        tiles = overlapping_tiles(self.conv.channels, _QUAD)
        bias = (self.conv.bias_for(0) + self.form.anchor) << BYTE_HEADROOM
        scales = self.form.scales(self.isa)
        if self.isa == "armv7em":
            lanes = swap_lanes(weights[tiles].swapaxes(1, 2))
            parts = [(bias[tiles], "<i4"), (lanes, "<i2"), (scales[tiles], "<i4")]
        else:
            lanes, each = padded_to(weights, 2), tiles.ravel()
            parts = [(bias[each], "<i4"), (scales[each], "<i4"), (lanes[each], "<i2")]
        return np.hstack([as_bytes(*part) for part in parts])


def _vector_kernel(conv: Conv) -> Kernel:
    tiles, taps = ceil_divide(conv.channels, VECTOR_LANES), math.prod(conv.window)
    outputs = math.prod(conv.size) * tiles * VECTOR_LANES
    return Kernel(
        "vector depthwise",
        partial(_write_vector, conv),
        {"depthwise.call": conv.size[0], "vector_depthwise.pixel": math.prod(conv.size)},
        {"vector_depthwise.output": outputs, "vector_depthwise.mac": outputs * taps},
        scratch=_POINTER_BYTES * conv.window[0],
        constants=tiles * VECTOR_LANES * (16 + 2 * taps),
    )


def _write_vector(conv: Conv, site: Site) -> str:
    tiles = overlapping_tiles(conv.channels, VECTOR_LANES)
    lanes = conv.weights.reshape(conv.channels, -1)[tiles].swapaxes(1, 2)
    filters = np.hstack([vector_scales(conv, conv.bias, tiles), as_bytes(lanes, "<i2")])
    site.uses("window_rows", "simd", "vector_depthwise")
    fields = {
        "window": _window(conv),
        "channels": conv.channels,
        "width": conv.source[1],
        "out_width": conv.size[1],
        "left": conv.origin[1],
        "column_step": conv.stride[1],
        "column_gap": conv.dilation[1],
        "window_width": conv.window[1],
        "filters": site.constant(filters.tobytes()),
        "tile_bytes": filters.shape[1],
        "in_zero_point": conv.zero_point,
        "zero_point": conv.output_zero_point,
    }
    return site.call("depthwise_vector", "VectorDepthwise", fields)
