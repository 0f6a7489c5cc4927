"""Convolution as a product: gather the patches of some pixels, then apply every filter to them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np

from pvc.backend.compiled import Isa
from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.gathering import Gathering, gathering_for
from pvc.backend.kernels.layer import Kernel, ceil_divide, even_parts, round_up
from pvc.backend.kernels.packing import (
    INPUT_OFFSET,
    LARGEST_SCRATCH,
    READ_AHEAD,
    VECTOR_LANES,
    as_bytes,
    overlapping_tiles,
    padded_to,
    swap_lanes,
    tile_size,
    vector_scales,
)
from pvc.backend.kernels.requantize import BYTE_HEADROOM, LEAST_HEADROOM, Requantizer, requantizer
from pvc.backend.kernels.site import Site
from pvc.ir.graph import Array

Mode = Literal["stored", "widened", "resident", "packed", "direct", "vector"]
"""Where filters become 16-bit: in flash; in scratch or in registers, once for all the gathered
pixels; or in the inner loop. `direct` widens the inputs there too, and needs no scratch.
`vector` is C."""

_WORTH_OWN_CODE = 48  # channels


def matmul_kernels(conv: Conv, isa: Isa) -> Iterator[Kernel]:
    height, width = conv.size
    shapes = [(1, columns) for columns in even_parts(width)]
    shapes += [(band, width) for band in even_parts(height)[1:]]
    for product in _products(conv, isa):
        for band, columns in [(1, width)] if product.mode == "direct" else shapes:
            kernel = product.kernel(band, columns)
            if kernel.scratch <= LARGEST_SCRATCH or columns == 1 == band:
                yield kernel


def _products(conv: Conv, isa: Isa) -> Iterator["Product"]:
    form, gathering = None, gathering_for(conv)
    if isa in INPUT_OFFSET:
        form = requantizer(conv, BYTE_HEADROOM) or requantizer(conv, LEAST_HEADROOM)
    if form is None:
        yield Product(conv, isa, "vector", None, gathering)
        return
    modes: list[Mode] = ["stored", "widened"]
    if conv.positions == 1 or isa != "xtensa":  # which has no register left for the largest sum
        modes.append("packed")
    if conv.positions == 1:
        if isa == "xtensa" and conv.weights[0].size <= 8 and form.headroom == BYTE_HEADROOM:
            modes = ["resident"]
        contiguous = conv.window == conv.stride == (1, 1) and conv.origin == (0, 0)
        whole_words = conv.groups == 1 and conv.inputs % 4 == 0 and conv.size == conv.source[:2]
        # Both factors are then scaled by 256, and the Xtensa's accumulator has 40 bits.
        if contiguous and whole_words and conv.magnitudes.max() < 1 << 16:
            modes.append("direct")
    yield from (Product(conv, isa, mode, form, gathering) for mode in modes)


@dataclass(frozen=True)
class Product:
    conv: Conv
    isa: Isa
    mode: Mode
    form: Requantizer | None
    gathering: Gathering

    @cached_property
    def depth(self) -> int:
        return round_up(self.conv.weights[0].size, 4)

    @cached_property
    def outputs(self) -> int:
        """Of one group."""
        return self.conv.channels // self.conv.groups

    @cached_property
    def tile(self) -> int:
        return tile_size(self.outputs, self.isa) if self.form else VECTOR_LANES

    @cached_property
    def common_scales(self) -> list[int] | None:
        """Those of a layer that was quantised as a whole. They go into its code."""
        if not self.form or self.mode == "resident" or self.conv.channels < _WORTH_OWN_CODE:
            return None
        scales = self.form.scales(self.isa)
        return None if (scales != scales[0]).any() else [int(value) for value in scales[0]]

    @cached_property
    def tile_bytes(self) -> int:
        words = 1 if self.common_scales else self.form.words if self.form else 5
        return self.tile * (4 * words + self.depth * (2 if self.mode == "stored" else 1))

    @property
    def by_words(self) -> bool:
        return bool(self.form) and self.conv.inputs % 4 == 0

    def patch_bytes(self, pixels: int) -> int:
        """The scratch that holds the patches of so many output pixels."""
        return pixels * 2 * self.depth * self.conv.positions + READ_AHEAD

    def kernel(self, band: int, columns: int) -> Kernel:
        conv, (height, width) = self.conv, self.conv.size
        calls, sweeps = ceil_divide(height, band), ceil_divide(width, columns)
        tiles = conv.groups * ceil_divide(self.outputs, self.tile)
        outputs = height * width * tiles * self.tile
        family = "multiply" if self.form else "vector"
        work = {"convolve.call": calls, "convolve.chunk": calls * sweeps * conv.groups}
        split_work: dict[str, float] = {
            f"{family}.tile": calls * sweeps * tiles,
            f"{'resident' if self.mode == 'resident' else family}.output": outputs,
            f"{family}.position": outputs * (conv.positions - 1),
            f"multiply.{self.mode}": outputs * conv.positions * self.depth,
        }
        patches = spare = 0
        if self.mode != "direct":
            patches = self.patch_bytes(band * columns)
            unit = "vector" if not self.form else "word" if self.by_words else "byte"
            split_work |= self.gathering.work(unit, sweeps)
        if self.form:
            split_work["multiply.signed"] = outputs * self.form.signed
        if self.mode == "widened":
            spare = self.tile_bytes + self.tile * self.depth + READ_AHEAD
            split_work["multiply.widen"] = calls * sweeps * tiles * self.tile * self.depth
        return Kernel(
            f"{self.mode} {band}x{columns}",
            partial(self._write, band, columns),
            work,
            split_work,
            band=band,
            scratch=patches + spare,
            shared_scratch=patches,
            constants=tiles * self.tile_bytes,
            sweeps=sweeps,
            spare_flash=tiles * self.tile * self.depth * (self.mode == "stored"),
            reads_first=patches > 0 and sweeps == conv.groups == 1,
        )

    def _write(self, band: int, columns: int, site: Site) -> str:
        conv = self.conv
        site.uses("convolve")
        if self.form:
            routines = self._routines(site, self.form)
            filters = self._assembly_filters(self.form)
        else:
            site.uses("simd", "vector_multiply")
            routines = ("gather_vector", "multiply_vector")
            filters = self._vector_filters()
        remainder = self.outputs % self.tile
        fields = {
            "height": conv.source[0],
            "out_height": conv.size[0],
            "out_width": conv.size[1],
            "band": band,
            "columns": columns,
            "row_step": conv.step(0),
            "groups": conv.groups,
            **self.gathering.fields(site, self.depth),
            "filters": site.constant(filters.tobytes()),
            "tile": self.tile,
            "tile_bytes": self.tile_bytes,
            "tiles": self.outputs // self.tile,
            "outputs": self.outputs,
            "last": -1 if not remainder else self.outputs - (self.tile if self.form else remainder),
            "spare": self.patch_bytes(band * columns),
            "channels": conv.channels,
            "depth": self.depth,
            "positions": conv.positions,
            "zero_point": conv.output_zero_point,
        }
        return site.call("convolve", "Convolution", fields, *routines)

    def _routines(self, site: Site, form: Requantizer) -> tuple[str, str]:
        shared = {"headroom": form.headroom}
        gather = "NULL"
        if self.mode != "direct":
            count = self.gathering.run
            gather = site.assembly("gather", "Gather", count=count, words=self.by_words, **shared)
        return gather, site.assembly(
            "multiply_resident" if self.mode == "resident" else "multiply",
            "Multiply",
            mode=self.mode,
            depth=self.depth,
            tile=self.tile,
            tile_bytes=self.tile_bytes,
            channels=self.conv.channels,
            positions=self.conv.positions,
            signed=form.signed,
            common=self.common_scales,
            **shared,
        )

    def _channels(self, tiles: Array) -> Array:
        """From the tiles of one group to those of all."""
        return np.concatenate([tiles + group * self.outputs for group in range(self.conv.groups)])

    def _assembly_filters(self, form: Requantizer) -> Array:
        conv, xtensa = self.conv, self.isa == "xtensa"
        tiles = self._channels(overlapping_tiles(self.outputs, self.tile))
        lanes = padded_to(conv.weights.reshape(conv.channels, -1), 4)
        lanes = (swap_lanes(lanes) if self.by_words else lanes)[tiles]

        # The filters of a tile take turns, in pieces as long as the inputs that fit in registers.
        piece = 8 if self.mode in ("stored", "widened") else 4
        whole = self.depth // piece * piece
        turns = lanes[..., :whole].reshape(len(tiles), self.tile, -1, piece).swapaxes(1, 2)
        rest = lanes[..., whole:]
        lanes = np.hstack([turns.reshape(len(tiles), -1), rest.reshape(len(tiles), -1)])
        if self.mode == "stored":
            filters = as_bytes(lanes.astype(np.int16) << 8 * xtensa, "<i2")
        else:
            filters = as_bytes(swap_lanes(lanes), "i1")

        bias = conv.bias_for(0 if self.mode == "direct" else INPUT_OFFSET[self.isa]) + form.anchor
        scaled = xtensa or form.headroom == BYTE_HEADROOM
        biases = as_bytes((bias << form.headroom * scaled)[tiles], "<i4")
        if self.common_scales:
            return np.hstack([biases, filters])
        scales = as_bytes(form.scales(self.isa)[tiles], "<i4")
        return np.hstack([biases, scales, filters] if xtensa else [biases, filters, scales])

    def _vector_filters(self) -> Array:
        conv = self.conv
        order = np.arange(round_up(self.outputs, self.tile)).clip(0, self.outputs - 1)
        tiles = self._channels(order.reshape(-1, self.tile))
        lanes = padded_to(conv.weights.reshape(conv.channels, -1), 4)[tiles]
        filters = lanes.reshape(len(tiles), self.tile, -1, 4).swapaxes(1, 2)
        scales, offsets = vector_scales(conv, conv.bias_for(0), tiles), -128 * lanes.sum(axis=-1)
        return np.hstack([scales, as_bytes(offsets, "<i4"), as_bytes(filters, "i1")])
