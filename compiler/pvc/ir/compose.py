"""Operators of other frameworks, written in terms of pvc's. Axes may be negative."""

import math
from collections.abc import Sequence

import numpy as np

from pvc.ir import ops
from pvc.ir.builder import GraphBuilder
from pvc.ir.graph import Array, Quantization, Tensor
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
    times = len(indices) // size
    if times > 1 and np.array_equal(indices, np.arange(size).repeat(times)):
        return repeat(b, x, axis, times, name)
    runs: list[range] = []
    for index in (int(index) % size for index in indices):
        step = index - runs[-1][-1] if runs else 0
        if step and (len(runs[-1]) == 1 or runs[-1].step == step):
            runs[-1] = range(runs[-1].start, index + step, step)
        else:
            runs.append(range(index, index + 1))
    return join(b, [take(b, x, axis, run, name) for run in runs], axis, name)


def gather_nd(b: GraphBuilder, x: Tensor, indices: Array, name: str = "") -> Tensor:
    """Constant indices, whose last axis holds places along the first axes of `x`."""
    count = indices.shape[-1] if indices.ndim else 0
    require(indices.dtype.kind == "i" and 0 < count <= len(x.shape), "its indices do not fit")
    sizes = np.array(x.shape[:count])
    require(indices.size and (abs(indices + 0.5) < sizes).all(), "an index is outside its input")
    shape, places = (*indices.shape[:-1], *x.shape[count:]), (indices % sizes).reshape(-1, count)
    # Converters spell resizing in this way: all combinations of some rows and some columns.
    grid = [size for size in indices.shape[:-1] if size > 1]
    varying = np.flatnonzero(np.ptp(places, axis=0)).tolist()
    if len(varying) == len(grid):
        lists = [places[:1, axis] for axis in range(count)]
        for n, axis in enumerate(varying):
            lists[axis] = places[: math.prod(grid[n:]) : math.prod(grid[n + 1 :]), axis]
        if (np.stack(np.meshgrid(*lists, indexing="ij"), -1).reshape(-1, count) == places).all():
            for axis, taken in enumerate(lists):
                x = gather(b, x, axis, taken.tolist(), name)
            return b.reshape(x, shape, name)
    rows = b.reshape(x, (int(sizes.prod()), *x.shape[count:]), name)
    flat = np.ravel_multi_index(tuple(places.T), tuple(sizes))
    return b.reshape(gather(b, rows, 0, flat.tolist(), name), shape, name)


def transpose(b: GraphBuilder, x: Tensor, order: Sequence[int], name: str = "") -> Tensor:
    """A reshape, where only axes of size 1 move."""
    op, long = ops.Transpose(tuple(order)), [axis for axis in order if x.shape[axis] > 1]
    if long == sorted(long):
        return b.reshape(x, op.output_shape(x), name)
    return b.add(op, x, name=name)


def swap_last(b: GraphBuilder, x: Tensor, name: str = "") -> Tensor:
    *leading, rows, columns = range(len(x.shape))
    return transpose(b, x, (*leading, columns, rows), name)


def multiply_rows(
    b: GraphBuilder, x: Tensor, y: Tensor, name: str = "", scale: Quantization | None = None
) -> Tensor:
    """(..., rows, depth) times (..., columns, depth), whose leading axes broadcast."""
    rank = max(len(x.shape), len(y.shape))
    x, y = (b.reshape(t, (1,) * (rank - len(t.shape)) + t.shape, name) for t in (x, y))
    pairs = list(zip(x.shape[:-2], y.shape[:-2], strict=True))
    require(
        x.shape[-1] == y.shape[-1] and all(m == n or 1 in (m, n) for m, n in pairs),
        f"the rows of {list(x.shape)} and {list(y.shape)} do not multiply",
    )
    leading = [max(pair) for pair in pairs]
    shape, batch = (*leading, x.shape[-2], y.shape[-2]), math.prod(y.shape[:-2])
    if batch > 1:  # else all of `x` counts as one matrix
        batch = math.prod(leading)
        x, y = (tile(b, t, [*(np.array(leading) // t.shape[:-2]), 1, 1], name) for t in (x, y))
    x, y = (
        b.reshape(t, (batch, t.size // batch // t.shape[-1], t.shape[-1]), name) for t in (x, y)
    )
    return b.reshape(b.add(ops.MatMul(), x, y, name=name, quantization=scale), shape, name)


def channel_window(size: int, before: int, after: int) -> Array:
    """The weights of a dense layer that adds each channel's neighbours to it."""
    require_sane((size, size))
    distances = np.arange(size) - np.arange(size)[:, None]
    return np.asarray((distances >= -before) & (distances <= after), np.float32)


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
