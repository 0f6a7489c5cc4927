"""TFLite Micro's fixed-point arithmetic, on int64 arrays that hold int32 values."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pvc.ir import Array

INT32_MAX = (1 << 31) - 1


class Multiplier(NamedTuple):
    """The real number `mantissa * 2 ** (shift - 31)`: one, or one for each channel."""

    mantissa: Array
    shift: Array

    @classmethod
    def of(cls, real: ArrayLike) -> "Multiplier":
        fraction, shift = np.frexp(np.asarray(real, np.float64))
        mantissa = round_away(np.nan_to_num(fraction, posinf=1, neginf=-1) * 2.0**31)
        carried, vanishes = mantissa == 1 << 31, shift + (mantissa == 1 << 31) < -31
        return cls(
            np.where(vanishes, 0, mantissa >> carried),
            np.where(vanishes, 0, shift + carried).astype(np.int64),
        )

    def times(self, values: Array) -> Array:
        """Rounds twice: after the high multiply, then after the right shift."""
        mantissa, shift, shape = self.mantissa, self.shift, values.shape
        if shift.ndim and values.ndim > 2:  # NumPy is slow along a short last axis
            mantissa, shift = (np.tile(part, shape[-2]) for part in self)
            values = values.reshape(-1, len(shift))
        if shift.max() > 0:
            values = (values.astype(np.int64) << np.maximum(shift, 0)).astype(np.int32)  # wraps
        right = np.maximum(-shift, 0)
        # Both roundings are added before one shift. The second is one less below zero.
        total = np.multiply(values, mantissa, dtype=np.int64)
        total += (1 << 30) + ((1 << right) >> 1 << 31)
        total -= (values < 0) * np.where(right > 0, 1 << 31, 0)
        total >>= 31 + right
        return np.asarray(total).reshape(shape)


def round_away(values: ArrayLike) -> Array:
    """C's `round`: halves go away from zero."""
    real = np.clip(np.asarray(values, np.float64), -(2.0**62), 2.0**62)
    return np.asarray(np.trunc(real + np.copysign(0.5, real)).astype(np.int64))


def high_multiply(a: ArrayLike, b: ArrayLike, bits: int = 31) -> Array:
    """The product of two fractions of `bits` bits. Halves go up."""
    return np.asarray((np.multiply(a, b, dtype=np.int64) + (1 << (bits - 1))) >> bits)


def shift_right(values: Array, shift: ArrayLike) -> Array:
    """Divide by a power of two. Halves go away from zero."""
    amount = np.asarray(shift, np.int64)
    half = (1 << amount) >> 1
    return np.asarray((values + half - ((values < 0) & (amount > 0))) >> amount)


def shift_left(values: Array, shift: int, bits: int = 31) -> Array:
    """Multiply by a power of two, saturating."""
    return np.asarray(np.clip(values << shift, -(1 << bits), (1 << bits) - 1))


def divide_away(values: Array, divisor: Array | int) -> Array:
    """Divide by a positive integer. Halves go away from zero."""
    return np.asarray(np.sign(values) * ((np.abs(values) + divisor // 2) // divisor))


def _q31(real: float) -> int:
    return round(real * 2**31)


def exp_of_negative(values: Array, integer_bits: int) -> Array:
    """gemmlowp's exponential in Q0.31, for at most five integer bits."""
    quarter = 1 << (29 - integer_bits)
    small = (values & (quarter - 1)) - quarter  # in [-1/4, 0)
    x = (small << integer_bits) + (1 << 28)  # a Taylor series about -1/8
    x2 = high_multiply(x, x)
    higher = shift_right(high_multiply(x2, x2), 2) + high_multiply(x2, x)
    series = x + shift_right(high_multiply(higher, _q31(1 / 3)) + x2, 1)
    centre = _q31(np.exp(-1 / 8))
    result = centre + high_multiply(centre, series)
    for bit in range(integer_bits + 2):
        scaled = high_multiply(result, _q31(np.exp(-(2.0**bit) / 4)))
        result = np.where((small - values) & (quarter << bit), scaled, result)
    return np.where(values == 0, INT32_MAX, result)


def two_over_one_plus(values: Array) -> Array:
    """`2 / (1 + x)` in Q2.29 for x in Q0.31, by three Newton-Raphson steps."""
    half_denominator = (values + INT32_MAX + 1) >> 1
    x = _q31(48 / 17 / 4) + high_multiply(half_denominator, _q31(-32 / 17 / 4))
    for _ in range(3):
        x = x + shift_left(high_multiply(x, (1 << 29) - high_multiply(half_denominator, x)), 2)
    return x


def input_radius(integer_bits: int, shift: int) -> int:
    """The largest input that still fits `integer_bits` bits after a left shift."""
    return int(((1 << integer_bits) - 1) * 2.0 ** (31 - integer_bits - shift))


def bit_length(values: Array) -> Array:
    return np.asarray(np.frexp(values)[1], np.int64)


def rescale(values: Array, mantissa: Array, shift: Array) -> Array:
    """As `Multiplier.times`, for a multiplier of any shape and values that do not overflow."""
    return shift_right(high_multiply(values << shift.clip(0), mantissa), (-shift).clip(0))


def one_over_one_plus(values: Array) -> Array:
    """In Q0.31."""
    return shift_left(two_over_one_plus(values), 1)


def inverse_root(values: Array) -> tuple[Array, Array]:
    """`1 / sqrt(x)` as a mantissa and a shift, for x below 2^29, by five Newton-Raphson steps."""
    pairs = (29 - bit_length(values.clip(2))) // 2
    half = shift_right(values.clip(2) << 2 * pairs >> 1, 1)
    x = np.full_like(half, 1 << 28)  # in Q3.28
    for _ in range(5):
        cube = shift_left(high_multiply(high_multiply(x, x), x), 6)
        x = shift_left(high_multiply(x, 3 << 27) - high_multiply(half, cube), 3)
    mantissa = high_multiply(x, _q31(0.5**0.5)) << (pairs - 11).clip(0)
    return np.where(values > 1, mantissa, INT32_MAX), np.where(values > 1, pairs - 11, 0).clip(
        None, 0
    )


def logarithm(values: Array) -> Array:
    """gemmlowp's, from Q12.19 of at least 1 to Q5.26. It takes the nearest half power of two."""
    root, fourth_root = _q31(0.5**0.5), 2**0.25
    spare, halved_spare = (31 - bit_length(x) for x in (values, high_multiply(values, root)))
    first = shift_left(high_multiply(values << spare, root), 1)
    r = np.minimum(first, np.minimum(values << halved_spare, INT32_MAX))
    power = np.maximum(((11 - spare) << 25) + (1 << 23), ((12 - halved_spare) << 25) - (1 << 23))
    p, q = (r + _q31(1 / fourth_root) + 1) >> 1, 2 * (r - _q31(1 / fourth_root))
    square = high_multiply(q, q)
    cubic = high_multiply(high_multiply(q, square), _q31(11 / 240 * fourth_root))
    series = _q31(2 / fourth_root - fourth_root) + q + high_multiply(square, _q31(fourth_root / 20))
    divisor = high_multiply(p, series) + high_multiply(q, _q31(fourth_root / 4))
    rest = high_multiply(shift_right(high_multiply(q, r) + cubic, 6), one_over_one_plus(divisor))
    return shift_left(high_multiply(power, _q31(np.log(2))) + rest, 1)
