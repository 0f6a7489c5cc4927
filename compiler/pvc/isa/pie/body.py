"""The body of an inner loop, as instructions on vectors that have no registers yet.

A kernel says what to compute. `schedule.py` then places the loads and picks the registers.
"""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from pvc.ir.graph import Array

VECTOR_BYTES = 16
LANES = 8  # of 16 bits, and so the channels of one sum
WIDENED_BITS = 8  # a byte is widened into the top of its lane
CONSTANTS, INPUT, OUTPUT, SECOND = "a3", "a4", "a5", "a6"  # the pointers that a loop moves
SPARE = "a8"
NUMBERS = ("a15", "a14", "a13", "a12", "a11")


@dataclass(frozen=True, eq=False)
class Vector:
    """With a `pointer`, it is loaded from `offset` bytes past that, at any time before its use."""

    pointer: str | None = None
    offset: int = 0


@dataclass(frozen=True)
class Instruction:
    mnemonic: str
    operands: tuple[Vector | str | int, ...] = ()
    makes: Vector | None = None  # the operand that it only writes
    # An access has this pointer at this offset, and then moves it on to the next access.
    access: tuple[str, int] | None = None


def alignment_of(*offsets: int) -> int:
    return math.gcd(VECTOR_BYTES, *offsets)


@dataclass
class Body:
    """`channels` has those of each tile, a row of lanes for each. Its constants differ by tile."""

    channels: Array = field(default_factory=lambda: np.zeros((1, LANES), int))
    instructions: list[Instruction] = field(default_factory=list)
    constants: dict[bytes, int] = field(default_factory=dict)  # for all tiles, and their order
    numbers: dict[int, str] = field(default_factory=dict)  # the register of each
    factors: list[int] = field(default_factory=list)  # the lanes of `scalars`
    scalars: Vector = field(default_factory=Vector)
    zeros: Vector | None = None
    spares_q7: bool = False  # for the routine round it, even where it has no scalars itself

    def do(self, mnemonic: str, *operands: Vector | str | int) -> None:
        self.instructions.append(Instruction(mnemonic, operands))

    def make(self, mnemonic: str, *operands: Vector | str | int) -> Vector:
        result = Vector()
        self.instructions.append(Instruction(mnemonic, (result, *operands), result))
        return result

    def access(self, mnemonic: str, vector: Vector, pointer: str, offset: int) -> None:
        self.instructions.append(Instruction(mnemonic, (vector,), access=(pointer, offset)))

    def leave(self, pointer: str, offset: int) -> None:
        """Ends the scalar accesses that have had `pointer` at `offset`."""
        self.instructions.append(Instruction("", access=(pointer, offset)))

    def number(self, value: int) -> str:
        if value not in self.numbers:
            self.numbers[value] = NUMBERS[len(self.numbers)]
        return self.numbers[value]

    def constant(self, values: ArrayLike) -> Vector:
        """16-bit lanes, from one value or from one for each channel."""
        flat = np.asarray(values).reshape(-1)
        lanes = flat[self.channels] if len(flat) > 1 else np.full(self.channels.shape, flat[0])
        key = lanes.astype("<i2").tobytes()
        return Vector(CONSTANTS, VECTOR_BYTES * self.constants.setdefault(key, len(self.constants)))

    def zero(self) -> Vector:
        """It keeps a register for the whole loop."""
        self.zeros = self.zeros or Vector()
        return self.zeros

    def constant_bytes(self, value: int) -> Vector:
        return self.constant(value % 256 * 0x0101)

    @property
    def table(self) -> Array:
        """The bytes of each tile's constants."""
        values = np.frombuffer(b"".join(self.constants), np.uint8)
        count, tiles = len(self.constants), len(self.channels)
        vectors = values.reshape(count, tiles, VECTOR_BYTES).swapaxes(0, 1)
        return vectors.reshape(tiles, count * VECTOR_BYTES)

    def add_product(self, vector: Vector, factor: Vector | int) -> None:
        """Adds to the accumulator's eight 40-bit lanes."""
        if isinstance(factor, int) and factor not in self.factors:
            if len(self.factors) < LANES:
                self.factors.append(factor)
            else:
                factor = self.constant(factor)
        if isinstance(factor, Vector):
            self.do("ee.vmulas.s16.qacc", vector, factor)
        else:
            self.do("ee.vsmulas.s16.qacc", vector, self.scalars, self.factors.index(factor))

    def shift_sums(self, bits: int, lanes: str = "s16") -> Vector:
        """Shifts the accumulator down, and gives its lanes, saturated."""
        return self.make(f"ee.srcmb.{lanes}.qacc", self.number(bits), 0)

    def load(self, pointer: str, offset: int, alignment: int, size: int = VECTOR_BYTES) -> Vector:
        """At least `size` bytes. It may read up to 31 bytes past them."""
        if alignment == VECTOR_BYTES:
            return Vector(pointer, offset)
        if alignment == 8:
            return self.load_halves(pointer, *range(offset, offset + size, 8))
        low, high = (self.fetch("ee.ld.128.usar.ip", pointer, offset + n) for n in (0, 16))
        return self.make("ee.src.q", low, high)

    def load_halves(self, pointer: str, low: int, high: int | None = None) -> Vector:
        vector = self.fetch("ee.vld.l.64.ip", pointer, low)
        if high is not None:
            self.access("ee.vld.h.64.ip", vector, pointer, high)
        return vector

    def fetch(self, mnemonic: str, pointer: str, offset: int) -> Vector:
        """A load that stays where it is written."""
        vector = Vector()
        self.instructions.append(Instruction(mnemonic, (vector,), vector, (pointer, offset)))
        return vector

    def store(self, vector: Vector, offset: int, alignment: int, size: int) -> None:
        """Exactly `size` bytes. Unlike vector stores, scalar ones need no alignment."""
        if size == alignment == VECTOR_BYTES:
            self.access("ee.vst.128.ip", vector, OUTPUT, offset)
        elif size % 8 == alignment % 8 == 0:
            for start, half in zip(range(0, size, 8), "lh", strict=False):
                self.access(f"ee.vst.{half}.64.ip", vector, OUTPUT, offset + start)
        else:
            for start in range(0, size, 4):
                self.do("ee.movi.32.a", vector, SPARE, start // 4)
                self._store_word(start, min(size - start, 4))
            self.leave(OUTPUT, offset)

    def _store_word(self, start: int, size: int) -> None:
        self.do({1: "s8i", 4: "s32i"}.get(size, "s16i"), SPARE, OUTPUT, start)
        if size == 3:
            self.do("extui", SPARE, SPARE, 16, 8)
            self.do("s8i", SPARE, OUTPUT, start + 2)

    def widen(self, vector: Vector) -> tuple[Vector, Vector]:
        """Both halves of some bytes, each times 256 in a 16-bit lane."""
        low = self.make("ee.zero.q")
        self.do("ee.vzip.8", low, vector)
        return low, vector

    def clamp(self, vector: Vector, low: int, high: int) -> Vector:
        """Of bytes."""
        if low > -128:
            vector = self.make("ee.vmax.s8", vector, self.constant_bytes(low))
        if high < 127:
            vector = self.make("ee.vmin.s8", vector, self.constant_bytes(high))
        return vector
