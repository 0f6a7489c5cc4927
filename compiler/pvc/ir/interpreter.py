"""Runs a graph in NumPy: a float one as trained, and an int8 one exactly as TFLite Micro does."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from pvc.errors import Refusal
from pvc.ir.graph import Array, Graph, Node, Tensor
from pvc.ir.quantization import dequantize, is_integer, quantize

_BATCH_VALUES = 1 << 20


def run_graph(graph: Graph, inputs: Sequence[Array]) -> list[Array]:
    """The outputs for one set of inputs, each in its tensor's own shape and type."""
    return [output[0] for output in run_batch(graph, [np.asarray(x)[None] for x in inputs])]


def run_batch(graph: Graph, inputs: Sequence[Array]) -> list[Array]:
    """The outputs for many samples. Every array is (samples, *the tensor's shape)."""
    wanted = set(graph.outputs)
    found = {tensor: value for tensor, value in trace(graph, inputs) if tensor in wanted}
    return [found[tensor] for tensor in graph.outputs]


def batch_size(graph: Graph) -> int:
    """How many samples at a time keep NumPy busy and its arrays small."""
    largest = max(tensor.size for tensor in (*graph.inputs, *graph.producer))
    return max(1, min(256, _BATCH_VALUES // largest))


def trace(graph: Graph, inputs: Sequence[Array]) -> Iterator[tuple[Tensor, Array]]:
    """Each input and each computed tensor in turn, with its values for a batch of samples."""
    live = LiveValues(graph)
    for tensor, value in zip(graph.inputs, inputs, strict=True):
        if value.shape[1:] != tensor.shape or (is_integer(tensor) and value.dtype != tensor.dtype):
            raise Refusal(
                f"the input {tensor.name!r} is {tensor.dtype} {list(tensor.shape)}, "
                f"and was given {value.dtype} {list(value.shape[1:])}"
            )
        live[tensor] = _rounded(tensor, value.astype(tensor.dtype, copy=False))
        yield tensor, live[tensor]
    for node in graph.nodes:
        live[node.output] = run_node(node, live)
        yield node.output, live[node.output]
        live.release(node)


def run_node(node: Node, values: Mapping[Tensor, Array]) -> Array:
    """One node's output for a batch, given the values of its inputs that are not constants."""
    operands = [values[t] if t.data is None else t.data[None] for t in node.inputs]
    if is_integer(node.output):
        return node.op.run_integer(node, *operands)
    if node.output.dtype.kind != "f" and not node.op.keeps_scale:  # arithmetic on shapes
        operands = [operand.astype(np.float64) for operand in operands]
    with np.errstate(all="ignore"):
        return _rounded(node.output, node.op.run_float(node, *operands))


def _rounded(tensor: Tensor, values: Array) -> Array:
    """A float tensor that has a quantisation was rounded to it in the source model."""
    if tensor.quantization and not is_integer(tensor):
        return dequantize(quantize(values, tensor.quantization), tensor.quantization)
    return values


class LiveValues(dict[Tensor, Array]):
    """The values of tensors, each kept until its last reader has run. Outputs stay."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self._readers = Counter({t: len(nodes) for t, nodes in graph.consumers.items()})
        self._readers.update(graph.outputs)

    def release(self, node: Node) -> None:
        for tensor in set(node.inputs):
            self._readers[tensor] -= 1
        for tensor in (*node.inputs, node.output):
            if not self._readers[tensor]:
                self.pop(tensor, None)
