"""Chooses each tensor's range by the error that it causes: rounding inside, clipping outside."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pvc.errors import Refusal
from pvc.ir import Array, Graph, Tensor
from pvc.ir.interpreter import trace
from pvc.quantize.samples import Batch

# A bin is a float32's leading bits: its sign, its exponent and four more, so bins are about 4%
# wide at any magnitude, and no first pass is needed to find the range.
_DROPPED_BITS = 19
_BINS = 1 << (32 - _DROPPED_BITS)
_CANDIDATES = np.geomspace(1 / 64, 2, 110)
# Unseen inputs are taken to be the seen ones, louder or quieter by about this share, and by
# more when the samples are few.
_JITTER, _JITTER_OF_ONE_SAMPLE = 0.06, 0.4
# Clipping errs the same way on neighbouring values, so it adds up where rounding cancels.
_CLIP_COST = 10.0


class Range(NamedTuple):
    low: float
    high: float

    def hull(self, other: "Range") -> "Range":
        return Range(min(self.low, other.low), max(self.high, other.high))

    def within(self, other: "Range") -> "Range":
        return Range(*np.clip(self, *other).tolist())

    @property
    def width(self) -> float:
        return max(self.high, 0) - min(self.low, 0)


class Histogram:
    def __init__(self) -> None:
        self._counts = np.zeros(_BINS, np.int64)
        self._samples = 0
        self._best: dict[Range, Range] = {}
        self.seen = Range(np.inf, -np.inf)

    def add(self, values: Array) -> None:
        self._samples += len(values)
        self._best.clear()
        flat = np.ascontiguousarray(values, np.float32).ravel()
        self._counts += np.bincount(flat.view(np.uint32) >> _DROPPED_BITS, minlength=_BINS)
        self.seen = Range(float(flat.min()), float(flat.max())).hull(self.seen)

    def best_range(self, useful: Range) -> Range:
        """Values outside `useful` have the effect of its ends, or cannot occur."""
        if useful not in self._best:
            self._best[useful] = self._search(useful)
        return self._best[useful]

    def _search(self, useful: Range) -> Range:
        bins = np.flatnonzero(self._counts)
        bins = bins[bins % (_BINS // 2) > 0]  # zero is always exact
        centres = ((2 * bins + 1) << (_DROPPED_BITS - 1)).astype(np.uint32).view(np.float32)
        values = np.clip(centres.astype(np.float64), *self.seen)
        louder = np.exp(
            (_JITTER + _JITTER_OF_ONE_SAMPLE / np.sqrt(self._samples))
            * np.array([-1.5, -0.5, 0.5, 1.5])
        )
        values = np.clip(np.outer(louder, values), *useful).ravel()
        counts = np.outer([1, 3, 3, 1], self._counts[bins]).ravel()
        seen = self.seen.within(useful)
        lows = np.maximum(min(seen.low, 0) * _CANDIDATES, min(useful.low, 0))
        highs = np.minimum(max(seen.high, 0) * _CANDIDATES, max(useful.high, 0))
        below = np.maximum(lows[:, None] - values, 0) ** 2 @ counts
        above = np.maximum(values - highs[:, None], 0) ** 2 @ counts
        rounding = ((highs - lows[:, None]) / 255) ** 2 / 12 * counts[values != 0].sum()
        errors = rounding + _CLIP_COST * (below[:, None] + above)
        low, high = np.unravel_index(errors.argmin(), errors.shape)
        return Range(float(lows[low]), float(highs[high]))


def observe(graph: Graph, batches: Iterable[Batch]) -> dict[Tensor, Histogram]:
    histograms = {tensor: Histogram() for tensor in (*graph.inputs, *graph.producer)}
    for batch in batches:
        for tensor, values in trace(graph, batch):
            histograms[tensor].add(values)
            if not np.isfinite(histograms[tensor].seen).all():
                raise Refusal(
                    f"on the calibration data, {tensor.name!r} is NaN or infinite in float. "
                    "Check that the data is scaled as it was in training"
                )
    return histograms
