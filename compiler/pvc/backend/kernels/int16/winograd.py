"""Winograd's F(2x2, 3x3): 16 products for four outputs, in place of 36.

Doubling the transform keeps it in integers and gives four times each sum, which is the headroom
that requantising needs. Products may wrap, as only the final sums have to fit 32 bits.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.int16.instruction_set import InstructionSet
from pvc.backend.kernels.int16.requantize import LEAST_HEADROOM, Requantizer, requantizer_for
from pvc.backend.kernels.layer import Kernel, ceil_divide, even_parts, round_up
from pvc.backend.kernels.packing import (
    LARGEST_SCRATCH,
    READ_AHEAD,
    as_bytes,
    padded_to,
    swap_lanes,
)
from pvc.ir.graph import Array

_TAPS = 9
_TRANSFORMED_BYTES = 32  # sixteen 16-bit lanes, for each input channel of a tile or a filter

# The filter's transforms, down and across; the input's carry the factors of two. The order and the
# signs of their rows let the assembly's running sums do most of the output's transform.
_DOWN = np.array([[1, 1, 1], [-1, 1, -1], [1, 0, 0], [0, 0, 1]])
_ACROSS = np.array([[1, -1, 1], [1, 1, 1], [1, 0, 0], [0, 0, 1]])


def suits_winograd(conv: Conv) -> bool:
    plain = conv.stride == conv.dilation == (1, 1) and conv.groups == 1
    return plain and conv.window == (3, 3) and conv.pool in ((1, 1), (2, 2))


def tile_shapes(down: int, across: int) -> list[tuple[int, int]]:
    """The rows of tiles that a call computes, and how many tiles are transformed at a time."""
    shapes = [(1, chunk) for chunk in even_parts(across)]
    shapes += [(band, band * across) for band in even_parts(down)[1:]]
    return shapes + [(down, chunk) for chunk in even_parts(down * across)[1:-1] if down > 1]


def chunk_counts(tiles: tuple[int, int], band: int, chunk: int) -> tuple[int, int]:
    """The chunks of tiles that one call transforms, and those of the whole layer."""
    down, across = tiles
    bands, rest = divmod(down, band)
    sweeps = ceil_divide(band * across, chunk)
    return sweeps, bands * sweeps + ceil_divide(rest * across, chunk)


def winograd_kernels(conv: Conv, isa: InstructionSet) -> Iterator[Kernel]:
    if not suits_winograd(conv) or conv.inputs < 4:
        return
    if not (requantizer := requantizer_for(conv, LEAST_HEADROOM)):
        return
    for stored in (False, True):
        tiling = Tiling(conv, isa, requantizer, stored)
        kernels = (tiling.kernel(*shape) for shape in tile_shapes(*tiling.tiles))
        yield from (kernel for kernel in kernels if kernel.scratch <= LARGEST_SCRATCH)


@dataclass(frozen=True)
class Tiling:
    conv: Conv
    isa: InstructionSet
    requantizer: Requantizer
    stored: bool  # whether flash holds the filters transformed

    @property
    def side(self) -> int:
        """Output pixels along a tile."""
        return 2 // self.conv.pool[0]

    @property
    def tiles(self) -> tuple[int, int]:
        height, width = self.conv.size
        return ceil_divide(height, self.side), ceil_divide(width, self.side)

    @property
    def depth(self) -> int:
        return round_up(self.conv.inputs, 4)

    @property
    def is_offset(self) -> bool:
        """Whether the filters are transformed as unsigned lanes, which never borrow.

        A filter of zeros then goes first, and finds what their offsets add to each tile's sums.
        """
        return not self.stored and self.isa.input_offset > 0

    @property
    def target_words(self) -> int:
        return self.side**2 + 4 * self.is_offset

    @property
    def filter_bytes(self) -> int:
        return 4 * self.requantizer.words + self.depth * (
            _TRANSFORMED_BYTES if self.stored else _TAPS
        )

    def kernel(self, band: int, chunk: int) -> Kernel:
        conv, depth, (down, across) = self.conv, self.depth, self.tiles
        sweeps, chunks = chunk_counts(self.tiles, band, chunk)
        tiles, unaligned = down * across, depth != conv.inputs
        realigned = 4 * depth if unaligned else 0  # copies of a column's four pixels
        spare = realigned if self.stored else _TRANSFORMED_BYTES * depth
        inputs = chunk * (_TRANSFORMED_BYTES * depth + 4 * self.target_words)
        passes = conv.channels + self.is_offset
        return Kernel(
            f"winograd {'stored' if self.stored else 'transformed'} {band}x{chunk}",
            partial(self._write, band, chunk),
            {"winograd.chunk": chunks},
            {
                "winograd.tile": tiles,
                "winograd.input": tiles * depth,
                "winograd.unaligned": tiles * conv.inputs if unaligned else 0,
                "winograd.channel": chunks * passes,
                "winograd.filter": 0 if self.stored else chunks * passes * depth,
                "winograd.mac": tiles * passes * 16 * depth,
                "winograd.sum": tiles * passes,
                "winograd.offset": tiles * passes * self.is_offset,
                "winograd.output": tiles * conv.channels * self.side**2,
            },
            band=band * self.side,
            scratch=inputs + spare + READ_AHEAD,
            shared_scratch=inputs,
            constants=passes * self.filter_bytes,
            sweeps=sweeps,
            spare_flash=conv.channels * depth * (_TRANSFORMED_BYTES - _TAPS) if self.stored else 0,
            reads_first=sweeps == 1,
        )

    def _write(self, band: int, chunk: int, context: Context) -> str:
        conv, assembly = self.conv, partial(context.assembly, depth=self.depth)
        multiply = partial(
            assembly,
            "winograd",
            "MultiplyTiles",
            pooled=self.side == 1,
            signed=self.requantizer.signed,
            offset=self.is_offset,
        )
        routines = (
            assembly("winograd_column", "TransformColumn"),
            assembly("winograd_rows", "TransformRows"),
            "NULL" if self.stored else assembly("winograd_filter", "TransformFilter"),
            multiply(records=True) if self.is_offset else "NULL",
            multiply(records=False),
        )
        context.uses("winograd")
        fields = {
            "height": conv.source[0],
            "width": conv.source[1],
            "inputs": conv.inputs,
            "top": conv.padding[0],
            "left": conv.padding[1],
            "out_height": conv.size[0],
            "out_width": conv.size[1],
            "channels": conv.channels,
            "side": self.side,
            "down": self.tiles[0],
            "across": self.tiles[1],
            "band": band,
            "chunk": chunk,
            "target_words": self.target_words,
            "padding": context.constant(np.full(self.depth, conv.zero_point, np.int8).tobytes()),
            "filters": context.constant(self._filters().tobytes()),
            "scale_bytes": 4 * self.requantizer.words,
            "filter_bytes": self.filter_bytes,
        }
        return context.call("winograd", "Winograd", fields, *routines)

    def _filters(self) -> Array:
        bias = self.conv.bias_for(self.isa.input_offset) + self.requantizer.bias_offset
        weights = padded_to(self.conv.weights, 4)
        if self.stored:
            transformed = np.einsum("pi,qj,nijc->npqc", _DOWN, _ACROSS, weights, optimize=True)
            filters = as_bytes(swap_lanes(transformed), "<i2")
        else:
            words = weights.reshape(len(weights), _TAPS, -1, 4).swapaxes(1, 2)
            filters = as_bytes(words.astype(np.int16) + self.isa.input_offset, "i1")
        scales = as_bytes(self.isa.scales(self.requantizer), "<i4")
        packed = np.hstack([as_bytes(bias << LEAST_HEADROOM, "<i4"), scales, filters])
        if not self.is_offset:
            return packed
        zeros = np.zeros_like(packed[0])
        zeros[4 * self.requantizer.words :] = self.isa.input_offset
        return np.vstack([zeros, packed])
