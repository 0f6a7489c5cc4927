"""Splits the nodes that tflite cannot say in one operator. Every output byte stays the same."""

import math
from dataclasses import replace

from pvc.formats.tflite.records import SAME, VALID
from pvc.ir import Graph, Node, Tensor, ops
from pvc.passes.legalize import pad_average_pool
from pvc.passes.rewrite import RewriteSite, rewrite

_MAX_JOINED = 10
_MAX_AXES = 4  # what all of TFLite Micro's kernels take


def expand(graph: Graph) -> Graph:
    rules = [pad_average_pool, _explicit_padding, _cropped_transpose, _long_join, _many_axes]
    return rewrite(graph, rules)


def padding_code(node: Node) -> int | None:
    """SAME or VALID, if either gives the node's padding."""
    op = node.op
    size = node.inputs[0].shape[1:3]
    if isinstance(op, ops.TransposeConv):
        same = ops.same_padding(node.output.shape[1:3], node.inputs[1].shape[1:3], op.stride)
        if op.padding == same:
            return SAME
        # The output's shape settles the bottom and the right.
        return (
            VALID if op.padding[::2] == (0, 0) else SAME if op.padding[::2] == same[::2] else None
        )
    if isinstance(op, ops.Convolution):
        same = ops.same_padding(size, node.inputs[1].shape[1:3], op.stride, op.dilation)
    else:
        assert isinstance(op, ops.Pool)
        same = ops.same_padding(size, op.window, op.stride)
    if op.padding == ops.NO_PADDING:
        return VALID
    fits = node.output.shape[1:3] == tuple(-(-n // s) for n, s in zip(size, op.stride, strict=True))
    return SAME if fits and op.padding[::2] == same[::2] else None


def _explicit_padding(site: RewriteSite) -> Tensor | None:
    op = site.op
    if not isinstance(op, ops.Convolution | ops.MaxPool2D) or padding_code(site.node) is not None:
        return None
    border = -math.inf if isinstance(op, ops.Pool) else 0.0
    padded = site.step(ops.Pad(ops.image_widths(op.padding), border), site.inputs[0])
    return site.emit(replace(op, padding=ops.NO_PADDING), padded, *site.inputs[1:])


def _cropped_transpose(site: RewriteSite) -> Tensor | None:
    op = site.op
    if not isinstance(op, ops.TransposeConv) or padding_code(site.node) is not None:
        return None
    top, bottom, left, right = op.padding
    whole = replace(op, padding=(0, bottom, 0, right))
    full = site.step(whole, *site.inputs, quantization=site.output.quantization)
    starts = zip((0, top, left, 0), full.shape, strict=True)
    return site.emit(ops.Slice(tuple(range(start, size) for start, size in starts)), full)


def _long_join(site: RewriteSite) -> Tensor | None:
    parts = site.inputs
    if not isinstance(site.op, ops.Concat) or len(parts) <= _MAX_JOINED:
        return None
    starts = range(0, len(parts), _MAX_JOINED)
    return site.emit(site.op, *(site.step(site.op, *parts[n : n + _MAX_JOINED]) for n in starts))


def _many_axes(site: RewriteSite) -> Tensor | None:
    """Works on one axis at a time, with those before it merged, and those after it."""
    op, x = site.op, site.inputs[0]
    if len(site.output.shape) <= _MAX_AXES:
        return None
    shape = list(x.shape)

    def around(axis: int) -> Tensor:
        merged = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
        return site.step(ops.Reshape(merged), x)

    if isinstance(op, ops.L2Normalize):
        x = site.step(op, site.step(ops.Reshape((x.size // shape[-1], shape[-1])), x))
    elif isinstance(op, ops.Slice):
        for axis, taken in enumerate(op.ranges):
            if taken != range(shape[axis]):
                x = around(axis)
                x = site.step(ops.Slice((range(x.shape[0]), taken, range(x.shape[2]))), x)
                shape[axis] = len(taken)
    elif isinstance(op, ops.Pad) and len(shape) > _MAX_AXES + 1:
        for axis, widths in enumerate(op.widths):
            if any(widths):
                x = site.step(ops.Pad(((0, 0), widths, (0, 0)), op.value), around(axis))
                shape[axis] += sum(widths)
    elif isinstance(op, ops.Transpose) and len(shape) > _MAX_AXES + 1:
        order = list(range(len(shape)))
        for axis in op.perm:  # each goes to the end in turn
            place = order.index(axis)
            x = site.step(ops.Transpose((0, 2, 1)), around(place))
            order.append(order.pop(place))
            shape.append(shape.pop(place))
    else:
        return None
    return site.emit(ops.Reshape(site.output.shape), x)
