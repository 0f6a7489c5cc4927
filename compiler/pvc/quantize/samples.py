"""Calibration samples: all of them as a stream, and as many as fit a fixed memory at once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from pvc.common.progress import progress
from pvc.errors import Refusal
from pvc.ir import Array, Graph
from pvc.ir.interpreter import batch_size

Sample = Sequence[Array]  # one array for each input, in its tensor's shape
Samples = Callable[[], Iterable[Sample]]  # each call starts again
Batch = list[Array]  # for each input, (samples, *the tensor's shape)

MAX_VALUES = 100_000_000  # in all the tensors of one run
MAX_MACS = 50_000_000_000

_KEPT_VALUES = 48 << 20
_FEWEST_KEPT, _MOST_KEPT = 2, 256
_TRACED_VALUES = 1 << 22
_FEWEST_TRACED, _MOST_TRACED = 3, 32
_OUTLIER = 6  # times the peak that nine samples in ten stay below


def batches(samples: Iterable[Sample], size: int) -> Iterator[Batch]:
    stream = iter(samples)
    while rows := list(islice(stream, size)):
        yield [
            np.stack(column).astype(np.float32, copy=False) for column in zip(*rows, strict=True)
        ]


def total_values(graph: Graph) -> int:
    return sum(tensor.size for tensor in (*graph.inputs, *graph.producer))


def require_affordable(graph: Graph) -> None:
    values, macs = total_values(graph), sum(node.op.macs(node) for node in graph.nodes)
    if values > MAX_VALUES or macs > MAX_MACS:
        raise Refusal(
            f"one run of this model computes {values:,} values with {macs:,} multiplications, and "
            f"the limits for int8 are {MAX_VALUES:,} and {MAX_MACS:,}. Give it a smaller "
            "input, or keep it in float with --runtime onnx"
        )


def affordable_samples(graph: Graph) -> int:
    """For work that keeps every tensor's values at once."""
    values = total_values(graph)
    wanted = min(max(_TRACED_VALUES // values, _FEWEST_TRACED), _MOST_TRACED)
    return max(min(wanted, _KEPT_VALUES // values), 1)


def _peaks(sample: Sample) -> Array:
    return np.array([np.abs(values).max() for values in sample])


class SamplePool:
    """`kept` is an even draw from the samples.

    Unless all are known to be valid, those far out of the others' range are left out.
    """

    def __init__(
        self, graph: Graph, samples: Samples, count: int | None, *, all_valid: bool
    ) -> None:
        require_affordable(graph)
        self._samples = samples
        self._batch_size = batch_size(graph)
        room = min(max(_KEPT_VALUES // graph.peak_live_values, _FEWEST_KEPT), _MOST_KEPT)
        rng = np.random.default_rng(0)
        drawn: list[Sample] = []
        self.count = 0
        for sample in progress(samples(), "Reading calibration data", count):
            self.count += 1
            place = len(drawn) if len(drawn) < room else rng.integers(self.count)
            if place < room:
                drawn[place : place + 1] = [[np.array(values, np.float32) for values in sample]]
        if not drawn:
            raise Refusal("there are no calibration samples")
        usual = np.quantile([_peaks(sample) for sample in drawn], 0.9, axis=0, method="higher")
        self._fence = np.where((usual > 0) & (not all_valid), _OUTLIER * usual, np.inf)
        self._whole = drawn if self.count == len(drawn) else None
        self.kept = [sample for sample in drawn if self._is_usual(sample)] or drawn
        self.outliers = 0

    def _is_usual(self, sample: Sample) -> bool:
        return not (_peaks(sample) > self._fence).any()

    def kept_batches(self, what: str) -> Iterator[Batch]:
        return batches(progress(self.kept, what), self._batch_size)

    def chosen_batches(self, numbers: Iterable[int]) -> Iterator[Batch]:
        return batches((self.kept[number] for number in numbers), self._batch_size)

    def all_batches(self, what: str) -> Iterator[Batch]:
        def usual() -> Iterator[Sample]:
            self.outliers = 0
            for sample in progress(self._whole or self._samples(), what, self.count):
                if self._is_usual(sample):
                    yield sample
                else:
                    self.outliers += 1

        return batches(usual(), self._batch_size)
