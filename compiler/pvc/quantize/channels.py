"""Which channels of a float graph can be scaled without changing what it computes.

A weighted layer can give each output channel any gain. The gain passes through operators that
are homogeneous, `f(g x) = g f(x)`, and the next weighted layers divide it out again.
"""

import numpy as np

from pvc import ops
from pvc.ir import Array, Graph, Node, Tensor
from pvc.ops import Activation

FIXED = 0  # the number of every channel that must keep its scale
_HOMOGENEOUS = ops.Relu | ops.LeakyRelu | ops.Abs | ops.Pool | ops.Resize | ops.Requantize


def _channels(tensor: Tensor) -> int:
    return tensor.shape[-1] if tensor.shape else 1


class Channels:
    """Numbers each tensor's channels. Channels with one number must have one gain."""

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
        self._fix(*graph.outputs)
        self.count = len(self._parents)
        roots = np.array([self._root(number) for number in range(self.count)])
        self.numbers = {t: roots[n] for t, n in self._numbers.items() if roots[n].any()}

    def _of(self, tensor: Tensor) -> Array:
        return self._numbers.get(tensor, np.full(_channels(tensor), FIXED))

    def _root(self, number: int) -> int:
        while self._parents[number] != number:
            self._parents[number] = self._parents[self._parents[number]]
            number = self._parents[number]
        return number

    def _tie(self, first: Array, second: Array) -> None:
        for pair in set(
            zip(*(part.tolist() for part in np.broadcast_arrays(first, second)), strict=True)
        ):
            low, high = sorted(map(self._root, pair))
            self._parents[high] = low

    def _fix(self, *tensors: Tensor) -> None:
        for tensor in tensors:
            if tensor in self._numbers:
                self._tie(self._numbers[tensor], np.array([FIXED]))

    def _tied(self, node: Node) -> Array:
        for tensor in node.inputs[1:]:
            self._tie(self._of(node.inputs[0]), self._of(tensor))
        return np.broadcast_to(self._of(node.inputs[0]), _channels(node.output))

    def _through(self, node: Node) -> Array | None:
        """The output's numbers, or None if the node tolerates no gain."""
        op, source = node.op, node.inputs[0]
        activation = getattr(op, "activation", Activation.NONE)
        if isinstance(op, ops.Weighted):
            if node.inputs[1].quantization or activation is Activation.RELU1:
                return None
            first = len(self._parents)
            self._parents += range(first, first + _channels(node.output))
            return np.arange(first, len(self._parents))
        if activation not in (Activation.NONE, Activation.RELU) or not node.output.shape:
            return None
        numbers, last = self._of(source), len(source.shape) - 1
        match op:
            case ops.Add() | ops.Sub() | ops.Maximum() | ops.Minimum():
                return self._tied(node)
            case ops.Mul() | ops.PRelu():
                return self._product(node)
            case ops.Concat() if op.axis == last:
                return np.concatenate([self._of(tensor) for tensor in node.inputs])
            case ops.Concat():
                return self._tied(node)
            case ops.Slice():
                return numbers[list(op.ranges[last])]
            case ops.Pad() if not op.value:
                return np.pad(numbers, op.widths[last], "edge")
            case ops.Reshape() if op.shape[-1] % len(numbers) == 0:
                return np.resize(numbers, op.shape[-1])
            case ops.Transpose() if op.perm[-1] == last:
                return numbers
            case ops.Reduction() if last not in op.axes:
                return numbers
        return numbers if isinstance(op, _HOMOGENEOUS) else None

    def _product(self, node: Node) -> Array | None:
        """One factor carries the gain, and the other, a gate or a slope, stays as it is."""
        carrier, other = node.inputs
        if isinstance(node.op, ops.Mul) and carrier not in self._numbers:
            carrier, other = other, carrier
        if _channels(carrier) != _channels(node.output):
            return None
        self._fix(other)
        return self._of(carrier)
