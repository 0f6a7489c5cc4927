"""Removes the transposes that converters from PyTorch leave around each layer.

A transpose to channels-first sinks past the nodes that work in any layout, until it meets the
transpose back, and the two cancel. Every value is kept.
"""

from dataclasses import replace

from pvc.ir import Tensor, ops
from pvc.passes.exact import only_moves
from pvc.passes.rewrite import RewriteSite, Rule

CHANNELS_FIRST = ops.Transpose((0, 3, 1, 2))
CHANNELS_LAST = ops.Transpose((0, 2, 3, 1))


def _before_transpose(site: RewriteSite, tensor: Tensor) -> Tensor | None:
    node = site.producer(tensor)
    return node.inputs[0] if node and node.op == CHANNELS_FIRST and only_moves(node) else None


def _is_free_to_turn(tensor: Tensor) -> bool:
    """A constant is transposed now, and a tensor with one long axis only changes its shape."""
    return tensor.data is not None or sum(size > 1 for size in tensor.shape) <= 1


def _turned(site: RewriteSite, tensor: Tensor) -> Tensor:
    if source := _before_transpose(site, tensor):
        return source
    shape = (1,) * (4 - len(tensor.shape)) + tensor.shape
    scale = tensor.quantization
    padded = site.step(ops.Reshape(shape), tensor, quantization=scale)
    return site.step(CHANNELS_LAST, padded, quantization=scale)


def _in_channels_last(op: ops.Operator) -> ops.Operator | None:
    order, places = CHANNELS_LAST.perm, CHANNELS_FIRST.perm
    match op:
        case ops.Unary() | ops.Binary():
            return op
        case ops.Pad():
            return replace(op, widths=tuple(op.widths[axis] for axis in order))
        case ops.Slice():
            return replace(op, ranges=tuple(op.ranges[axis] for axis in order))
        case ops.Concat():
            return replace(op, axis=places[op.axis])
        case ops.Reduction() if op.keep_dims or op.axes in ((2, 3), (1,)):
            return replace(op, axes=tuple(sorted(places[axis] for axis in op.axes)))
    return None


def _sink_transpose(site: RewriteSite) -> Tensor | None:
    sources = [_before_transpose(site, tensor) for tensor in site.inputs]
    if not any(sources) or len(site.output.shape) > 4 or site.output.dtype != site.inputs[0].dtype:
        return None
    op = _in_channels_last(site.op)
    if not op or not all(
        s or _is_free_to_turn(t) for s, t in zip(sources, site.inputs, strict=True)
    ):
        return None
    inputs = [_turned(site, tensor) for tensor in site.inputs]
    if len(site.output.shape) < 4:
        return site.emit(op, *inputs)
    return site.emit(CHANNELS_FIRST, site.step(op, *inputs, quantization=site.output.quantization))


RULES: list[Rule] = [_sink_transpose]
