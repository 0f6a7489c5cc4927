"""Copies of runs of bytes, a vector at a time."""

from collections.abc import Iterator
from dataclasses import astuple, replace
from functools import partial

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.layer import Kernel, ceil_divide, even_parts
from pvc.backend.kernels.movement import Piece, Rearrangement, Resample
from pvc.backend.kernels.nest import Loop
from pvc.backend.kernels.simd.library import VECTOR_BYTES, operands, use_simd


def _in_runs(piece: Piece) -> Piece:
    """With even a short stretch of neighbouring bytes as a run."""
    if piece.run == 1 and piece.loops[-1].strides == (1, 1):
        return replace(piece, loops=piece.loops[:-1], run=piece.loops[-1].turns)
    return piece


def rearrangements(operation: Rearrangement) -> Iterator[Kernel]:
    pieces, fill, rows = list(map(_in_runs, operation.pieces)), operation.fill, operation.rows
    thin = fill is not None and operation.size < rows * VECTOR_BYTES
    if thin or any(piece.run == 1 or len(piece.loops) > 1 for piece in pieces):
        return
    loops = [piece.loops[0] if piece.loops else Loop(1, (0, 0)) for piece in pieces]

    def write(band: int, context: Context) -> str:
        use_simd(context, "simd_runs", "simd_copy")
        sources = operands(context)
        table = [
            (
                *astuple(source),
                *(piece.rows.start, piece.rows.stop, piece.first_row, piece.row_step),
                *(piece.origin, piece.origin_step, piece.target),
                *(loop.turns, *loop.strides, piece.run),
            )
            for source, piece, loop in zip(sources, pieces, loops, strict=True)
        ]
        fields = {
            "in": sources[0],
            "height": rows,
            "band": band,
            "pieces": context.integers(table),
            "piece_count": len(pieces),
            "fills": int(fill is not None),
            "fill": fill or 0,
        }
        return context.call("simd_copy", "SimdCopy", fields)

    runs = np.array(
        [len(piece.rows) * loop.turns for piece, loop in zip(pieces, loops, strict=True)]
    )
    vectors = [ceil_divide(piece.run, VECTOR_BYTES) for piece in pieces]
    work = {
        "copy.row": rows,
        "copy.piece": sum(len(piece.rows) for piece in pieces),
        "copy.run": int(runs.sum()),
        "copy.vector": int(runs @ vectors),
        "copy.fill": (fill is not None) * operation.size / VECTOR_BYTES,
    }
    for band in even_parts(rows):
        calls = {"copy.call": ceil_divide(rows, band)}
        yield Kernel("copy", partial(write, band), calls, work, band=band)


def resamplings(operation: Resample) -> Iterator[Kernel]:
    height, width, channels = operation.rows, len(operation.columns), operation.channels
    if channels < VECTOR_BYTES or operation.reads[0].buffer.data is not None:
        return

    def write(band: int, context: Context) -> str:
        use_simd(context, "simd_runs", "simd_copy")
        rows = np.stack([operation.reads[0].first, operation.offsets], axis=1)
        fields = {
            "height": height,
            "band": band,
            "rows": context.integers(rows),
            "columns": context.integers(operation.columns),
            "width": width,
            "channels": channels,
        }
        return context.call("simd_resample", "SimdResample", fields)

    vectors = height * width * ceil_divide(channels, VECTOR_BYTES)
    work = {"copy.row": height, "copy.run": height * width, "copy.vector": vectors}
    for band in even_parts(height):
        calls = {"copy.call": ceil_divide(height, band)}
        yield Kernel("resample", partial(write, band), calls, work, band=band)
