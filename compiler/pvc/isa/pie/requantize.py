"""Exact requantisation of eight sums at a time, on a unit that has no 32-bit multiply.

A sum is cut into 16-bit pieces, of which the output byte is a `Polynomial`. Its constants have
fewer bits than TFLite Micro's, so a search looks for some that make the same `Staircase`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from pvc.ir.graph import Array

from .body import Body, Vector
from .polynomial import Places, Polynomial, offset_between
from .staircase import Staircase

_PLACES = ((0, 16), (0, 14, 30))  # of a slope's digits: two, or three where two are too coarse
_HALF = 1 << 15
_MOST_PIECES = 5  # that the registers hold
_CENTRE_UNIT = 128
_SLOPE_ERRORS, _CENTRE_ERRORS = (0, 1, -1, 2, -2), (0, 1, -1, 2)
_OFFSET_ROOM = 22  # bits of shift past the last digit, with which an offset still spans all levels
_WORD = range(-(1 << 30), 1 << 30)
_FARTHEST_CENTRE = 1 << 22


@dataclass(frozen=True)
class PieceRequantizer:
    """For sums that lie in the accumulator, which can only be read saturated to 16 bits.

    A sum is centred on the staircase, and read. Taking a multiple of what was read off it leaves
    the next piece, so n pieces cover 2^n - 1 times the range of one. The last piece stays in the
    accumulator, where it counts as one unit of its own coefficient.
    """

    polynomial: Polynomial
    weights: tuple[int, ...]  # of the pieces
    centre: Array  # in units of `_CENTRE_UNIT`
    zero: Array | None  # the first piece's value below which a sum is negative, if that matters

    def centre_sums(self, body: Body, scale: int = 1) -> None:
        """For an accumulator that holds `scale` times the sums."""
        body.add_product(body.constant(self.centre), -_CENTRE_UNIT * scale)

    def evaluate(self, body: Body, shift: int = 0) -> Vector:
        """For centred sums that have `shift` zero bits below them."""
        pieces = [body.shift_sums(shift)]
        for weight in self.weights[:-1]:
            body.add_product(pieces[-1], -weight)
            pieces.append(body.shift_sums(0))
        if self.zero is not None:
            pieces.append(body.make("ee.vcmp.lt.s16", pieces[0], body.constant(self.zero)))
        return self.polynomial.evaluate(body, pieces)


@dataclass(frozen=True)
class WordRequantizer:
    """For 32-bit sums in two vectors, from which `centre` has been taken."""

    polynomial: Polynomial
    centre: Array
    signed: bool

    def evaluate(self, body: Body, low: Vector, high: Vector) -> Vector:
        body.do("ee.vunzip.16", low, high)
        zero = body.zero()
        signs = [body.make("ee.vcmp.lt.s16", high, zero)] if self.signed else []
        # The low half is multiplied as a signed number, which borrows from the high half.
        high = body.make("ee.vsubs.s16", high, body.make("ee.vcmp.lt.s16", low, zero))
        body.do("ee.zero.qacc")
        return self.polynomial.evaluate(body, [low, high, *signs])


def _weights(count: int) -> tuple[int, ...]:
    return tuple(1 << bit for bit in reversed(range(count)))


def _reach(count: int) -> range:
    total = sum(_weights(count))
    return range(-_HALF * total, (_HALF - 1) * total + 1)


@cache
def _misread(count: int) -> list[tuple[int, int]]:
    """The few sums for which the pieces add up to a little less, and what they add up to."""
    rest = sums = np.arange(_reach(count).start, _reach(count).stop, dtype=np.int32)
    for weight in _weights(count):
        rest = rest - weight * rest.clip(-_HALF, _HALF - 1)
    return [(int(sums[at]), int(sums[at] - rest[at])) for at in np.flatnonzero(rest)]


def _precisions(stairs: Staircase, widest: int, weight: int) -> Iterator[tuple[Places, int, Array]]:
    """The digits' places, a shift that they allow, and the slopes for that shift.

    At the longest shift, a dip may be one too large for its digit. At the next, none is.
    """
    slopes = stairs.slopes(widest)
    for places in _PLACES:
        room = ((_HALF - 2) << places[-1]) / (weight * slopes.max())
        longest = min(int(np.log2(room)), places[-1] + _OFFSET_ROOM)
        for shift in range(longest, max(longest - 2, places[-1] - 1), -1):
            yield places, shift, np.rint(slopes * 2.0**shift).astype(np.int64)


def _dips(stairs: Staircase, shift: int, places: Places) -> Array:
    """Beside the coarser slopes, they are rounded to a single digit."""
    dips = np.rint(stairs.dip * stairs.signed * 2.0**shift).astype(np.int64)
    if places != _PLACES[0]:
        return np.asarray(dips)
    return np.asarray(np.minimum(dips >> places[-1], _HALF - 1) << places[-1])


def _largest(stairs: Staircase, centre: Array, reach: range, slope: Array, offset: Array) -> float:
    ends = (np.stack([stairs.low, stairs.high]) - centre).clip(reach[0], reach[-1])
    return float(np.abs(ends * slope.astype(float) + offset).max())


def piece_requantizer(stairs: Staircase, bias: Array | int) -> PieceRequantizer | None:
    """For an accumulator that lacks `bias`. None where some channel has no exact constants."""
    first, last = stairs.span
    middle = (first + last) // 2
    middle = np.where(stairs.signed, middle.clip(-_HALF + 512, _HALF - 512), middle)
    units = ((middle - bias + _CENTRE_UNIT // 2) // _CENTRE_UNIT).clip(-_HALF + 2, _HALF - 3)
    centre = units * _CENTRE_UNIT + bias
    farthest = np.maximum(centre - first, last - centre).max()
    counts = [n for n in range(1, _MOST_PIECES + 1) if farthest <= _reach(n)[-1]]
    for count in counts[:2]:
        reach, weights = _reach(count), _weights(count)
        for places, shift, nearest in _precisions(stairs, len(reach), weights[0]):
            dip = _dips(stairs, shift, places)
            if not (found := _search_pieces(stairs, count, centre, nearest, dip, shift)):
                continue
            moved, slope, offset = found
            signed = bool(dip.any())
            coefficients = (
                *(weight * slope for weight in weights[:-1]),
                slope - 1,
                *[dip] * signed,
            )
            largest = _largest(stairs, moved, reach, slope, offset) / 2**shift + 2
            polynomial = Polynomial(places, coefficients, offset, shift, largest)
            if polynomial.fits and (np.abs(moved * stairs.signed) < _HALF).all():
                zero = -moved * stairs.signed if signed else None
                return PieceRequantizer(polynomial, weights, (moved - bias) // _CENTRE_UNIT, zero)
    return None


def _search_pieces(
    stairs: Staircase, count: int, centre: Array, slope: Array, dip: Array, shift: int
) -> list[Array] | None:
    """The centres, slopes and offsets, from among the neighbours of those given."""
    found, rows = np.zeros((3, len(centre)), np.int64), np.arange(len(centre))
    for move, error in product(_CENTRE_ERRORS, _SLOPE_ERRORS):
        centres, slopes = centre[rows] + move * _CENTRE_UNIT, (slope[rows] + error).clip(1, None)
        bounds = stairs.offsets(rows, centres, _reach(count), slopes, dip[rows], shift)
        offsets, exact = offset_between(*bounds)
        steps = stairs.steps[rows] - centres[:, None] if _misread(count) else np.zeros(0)
        for true, read in _misread(count):
            exact &= ~((steps > min(true, read)) & (steps <= max(true, read))).any(axis=1)
        found[:, rows] = centres, slopes, offsets
        if not len(rows := rows[~exact]):
            return list(found)
    return None


def word_requantizer(stairs: Staircase) -> WordRequantizer | None:
    """None where some channel has no exact constants."""
    if (stairs.high - stairs.low).max() >= _WORD.stop // 2:
        return None
    for places, shift, nearest in _precisions(stairs, len(_WORD), 1):
        dip = _dips(stairs, shift, places)
        if not (found := _search_words(stairs, nearest, dip, shift)):
            continue
        centre, slope, offset = found
        signed = bool(dip.any())
        largest = _largest(stairs, centre, _WORD, slope, offset) / 2**shift + 2
        coefficients = (slope, slope << 16, *[dip] * signed)
        polynomial = Polynomial((*places, places[-1] + 16), coefficients, offset, shift, largest)
        if polynomial.fits:
            return WordRequantizer(polynomial, centre, signed)
    return None


def _search_words(stairs: Staircase, slope: Array, dip: Array, shift: int) -> list[Array] | None:
    """The centres, slopes and offsets. A signed channel keeps zero as its centre."""
    centre = np.where(stairs.signed, 0, stairs.span[1])
    found, rows = np.zeros((3, len(centre)), np.int64), np.arange(len(centre))
    for move, error in product(_CENTRE_ERRORS, _SLOPE_ERRORS):
        slopes = (slope[rows] + error).clip(1, None)
        least, end = stairs.offsets(rows, centre[rows], _WORD, slopes, dip[rows], shift)
        # Moving most of the offset into the centre leaves one digit of it.
        sums = ((least + end) // 2 + slopes // 2) // slopes + move
        sums *= (np.abs(sums) < _FARTHEST_CENTRE) & ~stairs.signed[rows]
        offsets, exact = offset_between(least - sums * slopes, end - sums * slopes)
        found[:, rows] = centre[rows] - sums, slopes, offsets
        if not len(rows := rows[~exact]):
            return list(found)
    return None
