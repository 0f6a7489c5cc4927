"""Convolution as a matrix product (GEMM), which convolve.c drives.

A call gathers the patches of some pixels (im2col), and then applies each tile of filters to them.
A kernel set supplies the two inner routines, and the layout of the filters that they read.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.im2col import Im2col, im2col_for
from pvc.backend.kernels.layer import Kernel, Work, ceil_divide, even_parts, round_up
from pvc.backend.kernels.packing import LARGEST_SCRATCH, READ_AHEAD, WORD_BYTES, padded_to
from pvc.ir.graph import Array

_LANE_BYTES = 2  # the most that a gathered input takes


@dataclass(frozen=True)
class Gemm(ABC):
    conv: Conv

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def tile(self) -> int:
        """How many channels the inner loop computes at once."""

    @property
    @abstractmethod
    def tile_bytes(self) -> int:
        """Of one tile's biases, scales and filters."""

    @property
    @abstractmethod
    def gather_unit(self) -> str | None:
        """The name under which gathering is priced. None multiplies the input where it lies."""

    @abstractmethod
    def multiply_work(self, tile_passes: int, outputs: int) -> Work:
        """For so many passes of a tile over some patches, which give so many outputs in all."""

    @abstractmethod
    def routines(self, context: Context) -> tuple[str, str]:
        """The symbols of the `Gather` and the `Multiply`."""

    @abstractmethod
    def packed_filters(self) -> Array:
        """`tile_bytes` bytes for each tile."""

    @property
    def last_tile_start(self) -> int:
        """Where the channels are no whole number of tiles. As here, it may move back to fit."""
        return self.outputs - self.tile

    @property
    def own_scratch(self) -> int:
        """Bytes that each core needs beside the patches."""
        return 0

    @property
    def spare_flash(self) -> int:
        return 0

    @cached_property
    def im2col(self) -> Im2col:
        return im2col_for(self.conv)

    @cached_property
    def depth(self) -> int:
        """The lanes in a patch."""
        return round_up(self.conv.weights[0].size, WORD_BYTES)

    @cached_property
    def outputs(self) -> int:
        """The channels of one group."""
        return self.conv.channels // self.conv.groups

    @cached_property
    def tiles(self) -> int:
        """Of all groups."""
        return self.conv.groups * ceil_divide(self.outputs, self.tile)

    @property
    def filter_rows(self) -> Array:
        """`depth` weights for each channel."""
        return padded_to(self.conv.weights.reshape(self.conv.channels, -1), WORD_BYTES)

    def in_every_group(self, tiles: Array) -> Array:
        """From the channels of one group's tiles to those of all."""
        return np.concatenate([tiles + group * self.outputs for group in range(self.conv.groups)])

    def kernels(self) -> Iterator[Kernel]:
        """From one pixel at a time, through parts of a row, to bands of rows."""
        height, width = self.conv.size
        if self.gather_unit is None:
            yield self._kernel(1, width)
            return
        shapes = [(1, columns) for columns in even_parts(width)]
        shapes += [(band, width) for band in even_parts(height)[1:]]
        for band, columns in shapes:
            kernel = self._kernel(band, columns)
            if kernel.scratch <= LARGEST_SCRATCH or band == columns == 1:
                yield kernel

    def _patch_bytes(self, pixels: int) -> int:
        return pixels * _LANE_BYTES * self.depth * self.conv.positions + READ_AHEAD

    def _kernel(self, band: int, columns: int) -> Kernel:
        conv, (height, width) = self.conv, self.conv.size
        calls, sweeps = ceil_divide(height, band), ceil_divide(width, columns)
        outputs = height * width * self.tiles * self.tile
        split_work = dict(self.multiply_work(calls * sweeps * self.tiles, outputs))
        patches = 0
        if self.gather_unit:
            patches = self._patch_bytes(band * columns)
            split_work |= self.im2col.work(self.gather_unit, sweeps)
        return Kernel(
            f"{self.name} {band}x{columns}",
            partial(self._write, band, columns),
            {"convolve.call": calls, "convolve.chunk": calls * sweeps * conv.groups},
            split_work,
            band=band,
            scratch=patches + self.own_scratch,
            shared_scratch=patches,
            constants=self.tiles * self.tile_bytes,
            sweeps=sweeps,
            spare_flash=self.spare_flash,
            reads_first=patches > 0 and sweeps == conv.groups == 1,
        )

    def _write(self, band: int, columns: int, context: Context) -> str:
        conv = self.conv
        context.uses("convolve")
        routines = self.routines(context)
        fields = {
            "height": conv.source[0],
            "out_height": conv.size[0],
            "out_width": conv.size[1],
            "band": band,
            "columns": columns,
            "row_step": conv.step(0),
            "groups": conv.groups,
            **self.im2col.fields(context, self.depth),
            "filters": context.constant(self.packed_filters().tobytes()),
            "tile": self.tile,
            "tile_bytes": self.tile_bytes,
            "tiles": self.outputs // self.tile,
            "outputs": self.outputs,
            "last": self.last_tile_start if self.outputs % self.tile else -1,
            "spare": self._patch_bytes(band * columns),
            "channels": conv.channels,
            "depth": self.depth,
            "positions": conv.positions,
            "zero_point": conv.output_zero_point,
        }
        return context.call("convolve", "Convolution", fields, *routines)
