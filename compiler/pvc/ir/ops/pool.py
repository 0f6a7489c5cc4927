"""Pooling. Padding is never among the values that are pooled."""

from dataclasses import dataclass
from functools import reduce
from typing import ClassVar

import numpy as np

from pvc.ir import Array, Node, Shape, Tensor
from pvc.ir.ops.base import Activation, Constraint, Operator, require, require_image
from pvc.ir.ops.fixedpoint import divide_away
from pvc.ir.ops.window import (
    NO_PADDING,
    Padding,
    Pair,
    holds_input,
    padded,
    positions,
    same_padding,
    windows,
)


def nearly_equal_scales(node: Node) -> str | None:
    """The input and the output have the same zero point, and scales within 1e-6."""
    source, output = node.inputs[0], node.output
    if source.zero_point != output.zero_point:
        return f"the zero points are {source.zero_point} and {output.zero_point}"
    if abs(source.scale - output.scale) > 1e-6:
        return f"the scales are {source.scale:.6g} and {output.scale:.6g}"
    return None


def same_or_no_padding(node: Node) -> str | None:
    """The padding is TensorFlow's SAME, or none. (A float model's is rewritten to fit.)"""
    op = node.op
    assert isinstance(op, Pool)
    same = same_padding(node.inputs[0].shape[1:3], op.window, op.stride)
    return None if op.padding in (NO_PADDING, same) else f"it is {list(op.padding)}"


@dataclass(frozen=True, kw_only=True)
class Pool(Operator):
    window: Pair
    stride: Pair = (1, 1)
    padding: Padding = NO_PADDING
    activation: Activation = Activation.NONE

    keeps_scale = True
    integer_constraints: ClassVar[tuple[Constraint, ...]] = (nearly_equal_scales,)

    def output_shape(self, *inputs: Tensor) -> Shape:
        require_image(inputs[0])
        shape = inputs[0].shape
        require(
            holds_input(shape, self.window, self.stride, self.padding),
            f"with the padding {list(self.padding)}, a window holds only padding",
        )
        size = positions(shape, self.window, self.stride, (1, 1), self.padding)
        return (shape[0], *size, shape[3])

    def _combine(self, function: np.ufunc, values: Array, fill: float) -> Array:
        view = windows(padded(values, self.padding, fill), self.window, self.stride)
        if view.shape[-5] * view.shape[-4] < self.window[0] * self.window[1]:
            return np.asarray(function.reduce(view, axis=(-3, -2)))
        return np.array(reduce(function, (view[..., i, j, :] for i, j in np.ndindex(self.window))))


@dataclass(frozen=True, kw_only=True)
class MaxPool2D(Pool):
    """The largest value in each window."""

    def run_float(self, node: Node, *values: Array) -> Array:
        return self.activation.apply(self._combine(np.maximum, values[0], -np.inf))

    def run_integer(self, node: Node, *values: Array) -> Array:
        largest = self._combine(np.maximum, values[0], -128)
        return np.clip(largest, *self.activation.bounds(node.output))


@dataclass(frozen=True, kw_only=True)
class AveragePool2D(Pool):
    """The mean of each window.

    In int8 it is the mean of the bytes, with no zero point, and halves go away from zero.
    """

    integer_constraints = (nearly_equal_scales, same_or_no_padding)

    def counts(self, source: Shape) -> Array:
        """How many pixels of the input each window holds, as (rows, columns, 1)."""
        return self._combine(np.add, np.ones((*source[1:3], 1), np.int32), 0)

    def run_float(self, node: Node, *values: Array) -> Array:
        counts = self.counts(node.inputs[0].shape).astype(np.float32)
        return self.activation.apply(self._combine(np.add, values[0], 0) / counts)

    def run_integer(self, node: Node, *values: Array) -> Array:
        sums = self._combine(np.add, values[0].astype(np.int32), 0)
        means = divide_away(sums, self.counts(node.inputs[0].shape))
        return np.clip(means, *self.activation.bounds(node.output)).astype(np.int8)
