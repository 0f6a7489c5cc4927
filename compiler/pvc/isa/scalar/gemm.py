"""Convolutions and dense layers, four channels at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.gemm import Gemm
from pvc.backend.kernels.layer import Kernel, Work, round_up
from pvc.backend.kernels.packing import WORD_BYTES, as_bytes
from pvc.ir.graph import Array

from .scales import SCALE_BYTES, scales

_TILE = 4
_PIXELS = 3  # that share each load of a weight, as in scalar_multiply.c


def gemms(conv: Conv) -> Iterator[Kernel]:
    """A plain 1x1 convolution may also read its input where it lies."""
    yield from ScalarGemm(conv, in_place=False).kernels()
    is_plain = conv.window == conv.stride == conv.pool == (1, 1) and conv.groups == 1
    same_size = conv.size == conv.source[:2] and not any(conv.padding)
    if is_plain and same_size and conv.inputs % WORD_BYTES == 0:
        yield from ScalarGemm(conv, in_place=True).kernels()


@dataclass(frozen=True)
class ScalarGemm(Gemm):
    in_place: bool
    tile = _TILE

    @property
    def name(self) -> str:
        return "direct" if self.in_place else "scalar"

    @property
    def gather_unit(self) -> str | None:
        return None if self.in_place else "scalar"

    @property
    def tile_bytes(self) -> int:
        return _TILE * (SCALE_BYTES + self.depth)

    @property
    def last_tile_start(self) -> int:
        """It stays in its place, and keeps only the channels that exist."""
        return self.outputs // _TILE * _TILE

    def multiply_work(self, tile_passes: int, outputs: int) -> Work:
        """The pixels of a pass go in threes, but for the last two or four, or for an only one."""
        pixels = max(round(outputs / _TILE / tile_passes), 1)
        by_size = {"alone": 1} if pixels == 1 else {"pair": 2 * (-pixels % _PIXELS)}
        by_size["three"] = pixels - sum(by_size.values())
        work = {
            "scalar.tile": tile_passes,
            "scalar.position": outputs * (self.conv.positions - 1.0),
        }
        for size, count in by_size.items():
            share = outputs * count / pixels
            work[f"scalar.output.{size}"] = share
            work[f"scalar.mac.{size}"] = share * self.conv.positions * self.depth
        return work

    def routines(self, context: Context) -> tuple[str, str]:
        context.uses("scalar", "scalar_multiply")
        context.uses("scalar_direct" if self.in_place else "scalar_gathered")
        return (
            ("NULL", "multiply_direct") if self.in_place else ("gather_scalar", "multiply_scalar")
        )

    def packed_filters(self) -> Array:
        order = np.arange(round_up(self.outputs, _TILE)).clip(0, self.outputs - 1)
        tiles = self.in_every_group(order.reshape(-1, _TILE))
        filters = self.filter_rows[tiles].swapaxes(1, 2)
        return np.hstack([as_bytes(scales(self.conv)[tiles], "u1"), as_bytes(filters, "i1")])
