"""Operators of other frameworks, written in terms of pvc's. Axes may be negative."""

import math
from collections.abc import Sequence

import numpy as np

from pvc.ir import ops
from pvc.ir.builder import GraphBuilder
from pvc.ir.graph import Tensor
from pvc.ir.ops.base import require, require_sane

_MAX_PIECES = 4096


def axis_of(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"a tensor of {rank} axes has no axis {axis}")
    return int(axis) % rank


def take(b: GraphBuilder, x: Tensor, axis: int, taken: range, name: str = "") -> Tensor:
    """A slice along one axis."""
    ranges = [range(size) for size in x.shape]
    ranges[axis_of(axis, len(x.shape))] = taken
    return b.add(ops.Slice(tuple(ranges)), x, name=name)


def join(b: GraphBuilder, parts: Sequence[Tensor], axis: int, name: str = "") -> Tensor:
    require(0 < len(parts) <= _MAX_PIECES, f"it joins {len(parts)} pieces, not 1 to {_MAX_PIECES}")
    if len(parts) == 1:
        return parts[0]
    return b.add(ops.Concat(axis_of(axis, len(parts[0].shape))), *parts, name=name)


def gather(b: GraphBuilder, x: Tensor, axis: int, indices: Sequence[int], name: str = "") -> Tensor:
    """Constant indices along one axis, as slices: one for each run with an even step."""
    size = x.shape[axis_of(axis, len(x.shape))]
    require(all(-size <= index < size for index in indices), f"an index is not below {size}")
    runs: list[range] = []
    for index in (int(index) % size for index in indices):
        step = index - runs[-1][-1] if runs else 0
        if step and (len(runs[-1]) == 1 or runs[-1].step == step):
            runs[-1] = range(runs[-1].start, index + step, step)
        else:
            runs.append(range(index, index + 1))
    return join(b, [take(b, x, axis, run, name) for run in runs], axis, name)


def repeat(b: GraphBuilder, x: Tensor, axis: int, times: int, name: str = "") -> Tensor:
    """Each element along an axis, `times` times in a row."""
    axis = axis_of(axis, len(x.shape))
    shape = (*x.shape[:axis], x.shape[axis] * times, *x.shape[axis + 1 :])
    return b.reshape(_repeat_blocks(b, x, axis + 1, times, name), shape, name)


def tile(b: GraphBuilder, x: Tensor, multiples: Sequence[int], name: str = "") -> Tensor:
    """The whole tensor, so many times along each axis."""
    require(len(multiples) == len(x.shape), "it needs one count for each axis")
    for axis, times in enumerate(multiples):
        if times != 1:
            shape = (*x.shape[:axis], x.shape[axis] * int(times), *x.shape[axis + 1 :])
            x = b.reshape(_repeat_blocks(b, x, axis, int(times), name), shape, name)
    return x


def _repeat_blocks(b: GraphBuilder, x: Tensor, axis: int, times: int, name: str) -> Tensor:
    block = math.prod(x.shape[axis:])
    column = b.reshape(x, (1, x.size // block, 1, block), name)
    return b.add(ops.ResizeNearest((x.size // block, times), half_pixel=True), column, name=name)


def mirror_pad(
    b: GraphBuilder, x: Tensor, widths: Sequence[Sequence[int]], mode: str, name: str = ""
) -> Tensor:
    """Padding in one of NumPy's modes: reflect, symmetric, edge or wrap."""
    require(len(widths) == len(x.shape), "it needs one pair of widths for each axis")
    for axis, (before, after) in enumerate(widths):
        require(
            0 <= min(before, after) <= max(before, after) <= _MAX_PIECES, "a width is not valid"
        )
        if before or after:
            indices = np.pad(np.arange(x.shape[axis]), (before, after), mode)  # type: ignore[call-overload]
            x = gather(b, x, axis, indices.tolist(), name)
    return x


def depth_to_space(b: GraphBuilder, x: Tensor, block: int, name: str = "") -> Tensor:
    """TensorFlow's order: an input pixel's channels are (row, column, channel)."""
    require(len(x.shape) == 4 and block > 0, "it needs four axes and a positive block size")
    images, height, width, depth = x.shape
    shape = (images, height * block, width * block, depth // block**2)
    require_sane(shape)
    rows = b.reshape(x, (images * height, width, block, depth // block), name)
    return b.reshape(b.add(ops.Transpose((0, 2, 1, 3)), rows, name=name), shape, name)


def space_to_depth(b: GraphBuilder, x: Tensor, block: int, name: str = "") -> Tensor:
    require(len(x.shape) == 4 and block > 0, "it needs four axes and a positive block size")
    images, height, width, depth = x.shape
    shape = (images, height // block, width // block, depth * block**2)
    rows = b.reshape(x, (images * (height // block), block, width // block, depth * block), name)
    return b.reshape(b.add(ops.Transpose((0, 2, 1, 3)), rows, name=name), shape, name)


def divide(b: GraphBuilder, x: Tensor, y: Tensor, name: str = "") -> Tensor:
    """Float division."""
    return b.add(ops.Mul(), x, b.add(ops.Power(-1.0), y, name=name), name=name)


def log_softmax(b: GraphBuilder, x: Tensor, axis: int = -1, name: str = "") -> Tensor:
    """In float."""
    axes = (axis_of(axis, len(x.shape)),)
    below = b.add(ops.Sub(), x, b.add(ops.ReduceMax(axes, True), x, name=name), name=name)
    total = b.add(ops.Sum(axes, True), b.add(ops.Exp(), below, name=name), name=name)
    return b.add(ops.Sub(), below, b.add(ops.Log(), total, name=name), name=name)


def l2_normalize(b: GraphBuilder, x: Tensor, axis: int = -1, name: str = "") -> Tensor:
    """In float."""
    squares = b.add(ops.Power(2.0), x, name=name)
    total = b.add(ops.Sum((axis_of(axis, len(x.shape)),), True), squares, name=name)
    total = b.add(ops.Maximum(), total, b.constant(1e-12), name=name)
    return b.add(ops.Mul(), x, b.add(ops.Power(-0.5), total, name=name), name=name)
