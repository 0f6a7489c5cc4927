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
