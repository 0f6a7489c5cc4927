"""Copies: concatenation, slices, padding, upsampling and the planner's moves."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.layer import Kernel, ceil_divide
from pvc.backend.kernels.movement import Move, Piece, Rearrangement, Resample
from pvc.backend.kernels.nest import Loop
from pvc.backend.kernels.packing import overlapping_tiles

from .body import VECTOR_BYTES, alignment_of
from .passes import Pass, Turn, code_of, passes, work_of
from .sweep import total

_MOST_SHUFFLED = 256  # channels in a half, which one turn of a loop covers
_LONGEST_PERIOD = 8  # pixels


def _copy(turn: Turn) -> None:
    turn.store(turn.load(0))


def _shuffle(loops: list[Loop], *alignments: int) -> list[Pass] | None:
    """For a copy that interleaves the two halves of each pixel's channels, as ShuffleNet's does."""
    if len(loops) != 3 or (half := loops[1].turns) > _MOST_SHUFFLED:
        return None
    if loops[1:] != [Loop(half, (1, 2)), Loop(2, (half, 1))]:
        return None

    def interleave(turn: Turn) -> None:
        for start in overlapping_tiles(half, turn.size)[:, 0].tolist():
            low, high = turn.load(0, start), turn.load(0, half + start)
            turn.body.do("ee.vzip.8", low, high)
            for vector, done in ((low, 0), (high, VECTOR_BYTES)):
                if (size := min(2 * turn.size - done, VECTOR_BYTES)) > 0:
                    turn.body.store(vector, 2 * start + done, turn.alignments[-1], size)

    pixels = [loops[0], Loop(min(half, VECTOR_BYTES), (1, 1))]
    aligned = alignment_of(alignments[0], half), alignment_of(alignments[1], 2 * half)
    return passes(pixels, aligned, interleave)


def _piece_passes(piece: Piece, source_row: int, row: int) -> list[Pass] | None:
    loops = [*piece.loops, Loop(piece.run, (1, 1))] if piece.run > 1 else piece.loops
    source = alignment_of(source_row, piece.origin, piece.origin_step)
    if shuffle := _shuffle(loops, source, alignment_of(row, piece.target)):
        return shuffle
    if loops[-1].strides != (1, 1):
        loops = [*loops, Loop(1, (1, 1))]
    return passes(loops, (source, alignment_of(row, piece.target)), _copy)


def rearrangement(operation: Rearrangement) -> Iterator[Kernel]:
    row, pieces, fill = operation.size // operation.rows, operation.pieces, operation.fill
    copies = [
        _piece_passes(piece, read.row_bytes, row) or []
        for piece, read in zip(pieces, operation.reads, strict=True)
    ]
    if not all(copies):
        return

    def fill_bytes(turn: Turn) -> None:
        turn.store(turn.body.constant_bytes(fill or 0))

    fills = [] if fill is None else passes([Loop(row, (1,))], (row,), fill_bytes) or []

    def write(context: Context) -> str:
        out = context.output.row("y")
        written = [one.written(context, [out]) for one in fills]
        for piece, found, source in zip(pieces, copies, context.sources, strict=True):
            y = f"(y - {piece.rows.start})"
            start = source.row(f"opaque({piece.first_row}) + {y} * {piece.row_step}")
            start += f" + (opaque({piece.origin}) + {y} * {piece.origin_step})"
            addresses = start, f"{out} + opaque({piece.target})"
            written += [one.written(context, addresses, piece.rows) for one in found]
        return context.step("passes", passes=written, one_core=bool(fills))

    works = [work_of(found, len(piece.rows)) for piece, found in zip(pieces, copies, strict=True)]
    own, shared = (total(*side) for side in zip(*works, strict=True))
    if fills:  # which one core must finish before any copy starts
        own, shared = total(own, shared, *work_of(fills, operation.rows)), {}
    yield Kernel("vector copy", write, own, shared, code=sum(map(code_of, (*copies, fills))))


def move(operation: Move) -> Iterator[Kernel]:
    """From the top down. Buffers are whole vectors, and lie a whole number of them apart."""
    vectors = ceil_divide(operation.reads[0].buffer.size, VECTOR_BYTES)
    loops = [Loop(vectors, (-VECTOR_BYTES, -VECTOR_BYTES)), Loop(VECTOR_BYTES, (1, 1))]
    found = passes(loops, (0, 0), _copy)
    assert found
    only = replace(found[0], start=(vectors - 1) * VECTOR_BYTES)

    def write(context: Context) -> str:
        written = only.written(context, [context.sources[0].row(), context.output.row()])
        return context.step("passes", passes=[written], one_core=True)

    yield Kernel(
        "vector move", write, total(*work_of(found, 1)), code=only.sweep.code, reads_first=True
    )


def resample(operation: Resample) -> Iterator[Kernel]:
    """For columns that repeat a short pattern, as in upsampling by a whole factor."""
    columns, channels = operation.columns, operation.channels
    periods = (n for n in range(1, _LONGEST_PERIOD + 1) if len(columns) % n == 0)
    period = next((n for n in periods if len(set(columns[n:] - columns[:-n])) <= 1), None)
    if period is None:
        return
    pattern, step = columns[:period].tolist(), int(columns[period % len(columns)] - columns[0])

    def copy(turn: Turn) -> None:
        for offset in dict.fromkeys(pattern):
            vector = turn.load(0, offset)
            for place in np.flatnonzero(np.equal(pattern, offset)).tolist():
                turn.store(vector, place * channels)

    source = alignment_of(operation.reads[0].row_bytes, *pattern, *operation.offsets.tolist())
    loops = [Loop(len(columns) // period, (step, period * channels)), Loop(channels, (1, 1))]
    if not (found := passes(loops, (source, channels), copy)):
        return

    def write(context: Context) -> str:
        rows = context.integers(np.stack([operation.reads[0].first, operation.offsets], axis=1))
        row, offset = (f"((const Integer *)(call->weights + {rows}))[2 * y + {n}]" for n in (0, 1))
        addresses = f"{context.sources[0].row(row)} + {offset}", context.output.row("y")
        written = [one.written(context, addresses) for one in found]
        return context.step("passes", passes=written, one_core=False)

    work = work_of(found, operation.rows)
    yield Kernel("vector resample", write, *work, code=code_of(found), constants=8 * operation.rows)
