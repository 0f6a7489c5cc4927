"""`saturate((sum of vector * coefficient, plus an offset) >> shift)`, with 16-bit multiplies alone.

The coefficients are cut into 16-bit digits. The accumulator adds the products from the lowest
digit up, and is shifted down between them, so that nothing is rounded early.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pvc.ir.graph import Array

from .body import Body, Vector

_OFFSET_BITS = 15  # an offset is a multiple of two to this power
_LOW_LANE_BITS = 20  # the accumulator's 40-bit lanes can also be read as pairs of 20-bit ones
_LOW_LANE_LIMIT = 1 << _LOW_LANE_BITS - 1
Places = tuple[int, ...]  # the bit at which each digit starts


def digits(values: Array, places: Places) -> list[Array]:
    """Signed, and lowest first. The last takes what is left, and may not fit 16 bits."""
    found = []
    for width in np.diff(places).tolist():
        half = 1 << width - 1
        found.append((values + half) % (2 * half) - half)
        values = (values - found[-1]) >> width
    return [*found, values]


def offset_between(least: Array, end: Array) -> tuple[Array, Array]:
    """From each range, the offset with the most zeros at its end; and whether there is one."""
    least, end = (-(-bound >> _OFFSET_BITS) for bound in (least, end))
    last = np.maximum(end - 1, least)
    zeros = np.frexp(((least - 1) ^ last).astype(float))[1] - 1
    offsets = np.where((least <= 0) & (last >= 0), 0, last >> zeros << zeros)
    return offsets << _OFFSET_BITS, least < end


@dataclass(frozen=True)
class Polynomial:
    """Each array has a value for each channel, or one for all."""

    places: Places
    coefficients: tuple[Array, ...]
    offset: Array
    shift: int
    largest: float  # of the results, before they saturate

    @property
    def _offset_digits(self) -> list[Array]:
        return digits(-self.offset >> _OFFSET_BITS, self.places)

    @property
    def fits(self) -> bool:
        tops = [digits(one, self.places)[-1] for one in self.coefficients]
        in_range = all(np.abs(top).max() < 1 << 15 for top in (*tops, self._offset_digits[-1]))
        return in_range and self.shift >= self.places[-1]

    @property
    def in_high_bytes(self) -> bool:
        """Whether the results come in the high bytes of their lanes, or in the low ones."""
        return self.shift - self.places[-1] >= _LOW_LANE_BITS

    def evaluate(self, body: Body, vectors: Sequence[Vector]) -> Vector:
        """What the accumulator holds at first is added to the offset."""
        loaded: dict[bytes, Vector] = {}

        def factor(digit: Array) -> Vector | int:
            if digit.size == 1:
                return int(digit.item())
            return loaded.setdefault(digit.tobytes(), body.constant(digit))

        columns = [digits(coefficient, self.places) for coefficient in self.coefficients]
        for stage, offset in enumerate(self._offset_digits):
            if stage:
                body.shift_sums(self.places[stage] - self.places[stage - 1])
            if offset.any():
                body.add_product(body.constant(offset), -(1 << _OFFSET_BITS))
            for vector, column in zip(vectors, columns, strict=True):
                if column[stage].any():
                    body.add_product(vector, factor(column[stage]))

        # Reading the accumulator as 20-bit lanes saturates to bytes.
        rest = self.shift - self.places[-1]
        if self.in_high_bytes:
            return body.shift_sums(rest - _LOW_LANE_BITS, "s8")
        if self.largest * 2**rest < _LOW_LANE_LIMIT:
            return body.shift_sums(rest, "s8")
        results = body.shift_sums(rest)
        if self.largest < _LOW_LANE_LIMIT:
            return body.shift_sums(0, "s8")
        results = body.make("ee.vmax.s16", results, body.constant(-128))
        return body.make("ee.vmin.s16", results, body.constant(127))

    def pack(self, body: Body, first: Vector, second: Vector | None = None) -> Vector:
        """The bytes of one or two results, side by side."""
        second = second or Vector()
        body.do("ee.vunzip.8", first, second)
        return second if self.in_high_bytes else first
