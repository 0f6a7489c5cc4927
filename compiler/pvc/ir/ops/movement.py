"""Operators that only move values. In int8 they copy bytes, whatever the output's scale."""

import math
from dataclasses import dataclass

import numpy as np

from pvc.ir import Array, Node, Shape, Tensor
from pvc.ir.ops.base import Operator, equal_scales, require
from pvc.ir.ops.fixedpoint import round_away


@dataclass(frozen=True)
class Movement(Operator):
    keeps_scale = True


@dataclass(frozen=True)
class Reshape(Movement):
    """The same values in another shape."""

    shape: Shape

    def output_shape(self, *inputs: Tensor) -> Shape:
        require(
            math.prod(self.shape) == inputs[0].size,
            f"the shape {list(inputs[0].shape)} cannot become {list(self.shape)}",
        )
        return self.shape

    def run_float(self, node: Node, *values: Array) -> Array:
        return values[0].reshape(len(values[0]), *self.shape)


@dataclass(frozen=True)
class Transpose(Movement):
    """The axes in any other order."""

    perm: tuple[int, ...]  # output axis i is input axis perm[i]

    def output_shape(self, *inputs: Tensor) -> Shape:
        shape = inputs[0].shape
        require(
            sorted(self.perm) == list(range(len(shape))),
            f"{list(self.perm)} is no order of the axes of {list(shape)}",
        )
        return tuple(shape[axis] for axis in self.perm)

    def run_float(self, node: Node, *values: Array) -> Array:
        return np.ascontiguousarray(values[0].transpose(0, *(axis + 1 for axis in self.perm)))


@dataclass(frozen=True)
class Slice(Movement):
    """A part of a tensor, with any step, backwards too."""

    ranges: tuple[range, ...]  # the indices that are taken, for every axis

    def output_shape(self, *inputs: Tensor) -> Shape:
        shape = inputs[0].shape
        require(
            len(self.ranges) == len(shape)
            and all(
                taken and 0 <= taken[0] < size and 0 <= taken[-1] < size
                for taken, size in zip(self.ranges, shape, strict=True)
            ),
            f"the slice {list(self.ranges)} is empty or outside the shape {list(shape)}",
        )
        return tuple(len(taken) for taken in self.ranges)

    def run_float(self, node: Node, *values: Array) -> Array:
        index = (slice(r.start, r.stop if r.stop >= 0 else None, r.step) for r in self.ranges)
        return np.ascontiguousarray(values[0][:, *index])


@dataclass(frozen=True)
class Pad(Movement):
    """A constant border on any axes."""

    widths: tuple[tuple[int, int], ...]  # before and after, for every axis
    value: float = 0.0

    def output_shape(self, *inputs: Tensor) -> Shape:
        shape = inputs[0].shape
        require(
            len(self.widths) == len(shape) and all(min(pair) >= 0 for pair in self.widths),
            f"the padding {list(self.widths)} does not fit the shape {list(shape)}",
        )
        return tuple(size + sum(pair) for size, pair in zip(shape, self.widths, strict=True))

    def fill(self, node: Node) -> int:
        """The border's byte."""
        steps = round_away(self.value / node.output.scale)
        return int(np.clip(steps + node.output.zero_point, -128, 127))

    def run_float(self, node: Node, *values: Array) -> Array:
        return np.pad(values[0], ((0, 0), *self.widths), constant_values=self.value)

    def run_integer(self, node: Node, *values: Array) -> Array:
        return np.pad(values[0], ((0, 0), *self.widths), constant_values=self.fill(node))


@dataclass(frozen=True)
class Concat(Movement):
    """Any number of tensors, constants too, joined along any axis."""

    axis: int  # not negative

    arity = None
    integer_constraints = (equal_scales,)

    def output_shape(self, *inputs: Tensor) -> Shape:
        shapes = [tensor.shape for tensor in inputs]
        others = {(shape[: self.axis], shape[self.axis + 1 :]) for shape in shapes}
        require(
            len(others) == 1 and all(0 <= self.axis < len(shape) for shape in shapes),
            f"the shapes {[list(shape) for shape in shapes]} do not join along axis {self.axis}",
        )
        before, after = others.pop()
        return (*before, sum(shape[self.axis] for shape in shapes), *after)

    def run_float(self, node: Node, *values: Array) -> Array:
        samples = max(len(value) for value in values)
        parts = [np.broadcast_to(value, (samples, *value.shape[1:])) for value in values]
        return np.concatenate(parts, axis=self.axis + 1)
