"""The rarer operators on two tensors: squared differences, quotients and comparisons."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from pvc.ir import Array, Node, Quantization
from pvc.ir.ops import fixedpoint as fixed
from pvc.ir.ops.base import Activation, Rescaling, centred
from pvc.ir.ops.binary import Binary, SumParameters
from pvc.ir.ops.fixedpoint import Multiplier

DIFFERENCE_LEFT_SHIFT = 7
COMPARISON_LEFT_SHIFT = 8
MASK = Quantization((1.0,), (0,))
Relation = Literal["==", "!=", "<", "<=", ">", ">="]
RELATIONS: dict[Relation, np.ufunc] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}


@dataclass(frozen=True)
class SquaredDifference(Binary):
    """The square of the difference, with broadcasting."""

    def function(self, a: Array, b: Array) -> Array:
        return np.asarray(np.square(a - b))

    def parameters(self, node: Node) -> SumParameters:
        """As for a sum, with a left shift of DIFFERENCE_LEFT_SHIFT."""
        a, b, output = (t.scale for t in (*node.inputs, node.output))
        common = 2 * max(a, b)
        last = Multiplier.of(common**2 / (4**DIFFERENCE_LEFT_SHIFT * output))
        first, second = Multiplier.of(a / common), Multiplier.of(b / common)
        return SumParameters(first, second, Rescaling.to(node.output, last))

    def integer_function(self, node: Node, a: Array, b: Array) -> Array:
        parameters = self.parameters(node)
        a = parameters.first.times(centred(node.inputs[0], a) << DIFFERENCE_LEFT_SHIFT)
        b = parameters.second.times(centred(node.inputs[1], b) << DIFFERENCE_LEFT_SHIFT)
        return parameters.output.apply(self.function(a, b))


def quotient_in_reach(node: Node) -> str | None:
    """The first input's scale is 2^-24 to 2^22 times the product of the other two."""
    assert isinstance(node.op, Divide)
    shift = node.op.parameters(node).multiplier.shift
    return None if -24 <= shift <= 22 else f"it is about 2^{shift} times"


@dataclass(frozen=True, kw_only=True)
class Divide(Binary):
    """The quotient, with broadcasting. Only a file's own int8 DIV becomes this.

    A divisor of zero counts as one step. For the smallest quotients TFLite Micro shifts by 32 bits
    or more, and gets wrong values; pvc gives the same bytes as it does on x86-64.
    """

    activation: Activation = Activation.NONE

    integer_constraints = (quotient_in_reach,)

    def function(self, a: Array, b: Array) -> Array:
        return self.activation.apply(a / b)

    def parameters(self, node: Node) -> Rescaling:
        a, b, output = (t.scale for t in (*node.inputs, node.output))
        return Rescaling.to(node.output, Multiplier.of(a / (b * output)), self.activation)

    @staticmethod
    def reciprocals() -> Array:
        """In Q0.31, of each divisor up to 255 once it is shifted to lie between 1 and 2."""
        divisors = np.arange(256).clip(1)
        return fixed.one_over_one_plus((divisors << (32 - fixed.bit_length(divisors))) - (1 << 31))

    def integer_function(self, node: Node, a: Array, b: Array) -> Array:
        rescaling, b = self.parameters(node), centred(node.inputs[1], b)
        a, b = centred(node.inputs[0], a) * np.where(b < 0, -1, 1), np.abs(b).clip(1)
        headroom = 31 - fixed.bit_length(np.where(a < 0, ~a, a))
        quotient = fixed.high_multiply(a << headroom, self.reciprocals()[b])
        mantissa, exponent = rescaling.multiplier
        shift = (fixed.bit_length(b) - 1 + headroom - exponent).clip(0)
        exact = fixed.high_multiply(quotient, mantissa)
        steps = np.where(
            shift < 32, fixed.shift_right(exact, shift), (exact >> shift % 32) + (exact >= 0)
        )
        return np.asarray(
            (steps + rescaling.zero_point).clip(rescaling.low, rescaling.high), np.int8
        )


def scales_below_one(node: Node) -> str | None:
    """The inputs' scales are below 1."""
    largest = max(tensor.scale for tensor in node.inputs)
    return None if largest < 1 else f"one is {largest:.6g}"


@dataclass(frozen=True)
class Compare(Binary):
    """1 where a relation holds, such as `<`, and 0 elsewhere, with broadcasting."""

    relation: Relation

    fixed_output = MASK
    integer_constraints = (scales_below_one,)

    def function(self, a: Array, b: Array) -> Array:
        return np.asarray(RELATIONS[self.relation](a, b), a.dtype)

    def multipliers(self, node: Node) -> list[Multiplier]:
        """For each input, less its zero point and shifted left by COMPARISON_LEFT_SHIFT."""
        return [Multiplier.of(tensor.scale) for tensor in node.inputs]

    def integer_function(self, node: Node, a: Array, b: Array) -> Array:
        sides = zip(self.multipliers(node), node.inputs, (a, b), strict=True)
        scaled = (m.times(centred(t, x) << COMPARISON_LEFT_SHIFT) for m, t, x in sides)
        return self.function(*scaled).astype(np.int8)
