"""The product of two computed matrices, which matmul.c drives. A kernel set supplies `Dots`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.layer import Buffer, Kernel, Operation, Read, ceil_divide, round_up
from pvc.backend.kernels.packing import LARGEST_SCRATCH, READ_AHEAD
from pvc.ir import ops
from pvc.ir.graph import Node

DOTS_AT_ONCE = 4  # a `Dots` is given a multiple of so many columns
_SIZES = ((1, 4), (4, 8), (16, 16), (48, 32))  # the rows of a band, and the columns of a tile
_SMALL_SUM, _LONGEST_SHIFT = 1 << 29, 21  # that scaled_byte takes


@dataclass(frozen=True, eq=False)
class MatrixProduct(Operation):
    """Its rows are those of all the matrices in the batch."""

    height: int
    columns: int
    depth: int
    zero_points: tuple[int, int]
    rescaling: ops.Rescaling

    @classmethod
    def of(cls, node: Node, first: Buffer, second: Buffer) -> Self:
        assert isinstance(node.op, ops.MatMul)
        (batch, height, columns), (a, b) = node.output.shape, node.inputs
        rows = batch * height
        reads = Read.by_rows(first, rows), Read.of(second, batch, np.arange(rows) // height)
        zero_points = a.zero_point, b.zero_point
        return cls(rows, reads, height, columns, a.shape[2], zero_points, node.op.parameters(node))


Routine = Callable[[Context, int], str]
"""Gives the symbol of a `Dots` for rows of so many lanes."""


def _in_assembly(context: Context, lanes: int) -> str:
    return context.assembly("dots", "Dots", lanes=lanes)


def matmul_kernels(
    product: MatrixProduct, lanes: int = 8, dots: Routine = _in_assembly
) -> Iterator[Kernel]:
    """Rows are padded to a multiple of `lanes`. A longer band widens each column less often."""
    depth, columns = round_up(product.depth, lanes), round_up(product.columns, DOTS_AT_ONCE)
    sizes = {(_even(product.height, band), min(tile, columns)) for band, tile in _SIZES}
    for band, tile in sorted(sizes):
        scratch = 2 * depth * (band + tile) + 4 * tile + READ_AHEAD
        if scratch > LARGEST_SCRATCH and band > 1:
            continue
        calls = ceil_divide(product.rows, band)
        split_work = {
            "matmul.widen": calls * columns * depth,
            "matmul.row": product.rows * ceil_divide(columns, tile),
            "matmul.output": product.rows * columns,
            "matmul.mac": product.rows * columns * depth,
        }
        yield Kernel(
            f"matmul {band}x{tile}",
            partial(_write, product, band, tile, depth, dots),
            {"matmul.call": calls, "matmul.widen": product.rows * depth},
            split_work,
            band=band,
            scratch=scratch,
        )


def _even(count: int, most: int) -> int:
    return ceil_divide(count, ceil_divide(count, most))


def _write(
    product: MatrixProduct, band: int, tile: int, lanes: int, dots: Routine, context: Context
) -> str:
    context.uses("matmul")
    mantissa, exponent = map(int, product.rescaling.multiplier)
    left, right = min(max(exponent, 0), 31), max(-exponent, 0)
    fields = {
        "in": _operand(context, 0),
        "second": _operand(context, 1),
        "rows": product.rows,
        "height": product.height,
        "columns": product.columns,
        "depth": product.depth,
        "lanes": lanes,
        "band": band,
        "tile": tile,
        "zero_points": "{{{}, {}}}".format(*product.zero_points),
        "mantissa": mantissa,
        "left": left,
        "right": right,
        "is_small": int(product.depth * 255**2 < _SMALL_SUM and 0 < right <= _LONGEST_SHIFT),
        "zero_point": product.rescaling.zero_point,
    }
    return context.call("multiply_matrices", "MatrixProduct", fields, dots(context, lanes))


def _operand(context: Context, index: int) -> str:
    """As the C struct `Address`. A constant has the block -1."""
    return str(context.sources[index]).replace("None", "-1")
