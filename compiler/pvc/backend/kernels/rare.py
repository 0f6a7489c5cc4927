"""Operations that few models have, and that take little of their time."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pvc.backend.kernels.elementwise import Binary
from pvc.backend.kernels.layer import Buffer, Operation, Read
from pvc.backend.kernels.nest import Loop, row_count
from pvc.ir.graph import Node


@dataclass(frozen=True, eq=False)
class Pairwise(Operation):
    """A squared difference, a quotient or a comparison. It is walked as `Binary` is."""

    node: Node
    loops: list[Loop]

    @classmethod
    def of(cls, node: Node, *sources: Buffer) -> Self:
        walk = Binary.of(node, *sources)
        return cls(walk.rows, walk.reads, node, walk.loops)


@dataclass(frozen=True, eq=False)
class VectorFunction(Operation):
    node: Node

    @classmethod
    def of(cls, node: Node, source: Buffer) -> Self:
        rows = row_count(node.output.shape)
        return cls(rows, (Read.by_rows(source, rows),), node)


@dataclass(frozen=True, eq=False)
class PickBest(Operation):
    node: Node

    @classmethod
    def of(cls, node: Node, scores: Buffer, choices: Buffer) -> Self:
        rows = node.output.shape[0]
        return cls(
            rows, (Read.by_rows(scores, rows), Read.of(choices, 1, np.zeros(rows, int))), node
        )
