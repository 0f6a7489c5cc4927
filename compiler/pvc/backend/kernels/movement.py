"""Operations that only move bytes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from pvc.backend.kernels.layer import Buffer, Operation, Read
from pvc.backend.kernels.nest import Loop, nest, row_count, row_split, strides_of
from pvc.ir import ops
from pvc.ir.graph import Array, Node, Shape

_SHORTEST_MEMCPY = 16


@dataclass(frozen=True)
class _Box:
    """A box of the output, and where in a source it comes from."""

    corner: Shape
    shape: Shape
    origin: int
    strides: Shape  # of the source's axis that each of the output's walks
    steps: Shape  # along that axis


@dataclass(frozen=True)
class Piece:
    """A box, row by row."""

    rows: range
    first_row: int
    row_step: int
    origin: int  # within the source's row
    origin_step: int
    target: int
    loops: list[Loop]
    run: int  # bytes that each turn of the loops copies


def _boxes(node: Node) -> Iterator[_Box]:
    op, shape, source = node.op, node.output.shape, node.inputs[0].shape
    zeros, ones, strides = (0,) * len(shape), (1,) * len(shape), strides_of(source)
    if isinstance(op, ops.Transpose):
        yield _Box(zeros, shape, 0, tuple(strides[axis] for axis in op.perm), ones)
    elif isinstance(op, ops.Slice):
        origin = sum(taken[0] * stride for taken, stride in zip(op.ranges, strides, strict=True))
        yield _Box(zeros, shape, origin, strides, tuple(taken.step for taken in op.ranges))
    elif isinstance(op, ops.Pad):
        yield _Box(tuple(before for before, _ in op.widths), source, 0, strides, ones)
    else:
        assert isinstance(op, ops.Concat)
        corner = list(zeros)
        for tensor in node.inputs:
            yield _Box(tuple(corner), tensor.shape, 0, strides_of(tensor.shape), ones)
            corner[op.axis] += tensor.shape[op.axis]


def _piece(box: _Box, source: Buffer, shape: Shape) -> tuple[Piece, Read]:
    split = row_split(shape)
    moves = [stride * step for stride, step in zip(box.strides, box.steps, strict=True)][split:]
    inner, targets = box.shape[split:], strides_of(shape)[split:]
    rows, unit, step = range(1), source.size, 0
    if split:
        top = box.corner[split - 1]
        rows = range(top, top + box.shape[split - 1])
        unit, step = box.strides[split - 1], box.steps[split - 1]
    spans = [move * (size - 1) for move, size in zip(moves, inner, strict=True)]
    lowest, highest = (box.origin % unit + sum(end(s, 0) for s in spans) for end in (min, max))
    row_bytes = unit if lowest >= 0 and highest < unit else source.size
    row_step, origin_step = (step, 0) if row_bytes == unit else (0, step * unit)

    loops, run = nest(inner, moves, targets), 1
    if loops[-1].strides == (1, 1) and loops[-1].turns >= _SHORTEST_MEMCPY:
        run = loops.pop().turns
    first_row, origin = divmod(box.origin, row_bytes)
    target = sum(a * b for a, b in zip(box.corner[split:], targets, strict=True))
    y = np.arange(row_count(shape))
    inside = (y >= rows.start) & (y < rows.stop)
    read = Read.of(
        source, source.size // row_bytes, first_row + (y - rows.start) * row_step, inside
    )
    return Piece(rows, first_row, row_step, origin, origin_step, target, loops, run), read


@dataclass(frozen=True, eq=False)
class Rearrangement(Operation):
    """Transpose, Slice, Pad or Concat."""

    pieces: tuple[Piece, ...]  # one for each source
    fill: int | None  # of the bytes that no piece covers
    size: int

    @classmethod
    def of(cls, node: Node, *sources: Buffer) -> Self:
        shape, boxes = node.output.shape, zip(_boxes(node), sources, strict=True)
        pieces, reads = zip(*(_piece(box, source, shape) for box, source in boxes), strict=True)
        fill = node.op.fill(node) if isinstance(node.op, ops.Pad) else None
        return cls(row_count(shape), reads, pieces, fill, node.output.size)


@dataclass(frozen=True, eq=False)
class Copy(Operation):
    band: int  # the rows that each call must copy

    @classmethod
    def of(cls, source: Buffer, rows: int = 1, band: int = 1) -> Self:
        return cls(rows, (Read.by_rows(source, rows),), band)


@dataclass(frozen=True, eq=False)
class Move(Operation):
    """A copy to a higher address, which may overlap."""

    @classmethod
    def of(cls, source: Buffer) -> Self:
        return cls(1, (Read.by_rows(source, 1),))


@dataclass(frozen=True, eq=False)
class Resample(Operation):
    """Output pixel (y, x) is `channels` bytes, at `offsets[y] + columns[x]` in the row it reads."""

    offsets: Array
    columns: Array
    channels: int

    @classmethod
    def of(
        cls, source: Buffer, source_rows: int, rows: Array, columns: Array, channels: int
    ) -> Self:
        """`rows` are offsets from the source's start."""
        first, offsets = np.divmod(rows, source.size // source_rows)
        return cls(len(rows), (Read.of(source, source_rows, first),), offsets, columns, channels)
