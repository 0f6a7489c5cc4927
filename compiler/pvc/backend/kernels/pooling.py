"""Pooling, and reductions over any axes, as operations."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from pvc.backend.kernels.layer import Buffer, Operation, Read
from pvc.backend.kernels.nest import row_count, row_split
from pvc.ir import ops
from pvc.ir.graph import Node

Combine = Literal["most", "least", "add"]


def combine_of(node: Node) -> Combine:
    if isinstance(node.op, ops.MaxPool2D | ops.ReduceMax):
        return "most"
    return "add" if isinstance(node.op, ops.Pool | ops.Summation) else "least"


@dataclass(frozen=True, eq=False)
class Pool(Operation):
    node: Node
    op: ops.Pool


@dataclass(frozen=True, eq=False)
class Reduction(Operation):
    node: Node  # a reduction, or a pool whose window is the whole image
    axes: tuple[int, ...]

    @classmethod
    def of(cls, node: Node, source: Buffer) -> Self:
        shape = node.inputs[0].shape
        axes = tuple(node.op.axes) if isinstance(node.op, ops.Reduction) else (1, 2)
        rows, over_rows = row_count(shape), row_split(shape) - 1 in axes
        return cls(rows, (Read.by_rows(source, rows),), node, axes, accumulates=over_rows)


def pool(node: Node, source: Buffer) -> Pool | Reduction:
    op, shape, height = node.op, node.inputs[0].shape, node.output.shape[1]
    assert isinstance(op, ops.Pool)
    if op.window == shape[1:3] and not any(op.padding):
        return Reduction.of(node, source)
    first = np.arange(height) * op.stride[0] - op.padding[0]
    return Pool(height, (Read.of(source, shape[1], first, op.window[0]),), node, op)
