"""What the calibration samples say of each channel: how far it reaches, and how much it matters."""

from collections.abc import Iterable

import numpy as np

from pvc.ir import Array, Graph, Tensor
from pvc.ir.interpreter import trace
from pvc.quantize.gradients import gradients, random_seeds
from pvc.quantize.samples import Batch, affordable_samples, total_values

_DEVIATIONS = 4.0
_DOUBT = 4.0
_TRACED_VALUES = 1 << 25
_FEWEST_TRACED, _MOST_TRACED = 8, 64


def _by_channel(values: Array) -> Array:
    """As (samples, places, channels)."""
    return values.reshape(len(values), -1, values.shape[-1] if values.ndim > 1 else 1)


def _over_places(function: np.ufunc, pixels: Array) -> Array:
    """In two steps, as NumPy is slow along a short last axis."""
    samples, places, channels = pixels.shape
    row = int(np.gcd(places, 48))
    rows = function.reduce(pixels.reshape(samples, -1, row * channels), axis=1)
    return np.asarray(function.reduce(rows.reshape(samples, row, channels), axis=1), np.float64)


class ChannelStats:
    """Extents are distances from zero: row 0 below it, and row 1 above."""

    def __init__(self, channels: int) -> None:
        self.seen = np.zeros((2, channels))
        self._peaks = np.zeros((2, 2, channels))  # each sample's, summed and summed as squares
        self._squared_gradients = np.zeros(channels)
        self._variance = np.zeros(channels)
        self._samples = self._traced = 0

    def add(self, values: Array) -> None:
        pixels = _by_channel(values)
        peaks = np.maximum([-_over_places(np.minimum, pixels), _over_places(np.maximum, pixels)], 0)
        self.seen = np.maximum(self.seen, peaks.max(axis=1))
        self._peaks += peaks.sum(axis=1), (peaks**2).sum(axis=1)
        self._samples += len(values)

    def add_gradients(self, values: Array, grads: Array) -> None:
        rounded = _by_channel(np.square(grads) * (values != 0))  # a zero is exact
        self._squared_gradients += _over_places(np.add, rounded).sum(axis=0)
        self._variance += _by_channel(values).var(axis=(0, 1)) * len(values)
        self._traced += len(values)

    @property
    def extent(self) -> Array:
        """With an allowance for samples that were not seen."""
        mean, square = self._peaks / self._samples
        spread = np.sqrt(np.maximum(square - mean**2, 0))
        extent = np.maximum(self.seen, mean + _DEVIATIONS * spread)
        # From few samples, a quiet channel may be one that had no cause to speak.
        usual = np.median(extent, axis=1, keepdims=True)
        return np.asarray(np.sqrt(extent**2 + _DOUBT / self._samples * usual**2))

    @property
    def sensitivity(self) -> Array:
        """The outputs' relative squared error, for noise of variance 1 in a channel."""
        return self._squared_gradients / max(self._traced, 1)

    @property
    def variance(self) -> Array:
        return self._variance / max(self._traced, 1)


def measure_channels(graph: Graph, batches: Iterable[Batch]) -> dict[Tensor, ChannelStats]:
    found = {t: ChannelStats(t.shape[-1] if t.shape else 1) for t in graph.producer}
    left = _TRACED_VALUES // total_values(graph)
    left, step = min(max(left, _FEWEST_TRACED), _MOST_TRACED), affordable_samples(graph)
    rng = np.random.default_rng(0)
    for batch in batches:
        traced = min(left, step, len(batch[0]))
        left -= traced
        kept = {}
        with np.errstate(all="ignore"):
            for tensor, values in trace(graph, batch):
                kept[tensor] = values[:traced].copy()
                if tensor in found:
                    found[tensor].add(values)
            seeds = random_seeds(graph, kept, rng) if traced else {}
            for tensor, grads in gradients(graph, kept, seeds):
                if tensor in found:
                    found[tensor].add_gradients(kept[tensor], grads)
    return found
