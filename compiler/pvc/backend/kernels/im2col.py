"""im2col: how the patches of a convolution are copied into scratch, and what that costs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.layer import Work
from pvc.ir.graph import Array

_EDGE_BYTES = 64  # as in convolve.c
_LEAST_INSIDE = 0.5  # of the pixels, as merged columns are slow to copy at an edge


@dataclass(frozen=True, eq=False)
class Im2col:
    conv: Conv
    merged: bool  # whether a row of the window is copied as one run
    inside: tuple[Array, Array]  # as `Conv.inside`, for each run in a row

    @property
    def run(self) -> int:
        return self.conv.inputs * (self.conv.window[1] if self.merged else 1)

    @property
    def from_step(self) -> int:
        return self.conv.step(1) * self.conv.source[2]

    @property
    def edge_pixels(self) -> int:
        """How many pixels at an edge go through one padded copy."""
        return (_EDGE_BYTES - self.run) // self.from_step + 1 if self.merged else 0

    @cached_property
    def is_pointwise(self) -> bool:
        conv = self.conv
        if not conv.window == conv.pool == (1, 1) or conv.groups > 1 or any(conv.padding):
            return False
        return all(int(conv.inside(axis)[1].item()) == conv.size[axis] for axis in (0, 1))

    def _edges(self) -> tuple[int, int]:
        """The padded copies for one row of the input, and their bytes."""
        if not self.merged:
            return 0, 0
        pixels = np.concatenate([self.inside[0], self.conv.size[1] - self.inside[1]])
        copies = int((-(-pixels // self.edge_pixels)).sum())
        return copies, (int(pixels.sum()) - copies) * self.from_step + copies * self.run

    def work(self, unit: str, sweeps: int) -> Work:
        conv = self.conv
        rows = conv.size[0] * conv.groups * conv.pool[0] * conv.window[0]
        runs, (copies, copied) = rows * self.inside[0].size, self._edges()
        return {
            "gather.row": 0 if self.is_pointwise else rows * sweeps,
            "gather.tap": runs * sweeps,
            f"gather.{unit}.pixel": runs * conv.size[1],
            f"gather.{unit}": runs * conv.size[1] * self.run,
            "gather.edge.copy": rows * copies,
            "gather.edge": rows * copied,
        }

    def fields(self, context: Context, depth: int) -> dict[str, Any]:
        """Of the C struct `Convolution`."""
        conv, step = self.conv, f"{depth * self.conv.positions} * LANE_BYTES"
        rows, columns = self._taps(0, depth), self._taps(1, depth)
        return {
            "inside": f"{{{self.from_step}, {step}, {self.run}}}",
            "outside": f"{{0, {step}, {self.run}}}",
            "padding": context.constant(np.full(self.run, conv.zero_point, np.int8).tobytes()),
            "taps": context.integers(np.concatenate([rows, columns])),
            "tap_rows": len(rows),
            "tap_columns": len(columns),
            "is_pointwise": int(self.is_pointwise),
            "edge_pixels": self.edge_pixels,
        }

    def _taps(self, axis: int, depth: int) -> Array:
        """The C struct `Tap` for each row, or each run, that an output reads."""
        conv = self.conv
        first, end = self.inside if axis else conv.inside(0)
        position, place = np.indices(first.shape)
        source = conv.taps(axis)[position, place] * (conv.source[2] if axis else 1)
        if axis == 0:
            position, place = position * conv.pool[1], place * conv.window[1]
        lane = position * depth + place * conv.inputs
        return np.stack([source, lane, first, end], axis=-1).reshape(-1, 4)


def im2col_for(conv: Conv) -> Im2col:
    """Channels that are no whole words are copied byte by byte, so longer runs save most there."""
    first, end = conv.inside(1)
    adjacent = conv.groups == conv.dilation[1] == 1 < conv.window[1]
    if adjacent and conv.inputs % 4 and conv.inputs * conv.window[1] <= _EDGE_BYTES:
        start = first.max(axis=1, keepdims=True)
        stop = np.maximum(end.min(axis=1, keepdims=True), start)
        if (stop - start).mean() >= _LEAST_INSIDE * conv.size[1]:
            return Im2col(conv, True, (start, stop))
    return Im2col(conv, False, (first, end))
