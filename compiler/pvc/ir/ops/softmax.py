"""Softmax."""

from dataclasses import dataclass

import numpy as np

from pvc.ir import Array, Node, Shape, Tensor
from pvc.ir.ops import fixedpoint as fixed
from pvc.ir.ops.base import Operator, fixed_output_range, require
from pvc.ir.ops.unary import PROBABILITY


def probability_scale(node: Node) -> str | None:
    """The output's scale is 1/256."""
    return None if node.output.scale == 1 / 256 else f"it is {node.output.scale:.6g}"


def input_scale_in_reach(node: Node) -> str | None:
    """The input's scale times beta is more than 2^-26."""
    assert isinstance(node.op, Softmax)
    product = node.op.beta * node.inputs[0].scale
    return None if product > 2**-26 else f"it is {product:.3g}"


@dataclass(frozen=True)
class Softmax(Operator):
    """Softmax over the last axis."""

    beta: float = 1.0

    fixed_output = PROBABILITY
    integer_constraints = (fixed_output_range, probability_scale, input_scale_in_reach)

    def output_shape(self, *inputs: Tensor) -> Shape:
        require(inputs[0].shape, "its input has no axis")
        return inputs[0].shape

    def run_float(self, node: Node, *values: Array) -> Array:
        powers = np.exp((values[0] - values[0].max(axis=-1, keepdims=True)) * self.beta)
        return np.asarray(powers / powers.sum(axis=-1, keepdims=True))

    def exponentials(self, node: Node) -> Array:
        """256 values in Q0.31, indexed by how far an input is below the largest of its row."""
        real = float(np.float32(self.beta)) * node.inputs[0].scale * 2**26
        multiplier = fixed.Multiplier.of(min(real, fixed.INT32_MAX))
        distances = np.arange(256)
        powers = fixed.exp_of_negative(multiplier.times(-distances), 5)
        return np.where(distances <= fixed.input_radius(5, int(multiplier.shift)), powers, 0)

    def run_integer(self, node: Node, *values: Array) -> Array:
        x = values[0].astype(np.int16)
        powers = self.exponentials(node)[x.max(axis=-1, keepdims=True) - x]
        total = fixed.shift_right(powers, 12).sum(axis=-1, keepdims=True)  # in Q12.19
        bits = fixed.bit_length(total)
        fraction = ((total << 32) >> bits) - (1 << 31)
        reciprocal = fixed.one_over_one_plus(fraction)
        # TFLite Micro aborts where this shift passes 31. Every probability then rounds to zero.
        steps = fixed.shift_right(fixed.high_multiply(reciprocal, powers), bits + 3)
        return np.asarray(np.minimum(steps - 128, 127), np.int8)
