"""Reads the end of a graph as algebra: what each output value is, in the last convolutions' values.

A value is a sum of terms, each `gain * curve(source * slope + shift) + offset`. An array of them
has the terms on its first axis, where the interpreter has samples, so the operators that only move
values apply as they are. The result is the same whichever way an exporter spells a decoding.
"""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import cached_property

import numpy as np

from pvc.ir import Array, Graph, Node, Tensor, ops
from pvc.ir.interpreter import LiveValues
from pvc.ir.quantization import is_integer, to_real


class Curve(IntEnum):
    LINEAR = 0
    SIGMOID = 1
    SIGMOID_SQUARED = 2
    EXP = 3
    SOFTMAX = 4  # over `length` values
    EXPECTATION = 5  # of the bins 0, 1, 2... under such a softmax
    CONSTANT = 6
    UNKNOWN = 7


TERM = np.dtype(
    [
        ("index", "i4"),  # among the values of all sources
        ("partner", "i4"),  # that of an objectness which a score is multiplied by, or -1
        ("step", "i4"),  # between an expectation's bins
        ("length", "i2"),
        ("curve", "i2"),
        *((name, "f4") for name in ("slope", "shift", "gain", "offset")),
    ]
)
_MOST_TERMS = 8
_MOST_BINS = 64
_ROUNDING = 0.02  # a file's constants may be quantised

Terms = Array


def _blank(shape: Sequence[int], curve: Curve) -> Terms:
    return np.full((1, *shape), np.array((-1, -1, 1, 1, curve, 1, 0, 0, 0), TERM))


def _changed(terms: Terms, **members: object) -> Terms:
    changed = terms.copy()
    for name, values in members.items():
        changed[name] = values
    return changed


def constant(values: Array) -> Terms:
    return _changed(_blank(values.shape, Curve.CONSTANT), offset=values)


def affine(terms: Terms, factor: Array | float = 1.0, offset: Array | float = 0.0) -> Terms:
    shape = np.broadcast_shapes(terms.shape[1:], np.shape(factor), np.shape(offset))
    result = _spread(terms, shape).copy()
    result["gain"] *= factor
    result["offset"] *= factor
    result["offset"][0] += offset
    return result


def _spread(terms: Terms, shape: tuple[int, ...]) -> Terms:
    ones = (1,) * (len(shape) + 1 - terms.ndim)
    return np.broadcast_to(terms.reshape(len(terms), *ones, *terms.shape[1:]), (len(terms), *shape))


def added(first: Terms, second: Terms) -> Terms:
    shape = np.broadcast_shapes(first.shape[1:], second.shape[1:])
    if len(first) + len(second) > _MOST_TERMS:
        return _blank(shape, Curve.UNKNOWN)
    return np.concatenate([_spread(first, shape), _spread(second, shape)])


def joined(parts: Sequence[Terms], axis: int) -> Terms:
    """`axis` is that of the values, and not negative."""
    most = max(map(len, parts))
    filled = (
        np.concatenate([part, *[_blank(part.shape[1:], Curve.CONSTANT)] * (most - len(part))])
        if len(part) < most
        else part
        for part in parts
    )
    return np.concatenate(list(filled), axis + 1)


def single(terms: Terms) -> Terms:
    """As one term. Where the others do not cancel, that one is unknown."""
    if len(terms) == 1:
        return terms
    is_same = (terms["index"][:, None] == terms["index"]) & (
        terms["curve"][:, None] == terms["curve"]
    )
    gains = (is_same * terms["gain"]).sum(axis=1)
    best = np.abs(gains).argmax(axis=0)[None]
    result, gain = np.take_along_axis(terms, best, 0), np.take_along_axis(gains, best, 0)
    others = (terms["index"] != result["index"]) | (terms["curve"] != result["curve"])
    is_mixed = (others & (np.abs(gains) > _ROUNDING * np.abs(gain))).any(axis=0)
    is_mixed |= (terms["curve"] == Curve.UNKNOWN).any(axis=0)
    curve = np.where(is_mixed, Curve.UNKNOWN, result["curve"])
    return _changed(result, gain=gain, offset=terms["offset"].sum(axis=0), curve=curve)


