"""How the patches of a convolution are copied into scratch: the taps, and what they cost."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pvc.ir.graph import Array
from pvc.kernels.conv import Conv
from pvc.kernels.layer import Work
from pvc.kernels.site import Site

_MOST_MERGED = 48  # as in convolve.c
_LEAST_INSIDE = 0.75  # of the pixels, as merged columns are slow to copy at an edge


@dataclass(frozen=True, eq=False)
class Gathering:
    conv: Conv
    merged: bool  # whether a row of the window is copied as one run
    inside: tuple[Array, Array]  # as `Conv.inside`, for each run in a row

    @property
    def run(self) -> int:
        return self.conv.inputs * (self.conv.window[1] if self.merged else 1)

    @property
    def edge_runs(self) -> int:
        """In one row of the input."""
        first, end = self.inside
        return int((self.conv.size[1] - (end - first)).sum()) * self.merged

    def work(self, unit: str, sweeps: int) -> Work:
        conv = self.conv
        rows = conv.size[0] * conv.groups * conv.pool[0] * conv.window[0]
        runs = rows * self.inside[0].size
        return {
            "gather.row": rows * sweeps,
            "gather.tap": runs * sweeps,
            f"gather.{unit}.pixel": runs * conv.size[1],
            f"gather.{unit}": runs * conv.size[1] * self.run,
            "gather.edge.pixel": rows * self.edge_runs,
            "gather.edge": rows * self.edge_runs * self.run,
        }

    def fields(self, site: Site, depth: int) -> dict[str, Any]:
        """Of the C struct `Convolution`."""
        conv, step = self.conv, f"{depth * self.conv.positions} * LANE_BYTES"
        rows, columns = self._taps(0, depth), self._taps(1, depth)
        return {
            "inside": f"{{{conv.step(1) * conv.source[2]}, {step}, {self.run}}}",
            "outside": f"{{0, {step}, {self.run}}}",
            "padding": site.constant(np.full(self.run, conv.zero_point, np.int8).tobytes()),
            "taps": site.integers(np.concatenate([rows, columns])),
            "tap_rows": len(rows),
            "tap_columns": len(columns),
            "merged": int(self.merged),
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


def gathering_for(conv: Conv) -> Gathering:
    """Channels that are no whole words are copied byte by byte, so longer runs save most there."""
    first, end = conv.inside(1)
    adjacent = conv.groups == conv.dilation[1] == 1 < conv.window[1]
    if adjacent and conv.inputs % 4 and conv.inputs * conv.window[1] <= _MOST_MERGED:
        start = first.max(axis=1, keepdims=True)
        stop = np.maximum(end.min(axis=1, keepdims=True), start)
        if (stop - start).mean() >= _LEAST_INSIDE * conv.size[1]:
            return Gathering(conv, True, (start, stop))
    return Gathering(conv, False, (first, end))
