"""Reductions over any axes."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pvc.ir import Array, Node, Shape, Tensor
from pvc.ir.ops.base import Operator, Rescaling, equal_scales, require
from pvc.ir.ops.fixedpoint import Multiplier


@dataclass(frozen=True)
class Reduction(Operator):
    axes: tuple[int, ...]  # ascending, none negative
    keep_dims: bool = False

    ufunc: ClassVar[np.ufunc]

    def output_shape(self, *inputs: Tensor) -> Shape:
        shape = inputs[0].shape
        require(
            self.axes and list(self.axes) == sorted(set(self.axes) & set(range(len(shape)))),
            f"the axes {list(self.axes)} do not fit the shape {list(shape)}",
        )
        kept = (axis for axis in range(len(shape)) if self.keep_dims or axis not in self.axes)
        return tuple(1 if axis in self.axes else shape[axis] for axis in kept)

    def count(self, node: Node) -> int:
        """How many inputs make one output."""
        return math.prod(node.inputs[0].shape[axis] for axis in self.axes)

    def run_float(self, node: Node, *values: Array) -> Array:
        axes = tuple(axis + 1 for axis in self.axes)
        return np.asarray(self.ufunc.reduce(values[0], axis=axes, keepdims=self.keep_dims))


@dataclass(frozen=True)
class Summation(Reduction):
    ufunc = np.add

    def parameters(self, node: Node) -> Rescaling:
        """How the sum of the inputs, each less its zero point, is scaled."""
        return Rescaling.to(node.output, self._multiplier(node))

    def _multiplier(self, node: Node) -> Multiplier:
        return Multiplier.of(node.inputs[0].scale / node.output.scale)

    def run_integer(self, node: Node, *values: Array) -> Array:
        sums = super().run_float(node, values[0].astype(np.int32))
        return self.parameters(node).apply(sums - node.inputs[0].zero_point * self.count(node))


@dataclass(frozen=True)
class Sum(Summation):
    """The sum over any axes."""


@dataclass(frozen=True)
class Mean(Summation):
    """The mean over any axes.

    In int8, 1/n is folded into the multiplier, whose mantissa may then be below 2^30.
    """

    def run_float(self, node: Node, *values: Array) -> Array:
        return super().run_float(node, *values) / self.count(node)

    def _multiplier(self, node: Node) -> Multiplier:
        mantissa, shift = super()._multiplier(node)
        count = self.count(node)
        extra = min(count.bit_length() - 1, 31 + int(shift))
        return Multiplier(np.asarray((mantissa << extra) // count), np.asarray(shift - extra))


@dataclass(frozen=True)
class ReduceMax(Reduction):
    """The largest value over any axes."""

    ufunc = np.maximum
    keeps_scale = True
    integer_constraints = (equal_scales,)


@dataclass(frozen=True)
class ReduceMin(Reduction):
    """The smallest value over any axes."""

    ufunc = np.minimum
    keeps_scale = True
    integer_constraints = (equal_scales,)