def _through(curve: Curve, terms: Terms) -> Terms:
    inner = single(terms)
    return _changed(
        inner,
        curve=np.where(inner["curve"] == Curve.LINEAR, curve, Curve.UNKNOWN),
        slope=inner["gain"],
        shift=inner["offset"],
        gain=1,
        offset=0,
    )


def sigmoid(terms: Terms) -> Terms:
    return _through(Curve.SIGMOID, terms)


def tanh(terms: Terms) -> Terms:
    return affine(sigmoid(affine(terms, 2)), 2, -1)


def exp(terms: Terms) -> Terms:
    result = _through(Curve.EXP, terms)
    return _changed(result, gain=np.exp(result["shift"].clip(-30, 30)), shift=0)


def softmax(terms: Terms) -> Terms:
    """Over the last axis."""
    return _changed(_through(Curve.SOFTMAX, terms), length=min(terms.shape[-1], 2**15 - 1))


def product(first: Terms, second: Terms) -> Terms:
    """A sigmoid's square, or scores times their objectness."""
    shape = np.broadcast_shapes(first.shape[1:], second.shape[1:])
    if first[0].size < second[0].size:
        first, second = second, first
    a, b = _spread(single(first), shape), _spread(single(second), shape)
    is_known = (a["curve"] == Curve.SIGMOID) & (b["curve"] == Curve.SIGMOID)
    is_known &= (a["offset"] == 0) & (b["offset"] == 0) & (a["partner"] < 0) & (b["partner"] < 0)
    is_known &= np.isclose(a["slope"], b["slope"]) & np.isclose(a["shift"], b["shift"])
    is_square = a["index"] == b["index"]
    curve = np.where(is_square, Curve.SIGMOID_SQUARED, Curve.SIGMOID)
    return _changed(
        a,
        curve=np.where(is_known, curve, Curve.UNKNOWN),
        partner=np.where(is_square, -1, b["index"]),
        gain=a["gain"] * b["gain"],
    )


def expectation(terms: Terms) -> Terms:
    """The sum over the last axis, where that is a softmax times evenly spaced weights."""
    bins, length = single(terms), terms.shape[-1]
    if not 1 < length <= _MOST_BINS:
        return _blank(terms.shape[1:-1], Curve.UNKNOWN)
    first, ramp = bins[..., 0], np.arange(length)
    gain = (bins["gain"][..., -1] - first["gain"]) / (length - 1)
    step = bins["index"][..., 1] - first["index"]
    off_the_line = bins["gain"] - first["gain"][..., None] - gain[..., None] * ramp
    is_known = (bins["curve"] == Curve.SOFTMAX) & (bins["length"] == length)
    is_known &= bins["index"] == first["index"][..., None] + step[..., None] * ramp
    is_known &= np.abs(off_the_line) <= _ROUNDING * length * np.abs(gain[..., None]) / 2
    return _changed(
        first,
        curve=np.where(is_known.all(axis=-1), Curve.EXPECTATION, Curve.UNKNOWN),
        step=step,
        gain=gain,
        offset=first["gain"] + bins["offset"].sum(axis=-1),
    )


def _real(tensor: Tensor) -> Array:
    assert tensor.data is not None
    return to_real(tensor.data, tensor)


def _weighs_bins(graph: Graph, node: Node) -> bool:
    """YOLOv8 takes its distances' expectation with a convolution of one channel."""
    if not isinstance(node.op, ops.Conv2D | ops.FullyConnected):
        return False
    before = graph.producer.get(node.inputs[0])
    while before and isinstance(before.op, ops.Reshape | ops.Transpose | ops.Requantize):
        before = graph.producer.get(before.inputs[0])
    is_dot = node.inputs[1].size == node.inputs[0].shape[-1]
    return is_dot and before is not None and isinstance(before.op, ops.Softmax)


_FOLLOWED = (
    *(ops.Reshape, ops.Transpose, ops.Slice, ops.Concat, ops.Requantize, ops.Add, ops.Sub, ops.Mul),
    *(ops.Logistic, ops.Tanh, ops.Exp, ops.Power, ops.Softmax, ops.Sum),
)


