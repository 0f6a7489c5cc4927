"""Layers as the schedule sees them: an operation on rows, and a choice of kernels."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from pvc.ir.graph import Array, Shape

if TYPE_CHECKING:
    from pvc.backend.kernels.context import Context

Work = Mapping[str, float]
"""How often each thing is done in one inference. A kernel set's `prices/` has the price of each."""


@dataclass(frozen=True, eq=False)
class Buffer:
    """The bytes of a tensor, and of every reshaped view of it."""

    name: str
    size: int
    data: bytes | None = field(default=None, repr=False)  # set for constants alone


@dataclass(frozen=True, eq=False)
class Read:
    """Row y of a layer reads the rows from `first[y]` up to `end[y]` of a buffer."""

    buffer: Buffer
    row_bytes: int
    first: Array
    end: Array

    @classmethod
    def of(cls, buffer: Buffer, rows: int, first: ArrayLike, count: ArrayLike = 1) -> Read:
        """For a buffer of `rows` rows. Rows outside it are padding."""
        start = np.asarray(first)
        return cls(buffer, buffer.size // rows, start.clip(0, rows), (start + count).clip(0, rows))

    @classmethod
    def by_rows(cls, buffer: Buffer, rows: int) -> Read:
        """Row y reads row y."""
        return cls.of(buffer, rows, np.arange(rows))


@dataclass(frozen=True, eq=False)
class Kernel:
    """One way to compute a layer. Each call of it computes a band of rows."""

    name: str
    write: Callable[[Context], str]  # the body of its C function
    work: Work  # that one core does, or that both repeat
    split_work: Work = field(default_factory=dict)  # that two cores share
    band: int = 1
    scratch: int = 0  # bytes that it uses during a call
    shared_scratch: int = 0  # the part of them that a second core needs no copy of
    state: int = 0  # bytes that it keeps between calls
    code: int = 900  # bytes of instructions that it runs; this is a typical layer's
    constants: int = 0  # bytes of flash that it reads
    sweeps: int = 1  # how often a call reads them
    passing: int = 0  # bytes of flash beside them, of which each call reads a part of its own
    spare_flash: int = 0  # the part of `constants` that only buys speed
    reads_first: bool = False  # whether a call has read all its input before it writes any output
    fallback: bool = False  # it stays on a menu only where all the others are fallbacks too
    decisive: bool = False  # no later set could do better, so none is asked
    kernel_set: str = ""  # which the menu fills in

    @property
    def barriers(self) -> int:
        """How often two cores meet in a call."""
        return 2 * self.sweeps if self.shared_scratch else 1


@dataclass(frozen=True, eq=False)
class Operation:
    """What a layer reads. A subclass says what it computes, and kernel sets match on that."""

    rows: int
    reads: tuple[Read, ...]
    # Whether its rows are its input's, and the last call writes all the output.
    accumulates: bool = field(default=False, kw_only=True)


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    operators: tuple[str, ...]
    shape: Shape
    macs: int
    output: Buffer
    operation: Operation
    kernels: tuple[Kernel, ...]

    @property
    def reads(self) -> tuple[Read, ...]:
        return self.operation.reads

    @property
    def row_bytes(self) -> int:
        return self.output.size // (1 if self.operation.accumulates else self.operation.rows)

    def calls(self, kernel: Kernel) -> int:
        return ceil_divide(self.operation.rows, kernel.band)


def ceil_divide(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, multiple: int) -> int:
    return ceil_divide(count, multiple) * multiple


def even_parts(count: int) -> list[int]:
    """A few sizes of piece, from 1 to `count`, that each leave no short piece at the end."""
    pieces = {1, 2, 3, 4, 6, 8, 12, 16, 24, 48, *(ceil_divide(count, size) for size in range(1, 5))}
    return sorted({ceil_divide(count, number) for number in pieces})
