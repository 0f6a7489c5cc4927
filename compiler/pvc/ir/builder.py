"""Builds graphs node by node, inferring shapes and folding constants."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pvc.errors import Refusal
from pvc.ir.graph import Graph, Node, Quantization, Tensor
from pvc.ir.interpreter import run_node
from pvc.ir.ops import Operator, Pool, Reshape, Weighted
from pvc.ir.ops.base import require, require_sane
from pvc.ir.quantization import is_integer, quantization_of
from pvc.ir.verifier import violation

MAX_NODES = 100_000
MAX_FOLDED_VALUES = 1 << 28  # in all the constants that one builder computes


def _effort(node: Node) -> int:
    """The work of folding a node beyond writing its output, as so many values."""
    taps = math.prod(node.op.window) if isinstance(node.op, Pool) else 0
    operands = sum(tensor.size for tensor in node.inputs)
    return (node.op.macs(node) + taps * node.output.size + operands) // 16


class GraphBuilder:
    """A float tensor may be given a quantisation: it is then one that the source model had."""

    def __init__(self, inputs: Sequence[Tensor] = ()) -> None:
        self.producer: dict[Tensor, Node] = {}
        self._nodes: list[Node] = []
        self._inputs = list(inputs)
        self._folded = 0

    def input(
        self,
        name: str,
        shape: Sequence[int],
        dtype: DTypeLike = np.float32,
        quantization: Quantization | None = None,
    ) -> Tensor:
        tensor = Tensor(name, tuple(map(int, shape)), np.dtype(dtype), quantization)
        require_sane(tensor.shape)
        self._inputs.append(tensor)
        return tensor

    def constant(
        self, data: ArrayLike, name: str = "constant", quantization: Quantization | None = None
    ) -> Tensor:
        """Floats of any width become float32."""
        array = np.asarray(data, order="C")
        if array.dtype.kind == "f":
            array = array.astype(np.float32, copy=False)
        return Tensor(name, array.shape, array.dtype, quantization, array)

    def add(
        self,
        op: Operator,
        *inputs: Tensor,
        name: str = "",
        quantization: Quantization | None = None,
        dtype: DTypeLike | None = None,
    ) -> Tensor:
        """Apply an operator. The result is a constant if all the inputs are.

        A missing bias is zero. An integer output's quantisation may be left out where the
        operator's rule settles it.
        """
        name = name or f"{op.kind.lower()}_{len(self._nodes)}"
        try:
            if isinstance(op, Weighted) and len(inputs) == 2:
                inputs = (*inputs, self._zero_bias(op, *inputs))
            require(inputs and op.arity in (None, len(inputs)), f"it has {len(inputs)} inputs")
            shape = tuple(map(int, op.output_shape(*inputs)))
            require_sane(shape)
        except Refusal as problem:
            raise Refusal(f"{op.kind} {name!r}: {problem}") from None
        if quantization is None and is_integer(inputs[0]):
            quantization = inputs[0].quantization if op.keeps_scale else op.fixed_output
        output = Tensor(name, shape, np.dtype(dtype or inputs[0].dtype), quantization)
        return self.append(Node(op, inputs, output, name))

    def append(self, node: Node) -> Tensor:
        """Add a finished node, and return its output or the constant that it folds to."""
        if all(tensor.data is not None for tensor in node.inputs):
            broken = is_integer(node.output) and violation(node)
            require(not broken, f"{node.op.kind} {node.name!r}: {broken}")
            self._folded += node.output.size + _effort(node)
            require(
                self._folded <= MAX_FOLDED_VALUES,
                f"its computed constants pass the limit of {MAX_FOLDED_VALUES:,} values",
            )
            data = np.asarray(run_node(node, {})[0], node.output.dtype, order="C")
            return replace(node.output, data=data)
        require(len(self._nodes) < MAX_NODES, f"it is over the limit of {MAX_NODES:,} operators")
        self._nodes.append(node)
        self.producer[node.output] = node
        return node.output

    def reshape(self, tensor: Tensor, shape: Sequence[int], name: str = "") -> Tensor:
        """The tensor itself, if it has that shape already."""
        target = tuple(map(int, shape))
        return tensor if tensor.shape == target else self.add(Reshape(target), tensor, name=name)

    def finish(self, outputs: Sequence[Tensor]) -> Graph:
        """The graph of the nodes that the outputs need."""
        needed, nodes = set(outputs), []
        for node in reversed(self._nodes):
            if node.output in needed:
                needed.update(node.inputs)
                nodes.append(node)
        return Graph(tuple(reversed(nodes)), tuple(self._inputs), tuple(outputs))

    def _zero_bias(self, op: Weighted, source: Tensor, weights: Tensor) -> Tensor:
        channels = op.channels(weights)
        if not (is_integer(source) and weights.quantization):
            return self.constant(np.zeros(channels, np.float32), "bias")
        scales = source.scale * np.array(weights.quantization.scales)
        return self.constant(np.zeros(channels, np.int32), "bias", quantization_of(scales))
