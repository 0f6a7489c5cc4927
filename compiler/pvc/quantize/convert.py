"""The quantiser's steps, in order."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from pvc.errors import Refusal
from pvc.ir import Graph, Quantization, Tensor
from pvc.ir.check import check_graph
from pvc.passes import optimize, simplify
from pvc.quantize.comparison import Comparison, compare_runs
from pvc.quantize.equalize import apply_gains, choose_gains
from pvc.quantize.gates import harmful_gates, open_gates
from pvc.quantize.integers import Lowering
from pvc.quantize.ranges import Histogram, Range, observe
from pvc.quantize.samples import Calibration, Samples
from pvc.quantize.scales import Scales, Uncalibrated, input_scale
from pvc.quantize.survey import survey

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
        Lowering(graph, Scales(graph, {}, {}), []).graph()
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
    reference = graph = _prepared(graph)
    data = Calibration(graph, samples, count) if samples else None
    histograms, inputs, opened = {}, {}, 0
    if data:
        surveys = survey(graph, data.kept_batches("Measuring channels"))
        if gates := harmful_gates(graph, surveys):
            graph, opened = _with_unique_names(open_gates(graph, gates)), len(gates)
            surveys = survey(graph, data.kept_batches("Measuring gates"))
        gains = choose_gains(graph, surveys)
        reference, graph = (apply_gains(graph, gains, exactly=flag) for flag in (True, False))
        histograms = observe(graph, data.all_batches("Measuring ranges"))
        inputs = dict(_input_scales(graph, data, histograms, input_range))
    try:
        scales = Scales(graph, histograms, inputs)
        lowering = Lowering(
            graph, scales, list(data.kept_batches("Rounding inputs")) if data else []
        )
        result = check_graph(simplify(lowering.graph()))
    except Uncalibrated as tensor:
        raise Refusal(f"{tensor.args[0]!r} has no scale, so it needs calibration data") from None
    notes = tuple(_notes(lowering.changes, opened, data))
    return Quantized(
        result, reference, notes, compare_runs(reference, result, lowering.runs()) if data else None
    )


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
    data: Calibration,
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
        step = -(-len(data.kept) * tensor.size // _INPUT_VALUES)
        values = np.stack([sample[index] for sample in data.kept[::step]])
        yield tensor, input_scale(candidates, values)


def _notes(changes: Counter[str], opened: int, data: Calibration | None) -> Iterator[str]:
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
    if opened:
        yield (
            f"{opened} swish or hard-swish layer(s) have very uneven channels, and are computed "
            "as a product with their gate, which is slower and keeps the accuracy."
        )
    if data and data.outliers:
        yield (
            f"{data.outliers} of {data.count} calibration samples are left out, as their values "
            "are many times larger than the others'."
        )
