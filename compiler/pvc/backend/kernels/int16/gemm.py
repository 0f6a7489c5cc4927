"""The matrix product on 16-bit lanes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Literal

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.gemm import Gemm
from pvc.backend.kernels.int16.folding import folded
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

The last two may be paired. A lane of two weights, 256 * h + l, is then multiplied as it lies, by an
input x. Only l is unpacked, and its input is 256 * y - x, so the sum is 256 * (x * h + y * l).
"""

_WORTH_OWN_CODE = 48  # channels
_DIRECT_MAGNITUDE = 1 << 16  # both factors may be scaled by 256, and a sum must fit 40 bits


def gemm_kernels(conv: Conv, isa: InstructionSet) -> Iterator[Kernel]:
    requantizer = requantizer_for(conv, BYTE_HEADROOM) or requantizer_for(conv, LEAST_HEADROOM)
    if requantizer is None:
        return
    if not _has_common_scales(conv, requantizer, isa):
        requantizer = folded(conv, requantizer)
    by_words = conv.inputs % WORD_BYTES == 0
    pairs = by_words and requantizer.headroom == BYTE_HEADROOM and isa.can_pair(conv)
    modes = isa.gemm_modes(conv, requantizer)
    if _is_own_patches(conv) and conv.magnitudes.max() < _DIRECT_MAGNITUDE:
        modes.append("direct")
    for mode in modes:
        paired = pairs and mode in ("packed", "direct")
        yield from Int16Gemm(conv, isa, mode, requantizer, paired).kernels()


def _has_common_scales(conv: Conv, requantizer: Requantizer, isa: InstructionSet) -> bool:
    """Whether a layer of many channels was quantised as a whole."""
    scales = isa.scales(requantizer)
    return conv.channels >= _WORTH_OWN_CODE and bool((scales == scales[0]).all())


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
    paired: bool
    unrolled: int = 1  # pixels in each turn of the routine's loop
    is_one_turn: bool = False

    @property
    def name(self) -> str:
        return f"{self.mode} pairs" if self.paired else self.mode

    def _kernel(self, band: int, columns: int) -> Kernel:
        height, width = self.conv.size
        counts = band * columns, height % band * columns, width % columns
        most = self.isa.most_unrolled(self)
        unrolled = max(n for n in range(1, most + 1) if math.gcd(*counts) % n == 0)
        return Gemm._kernel(self._variant(unrolled, band * columns == unrolled), band, columns)

    @cached_property
    def _variant(self) -> Callable[[int, bool], "Int16Gemm"]:
        """Kernels share them, and so their cached properties."""
        return cache(lambda count, is_one: replace(self, unrolled=count, is_one_turn=is_one))

    @cached_property
    def tile(self) -> int:
        return self.isa.tile_size(self.outputs)

    @cached_property
    def common_scales(self) -> list[int] | None:
        """They go into the layer's code."""
        if self.mode == "resident" or self.requantizer.folded_shift:
            return None
        common = _has_common_scales(self.conv, self.requantizer, self.isa)
        return self.isa.scales(self.requantizer)[0].tolist() if common else None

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
        positions, pixels = self.conv.positions, outputs / self.tile
        method = f"{self.mode}_pairs" if self.paired else self.mode
        kind = "resident" if self.mode == "resident" else "pairs" if self.paired else "multiply"
        return {
            f"{kind}.tile": tile_passes,
            f"{kind}.output": outputs,
            f"{kind}.turn": 0 if self.is_one_turn else pixels / self.unrolled,
            "multiply.position": outputs * (positions - 1),
            f"multiply.{method}": outputs * positions * self.depth,
            "multiply.addend": 0 if self.requantizer.folded_shift else outputs,
            "multiply.signed": outputs if self.requantizer.signed else 0,
            "multiply.widen": tile_passes * self.tile * self.depth if self.own_scratch else 0,
        }

    def routines(self, context: Context) -> tuple[str, str]:
        headroom, gather = self.requantizer.headroom, "NULL"
        if self.gather_unit:
            gather = context.assembly(
                "gather",
                "Gather",
                count=self.im2col.run,
                words=self.by_words,
                headroom=headroom,
                paired=self.paired,
            )
        multiply = context.assembly(
            self.isa.multiply_template(self),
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
            folded=self.requantizer.folded_shift,
            paired=self.paired,
            unrolled=self.unrolled,
            is_one_turn=self.is_one_turn,
        )
        return gather, multiply

    def packed_filters(self) -> Array:
        return self.isa.pack_gemm(self)

    # The parts of a tile, one row of bytes each, which an instruction set puts in its own order.

    @cached_property
    def _channels(self) -> Array:
        return self.in_every_group(overlapping_tiles(self.outputs, self.tile))

    def bias_bytes(self, shift: int) -> Array:
        if self.paired:
            # One lane is x + offset, and the other 256 * y + 127 - x.
            offset, rows = self.isa.pair_offset(self.mode), self.filter_rows.astype(np.int64)
            excess = (offset << 8) * rows[:, ::2].sum(1) + (127 + offset) * rows[:, 1::2].sum(1)
            biases = self.requantizer.biases(self.conv.bias_for(0), shift) - excess
        else:
            offset = 0 if self.mode == "direct" else self.isa.input_offset
            biases = self.requantizer.biases(self.conv.bias_for(offset), shift)
        return as_bytes(biases[self._channels], "<i4")

    def scale_bytes(self) -> Array:
        """They are empty where the code holds the scales."""
        scales = as_bytes(self.isa.scales(self.requantizer)[self._channels], "<i4")
        return scales[:, :0] if self.common_scales else scales

    def weight_bytes(self, stored_shift: int) -> Array:
        """A tile's filters take turns, in pieces as long as the inputs that fit in registers."""
        rows = (
            swap_lanes(self.filter_rows) if self.by_words and not self.paired else self.filter_rows
        )
        tiles = rows[self._channels]
        piece = 8 if self.paired or self.mode in ("stored", "widened") else 4
        whole = self.depth // piece * piece
        turns = tiles[..., :whole].reshape(len(tiles), self.tile, -1, piece).swapaxes(1, 2)
        rest = tiles[..., whole:]
        lanes = np.hstack([turns.reshape(len(tiles), -1), rest.reshape(len(tiles), -1)])
        if self.paired:
            high, low = lanes[:, ::2].astype(np.int32), lanes[:, 1::2]
            return as_bytes((high << 8) + low + self.isa.input_offset, "<i2")
        if self.mode == "stored":
            return as_bytes(lanes.astype(np.int16) << stored_shift, "<i2")
        return as_bytes(swap_lanes(lanes), "i1")
