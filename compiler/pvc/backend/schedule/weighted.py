"""Dense layers and every kind of convolution, as the one `Conv` that kernels take."""

import math

import numpy as np

from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.layer import ceil_divide
from pvc.backend.kernels.nest import row_count
from pvc.ir import ops
from pvc.ir.graph import Array, Node


def as_conv(node: Node) -> Conv:
    """Without the activation's clamp. A transposed convolution still needs `interleaving`."""
    op, (source, weights, bias) = node.op, node.inputs
    assert isinstance(op, ops.Weighted) and weights.data is not None and bias.data is not None
    rescaling = op.parameters(node)
    values = (bias.data.astype(np.int64), source.zero_point, rescaling.multiplier)
    if isinstance(op, ops.Convolution):
        return Conv(
            (source.shape[1], source.shape[2], source.shape[3]),
            (node.output.shape[1], node.output.shape[2]),
            weights.data.swapaxes(0, op.channel_axis),
            *values,
            rescaling.zero_point,
            stride=op.stride,
            dilation=op.dilation,
            padding=(op.padding[0], op.padding[2]),
        )
    if isinstance(op, ops.TransposeConv):
        return _by_phase(op, node, weights.data, *values)
    rows = row_count(source.shape)
    size = (rows, math.prod(source.shape[:-1]) // rows)
    filters = weights.data[:, None, None]
    return Conv((*size, source.shape[-1]), size, filters, *values, rescaling.zero_point)


def _by_phase(
    op: ops.TransposeConv,
    node: Node,
    weights: Array,
    bias: Array,
    zero_point: int,
    multiplier: ops.Multiplier,
) -> Conv:
    """A convolution with a set of channels for each output pixel within a stride."""
    outputs, height, width, inputs = weights.shape
    (down, across), phases = op.stride, math.prod(op.stride)
    tall, wide = ceil_divide(height, down), ceil_divide(width, across)
    full = np.pad(weights, ((0, 0), (0, tall * down - height), (0, wide * across - width), (0, 0)))
    filters = full.reshape(outputs, tall, down, wide, across, inputs)[:, ::-1, :, ::-1]
    rows, columns = (_uncut(node, axis) // op.stride[axis] for axis in (0, 1))
    return Conv(
        (node.inputs[0].shape[1], node.inputs[0].shape[2], inputs),
        (int(np.ptp(rows)) + 1, int(np.ptp(columns)) + 1),
        filters.transpose(2, 4, 0, 1, 3, 5).reshape(phases * outputs, tall, wide, inputs),
        np.tile(bias, phases),
        zero_point,
        ops.Multiplier(*(np.tile(part, phases) for part in multiplier)),
        node.output.zero_point,
        padding=(tall - 1 - int(rows[0]), wide - 1 - int(columns[0])),
    )


def _uncut(node: Node, axis: int) -> Array:
    """Where each output row or column lies before the padding is cut off."""
    assert isinstance(node.op, ops.TransposeConv)
    return np.arange(node.output.shape[axis + 1]) + node.op.padding[2 * axis]


def interleaving(node: Node, conv: Conv) -> tuple[Array, Array]:
    """The offset in the convolution's output of each row, and each column, of the node's."""
    assert isinstance(node.op, ops.TransposeConv)
    (down, across), outputs = node.op.stride, node.output.shape[3]
    rows, row_phases = np.divmod(_uncut(node, 0), down)
    columns, column_phases = np.divmod(_uncut(node, 1), across)
    return (
        (rows - rows[0]) * conv.size[1] * conv.channels + row_phases * across * outputs,
        (columns - columns[0]) * conv.channels + column_phases * outputs,
    )
