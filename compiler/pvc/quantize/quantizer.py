"""The quantiser's steps, in order."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from pvc.errors import Refusal
from pvc.ir import Array, Graph, Quantization, Tensor, ops
from pvc.ir.quantization import for_range
from pvc.ir.verifier import check_graph
from pvc.passes import optimize, simplify
from pvc.quantize.channel_stats import measure_channels
from pvc.quantize.comparison import Comparison, compare, compare_results
from pvc.quantize.equalize import apply_gains, choose_gains
from pvc.quantize.int8_builder import Int8Builder, RoundedFilters
from pvc.quantize.output_parts import coarse_scores
from pvc.quantize.ranges import Histogram, Range, observe
from pvc.quantize.samples import Sample, SamplePool, Samples
from pvc.quantize.scales import Scales, Uncalibrated, input_scale
from pvc.quantize.steps import REWRITES, Numbers, OptionalStep, Steps, helpful_steps
from pvc.quantize.swish import split_swishes, uneven_swishes
from pvc.quantize.weights import choose_scales

_PIXEL_RANGES = (Range(0, 1), Range(0, 255), Range(-1, 1), Range(-128, 127), Range(-1, 127 / 128))
# Pixels in -1..1 fall midway between the steps of that range. A wider one meets them at random.
_OFF_THE_GRID = 1.03
_INPUT_VALUES = 1 << 20


@dataclass(frozen=True)
class Quantized:
    graph: Graph
    float_graph: Graph  # the source's function, with the int8 graph's tensors and names
    notes: tuple[str, ...]
    comparison: Comparison | None  # with float, on calibration samples


def needs_calibration(graph: Graph) -> bool:
    """Whether any tensor lacks a scale that the model's own scales do not settle."""
    if not any(tensor.quantization for tensor in (*graph.inputs, *graph.producer)):
        return True
    try:
        graph = _prepared(graph)
        Int8Builder(graph, Scales(graph, {}, {})).graph()
    except Uncalibrated:
        return True
    return False


def to_int8(
    graph: Graph,
    samples: Samples | None,
    input_range: tuple[float, float] | None = None,
    count: int | None = None,
) -> Quantized:
    """Quantise a float graph. Scales that its tensors carry are kept where int8 can have them.

    `input_range` is all that the first input can be, if that is known. `count` is the number of
    samples, for the progress bar.
    """
    graph = _prepared(graph)
    if samples:
        data = SamplePool(graph, samples, count, all_valid=input_range is not None)
        return _Quantizer(graph, data, input_range).best()
    try:
        builder = Int8Builder(graph, Scales(graph, {}, {}))
        result = _finished(builder)
    except Uncalibrated as tensor:
        raise Refusal(f"{tensor.args[0]!r} has no scale, so it needs calibration data") from None
    return Quantized(result, graph, tuple(_scale_notes(builder.changes)), None)


def rough_int8(graph: Graph) -> Graph:
    """With scales from one input of noise: good for the model's sizes, and not for its answers."""
    graph, random = _prepared(graph), np.random.default_rng(0)
    noise = [random.random((1, *tensor.shape), np.float32) for tensor in graph.inputs]
    inputs = dict.fromkeys(graph.inputs, for_range(0, 1))
    return _finished(Int8Builder(graph, Scales(graph, observe(graph, [noise]), inputs)))


