"""Convolutions on staged rows: what simd_gemm.c and simd_depthwise.c read, and what they cost."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.layer import Kernel, Work, ceil_divide, even_parts, round_up
from pvc.backend.kernels.packing import LARGEST_SCRATCH, WORD_BYTES, as_bytes, padded_to
from pvc.backend.kernels.simd.library import (
    LANES,
    SCALES_BYTES,
    VECTOR_BYTES,
    packed_scales,
    use_simd,
)
from pvc.backend.kernels.simd.staging import Staging, column_pieces
from pvc.ir.graph import Array

_BLOCK = 4  # patches that are multiplied at once
_STEP = 8  # inputs of each that the inner loop takes
_HELD_TAPS = 9
_CORES = 4  # among which a call is likely to be shared
_RESTAGING = 1.1  # each core stages all the rows when they share the tiles


@dataclass(frozen=True)
class _Staged(ABC):
    conv: Conv

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def constants(self) -> int: ...

    @cached_property
    @abstractmethod
    def staging(self) -> Staging: ...

    @abstractmethod
    def staged_rows(self, band: int) -> int: ...

    @abstractmethod
    def work(self, bands: list[int]) -> Work: ...

    @abstractmethod
    def write(self, band: int, context: Context) -> str: ...

    @cached_property
    def quick(self) -> bool:
        """As `rescale_sums` takes it."""
        return self.conv.output_zero_point == -128 and bool((self.conv.multiplier[1] < 0).all())

    def kernels(self) -> Iterator[Kernel]:
        height, groups = self.conv.size[0], 1 if self.conv.depthwise else self.conv.groups
        for band in even_parts(height):
            scratch = self.staging.scratch(self.staged_rows(band))
            if band > 1 and scratch > LARGEST_SCRATCH:
                return
            bands = [min(band, height - top) for top in range(0, height, band)]
            rows = sum(map(self.staged_rows, bands))
            yield Kernel(
                f"{self.name} {band}",
                partial(self.write, band),
                {f"{self.name}.call": len(bands)},
                {**self.work(bands), **self.staging.work(groups * len(bands), groups * rows)},
                band=band,
                scratch=scratch,
                constants=self.constants,
            )

    def scales(self, channels: Array) -> Array:
        """The C struct `Scales` for each row of eight channels."""
        conv, (mantissa, exponent) = self.conv, self.conv.multiplier
        sums = conv.weights.reshape(conv.channels, -1).sum(axis=1, dtype=np.int64)
        columns = (conv.bias_for(0), mantissa, exponent, -exponent, sums)
        return packed_scales(*(column[channels] for column in columns))

    def fields(self, band: int, shares: int, filters: Array, context: Context) -> dict[str, Any]:
        """Those that both C structs have. The tiles can be dealt out in `shares` pieces."""

        def busiest(count: int) -> float:
            return ceil_divide(count, _CORES) / count

        return {
            "staging": self.staging.struct(context),
            "height": self.conv.size[0],
            "band": band,
            "by_rows": int(busiest(band) <= busiest(shares) * _RESTAGING),
            "filters": context.constant(filters.tobytes()),
            "tile_bytes": filters.shape[1],
            "quick": int(self.quick),
            "zero_point": self.conv.output_zero_point,
        }


class Gemm(_Staged):
    """A staged row holds the window's rows column by column, so neighbouring patches overlap."""

    name = "gemm"

    @property
    def depth(self) -> int:
        return int(self.conv.weights[0].size)

    @property
    def outputs(self) -> int:
        return self.conv.channels // self.conv.groups

    @property
    def constants(self) -> int:
        tiles = self.conv.groups * ceil_divide(self.outputs, LANES)
        return tiles * (SCALES_BYTES + LANES * round_up(self.depth, _STEP))

    @property
    def _overlapping(self) -> bool:
        conv = self.conv
        return conv.dilation[1] == 1 and conv.stride[1] <= conv.window[1]

    @cached_property
    def staging(self) -> Staging:
        conv, (tall, wide) = self.conv, self.conv.window
        left, stride, column = -conv.padding[1], conv.stride[1], tall * conv.inputs
        reach = (conv.size[1] * conv.pool[1] - 1) * stride + 1
        if self._overlapping:
            taps = [range(left, left + reach + wide - 1)]
        else:
            starts = range(left, left + wide * conv.dilation[1], conv.dilation[1])
            taps = [range(start, start + reach, stride) for start in starts]
        step = len(taps) * column
        pieces = tuple(
            piece
            for index, columns in enumerate(taps)
            for piece in column_pieces(conv, columns, tall, conv.inputs, index * column, step)
        )
        return Staging(conv, pieces, len(taps[0]) * step, conv.stride[0])

    def staged_rows(self, band: int) -> int:
        return band * self.conv.pool[0]

    def work(self, bands: list[int]) -> Work:
        conv, width, pooled = self.conv, self.conv.size[1], self.conv.positions > 1
        pixels = sum(bands) * width
        singles = 0 if pooled else sum(rows * width % _BLOCK for rows in bands)
        blocks = pixels if pooled else (pixels - singles) // _BLOCK
        pairs, rest = divmod(self.outputs, 2 * LANES)
        steps, lone = ceil_divide(self.depth, _STEP), ceil_divide(rest, LANES)
        tiles = 2 * pairs + lone
        work = {
            "gemm.pass": len(bands) * tiles,
            "gemm.pooled": pooled * blocks * tiles,
            "gemm.slow_scale": (not self.quick) * pixels * tiles,
            "gemm.partial": (rest % LANES > 0) * pixels,
        }
        for kind, count in (("pair", pairs), ("lone", lone)):
            work |= {
                f"gemm.{kind}.block": (not pooled) * blocks * count,
                f"gemm.{kind}.block_step": blocks * count * steps,
                f"gemm.{kind}.single": singles * count,
                f"gemm.{kind}.single_step": singles * count * steps,
            }
        return {name: count * conv.groups for name, count in work.items()}

    def _patches(self, band: int) -> Array:
        """Where each starts. A smaller pool repeats some of its own, to fill a block."""
        conv, (tall, wide) = self.conv, self.conv.pool
        step = conv.stride[1] * self.depth // conv.window[1] if self._overlapping else self.depth
        rows, columns = np.indices((band * tall, conv.size[1] * wide))
        starts = (rows * self.staging.pitch + columns * step).reshape(band, tall, -1, wide)
        pools = starts.swapaxes(1, 2).reshape(-1, conv.positions)
        return pools if conv.positions == 1 else pools[:, np.arange(_BLOCK) % conv.positions]

    def write(self, band: int, context: Context) -> str:
        conv, outputs = self.conv, self.outputs
        within = np.arange(round_up(outputs, LANES)).clip(0, outputs - 1)
        tiles = (np.arange(conv.groups)[:, None] * outputs + within).reshape(-1, LANES)
        rows = padded_to(conv.weights.swapaxes(1, 2).reshape(conv.channels, -1), _STEP)
        words = rows[tiles].reshape(len(tiles), LANES, -1, WORD_BYTES).swapaxes(1, 2)
        filters = np.hstack([self.scales(tiles), as_bytes(words, "i1")])
        use_simd(context, "simd_stage", "simd_gemm")
        fields = self.fields(band, ceil_divide(outputs, 2 * LANES), filters, context) | {
            "width": conv.size[1],
            "channels": conv.channels,
            "pool_rows": conv.pool[0],
            "pooled": int(conv.positions > 1),
            "groups": conv.groups,
            "inputs": conv.inputs,
            "outputs": outputs,
            "patches": context.integers(self._patches(band)),
            "depth": self.depth,
            "extreme": int((rows.reshape(-1, 2, WORD_BYTES) == -128).all(axis=1).any()),
        }
        return context.call("simd_convolve", "SimdGemm", fields)


