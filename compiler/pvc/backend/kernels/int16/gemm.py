"""The matrix product on 16-bit lanes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.gemm import Gemm
from pvc.backend.kernels.int16.instruction_set import InstructionSet
from pvc.backend.kernels.int16.requantize import (
    BYTE_HEADROOM,
    LEAST_HEADROOM,
    Requantizer,
    requantizer_for,
)
from pvc.backend.kernels.layer import Kernel, Work
from pvc.backend.kernels.packing import (
    READ_AHEAD,
    WORD_BYTES,
    as_bytes,
    overlapping_tiles,
    swap_lanes,
)
from pvc.ir.graph import Array

Mode = Literal["stored", "widened", "resident", "packed", "direct"]
"""Where the filters become 16-bit.

stored    in flash
widened   in scratch, once for all the gathered pixels
resident  in registers, once for all the gathered pixels
packed    in the inner loop
direct    in the inner loop, and so do the inputs, which then need no scratch
"""

_WORTH_OWN_CODE = 48  # channels
_DIRECT_MAGNITUDE = 1 << 16  # both factors may be scaled by 256, and a sum must fit 40 bits


def gemm_kernels(conv: Conv, isa: InstructionSet) -> Iterator[Kernel]:
    requantizer = requantizer_for(conv, BYTE_HEADROOM) or requantizer_for(conv, LEAST_HEADROOM)
    if requantizer is None:
        return
    modes = isa.gemm_modes(conv, requantizer)
    if _is_own_patches(conv) and conv.magnitudes.max() < _DIRECT_MAGNITUDE:
        modes.append("direct")
    for mode in modes:
        yield from Int16Gemm(conv, isa, mode, requantizer).kernels()


def _is_own_patches(conv: Conv) -> bool:
    """Whether each input pixel, as it lies, is a patch of whole words."""
    pointwise = conv.window == conv.stride == conv.pool == (1, 1)
    unpadded = conv.padding == (0, 0) and conv.size == conv.source[:2]
    return pointwise and unpadded and conv.groups == 1 and conv.inputs % WORD_BYTES == 0


@dataclass(frozen=True)
class Int16Gemm(Gemm):
    isa: InstructionSet
    mode: Mode
    requantizer: Requantizer

    @property
    def name(self) -> str:
        return self.mode

    @cached_property
    def tile(self) -> int:
        return self.isa.tile_size(self.outputs)

    @cached_property
    def common_scales(self) -> list[int] | None:
        """Those of a layer that was quantised as a whole. They go into its code."""
        if self.mode == "resident" or self.conv.channels < _WORTH_OWN_CODE:
            return None
        scales = self.isa.scales(self.requantizer)
        return None if (scales != scales[0]).any() else [int(value) for value in scales[0]]

    @cached_property
    def tile_bytes(self) -> int:
        header_words = 1 if self.common_scales else self.requantizer.words
        weight_bytes = 2 if self.mode == "stored" else 1
        return self.tile * (WORD_BYTES * header_words + weight_bytes * self.depth)

    @property
    def by_words(self) -> bool:
        return self.conv.inputs % WORD_BYTES == 0

    @property
    def gather_unit(self) -> str | None:
        if self.mode == "direct":
            return None
        return "word" if self.by_words else "byte"

    @property
    def own_scratch(self) -> int:
        if self.mode != "widened":
            return 0
        return self.tile_bytes + self.tile * self.depth + READ_AHEAD

    @property
    def spare_flash(self) -> int:
        return self.tiles * self.tile * self.depth if self.mode == "stored" else 0

    def multiply_work(self, tile_passes: int, outputs: int) -> Work:
        positions = self.conv.positions
        return {
            "multiply.tile": tile_passes,
            "resident.output" if self.mode == "resident" else "multiply.output": outputs,
            "multiply.position": outputs * (positions - 1),
            f"multiply.{self.mode}": outputs * positions * self.depth,
            "multiply.signed": outputs if self.requantizer.signed else 0,
            "multiply.widen": tile_passes * self.tile * self.depth if self.own_scratch else 0,
        }

    def routines(self, context: Context) -> tuple[str, str]:
        headroom, gather = self.requantizer.headroom, "NULL"
        if self.gather_unit:
            gather = context.assembly(
                "gather", "Gather", count=self.im2col.run, words=self.by_words, headroom=headroom
            )
        multiply = context.assembly(
            "multiply_resident" if self.mode == "resident" else "multiply",
            "Multiply",
            mode=self.mode,
            depth=self.depth,
            tile=self.tile,
            tile_bytes=self.tile_bytes,
            channels=self.conv.channels,
            positions=self.conv.positions,
            signed=self.requantizer.signed,
            common=self.common_scales,
            headroom=headroom,
        )
        return gather, multiply

    def packed_filters(self) -> Array:
        return self.isa.pack_gemm(self)

    # The parts of a tile, one row of bytes each, which an instruction set puts in its own order.

    @cached_property
    def _channels(self) -> Array:
        return self.in_every_group(overlapping_tiles(self.outputs, self.tile))

    def bias_bytes(self, shift: int) -> Array:
        input_offset = 0 if self.mode == "direct" else self.isa.input_offset
        bias = self.conv.bias_for(input_offset) + self.requantizer.bias_offset
        return as_bytes((bias << shift)[self._channels], "<i4")

    def scale_bytes(self) -> Array:
        """They are empty where the code holds the scales."""
        scales = as_bytes(self.isa.scales(self.requantizer)[self._channels], "<i4")
        return scales[:, :0] if self.common_scales else scales

    def weight_bytes(self, stored_shift: int) -> Array:
        """A tile's filters take turns, in pieces as long as the inputs that fit in registers."""
        rows = swap_lanes(self.filter_rows) if self.by_words else self.filter_rows
        tiles = rows[self._channels]
        piece = 8 if self.mode in ("stored", "widened") else 4
        whole = self.depth // piece * piece
        turns = tiles[..., :whole].reshape(len(tiles), self.tile, -1, piece).swapaxes(1, 2)
        rest = tiles[..., whole:]
        lanes = np.hstack([turns.reshape(len(tiles), -1), rest.reshape(len(tiles), -1)])
        if self.mode == "stored":
            return as_bytes(lanes.astype(np.int16) << stored_shift, "<i2")
        return as_bytes(swap_lanes(lanes), "i1")
