"""How far an int8 graph's outputs are from its float graph's."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from pvc.ir import Array, Graph, ops
from pvc.ir.interpreter import batch_size, run_batch
from pvc.ir.quantization import to_real, to_tensor
from pvc.quantize.blame import LayerLoss, layer_losses
from pvc.quantize.output_parts import NARROW, coarse_scores, output_parts
from pvc.quantize.samples import Batch, Sample, affordable_samples, batches

BatchResult = tuple[Batch, Batch, Batch]  # the inputs, the float outputs and the int8 outputs

# Each is a share of the float output's own standard deviation.
_COLLAPSED = 0.5
_DOUBTFUL = 0.3
_LEAST_AGREEMENT = 0.6  # with a doubtful error, less than this is a collapse too

_SCORE_STEP = 1 / 256  # an RMS error under this is what any int8 sigmoid or softmax costs
_NOTABLE_SCORE = 0.1  # no threshold is set lower
_SCORE_PRIOR = 0.5  # counts as one more score, so that a single faint one decides nothing
_SHARED_SCALE = (
    "They share one int8 scale with far larger values, as scores do with boxes: export them as "
    "separate outputs, or end the model before they are joined with --stop-at."
)


@dataclass(frozen=True)
class OutputError:
    name: str
    rms: float
    spread: float  # the standard deviation in float
    relative: float  # the error as a share of what the task reads
    losses: Array = field(repr=False, compare=False)  # each sample's squared relative error
    shares_scale: bool = False  # with far larger values
    is_channel: bool = False


def _error(name: str, wanted: Array, got: Array, *, is_score: bool = False) -> OutputError:
    """Both arrays are (samples, values)."""
    squares = np.square(got - wanted, dtype=np.float64)
    rms = float(np.sqrt(squares.mean()))
    # An output that hardly varies is judged against its size.
    spread = float(max(wanted.std(dtype=np.float64), abs(wanted.mean()) / 20))
    losses = squares.sum(axis=1) / (squares.size * spread**2 or np.inf)
    relative = float(np.sqrt(losses.sum()))
    if is_score:  # a detector's few high scores are its whole answer, and no mean sees them
        signal = np.square(wanted[wanted >= _NOTABLE_SCORE]).sum() + _SCORE_PRIOR**2
        notable = squares.sum(axis=1, where=np.maximum(wanted, got) >= _NOTABLE_SCORE) / signal
        relative = max(relative if rms > _SCORE_STEP else 0.0, float(np.sqrt(notable.sum())))
        losses += notable
    return OutputError(name, rms, spread, relative, losses)


@dataclass(frozen=True)
class Comparison:
    samples: int
    agreement: float | None  # the share of samples with the same top class, for a classifier
    outputs: tuple[OutputError, ...]
    parts: tuple[OutputError, ...]  # of the outputs, each judged against its own spread
    doubts: Array = field(repr=False)  # for each sample, how far its scores are from 0 and 1
    _graphs: tuple[Graph, Graph] = field(repr=False)
    _kept: list[Sample] = field(repr=False)

    @property
    def sample_losses(self) -> Array:
        """What each sample adds to the parts' squared relative errors."""
        return sum((part.losses for part in self.parts), np.zeros(self.samples))

    @cached_property
    def _losses(self) -> list[LayerLoss]:
        return layer_losses(*self._graphs, next(batches(self._kept, len(self._kept))))

    def worst_layers(self, count: int = 5) -> list[LayerLoss]:
        return self._losses[:count]

    def collapse(self, *, by_channel: bool = True) -> str | None:
        """Why the int8 model is useless, if it is. A classifier's logits are judged together."""
        if coarse := coarse_scores(self._graphs[1]):
            return f"{coarse}. {_SHARED_SCALE}"
        searches = [node for node in self._graphs[0].nodes if isinstance(node.op, ops.PickBest)]
        if searches and all(node.inputs[0].quantization for node in searches):
            return None  # in the file's own steps, one rounding moves a peak, and all that follows
        parts = (part for part in self.parts if by_channel or not part.is_channel)
        worst = max(parts, key=lambda part: part.relative)
        disagrees = self.agreement is not None and self.agreement < _LEAST_AGREEMENT
        if worst.relative < (_DOUBTFUL if disagrees else _COLLAPSED):
            return None
        text = f"The values of {worst.name} are off by {worst.relative:.0%} of their size in float"
        if self.agreement is not None:
            text += f", and {self.agreement:.0%} of the samples keep their class"
        if worst.shares_scale:
            return f"{text}. {_SHARED_SCALE}"
        layers = "".join(f" The worst layer is {layer}." for layer in self.worst_layers(1))
        return f"{text}.{layers} Check the preprocessing and the calibration data."


def compare(float_graph: Graph, int8_graph: Graph, samples: Iterable[Sample]) -> Comparison:
    """Run both on real-valued samples. `float_graph` is the one that `to_int8` returned."""

    def result(batch: Batch) -> BatchResult:
        integers = run_batch(int8_graph, list(map(to_tensor, batch, int8_graph.inputs)))
        return batch, run_batch(float_graph, batch), integers

    results = map(result, batches(samples, batch_size(float_graph)))
    return compare_results(float_graph, int8_graph, results)


def _rows(column: Iterable[Batch]) -> list[Array]:
    """For each tensor, (samples, values)."""
    joined = map(np.concatenate, zip(*column, strict=True))
    return [values.reshape(len(values), -1) for values in joined]


def compare_results(
    float_graph: Graph, int8_graph: Graph, results: Iterable[BatchResult]
) -> Comparison:
    inputs, floats, integers = zip(*results, strict=True)
    all_wanted = _rows(floats)
    all_got = list(map(to_real, _rows(integers), int8_graph.outputs))
    outputs, parts, doubts = [], [], np.zeros(len(all_wanted[0]))
    for tensor, wanted, got in zip(float_graph.outputs, all_wanted, all_got, strict=True):
        outputs.append(_error(tensor.name, wanted, got))
        peaks = np.abs(wanted).max(axis=0)
        for part in output_parts(float_graph, tensor, peaks):
            pair = wanted[:, part.places], got[:, part.places]
            error = _error(part.name, *pair, is_score=part.is_score)
            if part.is_score:
                doubts += (pair[0] * (1 - pair[0])).sum(axis=1, where=pair[0] >= _NOTABLE_SCORE)
            is_narrow = peaks[part.places].max() * NARROW < peaks.max()
            parts.append(replace(error, shares_scale=bool(is_narrow), is_channel=part.is_channel))
    first, agreement = float_graph.outputs[0], None
    if len(outputs) == 1 and first.size > 1 and first.shape[-1] == first.size:
        agreement = float(np.mean(all_wanted[0].argmax(axis=1) == all_got[0].argmax(axis=1)))
    samples: list[Sample] = [sample for batch in inputs for sample in zip(*batch, strict=True)]
    kept = samples[: affordable_samples(float_graph)]
    graphs = float_graph, int8_graph
    return Comparison(len(samples), agreement, tuple(outputs), tuple(parts), doubts, graphs, kept)
