"""C expressions for TFLite Micro's rescaling."""

from pvc.ir.ops import Multiplier, Rescaling

_SMALL_BITS = 29


def scaled(value: str, multiplier: Multiplier, largest: int) -> str:
    """`value`, whose size is at most `largest`, times the multiplier."""
    mantissa, exponent = map(int, multiplier)
    left, right = max(exponent, 0), max(-exponent, 0)
    small = largest << left < 1 << _SMALL_BITS and max(left, right) < _SMALL_BITS
    function = "rescale_small" if small else "rescale"
    return f"{function}({value}, {mantissa}, {min(left, 31)}, {right})"


def rescaled(value: str, rescaling: Rescaling, largest: int) -> str:
    """The output's byte for a 32-bit sum."""
    product = scaled(value, rescaling.multiplier, largest)
    return f"clamp({product} + {rescaling.zero_point}, {rescaling.low}, {rescaling.high})"