class Depthwise(_Staged):
    """A staged row holds a plane for each column within a stride, so a tap reads bytes in order."""

    name = "depthwise"

    @property
    def _row_bytes(self) -> int:
        return self.conv.size[1] * self.conv.channels

    @property
    def _period(self) -> int:
        return math.lcm(self.conv.channels, VECTOR_BYTES)

    @property
    def _tiles(self) -> int:
        return ceil_divide(min(self._period, self._row_bytes), VECTOR_BYTES)

    @property
    def constants(self) -> int:
        return self._tiles * (2 * SCALES_BYTES + VECTOR_BYTES * round_up(len(self._taps[0]), 2))

    @cached_property
    def staging(self) -> Staging:
        conv, stride, left = self.conv, self.conv.stride[1], -self.conv.padding[1]
        count = conv.size[1] + (conv.window[1] - 1) * conv.dilation[1] // stride
        size, plane = conv.channels, count * conv.channels
        pieces = tuple(
            piece
            for phase in range(stride)
            for piece in column_pieces(
                conv,
                range(left + phase, left + count * stride, stride),
                1,
                size,
                phase * plane,
                size,
            )
        )
        return Staging(conv, pieces, stride * plane, 1)

    @cached_property
    def _taps(self) -> tuple[Array, Array]:
        """Their distances and weights. Taps of zeros part any two that could overflow 16 bits."""
        conv, pitch, stride = self.conv, self.staging.pitch, self.conv.stride[1]
        rows, columns = np.indices(conv.window).reshape(2, -1) * np.array(conv.dilation)[:, None]
        distances = rows * pitch + columns % stride * (pitch // stride)
        distances += columns // stride * conv.channels
        weights = conv.weights.reshape(conv.channels, -1)
        if (padded_to(weights, 2).reshape(-1, 2) == -128).all(axis=1).any():
            return distances.repeat(2), padded_to(weights[..., None], 2).reshape(conv.channels, -1)
        if len(distances) == _HELD_TAPS:
            return distances, weights
        return padded_to(distances, 2), padded_to(weights, 2)

    def staged_rows(self, band: int) -> int:
        conv = self.conv
        return (band - 1) * conv.stride[0] + (conv.window[0] - 1) * conv.dilation[0] + 1

    def work(self, bands: list[int]) -> Work:
        rows, taps = sum(bands), len(self._taps[0])
        vectors = rows * ceil_divide(self._row_bytes, VECTOR_BYTES)
        return {
            "depthwise.pass": len(bands) * self._tiles,
            "depthwise.row": rows * self._tiles,
            "depthwise.held" if taps == _HELD_TAPS else "depthwise.vector": vectors,
            "depthwise.tap": (taps != _HELD_TAPS) * vectors * taps,
            "depthwise.slow_scale": (not self.quick) * vectors,
            "depthwise.partial": rows * (self._row_bytes % VECTOR_BYTES > 0),
        }

    def write(self, band: int, context: Context) -> str:
        conv, tiles, (distances, weights) = self.conv, self._tiles, self._taps
        channels = np.arange(tiles * VECTOR_BYTES).reshape(tiles, -1) % conv.channels
        scales = self.scales(channels.reshape(-1, LANES)).reshape(tiles, -1)
        taps = padded_to(weights, 2)[channels].swapaxes(1, 2)
        filters = np.hstack([scales, as_bytes(taps, "i1")])
        use_simd(context, "simd_stage", "simd_depthwise")
        fields = self.fields(band, tiles, filters, context) | {
            "stride": conv.stride[0],
            "span": self.staged_rows(1),
            "taps": context.integers(distances),
            "tap_count": len(distances),
            "tiles": tiles,
            "period": self._period,
        }
        return context.call("simd_depthwise", "SimdDepthwise", fields)
