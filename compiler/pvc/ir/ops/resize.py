"""Resizing of an image's height and width."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pvc.ir import Array, Node, Shape, Tensor
from pvc.ir.ops.base import Operator, require, require_image
from pvc.ir.ops.fixedpoint import divide_away, round_away
from pvc.ir.ops.window import Pair

BILINEAR_ONE = 1 << 10


@dataclass(frozen=True)
class Resize(Operator):
    size: Pair
    align_corners: bool = False
    half_pixel: bool = False

    keeps_scale = True

    def output_shape(self, *inputs: Tensor) -> Shape:
        require_image(inputs[0])
        return (inputs[0].shape[0], *self.size, inputs[0].shape[3])

    def _spans(self, node: Node, axis: int) -> tuple[int, int]:
        """The lengths of input and output that are laid over each other."""
        corner = int(self.align_corners and node.output.shape[axis] > 1)
        return node.inputs[0].shape[axis] - corner, node.output.shape[axis] - corner

    def _centres(self, node: Node, axis: int) -> Array:
        source, target = self._spans(node, axis)
        indices = np.arange(node.output.shape[axis], dtype=np.float32)
        return (indices + np.float32(self.half_pixel / 2)) * (
            np.float32(source) / np.float32(target)
        )


@dataclass(frozen=True)
class ResizeNearest(Resize):
    """Nearest-neighbour resizing to any size."""

    def sources(self, node: Node, axis: int) -> Array:
        """The input row (axis 1) or column (axis 2) of each output row or column."""
        centres = self._centres(node, axis)
        nearest = round_away(centres) if self.align_corners else centres.astype(np.int64)
        return np.asarray(np.minimum(nearest, node.inputs[0].shape[axis] - 1))

    def run_float(self, node: Node, *values: Array) -> Array:
        return values[0].take(self.sources(node, 1), axis=2).take(self.sources(node, 2), axis=3)


class Taps(NamedTuple):
    """For each output row or column: two of the input's, and the weight of the second."""

    first: Array
    second: Array
    weight: Array


def taps_inside_input(node: Node) -> str | None:
    """TFLite Micro's 10-bit step does not carry the last pixel past the end of the input."""
    assert isinstance(node.op, ResizeBilinear)
    for axis in (1, 2):
        length = node.inputs[0].shape[axis]
        if node.op.taps(node, axis).first[-1] >= length:
            return f"it does from {length} to {node.output.shape[axis]} pixels"
    return None


@dataclass(frozen=True)
class ResizeBilinear(Resize):
    """Bilinear resizing to any size.

    In int8 the weighted sum of four bytes is divided by 2^20, and halves go away from zero.
    """

    integer_constraints = (taps_inside_input,)

    def output_shape(self, *inputs: Tensor) -> Shape:
        require(
            not (self.align_corners and self.half_pixel),
            "aligned corners and half-pixel centres exclude each other",
        )
        return super().output_shape(*inputs)

    def taps(self, node: Node, axis: int) -> Taps:
        """For rows (axis 1) or columns (axis 2), with weights in 0..BILINEAR_ONE - 1."""
        source, target = self._spans(node, axis)
        step = (BILINEAR_ONE * source + target // 2) // target
        offset = step // 2 - BILINEAR_ONE // 2 if self.half_pixel else 0
        places = np.maximum(np.arange(node.output.shape[axis]) * step + offset, 0)
        first, weight = np.divmod(places, BILINEAR_ONE)
        return Taps(first, np.minimum(first + (weight > 0), node.inputs[0].shape[axis] - 1), weight)

    def _real_taps(self, node: Node, axis: int) -> Taps:
        last = node.inputs[0].shape[axis] - 1
        places = np.clip(self._centres(node, axis) - np.float32(self.half_pixel / 2), 0, last)
        first = places.astype(np.int64)
        return Taps(first, np.minimum(first + 1, last), places - np.floor(places))

    def run_float(self, node: Node, *values: Array) -> Array:
        rows = _blend(values[0], self._real_taps(node, 1), 2, 1)
        return _blend(rows, self._real_taps(node, 2), 3, 1)

    def run_integer(self, node: Node, *values: Array) -> Array:
        rows = _blend(values[0].astype(np.int64), self.taps(node, 1), 2, BILINEAR_ONE)
        sums = _blend(rows, self.taps(node, 2), 3, BILINEAR_ONE)
        return divide_away(sums, BILINEAR_ONE**2).astype(np.int8)


def _blend(values: Array, taps: Taps, axis: int, one: int) -> Array:
    weight = taps.weight.reshape(-1, *(1,) * (values.ndim - 1 - axis))
    first, second = values.take(taps.first, axis), values.take(taps.second, axis)
    return np.asarray(first * (one - weight) + second * weight)
