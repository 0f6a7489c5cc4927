"""Requantisation as a staircase: the sums at which each channel's output byte goes up by one.

Any arithmetic that steps at the same sums gives the same bytes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pvc.backend.kernels.conv import Conv
from pvc.ir.graph import Array
from pvc.ir.ops import Multiplier

LEVELS = np.arange(-127, 128)
_FAR = 1 << 40  # beyond any sum
_LONGEST_LEFT_SHIFT = 8


@dataclass(frozen=True)
class Staircase:
    """Each array has a value, or a row, for each channel."""

    steps: Array  # the least sum that gives each of `LEVELS`
    low: Array  # the least sum that can occur
    high: Array
    slope: Array  # levels for each unit of the sum
    dip: Array  # how many levels lower the line runs below zero, as halves round away from it

    @classmethod
    def of(cls, multiplier: Multiplier, zero_point: int, low: Array, high: Array) -> Self | None:
        """For TFLite Micro's two roundings. None where its own arithmetic can overflow."""
        mantissa, exponent, low, high = np.atleast_1d(*np.broadcast_arrays(*multiplier, low, high))
        left, right = exponent.clip(0, None), (-exponent).clip(0, None)
        if left.max() > _LONGEST_LEFT_SHIFT or (np.maximum(-low, high) >> (31 - left)).any():
            return None
        levels, bits = LEVELS - zero_point, right[:, None]
        possible = (np.abs(levels) <= 1 << (31 - bits)) & (mantissa[:, None] > 0)
        rounding = (1 << 30) + ((1 << bits) >> 1 << 31) - ((levels <= 0) & (bits > 0)) * (1 << 31)
        needed = (levels * possible << (31 + bits)) - rounding
        steps = -(-needed // np.maximum(mantissa << left, 1)[:, None])
        steps = np.where(levels > 0, steps, np.minimum(steps, 0))
        steps = np.where(possible, steps, np.where(levels > 0, _FAR, -_FAR))
        return cls(steps, low, high, mantissa * 2.0 ** (exponent - 31), (right > 0) / 2.0**right)

    @classmethod
    def of_conv(cls, conv: Conv) -> Self | None:
        return cls.of(conv.multiplier, conv.output_zero_point, *conv.accumulator_range)

    @classmethod
    def of_division(cls, count: int) -> Self:
        """For the sum of `count` bytes, divided with halves rounded away from zero."""
        is_even = count % 2 == 0
        steps = LEVELS * count - count // 2 + (LEVELS <= 0) * is_even
        values = (-128 * count, 127 * count, 1 / count, is_even / count)
        return cls(steps[None], *(np.array([value]) for value in values))

    @cached_property
    def reached(self) -> Array:
        """Which steps some possible sum lies on each side of."""
        return (self.steps > self.low[:, None]) & (self.steps <= self.high[:, None])

    @cached_property
    def span(self) -> tuple[Array, Array]:
        """The sums just below the first step and at the last. All beyond them give their bytes."""
        first = self.steps.min(axis=1, where=self.reached, initial=_FAR) - 1
        last = self.steps.max(axis=1, where=self.reached, initial=-_FAR)
        flat = first > last
        return np.where(flat, self.low, first), np.where(flat, self.low, last)

    @cached_property
    def signed(self) -> Array:
        """Whether a channel has steps on both sides of its dip."""
        first, last = self.span
        return np.asarray((first < 0) & (last > 0) & (self.dip > 0))

    def slopes(self, widest: int) -> Array:
        """With one step or none, any slope will do that climbs under a level in `widest` sums."""
        sloping = self.reached.sum(axis=1) > 1
        gentle = 0.5 / np.minimum(self.high - self.low + 1, widest)
        gentle = np.minimum(gentle, self.slope.max(where=sloping, initial=2.0**-12))
        return np.where(sloping, self.slope, gentle)

    def offsets(
        self, rows: Array, centre: Array, reach: range, slope: Array, dip: Array, shift: int
    ) -> tuple[Array, Array]:
        """For some channels, the range of the offsets for which this steps at the same sums:

        `(line(sum - centre) - (sum < 0) * dip + offset) >> shift`

        The line has `slope` within `reach`, and a slope of 1 beyond it.
        """
        steps, low, high = self.steps[rows], self.low[rows, None], self.high[rows, None]

        def needed(sums: Array) -> Array:
            centred = sums - centre[:, None]
            line = centred + centred.clip(reach[0], reach[-1]) * (slope[:, None] - 1)
            return np.asarray((LEVELS << shift) - line + (sums < 0) * dip[:, None])

        # A channel that is always saturated has only one bound.
        floors, ceilings = needed(np.maximum(steps, low)), needed(np.minimum(steps - 1, high))
        least = floors.max(axis=1, where=steps <= high, initial=-(1 << 62))
        end = ceilings.min(axis=1, where=steps > low, initial=1 << 62)
        least = np.where(least == -(1 << 62), end - (1 << shift), least)
        return least, np.where(end == 1 << 62, least + (1 << shift), end)
