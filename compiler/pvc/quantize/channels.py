"""Which channels of a float graph can be scaled without changing what it computes.

A weighted layer can give each output channel any gain. The gain passes through operators that
are homogeneous, `f(g x) = g f(x)`, and the next weighted layers divide it out again.
"""

import math

import numpy as np

from pvc.ir import Array, Graph, Node, Tensor, ops
from pvc.ir.ops import Activation

FIXED = 0  # the number of the gain that is always 1
_MAX_FACTORS = 4
_HOMOGENEOUS = ops.Relu | ops.LeakyRelu | ops.Abs | ops.Pool | ops.Resize | ops.Requantize


def ceiling(node: Node) -> float | None:
    """The top of a bounded ReLU, which is homogeneous for a channel that stays below it."""
    op = node.op
    if isinstance(op, ops.Weighted) and op.activation is Activation.RELU6:
        return 6.0
    if (
        isinstance(op, ops.Relu6 | ops.Clip)
        and op.useful_range[0] == 0 < op.useful_range[1] < math.inf
    ):
        return op.useful_range[1]
    return None


def _channels(tensor: Tensor) -> int:
    return tensor.shape[-1] if tensor.shape else 1


def _widened(numbers: Array, factors: int) -> Array:
    return np.pad(numbers, ((0, factors - len(numbers)), (0, 0)), constant_values=FIXED)


class Channels:
    """Numbers the gains that are free to choose.

    `numbers[tensor]` is (_MAX_FACTORS, channels): a channel's gain is the product of the gains in
    its column, since a Mul multiplies those of its inputs. Tensors with no free gain are left out.
    """

    def __init__(self, graph: Graph) -> None:
        self._parents = [FIXED]
        self._numbers: dict[Tensor, Array] = {}
        for node in graph.nodes:
            numbers = self._through(node)
            if numbers is None:
                self._fix(*node.inputs)
            else:
                self._numbers[node.output] = numbers
            if node.output.quantization:
                self._fix(node.output)
            elif ceiling(node):
                self._tie(self._of(node.output)[1:], FIXED)
        self._fix(*graph.outputs)
        self.count = len(self._parents)
        roots = np.array([self._root(number) for number in range(self.count)])
        self.numbers = {
            tensor: _widened(roots[numbers], _MAX_FACTORS)
            for tensor, numbers in self._numbers.items()
            if roots[numbers].any()
        }

    def _of(self, tensor: Tensor) -> Array:
        return self._numbers.get(tensor, np.full((1, _channels(tensor)), FIXED))

    def _root(self, number: int) -> int:
        while self._parents[number] != number:
            self._parents[number] = self._parents[self._parents[number]]
            number = self._parents[number]
        return number

    def _tie(self, first: Array, second: Array | int) -> None:
        parts = (part.ravel().tolist() for part in np.broadcast_arrays(first, second))
        for pair in set(zip(*parts, strict=True)):
            low, high = sorted(map(self._root, pair))
            self._parents[high] = low

    def _fix(self, *tensors: Tensor) -> None:
        for tensor in tensors:
            if tensor in self._numbers:
                self._tie(self._numbers[tensor], FIXED)

    def _aligned(self, node: Node) -> list[Array]:
        parts = [self._of(tensor) for tensor in node.inputs]
        return [_widened(part, max(map(len, parts))) for part in parts]

    def _tied(self, node: Node) -> Array:
        first, *others = self._aligned(node)
        for other in others:
            self._tie(first, other)
        return np.broadcast_to(first, (len(first), _channels(node.output)))

    def _through(self, node: Node) -> Array | None:
        """The output's numbers, or None if the node tolerates no gain."""
        op, source = node.op, node.inputs[0]
        activation = getattr(op, "activation", Activation.NONE)
        if isinstance(op, ops.Weighted):
            if node.inputs[1].quantization or activation is Activation.RELU1:
                return None
            first = len(self._parents)
            self._parents += range(first, first + _channels(node.output))
            return np.arange(first, len(self._parents))[None]
        if activation not in (Activation.NONE, Activation.RELU) or not node.output.shape:
            return None
        numbers, last = self._of(source), len(source.shape) - 1
        match op:
            case ops.Concat() if op.axis == last:
                return np.concatenate(self._aligned(node), axis=1)
            case ops.Add() | ops.Sub() | ops.Maximum() | ops.Minimum() | ops.Concat():
                return self._tied(node)
            case ops.Mul() | ops.PRelu():
                return self._product(node)
            case ops.Slice():
                return numbers[:, list(op.ranges[last])]
            case ops.Pad() if not op.value:
                return np.pad(numbers, ((0, 0), op.widths[last]), "edge")
            case ops.Reshape() if op.shape[-1] % _channels(source) == 0:
                return np.tile(numbers, op.shape[-1] // _channels(source))
            case ops.Transpose() if op.perm[-1] == last:
                return numbers
            case ops.Reduction() if last not in op.axes:
                return numbers
        return numbers if isinstance(op, _HOMOGENEOUS) or ceiling(node) else None

    def _product(self, node: Node) -> Array | None:
        if isinstance(node.op, ops.PRelu):
            self._fix(node.inputs[1])
        depth = _channels(node.output)
        rows = [
            np.broadcast_to(row, depth) for t in node.inputs for row in self._of(t) if row.any()
        ]
        return np.array(rows) if 0 < len(rows) <= _MAX_FACTORS else None
