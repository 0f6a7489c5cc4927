"""Operations that pick and place elements."""

import math
from collections.abc import Sequence

import numpy as np

from pvc.formats.indexing import Index, resolve_key, split_spans
from pvc.formats.trace.constants import rearranged
from pvc.formats.trace.strided_view import StridedView
from pvc.formats.trace.tracer import (
    Tracer,
    Value,
    broadcast_shape,
    integers,
    known,
    order_of,
    require_axes,
    scalar,
)
from pvc.ir import compose, ops
from pvc.ir.compose import axis_of
from pvc.ir.graph import Array, Node
from pvc.ir.ops.base import require
from pvc.ir.quantization import quantization_of

_MOST_PLACES = 256


def shape_of(x: Value) -> Array:
    return np.array(x.shape, np.int64)


def filled(t: Tracer, shape: Sequence[int], value: Array) -> Array:
    require(value.size == 1, "its value must be one number")
    t.reserve(shape)
    return np.full(shape, value.item(), value.dtype)


def arange(t: Tracer, start: Value, stop: Value, step: Value) -> Array:
    first, last, each = (scalar(value, "range") for value in (start, stop, step))
    require(each and math.isfinite((last - first) / each + each), "its range has no end")
    t.reserve([max(0, int((last - first) / each))])
    return np.arange(first, last, each).astype(known(start, "range").dtype)


def expand_dims(t: Tracer, x: Value, axes: Sequence[int]) -> Value:
    rank, sizes = x.ndim + len(axes), iter(x.shape)
    added = {axis_of(axis, rank) for axis in axes}
    require(len(added) == len(axes), f"the axes {list(axes)} repeat")
    return t.reshape(x, [1 if axis in added else next(sizes) for axis in range(rank)])


def squeeze(t: Tracer, x: Value, axes: Sequence[int] | None = None) -> Value:
    ones = (axis for axis, size in enumerate(x.shape) if size == 1)
    gone = {axis_of(axis, x.ndim) for axis in axes or ones}
    return t.reshape(x, [size for axis, size in enumerate(x.shape) if axis not in gone])


def move_axis(t: Tracer, x: Value, source: int, target: int) -> Value:
    order = list(range(x.ndim))
    order.insert(axis_of(target, x.ndim), order.pop(axis_of(source, x.ndim)))
    return t.transpose(x, order)


def cut(t: Tracer, x: Value, slices: dict[int, slice]) -> Value:
    """Python's slices, by axis."""
    require(all(part.step != 0 for part in slices.values()), "a step is zero")
    by_axis = {axis_of(axis, x.ndim): part for axis, part in slices.items()}
    parts = [by_axis.get(axis, slice(None)) for axis in range(x.ndim)]
    if not isinstance(x, StridedView):
        return rearranged(x, lambda array: array[tuple(parts)])
    ranges = [range(size)[part] for size, part in zip(x.shape, parts, strict=True)]
    if not all(ranges):
        return np.zeros([len(taken) for taken in ranges], np.float32)
    ranges = [taken if len(taken) > 1 else range(taken[0], taken[0] + 1) for taken in ranges]
    if ranges == [range(size) for size in x.shape]:
        return x
    order = order_of(x)
    op = ops.Slice(tuple(ranges[axis] for axis in order))
    return t.result(t.add(op, t.tensor(x, order)), order)


def index(t: Tracer, x: Value, key: Sequence[Index]) -> Value:
    """`x[key]`."""
    slices, shape = resolve_key(x.shape, key)
    return t.reshape(cut(t, x, dict(enumerate(slices))), shape)


def split(t: Tracer, x: Value, sizes: Sequence[int] | int, axis: int) -> list[Value]:
    """Into pieces of these sizes, of which one may be -1, or into so many equal pieces."""
    spans = split_spans(x.shape[axis_of(axis, x.ndim)], sizes)
    return [cut(t, x, {axis: slice(*span)}) for span in spans]


def unstack(t: Tracer, x: Value, axis: int) -> list[Value]:
    count = x.shape[axis_of(axis, x.ndim)]
    return [squeeze(t, part, [axis]) for part in split(t, x, count, axis)]


