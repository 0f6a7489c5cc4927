"""Finds the nodes that are functions of one byte, and so are tables."""

from dataclasses import replace

import numpy as np

from pvc.backend.kernels.elementwise import BYTES
from pvc.ir import ops
from pvc.ir.builder import GraphBuilder
from pvc.ir.graph import Array, Graph, Node, Tensor

Tabled = tuple[Tensor, Array]  # a tensor, and the result for each of its bytes


def table_of(node: Node) -> Tabled | None:
    """In terms of the node's own input."""
    if isinstance(node.op, ops.Unary):
        return node.inputs[0], node.op.table(node).view(np.int8)
    return _combined(node, [(tensor, BYTES) for tensor in node.inputs])


def _combined(node: Node, operands: list[Tabled]) -> Tabled | None:
    varying = {source for source, _ in operands if source.data is None}
    if not isinstance(node.op, ops.Binary) or len(varying) != 1:
        return None
    root = varying.pop()
    values = [table if t.data is None else np.unique(t.data) for t, table in operands]
    uneven = any(t is not root and len(v) > 1 for (t, _), v in zip(operands, values, strict=True))
    if root.size != node.output.size or uneven:
        return None
    return root, node.op.integer_function(node, *values).astype(np.int8)


def join_branches(graph: Graph) -> Graph:
    """Where two functions of one tensor meet, as in `x * sigmoid(x)`, one table does for all."""
    builder, known = GraphBuilder(graph.inputs), dict[Tensor, Tabled]()
    for node in graph.nodes:
        operands = [known.get(tensor, (tensor, BYTES)) for tensor in node.inputs]
        tabled, kept = None, node
        if isinstance(node.op, ops.Unary) and node.inputs[0].dtype == node.output.dtype == np.int8:
            root, table = operands[0]
            tabled = root, node.op.table(node)[table.view(np.uint8)]
        elif (tabled := _combined(node, operands)) and not table_of(node):
            kept = replace(node, op=_curve(*tabled, node.output), inputs=tabled[:1])
        if tabled and tabled[0].shape == node.output.shape:
            known[node.output] = tabled
        builder.append(kept if node.output in known else node)
    return builder.finish(graph.outputs)


def _curve(source: Tensor, table: Array, output: Tensor) -> ops.Curve:
    order = BYTES.argsort()
    xs, ys = (
        tuple((values[order].astype(int) - tensor.zero_point) * tensor.scale)
        for tensor, values in ((source, BYTES), (output, table))
    )
    return ops.Curve(xs, ys)
