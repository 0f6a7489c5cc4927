"""Operators that work along the last axis, and keep their input's shape."""

from dataclasses import dataclass

import numpy as np

from pvc.ir import Array, Node, Quantization, Shape, Tensor
from pvc.ir.ops import fixedpoint as fixed
from pvc.ir.ops.base import Operator, Rescaling, centred, require
from pvc.ir.ops.fixedpoint import Multiplier
from pvc.ir.ops.softmax import Softmax

RUNNING_SUM_SHIFT = 19
_LONGEST_VECTOR = 4095


def fixed_output_scale(node: Node) -> str | None:
    """The output has the scale and the zero point that are stated for it."""
    output = node.output
    if output.quantization == node.op.fixed_output:
        return None
    return f"they are {output.scale:.6g} and {output.zero_point}"


def vector_not_too_long(node: Node) -> str | None:
    """The last axis has fewer than 4,096 values, so that their sum fits 32 bits."""
    depth = node.output.shape[-1]
    return None if depth <= _LONGEST_VECTOR else f"it has {depth:,}"


def scale_in_reach(node: Node) -> str | None:
    """The input's scale lies between 2^-26 and 16."""
    scale = node.inputs[0].scale
    return None if 2**-26 < scale < 16 else f"it is {scale:.3g}"


@dataclass(frozen=True)
class VectorFunction(Operator):
    def output_shape(self, *inputs: Tensor) -> Shape:
        require(inputs[0].shape, "its input has no axis")
        return inputs[0].shape


@dataclass(frozen=True)
class L2Normalize(VectorFunction):
    """Each vector over its length. In int8 the output's scale is 1/128, and its zero point 0."""

    fixed_output = Quantization((1 / 128,), (0,))
    integer_constraints = (fixed_output_scale, vector_not_too_long)

    def run_float(self, node: Node, *values: Array) -> Array:
        lengths = np.linalg.norm(values[0], axis=-1, keepdims=True)
        return np.asarray(values[0] / np.maximum(lengths, 1e-6))

    def run_integer(self, node: Node, *values: Array) -> Array:
        x = centred(node.inputs[0], values[0])
        mantissa, shift = fixed.inverse_root((x * x).sum(axis=-1, keepdims=True))
        steps = fixed.rescale(x, mantissa, shift + 7)
        return np.asarray(steps.clip(-128, 127), np.int8)


@dataclass(frozen=True)
class LogSoftmax(VectorFunction):
    """The logarithm of softmax. In int8 the output's scale is 1/16, and its zero point 127."""

    fixed_output = Quantization((1 / 16,), (127,))
    integer_constraints = (fixed_output_scale, vector_not_too_long, scale_in_reach)

    def run_float(self, node: Node, *values: Array) -> Array:
        below = values[0] - values[0].max(axis=-1, keepdims=True)
        return np.asarray(below - np.log(np.exp(below).sum(axis=-1, keepdims=True)))

    def tables(self, node: Node) -> tuple[Array, Array, Multiplier]:
        """By distance below the largest input, as far as that counts: the exponential in Q12.19,
        and the real difference in Q5.26. The multiplier leads from the latter back to distances."""
        multiplier = Multiplier.of(node.inputs[0].scale * 2**26)
        distances = np.arange(min(fixed.input_radius(5, int(multiplier.shift)), 255) + 1)
        powers = fixed.shift_right(Softmax().exponentials(node)[distances], 12)
        back = Multiplier.of(2.0 ** (31 - multiplier.shift) / multiplier.mantissa)
        return powers, multiplier.times(-distances), back

    def run_integer(self, node: Node, *values: Array) -> Array:
        powers, differences, back = self.tables(node)
        x = values[0].astype(np.int64)
        distances = x.max(axis=-1, keepdims=True) - x
        total = np.append(powers, 0).take(distances, mode="clip").sum(axis=-1, keepdims=True)
        logarithm = fixed.logarithm(total)
        reach = np.minimum(len(powers), -back.times(logarithm - (1 << 31)))
        steps = fixed.shift_right(differences.take(distances, mode="clip") - logarithm, 22) + 127
        return np.asarray(np.where(distances < reach, steps.clip(-128, 127), -128), np.int8)


def running_sums_fit(node: Node) -> str | None:
    """The output's scale is more than 2^-19 of the input's."""
    ratio = node.inputs[0].scale / node.output.scale
    return None if ratio < 2**RUNNING_SUM_SHIFT else f"the ratio is {ratio:.3g}"


@dataclass(frozen=True)
class CumSum(VectorFunction):
    """The running sum. In int8 it starts from the real value of the byte 0, as TFLite Micro's does.

    Like that one, it wraps where it passes 4,096 steps of the input.
    """

    exclusive: bool = False

    integer_constraints = (running_sums_fit,)

    def run_float(self, node: Node, *values: Array) -> Array:
        return np.asarray(values[0].cumsum(axis=-1) - (values[0] if self.exclusive else 0))

    def parameters(self, node: Node) -> Rescaling:
        """For a sum of inputs less their zero point, shifted left by RUNNING_SUM_SHIFT."""
        real = node.inputs[0].scale / (2**RUNNING_SUM_SHIFT * node.output.scale)
        return Rescaling.to(node.output, Multiplier.of(real))

    def run_integer(self, node: Node, *values: Array) -> Array:
        source = node.inputs[0]
        sums = self.run_float(node, centred(source, values[0])) - source.zero_point
        return self.parameters(node).apply((sums << RUNNING_SUM_SHIFT).astype(np.int32))
