"""Gives each tensor the scale that it should have, where it is free to have one."""

import math
from collections.abc import Mapping
from functools import reduce

import numpy as np

from pvc.ir import Array, Graph, Node, Quantization, Tensor, ops
from pvc.ir.quantization import dequantize, for_range, quantize
from pvc.quantize.ranges import Histogram, Range

_EVERYTHING = Range(-math.inf, math.inf)
_COMMUTE_WITH_CLAMP = (
    ops.Movement
    | ops.MaxPool2D
    | ops.ResizeNearest
    | ops.ReduceMax
    | ops.ReduceMin
    | ops.Requantize
)
_SHARES_STEPS = 0.6  # a tensor with other readers takes a join's scale if it fills this much
_OUTPUT_MARGIN = 1.1  # the largest outputs are the answers, so they are never clipped
_BYTES = np.arange(-128, 128, dtype=np.int8)


class Uncalibrated(Exception):
    """A tensor has no scale, and there is no data to give it one."""


def _span(quantization: Quantization) -> Range:
    return _range_of(dequantize(_BYTES, quantization))


def _range_of(values: Array) -> Range:
    return Range(float(values.min()), float(values.max()))


def _bounds(node: Node) -> Range:
    """What a node can give at most."""
    if isinstance(node.op, ops.Weighted | ops.Arithmetic | ops.Pool):
        return Range(*node.op.activation.value)
    if isinstance(node.op, ops.HardSigmoid):
        return Range(0.0, 1.0)
    if isinstance(node.op, ops.Relu | ops.Relu6 | ops.Clip):
        return Range(*node.op.useful_range)
    return _EVERYTHING


def _useful_ranges(graph: Graph) -> dict[Tensor, Range]:
    """The range of each tensor that its readers can tell apart."""
    useful = dict.fromkeys(graph.outputs, _EVERYTHING)
    for node in reversed(graph.nodes):
        useful[node.output] = useful[node.output].within(_bounds(node))
        wanted = _EVERYTHING
        if isinstance(node.op, _COMMUTE_WITH_CLAMP):
            wanted = useful[node.output]
        elif isinstance(node.op, ops.Unary):
            wanted = Range(*node.op.useful_range)
        for tensor in node.inputs:
            useful[tensor] = wanted.hull(useful.get(tensor, wanted))
    return useful


def _answers(graph: Graph) -> set[Tensor]:
    """The outputs, and the tensors that reach them by being moved or by a softmax."""
    answers = set(graph.outputs)
    for node in reversed(graph.nodes):
        if node.output in answers and isinstance(node.op, ops.Movement | ops.Softmax):
            answers.update(node.inputs)
    return answers


def input_scale(candidates: list[Range], values: Array) -> Quantization:
    """Pixels lie on a grid, which the right scale meets exactly and a near one does not."""

    def error(scale: Quantization) -> float:
        return float(np.square(dequantize(quantize(values, scale), scale) - values).mean())

    return min((for_range(*candidate) for candidate in candidates), key=error)


class Scales:
    def __init__(
        self,
        graph: Graph,
        histograms: Mapping[Tensor, Histogram],
        inputs: Mapping[Tensor, Quantization],
        *,
        clips: bool = True,
    ) -> None:
        self._histograms, self._clips = histograms, clips
        self._useful, self._answers = _useful_ranges(graph), _answers(graph)
        self._settled = dict(inputs) | {
            t: t.quantization for t in graph.consumers if t.quantization
        }
        self._ranges = {t: _span(self._settled[t]) for t in graph.inputs if t in self._settled}
        for node in graph.nodes:
            if found := self._range(node):
                self._ranges[node.output] = found
        for node in reversed(graph.nodes):
            self._offer(graph, node)

    def __getitem__(self, tensor: Tensor) -> Quantization:
        if tensor in self._settled:
            return self._settled[tensor]
        if tensor not in self._ranges:
            raise Uncalibrated(tensor.name)
        return for_range(*self._ranges[tensor])

    def _range(self, node: Node) -> Range | None:
        op, output = node.op, node.output
        if own := output.quantization or op.fixed_output:
            return _span(own).within(self._shifted(node))
        sources = [
            self._ranges.get(t) if t.data is None else _range_of(t.data) for t in node.inputs
        ]
        known = [source for source in sources if source]
        if op.keeps_scale and len(known) == len(sources):
            if isinstance(op, ops.Pad) and math.isfinite(op.value):
                known.append(Range(op.value, op.value))
            return reduce(Range.hull, known).within(self._useful[output])
        if output in self._histograms:
            return self._calibrated(output)
        if isinstance(op, ops.Unary) and known:
            with np.errstate(all="ignore"):
                values = op.function(np.linspace(*known[0], 256))
            return _range_of(values) if np.isfinite(values).all() else None
        return None

    def _shifted(self, node: Node) -> Range:
        """All that adding a number can give. That is how a model keeps a divisor from zero."""
        source, addend = node.inputs[0], node.inputs[-1].data
        if not isinstance(node.op, ops.Add) or addend is None or source not in self._ranges:
            return _EVERYTHING
        low, high = self._ranges[source]
        return _range_of(
            node.op.activation.apply(np.array([low + addend.min(), high + addend.max()]))
        )

    def _calibrated(self, tensor: Tensor) -> Range:
        histogram, useful = self._histograms[tensor], self._useful[tensor]
        best = histogram.best_range(useful)
        if not self._clips:
            best = best.hull(histogram.seen.within(useful))
        if best.low == useful.low < 0:  # rounding the zero point must not leave the flat part
            best = Range(best.low - best.width / 500, best.high)
        if tensor in self._answers:
            return best.hull(Range(best.low, histogram.seen.high * _OUTPUT_MARGIN).within(useful))
        return best

    def _offer(self, graph: Graph, node: Node) -> None:
        """Let the nodes before a join, or before a given scale, write in that scale at once."""
        output = node.output
        is_join = node.op.keeps_scale and len(node.inputs) > 1
        is_border = isinstance(node.op, ops.Pad) and node.op.value
        if not (
            is_join
            or is_border
            or (isinstance(node.op, _COMMUTE_WITH_CLAMP) and output in self._settled)
        ):
            return
        if output not in self._settled and output not in self._ranges:
            return
        scale = self._settled[output] = self[output]
        for tensor in node.inputs:
            own = self._ranges.get(tensor)
            alone = len(graph.consumers[tensor]) == 1 and tensor not in graph.outputs
            wanted = _span(scale)
            suits = own and own.within(wanted).width >= max(
                _SHARES_STEPS * wanted.width, 0.99 * own.width
            )
            if tensor.data is None and (alone or suits):
                self._settled.setdefault(tensor, scale)
