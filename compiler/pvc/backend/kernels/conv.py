"""A convolution in the one form that every kernel takes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pvc.ir.graph import Array
from pvc.ir.ops import Multiplier, Pair


@dataclass(frozen=True, eq=False)
class Conv:
    """Output (y, x) is the largest of a `pool` of sums, scaled and saturated to int8."""

    source: tuple[int, int, int]  # height, width, channels
    size: Pair  # of the output, after pooling
    weights: Array  # (outputs, height, width, inputs of a group)
    bias: Array
    zero_point: int  # of the input, and the value of its padding
    multiplier: Multiplier
    output_zero_point: int
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: Pair = (0, 0)  # at the top and at the left
    pool: Pair = (1, 1)

    @property
    def channels(self) -> int:
        return len(self.weights)

    @property
    def window(self) -> Pair:
        return self.weights.shape[1], self.weights.shape[2]

    @property
    def inputs(self) -> int:
        return int(self.weights.shape[3])

    @property
    def groups(self) -> int:
        return self.source[2] // self.inputs

    @property
    def depthwise(self) -> bool:
        return self.groups == self.channels > 1 and self.inputs == 1

    @property
    def positions(self) -> int:
        return self.pool[0] * self.pool[1]

    def step(self, axis: int) -> int:
        """How far the input moves from one output to the next."""
        return self.stride[axis] * self.pool[axis]

    def taps(self, axis: int) -> Array:
        """Where output 0 reads, by position in the pool and by place in the window."""
        starts = np.arange(self.pool[axis])[:, None] * self.stride[axis] - self.padding[axis]
        return starts + np.arange(self.window[axis]) * self.dilation[axis]

    def inside(self, axis: int) -> tuple[Array, Array]:
        """For each of `taps`, the range of outputs for which it is not in the padding."""
        taps, step, count = self.taps(axis), self.step(axis), self.size[axis]
        first = (-(taps // step)).clip(0, count)
        return first, ((self.source[axis] - 1 - taps) // step + 1).clip(first, count)

    @cached_property
    def _signed_sums(self) -> tuple[Array, Array]:
        filters = self.weights.reshape(self.channels, -1)
        return filters.clip(None, 0).sum(1, np.int64), filters.clip(0, None).sum(1, np.int64)

    @property
    def magnitudes(self) -> Array:
        negative, positive = self._signed_sums
        return np.asarray(positive - negative)

    @property
    def accumulator_range(self) -> tuple[Array, Array]:
        """The least and the greatest sum of each channel, with its bias."""
        negative, positive = self._signed_sums
        low, high = -128 - self.zero_point, 127 - self.zero_point
        return (
            self.bias + negative * high + positive * low,
            self.bias + negative * low + positive * high,
        )

    def bias_for(self, offset: int) -> Array:
        """The bias for a kernel that multiplies `byte + offset`, and not `byte - zero point`."""
        return np.asarray(self.bias - (self.zero_point + offset) * sum(self._signed_sums))

    def cropped(self) -> "Conv":
        """Without the edges of the window that only ever cover padding."""
        kept = []
        for axis in (0, 1):
            first, end = self.inside(axis)
            used = np.flatnonzero((first < end).any(axis=0))
            kept.append(slice(int(used[0]), int(used[-1]) + 1) if len(used) else slice(0, 1))
        top, left = (self.padding[a] - kept[a].start * self.dilation[a] for a in (0, 1))
        return replace(self, weights=self.weights[:, kept[0], kept[1]], padding=(top, left))

    def ungrouped(self) -> "Conv":
        """With zeros for the inputs of the other groups."""
        weights = np.zeros((self.channels, *self.window, self.groups, self.inputs), np.int8)
        outputs = np.arange(self.channels)
        weights[outputs, :, :, outputs * self.groups // self.channels] = self.weights
        return replace(self, weights=weights.reshape(self.channels, *self.window, -1))
