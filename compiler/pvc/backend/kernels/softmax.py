"""Softmax, as an operation."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pvc.backend.kernels.layer import Buffer, Operation, Read
from pvc.backend.kernels.nest import row_count
from pvc.ir import ops
from pvc.ir.graph import Array, Node


@dataclass(frozen=True, eq=False)
class Softmax(Operation):
    depth: int
    powers: Array  # by distance from the largest value, for as long as they are not zero

    @classmethod
    def of(cls, node: Node, source: Buffer) -> Self:
        assert isinstance(node.op, ops.Softmax)
        rows, powers = row_count(node.output.shape), np.trim_zeros(node.op.exponentials(node), "b")
        return cls(rows, (Read.by_rows(source, rows),), node.output.shape[-1], powers)
