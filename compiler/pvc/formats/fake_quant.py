"""TensorFlow's fake quantisation, by which a quantisation-aware model rounds as it is trained."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from pvc.ir import Array, Quantization, Tensor, ops
from pvc.ir.builder import GraphBuilder
from pvc.ir.ops.base import require
from pvc.ir.ops.fixedpoint import round_away
from pvc.ir.quantization import quantization_of


@dataclass(frozen=True)
class Grid:
    """Even steps over a range that is shifted until it holds zero: one, or one for each channel."""

    scale: Array
    below: Array  # how many of the steps lie below zero
    steps: int

    @classmethod
    def of(cls, low: ArrayLike, high: ArrayLike, bits: int = 8, narrow: bool = False) -> Self:
        require(2 <= bits <= 16, f"it rounds to {bits} bits")
        low, high = np.asarray(low, np.float32), np.asarray(high, np.float32)
        require(low.shape == high.shape and low.ndim <= 1 and low.size, "its ranges do not fit")
        steps = 2**bits - 1 - bool(narrow)
        scale = (high - low) / np.float32(steps)
        is_sound = (scale >= 0 if low.ndim else scale > 0) & np.isfinite(scale)
        require(is_sound.all(), f"its range is {low.min()} to {high.max()}")
        scale = np.maximum(scale, np.float32(1e-30))  # of a channel whose weights are all zero
        return cls(scale, round_away(-low / scale).clip(0, steps), steps)

    def rounded(self, values: Array) -> Array:
        """Channels are the last axis."""
        fits = self.scale.shape in ((), (1,), values.shape[-1:])
        require(fits, f"it has {self.scale.size} ranges for the shape {list(values.shape)}")
        whole = round_away(values / self.scale).clip(-self.below, self.steps - self.below)
        return np.asarray(whole * self.scale, np.float32)

    def of_weights(self, rank: int) -> Quantization | None:
        """Symmetric, as trained weights are, if int8 can hold them so."""
        if max(self.below.max(), (self.steps - self.below).max()) > 127:
            return None
        return quantization_of(self.scale, 0, rank - 1)

    def apply(self, b: GraphBuilder, x: Tensor, name: str) -> Tensor:
        require(self.scale.size == 1, "pvc takes ranges by channel for weights only")
        scale, below = self.scale.item(), self.below.item()
        clamp = ops.Clip(-below * scale, (self.steps - below) * scale)
        if self.steps > 255:  # finer than the int8 that the model will have
            return b.add(clamp, x, name=name)
        grid = quantization_of(scale, below - 128)
        x = b.add(ops.Requantize(), x, name=name, quantization=grid)
        return x if self.steps == 255 else b.add(clamp, x, name=name, quantization=grid)
