"""Passes over a row's bytes, 16 at a time, for the layers that have no window."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pvc.backend.kernels import nest
from pvc.backend.kernels.context import Context
from pvc.backend.kernels.layer import Work, ceil_divide
from pvc.ir.graph import Array

from .body import INPUT, OUTPUT, SECOND, VECTOR_BYTES, Body, Vector, alignment_of
from .schedule import schedule
from .sweep import Sweep, total

_POINTERS = {1: (OUTPUT,), 2: (INPUT, OUTPUT), 3: (INPUT, SECOND, OUTPUT)}
_FIELDS = {INPUT: "in", SECOND: "second", OUTPUT: "out"}


@dataclass(frozen=True)
class Turn:
    """One turn of a pass, which writes `size` bytes. Its last operand is the output."""

    body: Body
    size: int
    pointers: tuple[str, ...]
    strides: tuple[int, ...]  # 0 where one byte serves for all
    alignments: tuple[int, ...]

    def load(self, operand: int, offset: int = 0) -> Vector:
        pointer = self.pointers[operand]
        if not self.strides[operand]:
            return self.body.fetch("ee.vldbc.8.ip", pointer, offset)
        return self.body.load(pointer, offset, self.alignments[operand], self.size)

    def store(self, vector: Vector, offset: int = 0) -> None:
        self.body.store(vector, offset, self.alignments[-1], self.size)


@dataclass(frozen=True)
class Pass:
    sweep: Sweep
    turn: Turn
    channels: int  # that its tiles cover
    start: int = 0  # the byte of the run at which it starts

    def written(
        self,
        context: Context,
        addresses: Sequence[str],
        rows: range | None = None,
        table: Array | None = None,
    ) -> dict[str, object]:
        """For passes.c.j2. `addresses` are C for those of the operands, in the rows it runs for."""
        turn = self.turn
        tiled = (name for name, step in zip(turn.pointers[:-1], turn.strides, strict=False) if step)
        operands = zip(turn.pointers, addresses, turn.strides, strict=True)
        return {
            "struct": self.sweep.struct(context, table),
            "routine": self.sweep.routine(context, self.channels, turn.size, *tiled),
            "addresses": {_FIELDS[p]: f"{at} + opaque({self.start * n})" for p, at, n in operands},
            "rows": rows,
        }


def passes(
    loops: Sequence[nest.Loop], alignments: Sequence[int], compute: Callable[[Turn], None]
) -> list[Pass] | None:
    """For a run of bytes, or a loop over such runs. None for any other nest.

    `alignments` are those of each operand's first byte, and of any offsets that `compute` adds.
    """
    *outer, (length, strides) = loops
    if len(outer) > 1 or strides[-1] != 1 or not set(strides) <= {0, 1}:
        return None
    size, pointers = min(length, VECTOR_BYTES), _POINTERS[len(strides)]

    def make(pixels: int, steps: Sequence[int], channels: int, start: int = 0) -> Pass | None:
        aligned = (
            alignment_of(first, step if pixels > 1 else 0, start, channels - size)
            for first, step in zip(alignments, steps, strict=True)
        )
        compute(turn := Turn(Body(), size, pointers, strides, tuple(aligned)))
        moves = dict(zip(pointers, steps, strict=True))
        if not (loop := schedule(turn.body, moves, pixels)):
            return None
        in_step, out_step, second_step = (moves.get(name, 0) for name in (INPUT, OUTPUT, SECOND))
        sweep = Sweep(loop, ceil_divide(channels, size), pixels, in_step, out_step, second_step)
        return Pass(sweep, turn, channels, start)

    if outer:
        made = [make(outer[0].turns, outer[0].strides, length)]
    else:
        steps = [size * stride for stride in strides]
        made = [make(length // size, steps, size)]
        made += [make(1, steps, size, length - size)] if length % size else []
    return list(filter(None, made)) if all(made) else None


def code_of(found: Sequence[Pass]) -> int:
    return sum(one.sweep.code for one in found)


def work_of(found: Sequence[Pass], rows: int) -> tuple[Work, Work]:
    """What each core does for so many rows, and what the two share."""
    return {"sweep.call": rows * len(found)}, total(*(one.sweep.work(rows, rows) for one in found))