def concatenate(t: Tracer, parts: Sequence[Value], axis: int) -> Value:
    require(parts, "it has no input")
    parts = [part for part in parts if part.size] or parts[:1]
    if not any(isinstance(part, StridedView) for part in parts):
        others = {tuple(np.delete(part.shape, axis_of(axis, part.ndim))) for part in parts}
        require(len(others) == 1, f"its inputs do not join along axis {axis}")
        t.reserve([sum(part.size for part in parts)])
        return np.concatenate([known(part, "input") for part in parts], axis)
    order = order_of(*parts)
    tensors = [t.tensor(part, order) for part in parts]
    place = order.index(axis_of(axis, len(order)))
    return t.result(compose.join(t.builder, tensors, place, t.name), order)


def stack(t: Tracer, parts: Sequence[Value], axis: int) -> Value:
    return concatenate(t, [expand_dims(t, part, [axis]) for part in parts], axis)


def best_place(t: Tracer, x: Value, axis: int, smallest: bool = False) -> Value:
    """An arg-max or an arg-min. Its indices are plain numbers, so they must fit a byte."""
    x = move_axis(t, x, axis, -1)
    op, count = ops.PickBest(smallest), x.shape[-1]
    require(x.size, "its input is empty")
    if not isinstance(x, StridedView):
        return op.places(x)
    require(count <= _MOST_PLACES, f"pvc gives indices only up to {_MOST_PLACES - 1}")
    scores, whole = t.tensor(x, shape=(x.size // count, count)), quantization_of(1, -128)
    numbers = t.builder.constant(np.arange(count, dtype=np.float32)[:, None], t.name, whole)
    places = t.builder.add(op, scores, numbers, name=t.name, quantization=whole)
    return t.reshape(t.result(places), x.shape[:-1])


def _gives_places(search: Node) -> bool:
    choices = search.inputs[1].data
    return choices is not None and np.array_equal(choices, np.arange(len(choices))[:, None])


def gather(t: Tracer, x: Value, indices: Value, axis: int) -> Value:
    search = isinstance(indices, StridedView) and t.builder.producer.get(indices.stored)
    if (
        search
        and isinstance(search.op, ops.PickBest)
        and axis == 0
        and x.ndim
        and _gives_places(search)
    ):
        require(isinstance(indices, StridedView) and indices.is_contiguous, "its indices are moved")
        rows = t.tensor(t.reshape(x, (x.shape[0], -1)))
        picked = t.result(t.add(search.op, search.inputs[0], rows))
        return t.reshape(picked, (*indices.shape, *x.shape[1:]))
    axis, chosen = axis_of(axis, x.ndim), known(indices, "index")
    size = x.shape[axis]
    require(chosen.dtype.kind in "iu", "its indices are not whole numbers")
    require(((-size <= chosen) & (chosen < size)).all(), f"an index is not below {size}")
    shape = (*x.shape[:axis], *chosen.shape, *x.shape[axis + 1 :])
    if not isinstance(x, StridedView):
        t.reserve(shape)
        return rearranged(x, lambda array: array.take(chosen, axis))
    order = order_of(x)
    places = integers(chosen, "index")
    taken = compose.gather(t.builder, t.tensor(x, order), order.index(axis), places, t.name)
    return t.reshape(t.result(taken, order), shape)


def tile(t: Tracer, x: Value, multiples: Sequence[int]) -> Value:
    require(min(multiples, default=0) >= 0, f"its counts are {list(multiples)}")
    x = t.reshape(x, (1,) * (len(multiples) - x.ndim) + x.shape)
    counts = [*[1] * (x.ndim - len(multiples)), *multiples]
    if not isinstance(x, StridedView):
        t.reserve([size * times for size, times in zip(x.shape, counts, strict=True)])
        return np.tile(np.asarray(x), counts)
    tiled = _tiled(t, x, counts)
    if isinstance(tiled, StridedView) and all(
        1 in pair for pair in zip(x.shape, counts, strict=True)
    ):
        t.unexpanded[tiled] = x
    return tiled


def _tiled(t: Tracer, x: StridedView, counts: Sequence[int]) -> Value:
    repeated = [axis for axis, times in enumerate(counts) if times != 1]
    if len(repeated) == 1 and (axis := repeated[0]) and x.shape[axis] == 1:  # how `repeat` is spelt
        shape = (*x.shape[:axis], counts[axis], *x.shape[axis + 1 :])
        return t.reshape(repeat(t, squeeze(t, x, [axis]), counts[axis], axis - 1), shape)
    order = order_of(x)
    ordered = [counts[axis] for axis in order]
    return t.result(compose.tile(t.builder, t.tensor(x, order), ordered, t.name), order)


def repeat(t: Tracer, x: Value, repeats: int, axis: int) -> Value:
    require(repeats > 0, f"it repeats {repeats} times")
    order = order_of(x)
    tensor, place = t.tensor(x, order), order.index(axis_of(axis, x.ndim))
    if x.ndim == 4 and place in (1, 2):
        size = (
            tensor.shape[1] * repeats ** (place == 1),
            tensor.shape[2] * repeats ** (place == 2),
        )
        earlier = t.builder.producer.get(tensor)
        if earlier and _only_repeats(earlier):  # rows and columns, one after the other
            tensor = earlier.inputs[0]
        return t.result(t.add(ops.ResizeNearest(size, half_pixel=True), tensor), order)
    return t.result(compose.repeat(t.builder, tensor, place, repeats, t.name), order)


def _only_repeats(node: Node) -> bool:
    if not (isinstance(node.op, ops.ResizeNearest) and node.op.half_pixel):
        return False
    sizes = zip(node.op.size, node.inputs[0].shape[1:3], strict=True)
    return not node.op.align_corners and all(new % old == 0 for new, old in sizes)


def broadcast(t: Tracer, x: Value, shape: Sequence[int]) -> Value:
    full = broadcast_shape(x.shape, shape)
    x = t.reshape(x, (1,) * (len(full) - x.ndim) + x.shape)
    return tile(t, x, [to if size == 1 else 1 for size, to in zip(x.shape, full, strict=True)])


def pad(
    t: Tracer, x: Value, widths: Sequence[Sequence[int]], mode: str = "constant", fill: float = 0.0
) -> Value:
    """In one of NumPy's modes. A negative width crops."""
    require(
        [len(pair) for pair in widths] == [2] * x.ndim,
        f"it needs a pair of widths for each of {x.ndim} axes",
    )
    x = cut(t, x, {i: slice(max(-a, 0), min(b, 0) or None) for i, (a, b) in enumerate(widths)})
    order = order_of(x)
    grown = tuple((max(int(widths[axis][0]), 0), max(int(widths[axis][1]), 0)) for axis in order)
    if not any(map(any, grown)):
        return x
    require(mode in ("constant", "reflect", "symmetric", "edge", "wrap"), f"its mode is {mode!r}")
    tensor = t.tensor(x, order)
    if mode == "constant":
        padded = t.result(t.add(ops.Pad(grown, float(fill)), tensor), order)
    else:
        padded = t.result(compose.mirror_pad(t.builder, tensor, grown, mode, t.name), order)
    return padded if isinstance(x, StridedView) else known(padded, "input").astype(x.dtype)


def depth_to_space(t: Tracer, x: Value, block: int, channels_outermost: bool = False) -> Value:
    """For NHWC. A pixel's channels are (row, column, channel), or else (channel, row, column)."""
    require_axes(x, 4)
    require(block > 0, f"its block size is {block}")
    images, height, width, depth = x.shape
    inner = (-1, block, block) if channels_outermost else (block, block, -1)
    order = (0, 1, 4, 2, 5, 3) if channels_outermost else (0, 1, 3, 2, 4, 5)
    cells = t.transpose(t.reshape(x, (images, height, width, *inner)), order)
    return t.reshape(cells, (images, height * block, width * block, depth // block**2))


def space_to_depth(t: Tracer, x: Value, block: int, channels_outermost: bool = False) -> Value:
    """The reverse of `depth_to_space`."""
    require_axes(x, 4)
    require(block > 0, f"its block size is {block}")
    images, height, width, depth = x.shape
    order = (0, 1, 3, 5, 2, 4) if channels_outermost else (0, 1, 3, 2, 4, 5)
    cells = t.reshape(x, (images, height // block, block, width // block, block, depth))
    return t.reshape(t.transpose(cells, order), (images, height // block, width // block, -1))