class _Quantizer:
    """Quantises one graph with any of the steps, and measures nothing twice."""

    def __init__(
        self, graph: Graph, data: SamplePool, input_range: tuple[float, float] | None
    ) -> None:
        self._data, self._input_range = data, input_range
        stats = measure_channels(graph, data.kept_batches("Measuring channels"))
        self._swishes = uneven_swishes(graph, stats)
        self._measured = {False: (graph, stats)}  # by whether swish layers are split
        if self._swishes:
            graph = _with_unique_names(split_swishes(graph, self._swishes))
            stats = measure_channels(graph, data.kept_batches("Measuring split layers"))
            self._measured[True] = graph, stats
        self._rounded: RoundedFilters = {}
        self._float_graphs = cache(self._equalized)
        self._ranges = cache(self._observed)
        self._results = cache(self._quantized)

    def full(self, steps: Steps, numbers: Numbers | None = None) -> Array:
        if numbers is None:
            return self._comparison(steps).sample_losses
        result, samples = self._results(steps, None, None), (self._data.kept[n] for n in numbers)
        return compare(result.float_graph, result.graph, samples).sample_losses

    def quick(self, steps: Steps, numbers: Numbers) -> Array:
        return self._comparison(steps, numbers).sample_losses

    def rough(self, steps: Steps, numbers: Numbers) -> Array:
        plain = steps - {OptionalStep.COMPENSATE_ROUNDING}
        return self._comparison(plain, numbers, numbers).sample_losses

    def best(self) -> Quantized:
        steps = self._applicable_steps()
        if coarse_scores((result := self._results(steps, None, None)).graph):
            return result  # no choice of steps mends that
        helpful = helpful_steps(steps, self, self._comparison(steps).doubts)
        result = self._results(helpful, None, None)
        dropped = (step.value for step in OptionalStep if step in steps - helpful)
        notes = (
            f"This model is nearer to float without {name}, so it has none." for name in dropped
        )
        return replace(result, notes=(*result.notes, *notes))

    def _applicable_steps(self) -> Steps:
        steps = frozenset(OptionalStep) - (set() if self._swishes else {OptionalStep.SPLIT_SWISH})
        graph, _ = self._measured[False]
        layers = [(n.op, n.inputs[1]) for n in graph.nodes if isinstance(n.op, ops.Weighted)]
        if all(weights.quantization for _, weights in layers):
            steps -= {OptionalStep.EQUALIZE}
        if all(choose_scales(op, weights, np.zeros(1))[1] for op, weights in layers):  # rounded
            steps -= {OptionalStep.COMPENSATE_ROUNDING, OptionalStep.CORRECT_BIASES}
        return steps

    def _comparison(
        self, steps: Steps, numbers: Numbers | None = None, for_ranges: Numbers | None = None
    ) -> Comparison:
        comparison = self._results(steps, numbers, for_ranges).comparison
        assert comparison
        return comparison

    def _equalized(self, steps: Steps) -> tuple[Graph, Graph]:
        """The graph that computes just what the source does, and the one to quantise."""
        graph, stats = self._measured[OptionalStep.SPLIT_SWISH in steps]
        gains = choose_gains(graph, stats) if OptionalStep.EQUALIZE in steps else {}
        return apply_gains(graph, gains, exactly=True), apply_gains(graph, gains, exactly=False)

    def _observed(
        self, steps: Steps, numbers: Numbers | None
    ) -> tuple[dict[Tensor, Histogram], dict[Tensor, Quantization]]:
        graph, data = self._float_graphs(steps)[1], self._data
        histograms = observe(
            graph, data.chosen_batches(numbers) if numbers else data.all_batches("Measuring ranges")
        )
        samples = [data.kept[number] for number in numbers] if numbers else data.kept
        return histograms, dict(_input_scales(graph, samples, histograms, self._input_range))

    def _quantized(
        self, steps: Steps, numbers: Numbers | None, for_ranges: Numbers | None
    ) -> Quantized:
        """Both sets of numbers are of kept samples. None stands for all samples."""
        data, rewrites = self._data, steps & REWRITES
        reference, graph = self._float_graphs(rewrites)
        scales = Scales(
            graph, *self._ranges(rewrites, for_ranges), clips=OptionalStep.CLIP_RANGES in steps
        )
        batches = data.chosen_batches(numbers) if numbers else data.kept_batches("Rounding inputs")
        builder = Int8Builder(graph, scales, list(batches), steps, self._rounded)
        result = _finished(builder)
        split = len(self._swishes) if OptionalStep.SPLIT_SWISH in steps else 0
        notes = (*_scale_notes(builder.changes), *_calibration_notes(split, data))
        comparison = compare_results(reference, result, builder.results())
        return Quantized(result, reference, notes, comparison)


def _finished(builder: Int8Builder) -> Graph:
    return check_graph(simplify(builder.graph()))


def _prepared(graph: Graph) -> Graph:
    return _with_unique_names(optimize(check_graph(graph)))


def _with_unique_names(graph: Graph) -> Graph:
    """Names are what ties the int8 graph's tensors to the float graph's, in their files too."""
    taken: Counter[str] = Counter()
    new: dict[Tensor, Tensor] = {}
    for tensor in dict.fromkeys((*graph.inputs, *graph.outputs, *graph.producer)):
        name = tensor.name
        while taken[name]:
            taken[tensor.name] += 1
            name = f"{tensor.name}_{taken[tensor.name]}"
        taken[name] += 1
        new[tensor] = replace(tensor, name=name)
    nodes = tuple(
        replace(
            node,
            inputs=tuple(new.get(tensor, tensor) for tensor in node.inputs),
            output=new[node.output],
            name=new[node.output].name,
        )
        for node in graph.nodes
    )
    return Graph(nodes, *(tuple(new[t] for t in end) for end in (graph.inputs, graph.outputs)))


def _input_scales(
    graph: Graph,
    samples: Sequence[Sample],
    histograms: Mapping[Tensor, Histogram],
    input_range: tuple[float, float] | None,
) -> Iterator[tuple[Tensor, Quantization]]:
    for index, tensor in enumerate(graph.inputs):
        seen = histograms[tensor].seen
        if input_range and index == 0:
            candidates = [Range(*input_range)]
        else:
            candidates = [usual for usual in _PIXEL_RANGES if usual.hull(seen) == usual]
            candidates += [seen, histograms[tensor].best_range(Range(-np.inf, np.inf))]
        candidates += [Range(low * _OFF_THE_GRID, high * _OFF_THE_GRID) for low, high in candidates]
        step = -(-len(samples) * tensor.size // _INPUT_VALUES)
        values = np.stack([sample[index] for sample in samples[::step]])
        yield tensor, input_scale(candidates, values)


def _scale_notes(changes: Counter[str]) -> Iterator[str]:
    if changes["weights"]:
        yield (
            f"The weights of {changes['weights']} layer(s) are requantised: TFLite Micro needs "
            "zero point 0, and one scale or one for each output channel."
        )
    if changes["rescaled"]:
        yield (
            f"{changes['rescaled']} tensor(s) are requantised: TFLite Micro needs equal scales "
            "around joins and pools, and fixed ones after softmax, sigmoid and tanh."
        )


def _calibration_notes(split: int, data: SamplePool) -> Iterator[str]:
    if split:
        yield (
            f"{split} swish or hard-swish layer(s) have very uneven channels, and are computed "
            "as a product with their gate, which is slower and keeps the accuracy."
        )
    if data.outliers:
        yield (
            f"{data.outliers} of {data.count} calibration samples are left out, as their values "
            "are many times larger than the others'."
        )
