"""Depthwise convolution with any window, on 16-bit lanes, through depthwise.c.

The assembly widens four channels of the window's rows into a strip, column after column, so that
the taps of an output are neighbours in memory.
"""

import math
from dataclasses import dataclass

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.convolution import window_struct
from pvc.backend.kernels.int16.instruction_set import InstructionSet
from pvc.backend.kernels.int16.requantize import BYTE_HEADROOM, Requantizer, requantizer_for
from pvc.backend.kernels.layer import Kernel, ceil_divide, round_up
from pvc.backend.kernels.packing import overlapping_tiles
from pvc.ir.graph import Array

_QUAD = 4
_QUAD_BYTES = 8  # once widened
_MOST_TAPS = 121  # a routine may unroll them
_READ_AHEAD = 12


def depthwise_kernel(conv: Conv, isa: InstructionSet) -> Kernel | None:
    suits = conv.depthwise and conv.channels >= _QUAD and conv.weights[0].size <= _MOST_TAPS
    if suits and (requantizer := requantizer_for(conv, BYTE_HEADROOM)):
        return Strip(isa.for_depthwise(conv), isa, requantizer).kernel()
    return None


@dataclass(frozen=True)
class Strip:
    conv: Conv
    isa: InstructionSet
    requantizer: Requantizer

    @property
    def columns(self) -> int:
        conv = self.conv
        return (conv.size[1] - 1) * conv.stride[1] + (conv.window[1] - 1) * conv.dilation[1] + 1

    @property
    def inside(self) -> range:
        """The strip's columns that are not padding."""
        left = self.conv.padding[1]
        return range(self.columns)[max(left, 0) : max(left + self.conv.source[1], 0)]

    @property
    def cell(self) -> int:
        """Bytes for a pixel in each plane."""
        return _QUAD_BYTES // self.isa.strip_planes

    @property
    def strip_bytes(self) -> int:
        return _QUAD_BYTES * self.columns * self.conv.window[0]

    @property
    def by_words(self) -> bool:
        return self.isa.loads_unaligned_words or self.conv.channels % _QUAD == 0

    def kernel(self) -> Kernel:
        conv, (height, width) = self.conv, self.conv.size
        quads, taps = ceil_divide(conv.channels, _QUAD), math.prod(conv.window)
        first, end = conv.inside(0)
        rows = int((end - first).sum())
        edges = height - max(int(end.min() - first.max()), 0) if self.by_words else height
        border = 2 * conv.window[0] * (self.columns - len(self.inside))
        outputs = height * width * quads * _QUAD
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
                "depthwise.output": outputs,
                "depthwise.mac": outputs * taps,
                "depthwise.signed": outputs if self.requantizer.signed else 0,
            },
            scratch=4 * conv.window[0] + self.strip_bytes + _READ_AHEAD,
            constants=quads * _QUAD * (4 * self.requantizer.words + 2 * round_up(taps, 2)),
        )

    def _write(self, context: Context) -> str:
        conv, inside = self.conv, self.inside
        rows, column = conv.window[0], self.cell * conv.window[0]
        filters = self.isa.pack_depthwise(self)
        routine = context.assembly(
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
            signed=self.requantizer.signed,
        )
        context.uses("window_rows", "depthwise")
        fields = {
            "window": window_struct(conv),
            "channels": conv.channels,
            "filters": context.constant(filters.tobytes()),
            "quad_bytes": filters.size // ceil_divide(conv.channels, _QUAD),
            "padding": f"0x{(conv.zero_point & 255) * 0x01000100:08x}u",
            "cell": self.cell,
            "planes": self.isa.strip_planes,
            "left": inside.start * column // 4,
            "right": max(inside.start, inside.stop) * column // 4,
            "plane": self.columns * column // 4,
            "first_byte": (inside.start - conv.padding[1]) * conv.channels if inside else 0,
            "whole_rows": rows if self.by_words else -1,
        }
        return context.call("depthwise", "Depthwise", fields, routine)

    # What an instruction set packs, in its own order.

    @property
    def quads(self) -> Array:
        """The channels of each."""
        return overlapping_tiles(self.conv.channels, _QUAD)

    @property
    def biases(self) -> Array:
        return self.requantizer.biases(self.conv.bias_for(0), BYTE_HEADROOM)

    @property
    def taps(self) -> Array:
        """Each channel's weights, column after column."""
        return self.conv.weights[..., 0].swapaxes(1, 2).reshape(self.conv.channels, -1)
