"""Requantising with no addend, for layers in which every negative sum saturates.

    saturate(high(((sum << 8) + offset) * multiplier) >> shift)

The offset joins the bias, whose low byte is free, and all channels have one shift. The output is a
staircase of the sum, and any line that steps at the same sums gives the same bytes. A search finds
one for each channel.
"""

from dataclasses import replace

import numpy as np

from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.int16.requantize import BYTE_HEADROOM, Requantizer
from pvc.ir.graph import Array

_LEVELS = np.arange(-127, 128)
_FAR = 1 << 50
_SEARCH_BITS = 12  # a multiplier moves by at most one part in 2 to this power


def folded(conv: Conv, requantizer: Requantizer) -> Requantizer:
    """It stays as it is where some channel has no such line."""
    if requantizer.signed or requantizer.headroom != BYTE_HEADROOM:
        return requantizer
    low, high = (end[:, None] for end in conv.accumulator_range)
    steps = _steps(requantizer)
    varies = ((low < steps) & (steps <= high)).any(axis=1)
    shift = int(requantizer.shift[varies].min(initial=requantizer.shift.max()))
    scaled = requantizer.multiplier >> (requantizer.shift - shift).clip(0)
    multiplier = np.where((low < high)[:, 0], scaled, 1 << 30).clip(1)

    # The least sum that must reach each level, and the greatest that must not.
    reaching = np.where(steps <= high, np.maximum(steps, low) << BYTE_HEADROOM, _FAR)
    short = np.where(steps > low, np.minimum(steps - 1, high) << BYTE_HEADROOM, -_FAR)
    offset = _search(reaching, short, multiplier, shift)
    if offset is None:
        return requantizer
    if np.abs((np.hstack([low, high]) << BYTE_HEADROOM) + offset[:, None]).max() >= 1 << 31:
        return requantizer
    whole, fraction = np.divmod(offset, 1 << BYTE_HEADROOM)
    return replace(
        requantizer,
        bias_offset=whole,
        bias_fraction=fraction,
        multiplier=multiplier,
        folded_shift=shift,
    )


def _steps(requantizer: Requantizer) -> Array:
    """For each channel, the least sum that reaches each level."""
    multiplier, addend, shift, bias_offset = (
        column[:, None]
        for column in (
            requantizer.multiplier,
            requantizer.addend,
            requantizer.shift,
            requantizer.bias_offset,
        )
    )
    products = ((_LEVELS << shift) - addend) << (32 - BYTE_HEADROOM)
    steps = -(-products // multiplier.clip(1)) - bias_offset
    return np.where(multiplier > 0, steps, np.where(products > 0, _FAR, -_FAR))


def _search(reaching: Array, short: Array, multiplier: Array, shift: int) -> Array | None:
    """The offsets. It bisects each multiplier in place, as the room for an offset is concave."""
    offset, pending = np.zeros_like(multiplier), np.arange(len(multiplier))
    reach = (multiplier >> _SEARCH_BITS) + 1
    least, most = (multiplier - reach).clip(1), (multiplier + reach).clip(None, (1 << 31) - 1)
    while len(pending):
        if (least > most).any():
            return None
        tried = multiplier[pending]
        thresholds = -((-_LEVELS << (shift + 32)) // tried[:, None])
        floors, ceilings = thresholds - reaching[pending], thresholds - short[pending]
        floor, ceiling = floors.max(axis=1), ceilings.min(axis=1)
        offset[pending] = np.where(floor > -_FAR // 2, floor, ceiling - 1)
        too_flat, failed = floors.argmax(axis=1) > ceilings.argmin(axis=1), floor >= ceiling
        least = np.where(too_flat, tried + 1, least)[failed]
        most = np.where(too_flat, most, tried - 1)[failed]
        pending = pending[failed]
        multiplier[pending] = (least + most) // 2
    return offset
