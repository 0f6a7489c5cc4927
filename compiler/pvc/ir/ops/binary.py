"""Operators on two tensors, which broadcast as in NumPy. Either may be a constant."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pvc.errors import Refusal
from pvc.ir import Array, Node, Shape, Tensor
from pvc.ir.ops.base import Activation, Operator, Rescaling, centred
from pvc.ir.ops.fixedpoint import Multiplier

ADD_LEFT_SHIFT = 20
_BYTES = np.arange(256, dtype=np.uint8).view(np.int8)


def output_scale_in_reach(node: Node) -> str | None:
    """The output's scale is more than 2^-19 of the larger input scale."""
    ratio = max(tensor.scale for tensor in node.inputs) / node.output.scale
    return None if ratio < 2 ** (ADD_LEFT_SHIFT - 1) else f"the ratio is {ratio:.3g}"


@dataclass(frozen=True)
class Binary(Operator):
    arity = 2

    def output_shape(self, *inputs: Tensor) -> Shape:
        first, second = (tensor.shape for tensor in inputs)
        try:
            return np.broadcast_shapes(first, second)
        except ValueError:
            raise Refusal(f"the shapes {list(first)} and {list(second)} do not broadcast") from None

    @abstractmethod
    def function(self, a: Array, b: Array) -> Array:
        """The float meaning."""

    def integer_function(self, node: Node, a: Array, b: Array) -> Array:
        """The int8 meaning, for arrays of any shapes that broadcast."""
        return self.function(a, b)

    def run_float(self, node: Node, *values: Array) -> Array:
        return self.function(*_aligned(node, values))

    def run_integer(self, node: Node, *values: Array) -> Array:
        return self.integer_function(node, *_aligned(node, values))


def _aligned(node: Node, values: tuple[Array, ...]) -> list[Array]:
    rank = len(node.output.shape) + 1
    return [v.reshape(len(v), *(1,) * (rank - v.ndim), *v.shape[1:]) for v in values]


@dataclass(frozen=True, kw_only=True)
class Arithmetic(Binary):
    activation: Activation = Activation.NONE

    ufunc: ClassVar[np.ufunc]

    def function(self, a: Array, b: Array) -> Array:
        return self.activation.apply(self.ufunc(a, b))


@dataclass(frozen=True)
class SumParameters:
    """Each input, less its zero point and shifted left by ADD_LEFT_SHIFT, has a multiplier."""

    first: Multiplier
    second: Multiplier
    output: Rescaling


@dataclass(frozen=True, kw_only=True)
class Additive(Arithmetic):
    integer_constraints = (output_scale_in_reach,)

    def parameters(self, node: Node) -> SumParameters:
        a, b, output = (t.scale for t in (*node.inputs, node.output))
        common = 2 * max(a, b)
        last = Multiplier.of(common / ((1 << ADD_LEFT_SHIFT) * output))
        return SumParameters(
            Multiplier.of(a / common),
            Multiplier.of(b / common),
            Rescaling.to(node.output, last, self.activation),
        )

    def integer_function(self, node: Node, a: Array, b: Array) -> Array:
        parameters = self.parameters(node)
        first, second = (centred(tensor, _BYTES) << ADD_LEFT_SHIFT for tensor in node.inputs)
        a = parameters.first.times(first).take(a.astype(np.uint8))
        b = parameters.second.times(second).take(b.astype(np.uint8))
        return parameters.output.apply(self.ufunc(a, b))


@dataclass(frozen=True, kw_only=True)
class Add(Additive):
    """The sum, with broadcasting."""

    ufunc = np.add


@dataclass(frozen=True, kw_only=True)
class Sub(Additive):
    """The difference, with broadcasting."""

    ufunc = np.subtract


@dataclass(frozen=True, kw_only=True)
class Mul(Arithmetic):
    """The product, with broadcasting."""

    ufunc = np.multiply

    def parameters(self, node: Node) -> Rescaling:
        """How the product of the inputs, each less its zero point, is scaled."""
        real = node.inputs[0].scale * node.inputs[1].scale / node.output.scale
        return Rescaling.to(node.output, Multiplier.of(real), self.activation)

    def integer_function(self, node: Node, a: Array, b: Array) -> Array:
        return self.parameters(node).apply(centred(node.inputs[0], a) * centred(node.inputs[1], b))


@dataclass(frozen=True)
class Maximum(Binary):
    """The larger of two values, with broadcasting. In int8 it compares bytes."""

    keeps_scale = True

    def function(self, a: Array, b: Array) -> Array:
        return np.asarray(np.maximum(a, b))


@dataclass(frozen=True)
class Minimum(Binary):
    """The smaller of two values, with broadcasting. In int8 it compares bytes."""

    keeps_scale = True

    def function(self, a: Array, b: Array) -> Array:
        return np.asarray(np.minimum(a, b))


@dataclass(frozen=True)
class PRelu(Binary):
    """Parametric ReLU: the second input is the slope below zero."""

    def function(self, a: Array, b: Array) -> Array:
        return np.where(a >= 0, a, a * b)

    def parameters(self, node: Node) -> tuple[Rescaling, Rescaling]:
        """For x >= 0, which scales x; and for x < 0, which scales x times the slope.

        Here x and the slope are each less their zero point.
        """
        source, slope = (tensor.scale for tensor in node.inputs)
        return (
            Rescaling.to(node.output, Multiplier.of(source / node.output.scale)),
            Rescaling.to(node.output, Multiplier.of(source * slope / node.output.scale)),
        )

    def integer_function(self, node: Node, a: Array, b: Array) -> Array:
        positive, negative = self.parameters(node)
        x, slope = centred(node.inputs[0], a), centred(node.inputs[1], b)
        return np.where(x >= 0, positive.apply(x), negative.apply(x * slope))
