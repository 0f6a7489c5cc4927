"""Loop nests over tensors of any shape."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from pvc.ir.graph import Shape


class Loop(NamedTuple):
    turns: int
    strides: tuple[int, ...]  # in each of the tensors that the nest walks


def row_split(shape: Shape) -> int:
    """How many axes count rows: those up to the first that is not 1, and never the last."""
    return next((axis + 1 for axis, size in enumerate(shape[:-1]) if size > 1), 0)


def row_count(shape: Shape) -> int:
    return math.prod(shape[: row_split(shape)])


def strides_of(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def nest(shape: Sequence[int], *strides: Sequence[int]) -> list[Loop]:
    """The fewest loops that walk `shape`, and at least one."""
    loops: list[Loop] = []
    for turns, *steps in zip(shape, *strides, strict=True):
        if turns == 1:
            continue
        joins = loops and loops[-1].strides == tuple(step * turns for step in steps)
        loops.append(Loop(turns * (loops.pop().turns if joins else 1), tuple(steps)))
    return loops or [Loop(1, (1,) * len(strides))]


def turns_of(loops: Sequence[Loop]) -> int:
    return math.prod(loop.turns for loop in loops)
