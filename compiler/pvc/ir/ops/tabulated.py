"""Functions of one value that TFLite Micro has no int8 kernel for.

Each is rounded once into a table, which a tflite file holds as a GATHER from 256 constants.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from pvc.ir import Array
from pvc.ir.ops.unary import Logistic, Unary


@dataclass(frozen=True)
class Tabulated(Unary):
    pass


@dataclass(frozen=True)
class Clip(Tabulated):
    """x held to any range."""

    low: float = -math.inf
    high: float = math.inf

    @property
    def useful_range(self) -> tuple[float, float]:
        return self.low, self.high

    def function(self, x: Array) -> Array:
        return np.clip(x, self.low, self.high)


@dataclass(frozen=True)
class HardSigmoid(Tabulated):
    """alpha * x + beta, held to 0..1."""

    alpha: float = 1 / 6
    beta: float = 0.5

    @property
    def useful_range(self) -> tuple[float, float]:
        if self.alpha <= 0:
            return super().useful_range
        return -self.beta / self.alpha, (1 - self.beta) / self.alpha

    def function(self, x: Array) -> Array:
        return np.clip(x * self.alpha + self.beta, 0, 1)


@dataclass(frozen=True)
class Swish(Tabulated):
    """x * sigmoid(x), also called SiLU."""

    useful_range = (-9.0, math.inf)

    def function(self, x: Array) -> Array:
        return np.asarray(x * Logistic().function(x))


@dataclass(frozen=True)
class Erf(Tabulated):
    """The error function."""

    useful_range = (-2.5, 2.5)

    def function(self, x: Array) -> Array:
        # NumPy has none. Between these knots a straight line is within 1e-7.
        knots = np.linspace(-4, 4, 8193)
        return np.interp(x, knots, [math.erf(knot) for knot in knots]).astype(x.dtype)


@dataclass(frozen=True)
class Gelu(Tabulated):
    """The Gaussian error linear unit, exact or in its tanh form."""

    approximate: bool = False

    useful_range = (-4.0, math.inf)

    def function(self, x: Array) -> Array:
        if self.approximate:
            gate = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))
        else:
            gate = Erf().function(x / math.sqrt(2))
        return np.asarray(x * (gate + 1) / 2)


@dataclass(frozen=True)
class Softplus(Tabulated):
    """log(1 + exp(x))."""

    useful_range = (-8.0, math.inf)

    def function(self, x: Array) -> Array:
        return np.asarray(np.logaddexp(x, 0))


@dataclass(frozen=True)
class Mish(Tabulated):
    """x * tanh(softplus(x))."""

    useful_range = (-9.0, math.inf)

    def function(self, x: Array) -> Array:
        return np.asarray(x * np.tanh(Softplus().function(x)))


@dataclass(frozen=True)
class ScaledElu(Tabulated):
    """scale * x, or scale * alpha * (exp(x) - 1) below zero: SELU, and ELU with any alpha."""

    alpha: float = 1.6732632423543772
    scale: float = 1.0507009873554805

    useful_range = (-8.0, math.inf)

    def function(self, x: Array) -> Array:
        return self.scale * np.where(x < 0, self.alpha * np.expm1(np.minimum(x, 0)), x)


@dataclass(frozen=True)
class Exp(Tabulated):
    """The exponential."""

    def function(self, x: Array) -> Array:
        return np.asarray(np.exp(x))


@dataclass(frozen=True)
class Log(Tabulated):
    """The natural logarithm."""

    def function(self, x: Array) -> Array:
        return np.asarray(np.log(x))


@dataclass(frozen=True)
class Power(Tabulated):
    """x to a constant power: squares, roots and reciprocals."""

    exponent: float

    def function(self, x: Array) -> Array:
        return np.asarray(np.power(x, self.exponent))


@dataclass(frozen=True)
class Curve(Tabulated):
    """Straight lines through given points: a table that was read from a file."""

    xs: tuple[float, ...] = field(repr=False)
    ys: tuple[float, ...] = field(repr=False)

    def function(self, x: Array) -> Array:
        return np.asarray(np.interp(x, self.xs, self.ys), x.dtype)
