"""How simd_stage.c copies a convolution's input into scratch, and what that costs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.layer import Work, ceil_divide

_INPUT_BYTES = 2  # the most that a staged value takes
_READ_AHEAD = 16  # values, which meet only zero weights or give outputs that are dropped
_QUICK_ROWS, _QUICK_COPY = 3, 4  # as in simd_stage.c


class Piece(NamedTuple):
    """The C struct."""

    source: int
    source_step: int
    target: int
    target_step: int
    runs: int
    size: int
    rows: int = 0
    quick: int = 0


def column_pieces(
    conv: Conv, columns: range, rows: int, size: int, target: int, target_step: int
) -> Iterator[Piece]:
    """Stages `size` channels of `rows` rows for each of some columns, which may be padding."""
    _, width, channels = conv.source
    inside = [index for index, column in enumerate(columns) if 0 <= column < width]
    first, end = (inside[0], inside[-1] + 1) if inside else (0, 0)
    if inside:
        step, count = columns.step * channels, end - first
        start, place = columns[first] * channels, target + first * target_step
        quick = 0
        if rows == _QUICK_ROWS and size == channels < _QUICK_COPY and target_step == rows * size:
            quick = max(count - ceil_divide(_QUICK_COPY - size, step), 0)
        if rows == 1 and step == target_step == size:
            count, step = 1, 0
        run = size * (end - first) // count
        yield Piece(start, step, place, target_step, count, run, rows, quick)
    for begin, count in ((0, first), (end, len(columns) - end)):
        if count:
            runs = 1 if target_step == rows * size else count
            place = target + begin * target_step
            yield Piece(0, 0, place, target_step, runs, rows * size * count // runs)


@dataclass(frozen=True, eq=False)
class Staging:
    conv: Conv
    pieces: tuple[Piece, ...]
    pitch: int  # values in a staged row
    step: int  # input rows from one staged row to the next

    def scratch(self, rows: int) -> int:
        return (rows * self.pitch + _READ_AHEAD) * _INPUT_BYTES

    def work(self, calls: int, rows: int) -> Work:
        """For so many calls of `stage`, which make so many rows in all."""
        work = Counter({"stage.piece": calls * len(self.pieces)})
        for piece in self.pieces:
            copies = rows * max(piece.rows, 1)
            runs = copies * (piece.runs - piece.quick)
            work["stage.row" if piece.rows else "stage.padding"] += copies
            work["stage.quick"] += rows * piece.quick
            if piece.size > 32:
                work["stage.long"] += runs
                work["stage.chunk"] += runs * ceil_divide(piece.size - 32, 32)
            else:
                work["stage.single" if piece.size in (1, 16) else "stage.double"] += runs
        return work

    def struct(self, context: Context) -> str:
        """The C struct `Staging`."""
        conv = self.conv
        longest = max(conv.source[1] * conv.source[2], *(piece.size for piece in self.pieces))
        padding = context.constant(np.full(longest, conv.zero_point, np.int8).tobytes())
        rows = (conv.source[0], conv.padding[0], self.step, conv.dilation[0], self.pitch)
        fields = (*rows, padding, context.integers(self.pieces), len(self.pieces))
        return "{" + ", ".join(map(str, fields)) + "}"
