"""TFLite Micro's two roundings as one multiply, one add and one shift, with the same bytes.

    saturate((high(((sum + bias_offset) << headroom) * multiplier) + addend) >> shift)

`high` is the top half of the product. Halves round away from zero, so a negative sum has an addend
of its own, unless every negative result saturates.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from pvc.backend.kernels.conv import Conv
from pvc.ir.graph import Array
from pvc.ir.ops import Multiplier, Rescaling

BYTE_HEADROOM = 8  # comes free where a byte is widened into the top of a 16-bit lane
LEAST_HEADROOM = 2  # keeps the bit that the first rounding needs
_LONGEST_SHIFT = 22  # leaves room in the addend for the zero point


@dataclass(frozen=True)
class Requantizer:
    headroom: int
    signed: bool
    bias_offset: Array
    multiplier: Array
    addend: Array
    negative_addend: Array
    shift: Array
    folded_shift: int = 0  # set where folding.py has done away with the addends and the shifts
    bias_fraction: Array | int = 0  # within the headroom

    @property
    def words(self) -> int:
        """For each channel, with its bias."""
        return 2 if self.folded_shift else 4 + self.signed

    def biases(self, bias: Array, shift: int) -> Array:
        return np.asarray(((bias + self.bias_offset) << shift) + self.bias_fraction)

    def table(self, negative: Array) -> Array:
        """The words after each channel's bias. `negative` is the last, where sums are signed."""
        columns = (self.multiplier, self.addend, self.shift, negative)
        return np.stack(columns[: self.words - 1], axis=1)


def requantizer_for(conv: Conv, headroom: int) -> Requantizer | None:
    """None where some channel has no exact constants."""
    low, high = conv.accumulator_range
    mantissa, exponent = conv.multiplier
    largest = np.maximum(-low, high)
    if (largest >> (31 - exponent.clip(0, 31))).any():
        return None  # the reference itself overflows

    natural = headroom - 1 - exponent
    shift, rounds_twice = natural.clip(1, _LONGEST_SHIFT), exponent < 0
    addend = ((2 * conv.output_zero_point + 1) << (shift - 1)) + (rounds_twice << (headroom - 2))
    nudge = rounds_twice << (headroom - 1)
    table = np.stack([np.zeros_like(shift), mantissa, addend, addend - nudge, shift], axis=1)

    signed = conv.output_zero_point > -128
    for channel in np.flatnonzero((shift != natural) | (largest >> (31 - headroom) != 0)):
        multiplier = Multiplier(mantissa[channel], exponent[channel])
        rescaling = Rescaling(multiplier, conv.output_zero_point, -128, 127)
        fitted = _fit(rescaling, int(low[channel]), int(high[channel]), headroom, signed)
        if fitted is None:
            return None
        table[channel] = fitted
    offset, scale, positive, negative, shift = table.T
    return Requantizer(headroom, signed, offset, scale, positive, negative, shift)


def _fit(
    rescaling: Rescaling, low: int, high: int, headroom: int, signed: bool
) -> tuple[int, ...] | None:
    """For a channel with a huge bias or a tiny scale: any constants that step at the same sums."""
    least, most = map(int, rescaling.apply(np.array([low, high])))
    if least == most:
        return 0, 0, 2 * least, 2 * least, 1
    steps = _steps(rescaling, low, high, np.arange(least + 1, most + 1))
    mantissa, exponent = map(int, rescaling.multiplier)
    shift = min(headroom - 1 - exponent, _LONGEST_SHIFT)
    if shift < 0:
        return None
    scaled = mantissa >> (headroom - 1 - exponent - shift)
    multipliers = [scaled + error for error in sorted(range(-8, 9), key=abs)]
    if len(steps) > 1 and (span := int(steps[-1] - steps[0])):
        multipliers.append(((len(steps) - 1) << (shift + 32 - headroom)) // span + 1)

    for centre, multiplier in product((min(max(0, low), high), *steps[:4].tolist()), multipliers):
        if max(centre - low, high - centre) >> (31 - headroom) or not 0 < multiplier < 1 << 31:
            continue
        # Both only ever rise, so they are equal if they are equal on each side of each step.
        sums = np.concatenate([steps, steps - 1, [low, high, centre, max(centre - 1, low)]])
        wanted = rescaling.apply(sums).astype(np.int64)
        products = ((sums - centre) << headroom) * multiplier >> 32
        floors = np.where(wanted > -128, (wanted << shift) - products, -(1 << 30))
        ceilings = np.where(wanted < 127, ((wanted + 1) << shift) - products, 1 << 30)
        sides = (sums >= centre, sums < centre) if signed else (np.ones(len(sums), bool),) * 2
        addends = [int(floors[side].max(initial=-(1 << 30))) for side in sides]
        limits = [int(ceilings[side].min(initial=1 << 30)) for side in sides]
        if addends[0] < limits[0] and addends[1] < limits[1]:
            return -centre, multiplier, *addends, shift
    return None


def _steps(rescaling: Rescaling, low: int, high: int, levels: Array) -> Array:
    """The least sum that reaches each level."""
    below, reached = np.full(len(levels), low), np.full(len(levels), high)
    for _ in range((high - low).bit_length()):
        middle = (below + reached) // 2
        enough = rescaling.apply(middle) >= levels
        below, reached = np.where(enough, below, middle), np.where(enough, middle, reached)
    return reached