def _is_followed(graph: Graph, node: Node) -> bool:
    if getattr(node.op, "activation", ops.Activation.NONE) is not ops.Activation.NONE:
        return False
    if isinstance(node.op, ops.Concat) and node.op.axis == 3 and node.output in graph.outputs:
        # A raw head that is joined from parts may be read across them.
        parts = (graph.producer.get(tensor) for tensor in node.inputs)
        return not all(part and isinstance(part.op, ops.Weighted) for part in parts)
    return isinstance(node.op, _FOLLOWED) or _weighs_bins(graph, node)


def _moved(node: Node, terms: Terms) -> Terms:
    moved, source = node.op.run_float(node, terms), node.inputs[0]
    if is_integer(source) and source.quantization != node.output.quantization:  # the same bytes
        shift = (source.zero_point - node.output.zero_point) * node.output.scale
        return affine(moved, node.output.scale / source.scale, shift)
    return moved


def _arithmetic(node: Node, values: dict[Tensor, Terms]) -> Terms:
    first, second = node.inputs
    sign = -1 if isinstance(node.op, ops.Sub) else 1
    if first.data is None and second.data is None:
        if isinstance(node.op, ops.Mul):
            return product(values[first], values[second])
        return added(values[first], affine(values[second], sign))
    computed, given = (first, second) if first.data is None else (second, first)
    if isinstance(node.op, ops.Mul):
        return affine(values[computed], _real(given))
    if computed is first:
        return affine(values[first], 1, sign * _real(second))
    return affine(values[second], sign, _real(first))


def _result(node: Node, values: dict[Tensor, Terms]) -> Terms:
    op = node.op
    if isinstance(op, ops.Concat):
        return joined(
            [values[t] if t.data is None else constant(_real(t)) for t in node.inputs], op.axis
        )
    if isinstance(op, ops.Arithmetic):
        return _arithmetic(node, values)
    terms = values[node.inputs[0]]
    match op:
        case ops.Movement():
            return _moved(node, terms)
        case ops.Requantize():
            return terms
        case ops.Logistic():
            return sigmoid(terms)
        case ops.Tanh():
            return tanh(terms)
        case ops.Exp():
            return exp(terms)
        case ops.Power(exponent=2):
            return product(terms, terms)
        case ops.Softmax():
            return softmax(affine(terms, op.beta))
        case ops.Sum(axes=(axis,)):
            return expectation(np.moveaxis(terms, axis + 1, -1)).reshape(1, *node.output.shape)
        case ops.Weighted():
            weighed = expectation(affine(terms, _real(node.inputs[1]).ravel()))
            return affine(weighed.reshape(1, *node.output.shape), 1, _real(node.inputs[2]))
    return _blank(node.output.shape, Curve.UNKNOWN)


class Ending:
    """The nodes after a graph's last convolutions. What those give are the `sources`."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        wanted, nodes = dict.fromkeys(graph.outputs), []
        for node in reversed(graph.nodes):
            if node.output in wanted and _is_followed(graph, node):
                del wanted[node.output]
                wanted |= dict.fromkeys(t for t in node.inputs if t.data is None)
                nodes.append(node)
        self.sources, self._nodes = tuple(wanted), tuple(reversed(nodes))
        self.starts = np.cumsum([0, *(source.size for source in self.sources)])

    @cached_property
    def outputs(self) -> list[Terms]:
        values = LiveValues(Graph(self._nodes, self.sources, self.graph.outputs))
        for source, start in zip(self.sources, self.starts, strict=False):
            values[source] = terms = _blank(source.shape, Curve.LINEAR)
            terms["index"], terms["gain"] = start + np.arange(source.size).reshape(source.shape), 1
        for node in self._nodes:
            values[node.output] = _result(node, values)
            values.release(node)
        return [values[output] for output in self.graph.outputs]

    @property
    def effort(self) -> int:
        """The most values in one array."""
        tensors: Iterable[Tensor] = (*self.sources, *(node.output for node in self._nodes))
        return max(tensor.size for tensor in tensors)

    def source_of(self, index: Array) -> Array:
        return np.asarray(np.searchsorted(self.starts, index, side="right") - 1)
