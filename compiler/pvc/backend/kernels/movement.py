"""Layers that only move bytes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pvc import ops
from pvc.backend.kernels.layer import Computation, Kernel, Read, Store, ceil_divide
from pvc.backend.kernels.nest import Loop, nest, row_count, row_split, strides_of, turns_of
from pvc.backend.kernels.site import Site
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
class _Piece:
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


def _piece(box: _Box, source: Store, shape: Shape) -> tuple[_Piece, Read]:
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
    return _Piece(rows, first_row, row_step, origin, origin_step, target, loops, run), read


def rearrangement(node: Node, *sources: Store) -> Computation:
    """Transpose, Slice, Pad or Concat."""
    shape, rows = node.output.shape, row_count(node.output.shape)
    placed = [_piece(box, source, shape) for box, source in zip(_boxes(node), sources, strict=True)]
    pieces = [piece for piece, _ in placed]
    fill = node.op.fill(node) if isinstance(node.op, ops.Pad) else None
    turns = [len(piece.rows) * turns_of(piece.loops) for piece in pieces]
    work = {
        "copy.call": rows * len(pieces),
        "copy.fill": node.output.size * (fill is not None),
        "copy.single": sum(n for n, piece in zip(turns, pieces, strict=True) if piece.run == 1),
        "copy.run": sum(n for n, piece in zip(turns, pieces, strict=True) if piece.run > 1),
        "copy.byte": sum(n * p.run for n, p in zip(turns, pieces, strict=True) if p.run > 1),
    }
    kernel = Kernel("copy", lambda site: site.step("copy", pieces=pieces, fill=fill), work)
    return Computation(rows, tuple(read for _, read in placed), (kernel,))


def duplicate(source: Store, rows: int = 1, band: int = 1) -> Computation:
    """A plain copy, in C."""
    work = {"copy.call": ceil_divide(rows, band), "copy.byte": source.size}
    kernel = Kernel(
        "copy", lambda site: site.step("duplicate", rows=rows, band=band), work, band=band
    )
    return Computation(rows, (Read.of(source, rows, np.arange(rows)),), (kernel,))


def move(source: Store) -> Computation:
    """A copy to a higher address, which may overlap."""
    work = {"copy.call": 1, "move": source.size}
    kernel = Kernel("move", lambda site: site.step("move"), work, reads_first=True)
    return Computation(1, (Read.of(source, 1, [0]),), (kernel,))


def resample(
    source: Store, source_rows: int, rows: Array, columns: Array, channels: int
) -> Computation:
    """Output pixel (y, x) is the `channels` bytes at `rows[y] + columns[x]` in the source."""
    first, offsets = np.divmod(rows, source.size // source_rows)

    def write(site: Site) -> str:
        tables = {"rows": np.stack([first, offsets], axis=1), "columns": columns}
        places = {name: site.integers(table) for name, table in tables.items()}
        return site.step("resample", width=len(columns), channels=channels, **places)

    pixels = len(rows) * len(columns)
    kernel = Kernel(
        "resample",
        write,
        {"copy.call": len(rows)},
        {"resample.pixel": pixels, "resample.word": pixels * channels // math.gcd(channels, 4)},
        constants=8 * len(rows) + 4 * len(columns),
    )
    return Computation(len(rows), (Read.of(source, source_rows, first),), (kernel,))
