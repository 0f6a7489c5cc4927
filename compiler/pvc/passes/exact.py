"""Rules that keep every value: each byte of an int8 graph, and each float of a float one."""

import math
from dataclasses import replace

import numpy as np

from pvc.ir import Node, Tensor, ops
from pvc.ir.ops.window import holds_input
from pvc.ir.quantization import is_integer
from pvc.passes.rewrite import RewriteSite, Rule

_LONGEST_REPEAT = 12
_LARGEST_REPEAT = 1 << 23


def only_moves(node: Node) -> bool:
    """Whether a node leaves the scale alone, so that it neither rounds nor relabels."""
    source, output = node.inputs[0], node.output
    if output.quantization is None:
        return True
    return (source.dtype, source.quantization) == (output.dtype, output.quantization)


def _does_nothing(site: RewriteSite) -> Tensor | None:
    op, source = site.op, site.inputs[0]
    if source.shape != site.output.shape or not only_moves(site.node):
        return None
    match op:
        case ops.Reshape() | ops.Pad() | ops.Concat() | ops.Requantize():
            return source
        case ops.Slice() if all(taken.step > 0 or len(taken) == 1 for taken in op.ranges):
            return source
        case ops.Resize() if not (op.align_corners and op.half_pixel):
            return source
    return None


def _reshape_twice(site: RewriteSite) -> Tensor | None:
    found = isinstance(site.op, ops.Reshape) and site.made_by(site.inputs[0], ops.Reshape)
    if not found or not (is_integer(site.output) or only_moves(found[1])):
        return None
    return site.emit(site.op, found[1].inputs[0])


def _transpose_twice(site: RewriteSite) -> Tensor | None:
    op, found = site.op, site.made_by(site.inputs[0], ops.Transpose)
    if not (isinstance(op, ops.Transpose) and found and only_moves(found[1])):
        return None
    first, node = found
    return site.emit(ops.Transpose(tuple(first.perm[axis] for axis in op.perm)), node.inputs[0])


def _transpose_of_ones(site: RewriteSite) -> Tensor | None:
    """A transpose that moves only axes of size one moves no byte."""
    if not isinstance(site.op, ops.Transpose):
        return None
    moved = [axis for axis in site.op.perm if site.inputs[0].shape[axis] > 1]
    in_order = moved == sorted(moved)
    return site.emit(ops.Reshape(site.output.shape), site.inputs[0]) if in_order else None


def _slice_twice(site: RewriteSite) -> Tensor | None:
    op, found = site.op, site.made_by(site.inputs[0], ops.Slice)
    if not (isinstance(op, ops.Slice) and found and only_moves(found[1])):
        return None
    ranges = tuple(
        outer[inner.start :: inner.step][: len(inner)]
        for outer, inner in zip(found[0].ranges, op.ranges, strict=True)
    )
    return site.emit(ops.Slice(ranges), found[1].inputs[0])


def _is_lowest(pad: ops.Pad, node: Node) -> bool:
    return pad.fill(node) == -128 if is_integer(node.output) else pad.value == -math.inf


def _pad_into_window(site: RewriteSite) -> Tensor | None:
    """conv(pad(x, 0)) and max_pool(pad(x, lowest)) pad by themselves."""
    op, found = site.op, site.made_by(site.inputs[0], ops.Pad)
    if not (isinstance(op, ops.Convolution | ops.MaxPool2D) and found and only_moves(found[1])):
        return None
    pad, node = found
    images, rows, columns, channels = pad.widths
    if any((*images, *channels)):
        return None
    top, bottom, left, right = map(sum, zip(op.padding, (*rows, *columns), strict=True))
    padding = top, bottom, left, right
    if isinstance(op, ops.Pool):
        inside = holds_input(node.inputs[0].shape, op.window, op.stride, padding)
        if not (inside and _is_lowest(pad, node)):
            return None
    elif pad.value:
        return None
    return site.emit(replace(op, padding=padding), node.inputs[0], *site.inputs[1:])


def _crop_into_transpose_conv(site: RewriteSite) -> Tensor | None:
    op, source = site.op, site.inputs[0]
    found = site.made_by(source, ops.TransposeConv)
    if not (isinstance(op, ops.Slice) and found and site.is_private(source)):
        return None
    images, rows, columns, channels = op.ranges
    whole = images == range(source.shape[0]) and channels == range(source.shape[3])
    same_scale = source.quantization == site.output.quantization
    if not (whole and same_scale and rows.step == columns.step == 1):
        return None
    layer, node = found
    cut = rows.start, source.shape[1] - rows.stop, columns.start, source.shape[2] - columns.stop
    top, bottom, left, right = map(sum, zip(layer.padding, cut, strict=True))
    return site.emit(replace(layer, padding=(top, bottom, left, right)), *node.inputs)


def _crop_into_padding(site: RewriteSite) -> Tensor | None:
    """Rows and columns that are cut off a convolution's end are not padded for."""
    op, source = site.op, site.inputs[0]
    found = site.made_by(source, ops.Convolution)  # type: ignore[type-abstract]
    if not (isinstance(op, ops.Slice) and found and site.is_private(source)):
        return None
    layer, node = found
    images, height, width, depth = site.output.shape
    top, bottom, left, right = layer.padding
    bottom -= (source.shape[1] - height) * layer.stride[0]
    right -= (source.shape[2] - width) * layer.stride[1]
    from_start = op.ranges == tuple(map(range, site.output.shape))
    whole = (images, depth) == source.shape[::3] and source.quantization == site.output.quantization
    if not (from_start and whole and min(bottom, right) >= 0):
        return None
    return site.emit(replace(layer, padding=(top, bottom, left, right)), *node.inputs)


def _repeats_as_resize(site: RewriteSite) -> Tensor | None:
    """Reshapes and repeats that only enlarge an image, as Keras 3 writes UpSampling2D."""
    shape = site.output.shape
    if not isinstance(site.op, ops.Reshape) or len(shape) != 4 or shape[0] != 1:
        return None
    chain = [site.node]
    while len(chain) < _LONGEST_REPEAT and (node := site.producer(chain[-1].inputs[0])):
        if not (isinstance(node.op, ops.Reshape | ops.ResizeNearest) and only_moves(node)):
            break
        if max(node.output.size, node.inputs[0].size) > _LARGEST_REPEAT:
            break
        chain.append(node)
    resize = ops.ResizeNearest((shape[1], shape[2]), half_pixel=True)
    for first in reversed(range(1, len(chain))):
        source = chain[first].inputs[0]
        if (
            len(source.shape) == 4
            and source.shape[::3] == shape[::3]
            and source.size < site.output.size
        ):
            places = moved = np.arange(source.size, dtype=np.int32).reshape(1, *source.shape)
            for node in chain[first::-1]:
                moved = node.op.run_float(node, moved)
            if (resize.run_float(replace(site.node, inputs=(source,)), places) == moved).all():
                return site.emit(resize, source)
    return None


RULES: list[Rule] = [
    _does_nothing,
    _reshape_twice,
    _transpose_twice,
    _transpose_of_ones,
    _slice_twice,
    _pad_into_window,
    _crop_into_transpose_conv,
    _crop_into_padding,
    _repeats_as_resize,
]
