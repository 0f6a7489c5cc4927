"""Winograd's F(4x4, 3x3): 36 products for sixteen outputs, in place of 144.

With its fractions cleared, the transform gives 576 times each sum, and both factors still fit 16
bits. Products may wrap: multiplying by the inverse of 9, modulo 2^32, leaves 64 times the sum,
which is the headroom that requantising needs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.int16.instruction_set import InstructionSet
from pvc.backend.kernels.int16.requantize import Requantizer, requantizer_for
from pvc.backend.kernels.int16.winograd import chunk_counts, suits_winograd, tile_shapes
from pvc.backend.kernels.layer import Kernel, ceil_divide
from pvc.backend.kernels.packing import (
    LARGEST_SCRATCH,
    READ_AHEAD,
    WORD_BYTES,
    as_bytes,
    swap_lanes,
)
from pvc.ir.graph import Array

_HEADROOM = 6
_BIAS_SCALE = 36  # the bias starts a sum to which the transform has 16 of its 576 to give
_OFFSET = 128  # that makes the bytes of inputs and weights unsigned
_SPAN = 6  # pixels along a tile of inputs
_TAPS, _POSITIONS = 9, _SPAN**2
_TRANSFORMED_BYTES = 2 * _POSITIONS  # for each input channel of a tile or a filter
_SCALE_BYTES, _TARGET_BYTES = 20, 8  # as in winograd4.c
_DEPTHS = range(8, 257, WORD_BYTES)  # a routine may unroll them
_CODE_BYTES = 2500  # that the transforms keep in the cache

_FILTER = np.array([[1, 1, 1], [1, -1, 1], [1, 2, 4], [1, -2, 4], [1, 0, 0], [0, 0, 1]])


def winograd4_kernels(conv: Conv, isa: InstructionSet) -> Iterator[Kernel]:
    if not suits_winograd(conv) or conv.inputs not in _DEPTHS:
        return
    if not (requantizer := requantizer_for(conv, _HEADROOM)):
        return
    for stored in (False, True):
        tiling = _Tiling(conv, isa, requantizer, stored)
        kernels = (tiling.kernel(*shape) for shape in tile_shapes(*tiling.tiles))
        yield from (kernel for kernel in kernels if kernel.scratch <= LARGEST_SCRATCH)


@dataclass(frozen=True)
class _Tiling:
    conv: Conv
    isa: InstructionSet
    requantizer: Requantizer
    stored: bool  # whether flash holds the filters transformed

    @property
    def side(self) -> int:
        """Output pixels along a tile."""
        return 4 // self.conv.pool[0]

    @property
    def tiles(self) -> tuple[int, int]:
        height, width = self.conv.size
        return ceil_divide(height, self.side), ceil_divide(width, self.side)

    @property
    def filter_bytes(self) -> int:
        return _SCALE_BYTES + self.conv.inputs * (_TRANSFORMED_BYTES if self.stored else _TAPS)

    def kernel(self, band: int, chunk: int) -> Kernel:
        conv, depth, (down, across) = self.conv, self.conv.inputs, self.tiles
        sweeps, chunks = chunk_counts(self.tiles, band, chunk)
        tiles, (height, width) = down * across, conv.size
        cut = height * width - (height - height % self.side) * (width - width % self.side)
        inputs = chunk * (_TRANSFORMED_BYTES * depth + _TARGET_BYTES)
        filters = conv.channels * depth
        return Kernel(
            f"winograd4 {'stored' if self.stored else 'transformed'} {band}x{chunk}",
            partial(self._write, band, chunk),
            {"winograd4.chunk": chunks},
            {
                "winograd4.tile": tiles,
                "winograd4.input": tiles * depth,
                "winograd4.channel": chunks * conv.channels,
                "winograd4.filter": 0 if self.stored else chunks * filters,
                "winograd4.mac": tiles * filters * _POSITIONS,
                f"winograd4.{'whole' if conv.positions == 1 else 'pooled'}": tiles * conv.channels,
                "winograd4.edge": down * min(across, 2) * depth,
                "winograd4.signed": tiles * conv.channels * self.side**2 * self.requantizer.signed,
                "winograd4.cut": cut * conv.channels,
            },
            band=band * self.side,
            scratch=inputs + (_SPAN if self.stored else _TRANSFORMED_BYTES) * depth + READ_AHEAD,
            shared_scratch=inputs,
            constants=conv.channels * self.filter_bytes + _CODE_BYTES,
            sweeps=sweeps,
            spare_flash=filters * (_TRANSFORMED_BYTES - _TAPS) if self.stored else 0,
            reads_first=sweeps == 1,
        )

    def _write(self, band: int, chunk: int, context: Context) -> str:
        conv, assembly = self.conv, partial(context.assembly, depth=self.conv.inputs)
        routines = (
            assembly("winograd4_inputs", "SpreadInputs", across=True),
            assembly("winograd4_inputs", "SpreadInputs", across=False),
            "NULL" if self.stored else assembly("winograd4_filter", "SpreadFilter"),
            assembly(
                "winograd4", "MultiplyTile", pooled=self.side == 2, signed=self.requantizer.signed
            ),
        )
        padding = np.full(_SPAN * conv.inputs, conv.zero_point, np.int8)
        context.uses("winograd4")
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
            "padding": context.constant(padding.tobytes()),
            "filters": context.constant(self._filters().tobytes()),
            "filter_bytes": self.filter_bytes,
        }
        return context.call("winograd4", "Winograd4", fields, *routines)

    def _filters(self) -> Array:
        weights, scales = self.conv.weights, self.requantizer
        if self.stored:
            transformed = np.einsum("pi,qj,nijc->npqc", _FILTER, _FILTER, weights, optimize=True)
            filters = as_bytes(swap_lanes(transformed), "<i2")
        else:
            words = weights.reshape(len(weights), _TAPS, -1, WORD_BYTES).swapaxes(1, 2)
            filters = as_bytes(words.astype(np.int16) + _OFFSET, "i1")
        bias = _BIAS_SCALE * scales.biases(self.conv.bias_for(_OFFSET), 0)
        negative = self.isa.scales(scales)[:, -1]
        columns = (bias, scales.multiplier, scales.addend, negative, scales.shift)
        return np.hstack([as_bytes(np.stack(columns, axis=1), "<i4"), filters])
