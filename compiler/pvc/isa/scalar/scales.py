"""Each channel's bias and requantisation, as the C struct `Scale` of scalar.c."""

import numpy as np

from pvc.backend.kernels.conv import Conv
from pvc.ir.graph import Array

_SCALE = np.dtype(
    [(name, "<i4") for name in ("bias", "mantissa", "rounding")]
    + [(name, "i1") for name in ("left", "right", "towards_zero", "is_wide")]
)
SCALE_BYTES = _SCALE.itemsize
_SMALL_BITS = 29


def scales(conv: Conv, offset: int = 0) -> Array:
    """A row of bytes for each channel. The kernel multiplies each input byte plus `offset`."""
    mantissa, exponent = conv.multiplier
    left, right = (shift.clip(0, 31).astype(np.int64) for shift in (exponent, -exponent))
    largest = np.abs(conv.accumulator_range).max(axis=0)
    wide = (largest * 2.0**left >= 1 << _SMALL_BITS) | (np.maximum(left, right) >= _SMALL_BITS)
    table = np.zeros(conv.channels, _SCALE)
    table["bias"], table["mantissa"] = conv.bias_for(offset).astype("<i4"), mantissa
    table["rounding"] = np.where(wide | (right == 0), 1, 1 + (1 << right))
    table["left"], table["right"] = np.where(wide, left, left + 2), np.where(wide, right, right + 1)
    table["towards_zero"], table["is_wide"] = np.where(right > 0, -2, 0), wide
    return table.view(np.uint8).reshape(conv.channels, -1)
