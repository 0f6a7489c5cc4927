"""Functions of one value that TFLite Micro has kernels for. In int8 each is a 256-byte table."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pvc.ir import Array, Node, Quantization, Shape, Tensor
from pvc.ir.ops import fixedpoint as fixed
from pvc.ir.ops.base import Operator, centred, fixed_output_range
from pvc.ir.ops.fixedpoint import Multiplier

PROBABILITY = Quantization((1 / 256,), (-128,))


@dataclass(frozen=True)
class Unary(Operator):
    def output_shape(self, *inputs: Tensor) -> Shape:
        return inputs[0].shape

    @property
    def useful_range(self) -> tuple[float, float]:
        """Outside this range of inputs the function is flat, so a scale need not cover more."""
        return -math.inf, math.inf

    @abstractmethod
    def function(self, x: Array) -> Array:
        """The float meaning."""

    def table(self, node: Node) -> Array:
        """The 256 outputs, in the output's type, indexed by the input byte read as uint8."""
        source, output = node.inputs[0], node.output
        x = centred(source, np.arange(256, dtype=np.uint8).view(source.dtype))
        limits = np.iinfo(output.dtype)
        with np.errstate(all="ignore"):
            integers = self._integers(x, source, output)
        return np.clip(integers, limits.min, limits.max).astype(output.dtype)

    def _integers(self, x: Array, source: Tensor, output: Tensor) -> Array:
        """The outputs before they saturate, for inputs less their zero point."""
        real = np.nan_to_num(self.function(x * source.scale) / output.scale)
        return fixed.round_away(real) + output.zero_point

    def run_float(self, node: Node, *values: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.function(values[0])

    def run_integer(self, node: Node, *values: Array) -> Array:
        return self.table(node).take(values[0].view(np.uint8))


def _ratio(source: Tensor, output: Tensor, factor: float = 1) -> Multiplier:
    return Multiplier.of(source.scale * float(np.float32(factor)) / output.scale)


@dataclass(frozen=True)
class Requantize(Unary):
    """The same values with another scale, zero point or type (int8 or uint8)."""

    def function(self, x: Array) -> Array:
        return x

    def _integers(self, x: Array, source: Tensor, output: Tensor) -> Array:
        return _ratio(source, output).times(x) + output.zero_point


@dataclass(frozen=True)
class Relu(Unary):
    """max(x, 0)."""

    useful_range = (0.0, math.inf)

    def function(self, x: Array) -> Array:
        return np.asarray(np.maximum(x, 0))

    def _integers(self, x: Array, source: Tensor, output: Tensor) -> Array:
        return self.function(_ratio(source, output).times(x)) + output.zero_point


@dataclass(frozen=True)
class Relu6(Unary):
    """x held to 0..6. In int8 it clamps bytes, whatever the output's scale."""

    keeps_scale = True
    useful_range = (0.0, 6.0)

    def function(self, x: Array) -> Array:
        return np.clip(x, 0, 6)

    def _integers(self, x: Array, source: Tensor, output: Tensor) -> Array:
        six = fixed.round_away(np.float32(6) / np.float32(source.scale))
        return np.asarray(np.clip(x, 0, six) + source.zero_point)


@dataclass(frozen=True)
class LeakyRelu(Unary):
    """x, or alpha * x below zero."""

    alpha: float

    def function(self, x: Array) -> Array:
        return np.where(x >= 0, x, x * self.alpha)

    def _integers(self, x: Array, source: Tensor, output: Tensor) -> Array:
        positive = _ratio(source, output).times(x)
        negative = _ratio(source, output, abs(self.alpha)).times(x)
        return np.where(x >= 0, positive, negative * int(np.sign(self.alpha))) + output.zero_point


@dataclass(frozen=True)
class Elu(Unary):
    """x, or exp(x) - 1 below zero."""

    useful_range = (-8.0, math.inf)

    def function(self, x: Array) -> Array:
        return np.where(x < 0, np.expm1(np.minimum(x, 0)), x)

    def _integers(self, x: Array, source: Tensor, output: Tensor) -> Array:
        real = np.float32(source.scale) * x.astype(np.float32)
        # Through float64, since NumPy's float32 exponential is less exact than C's.
        below = np.exp(real.astype(np.float64)).astype(np.float32) - np.float32(1)
        steps = np.where(x < 0, below, real) * (np.float32(1) / np.float32(output.scale))
        return fixed.round_away(steps) + output.zero_point


@dataclass(frozen=True)
class Abs(Unary):
    """The absolute value."""

    def function(self, x: Array) -> Array:
        return np.asarray(np.abs(x))

    def _integers(self, x: Array, source: Tensor, output: Tensor) -> Array:
        return _ratio(source, output).times(np.abs(x)) + output.zero_point


@dataclass(frozen=True)
class Rsqrt(Unary):
    """One over the square root. In int8, zero and anything below it give the largest byte."""

    def function(self, x: Array) -> Array:
        return np.asarray(1 / np.sqrt(x))

    def _integers(self, x: Array, source: Tensor, output: Tensor) -> Array:
        mantissa, shift = fixed.inverse_root(x)
        roots = fixed.rescale(np.ones_like(x), mantissa, shift + 20)
        mantissa, shift = Multiplier.of(1 / (math.sqrt(source.scale) * output.scale))
        steps = fixed.rescale(roots, mantissa, (shift - 20).clip(-31, 10))
        return np.where(x > 0, steps + output.zero_point, 127)


def output_scale_not_too_fine(node: Node) -> str | None:
    """The input's scale is less than 128 times the output's."""
    ratio = node.inputs[0].scale / node.output.scale
    return None if ratio < 128 else f"it is {ratio:.4g} times"


@dataclass(frozen=True)
class HardSwish(Unary):
    """x * relu6(x + 3) / 6."""

    integer_constraints = (output_scale_not_too_fine,)
    useful_range = (-3.0, math.inf)

    def function(self, x: Array) -> Array:
        gate = np.clip(x, -3, 3)
        gate += 3
        gate *= x
        gate /= 6
        return gate

    def _integers(self, x: Array, source: Tensor, output: Tensor) -> Array:
        def in_16_bits(target_scale: float) -> tuple[int, int]:
            wide = Multiplier.of(source.scale / 128 / target_scale)
            return min((int(wide.mantissa) + (1 << 15)) >> 16, 32767), int(wide.shift)

        x = x << 7
        mantissa, shift = in_16_bits(3 / 32768)
        gate = fixed.shift_left(x, min(max(shift - 1, 0), 31), 15)
        gate = fixed.shift_left(fixed.high_multiply(gate, mantissa, 15), int(shift > 0), 15)
        gate = (fixed.shift_right(gate, max(-shift, 0)) + (1 << 15)) >> 1
        mantissa, shift = in_16_bits(output.scale)
        product = gate * fixed.high_multiply(x, mantissa, 15)
        truncated = np.sign(product) * (np.abs(product) >> 15)
        if shift <= -16:  # gemmlowp's 16-bit mask overflows, and only the sign is left
            return np.where(truncated < 0, -1, 1) + output.zero_point
        return fixed.shift_right(truncated, -shift) + output.zero_point


@dataclass(frozen=True)
class Sigmoidal(Unary):
    """A curve that gemmlowp computes from an input in Q4.27."""

    output_shift: ClassVar[int]

    @abstractmethod
    def _fixed_point(self, x: Array) -> Array: ...

    def _integers(self, x: Array, source: Tensor, output: Tensor) -> Array:
        assert self.fixed_output
        multiplier = Multiplier.of(source.scale * 2**27)
        radius = fixed.input_radius(4, int(multiplier.shift))
        inside = fixed.shift_right(self._fixed_point(multiplier.times(x)), self.output_shift)
        inside = inside + self.fixed_output.zero_points[0]
        return np.select([x <= -radius, x >= radius], [-128, 127], inside)


@dataclass(frozen=True)
class Logistic(Sigmoidal):
    """The sigmoid. In int8 the output's scale is 1/256."""

    fixed_output = PROBABILITY
    integer_constraints = (fixed_output_range,)
    useful_range = (-6.5, 6.5)
    output_shift = 23

    def function(self, x: Array) -> Array:
        return np.asarray(1 / (1 + np.exp(-x)))

    def _fixed_point(self, x: Array) -> Array:
        upper = fixed.one_over_one_plus(fixed.exp_of_negative(-np.abs(x), 4))
        return np.select([x > 0, x < 0], [upper, fixed.INT32_MAX - upper], 1 << 30)


@dataclass(frozen=True)
class Tanh(Sigmoidal):
    """The hyperbolic tangent. In int8 the output's scale is 1/128."""

    fixed_output = Quantization((1 / 128,), (0,))
    useful_range = (-3.25, 3.25)
    output_shift = 24

    def function(self, x: Array) -> Array:
        return np.asarray(np.tanh(x))

    def _fixed_point(self, x: Array) -> Array:
        doubled = fixed.two_over_one_plus(fixed.exp_of_negative(-np.abs(x), 5))
        return np.asarray(np.sign(x) * fixed.shift_left(doubled - (1 << 29), 2))
