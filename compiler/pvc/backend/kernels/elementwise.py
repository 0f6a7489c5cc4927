"""Functions of one value, as tables, and of two values, which broadcast."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from pvc.backend.kernels.layer import Buffer, Operation, Read
from pvc.backend.kernels.nest import Loop, nest, row_count, row_split, strides_of
from pvc.ir import ops
from pvc.ir.graph import Array, Node, Shape

BYTES = np.arange(256, dtype=np.uint8).view(np.int8)
"""Every value, in the order of a table."""


@dataclass(frozen=True, eq=False)
class Lookup(Operation):
    table: Array

    @classmethod
    def of(cls, table: Array, source: Buffer, shape: Shape) -> Self:
        return cls(row_count(shape), (Read.by_rows(source, row_count(shape)),), table)


@dataclass(frozen=True, eq=False)
class Binary(Operation):
    node: Node
    loops: list[Loop]  # over one row, with strides in both inputs and in the output

    @classmethod
    def of(cls, node: Node, *sources: Buffer) -> Self:
        shape = node.output.shape
        split, rows = row_split(shape), row_count(shape)
        reads, strides = [], []
        for tensor, source in zip(node.inputs, sources, strict=True):
            own = (1,) * (len(shape) - len(tensor.shape)) + tensor.shape
            own_rows = rows if own[:split] == shape[:split] else 1
            reads.append(Read.of(source, own_rows, np.arange(rows) % own_rows))
            steps = zip(own, strides_of(own), strict=True)
            strides.append([step if size > 1 else 0 for size, step in steps][split:])
        loops = nest(shape[split:], *strides, strides_of(shape)[split:])
        return cls(rows, tuple(reads), node, loops)


class LinearSum(NamedTuple):
    """`(a * first + b * second + addend) >> shift`, before the activation's clamp."""

    first: int
    second: int
    addend: int
    shift: int


@lru_cache(1)  # each kernel set asks in turn
def linear_sum(op: ops.Additive, node: Node) -> LinearSum | None:
    """One that gives the operator's byte for all 65,536 pairs, if there is one."""
    low, high = op.activation.bounds(node.output)
    wanted = op.integer_function(node, BYTES[:, None], BYTES).astype(np.int64)
    ratios = np.array([tensor.scale for tensor in node.inputs]) / node.output.scale
    ratios[1] *= 1 if isinstance(op, ops.Add) else -1
    shift = 31 - int(256 * np.abs(ratios).sum() + 130).bit_length()
    if shift < 1:
        return None
    floors = np.where(wanted > low, wanted << shift, -(1 << 40))
    ceilings = np.where(wanted < high, (wanted + 1) << shift, 1 << 40)
    nearest = np.rint(ratios * 2**shift).astype(np.int64)
    for errors in product((0, 1, -1), repeat=2):
        first, second = nearest + errors
        sums = first * BYTES.astype(np.int64)[:, None] + second * BYTES.astype(np.int64)
        addend = (floors - sums).max()
        if addend < (ceilings - sums).min() and np.abs(sums + addend).max() < 1 << 31:
            return LinearSum(int(first), int(second), int(addend), shift)
    return None
