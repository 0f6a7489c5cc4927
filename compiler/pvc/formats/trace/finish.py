"""Gives a traced graph's tensors the names and the scales that its file has for them."""

from collections.abc import Sequence
from dataclasses import replace

from pvc.ir import ops
from pvc.ir.graph import Graph, Node, Quantization, Tensor


def finished(graph: Graph, output_names: Sequence[str]) -> Graph:
    """A file rounds a tensor with a node of its own. Here that becomes the tensor's scale."""
    new = {t: replace(t, quantization=_rounding(graph, t)) for t in graph.inputs}
    nodes = []
    for node in graph.nodes:
        inputs = tuple(new.get(tensor, tensor) for tensor in node.inputs)
        scale = node.output.quantization or _rounding(graph, node.output) or _kept(node.op, inputs)
        if isinstance(node.op, ops.Requantize) and inputs[0].quantization == scale:
            new[node.output] = inputs[0]
        else:
            new[node.output] = replace(node.output, quantization=scale)
            nodes.append(replace(node, inputs=inputs, output=new[node.output]))
    rounded = Graph(tuple(nodes), tuple(new[tensor] for tensor in graph.inputs), ())
    return _named(rounded, [new.get(tensor, tensor) for tensor in graph.outputs], output_names)


def _rounding(graph: Graph, tensor: Tensor) -> Quantization | None:
    """The scale to which all of a tensor's readers round it."""
    scales = {
        node.output.quantization if isinstance(node.op, ops.Requantize) else None
        for node in graph.consumers[tensor]
    }
    return scales.pop() if len(scales) == 1 and tensor not in graph.outputs else None


def _kept(op: ops.Operator, inputs: Sequence[Tensor]) -> Quantization | None:
    picks = isinstance(op, ops.Movement | ops.MaxPool2D | ops.ResizeNearest | ops.ReduceMax)
    scales = {tensor.quantization for tensor in inputs}
    if not picks or len(scales) > 1 or (isinstance(op, ops.Pad) and op.value):
        return None
    return scales.pop()


def _named(graph: Graph, outputs: Sequence[Tensor], names: Sequence[str]) -> Graph:
    new: dict[Tensor, Tensor] = {}
    named, copies = [], []
    for tensor, name in zip(outputs, names, strict=True):
        named.append(replace(tensor, name=name))
        if tensor in new or tensor in graph.inputs:
            copies.append(Node(ops.Reshape(tensor.shape), (tensor,), named[-1], name))
        else:
            new[tensor] = named[-1]
    nodes = (
        Node(n.op, tuple(new.get(t, t) for t in n.inputs), new.get(n.output, n.output), n.name)
        for n in (*graph.nodes, *copies)
    )
    return Graph(tuple(nodes), graph.inputs, tuple(named))
