"""Removes the channels that cannot change an output byte.

A channel whose every possible sum gives one byte is a constant, which folds into the biases of the
layers that read it. A channel that no layer then reads is dropped, back to the one that makes it.
"""

from dataclasses import replace

import numpy as np

from pvc.backend.schedule.weighted import as_conv
from pvc.ir import ops
from pvc.ir.graph import Array, Graph, Node, Tensor
from pvc.ir.interpreter import run_node

Known = tuple[Array, Array]  # for each channel, whether it is a constant, and its byte
_FEWEST_CHANNELS = 8  # that the kernels are quick with


def prune(graph: Graph, multiple: int) -> Graph:
    """A layer that loses channels keeps a multiple of `multiple`."""
    folded = replace(graph, nodes=_fold_constants(graph))
    return _drop_channels(folded, _kept_channels(folded, multiple))


def _mixes_channels(node: Node) -> bool:
    dense = isinstance(node.op, ops.Conv2D | ops.FullyConnected)
    return dense and node.inputs[1].shape[-1] == node.inputs[0].shape[-1]


def _keeps_channels(node: Node) -> bool:
    """Whether each channel of the output depends on that of the input alone."""
    op, source = node.op, node.inputs[0].shape
    if not source or source[-1:] != node.output.shape[-1:]:
        return False
    if isinstance(op, ops.Reduction):
        return len(source) - 1 not in op.axes
    return isinstance(op, ops.DepthwiseConv2D | ops.Unary | ops.Pool | ops.Resize | ops.Reshape)


def _fold_constants(graph: Graph) -> tuple[Node, ...]:
    known: dict[Tensor, Known] = {}
    nodes = list(graph.nodes)
    for index, node in enumerate(nodes):
        source = node.inputs[0]
        if isinstance(node.op, ops.Weighted) and (_mixes_channels(node) or _keeps_channels(node)):
            nodes[index], known[node.output] = _fold(node, known.get(source))
        elif _keeps_channels(node) and source in known and known[source][0].any():
            fixed, values = known[source]
            example = np.broadcast_to(values, (1, *source.shape)).astype(source.dtype)
            pixels = run_node(node, {source: example}).reshape(-1, len(values))
            known[node.output] = fixed & (pixels == pixels[0]).all(axis=0), pixels[0]
    return tuple(nodes)


def _fold(node: Node, known: Known | None) -> tuple[Node, Known]:
    op, (source, weights, biases) = node.op, node.inputs
    assert isinstance(op, ops.Weighted)
    conv = as_conv(node)
    if known and known[0].any():
        values = known[1].astype(np.int64) - source.zero_point
        padded = isinstance(op, ops.Convolution) and any(op.padding)
        folds = known[0] & (values == 0) if padded else known[0]
        if isinstance(op, ops.DepthwiseConv2D):
            folds, values = folds[:, None, None, None], values[:, None, None, None]
        bias = conv.bias + (conv.weights * (values * folds)).sum(axis=(1, 2, 3))
        conv = replace(conv, weights=conv.weights * ~folds, bias=bias)

    low, high = conv.accumulator_range
    if (np.maximum(-low, high) >> (31 - conv.multiplier.shift.clip(0, 31))).any():
        return node, (np.zeros(conv.channels, bool), low)  # its sums can wrap
    least, most = op.parameters(node).apply(np.stack([low, high]))
    fixed = least == most
    filters = (conv.weights * ~fixed[:, None, None, None]).reshape(conv.channels, -1)
    weights = replace(weights, data=op.from_filters(filters, weights.shape))
    biases = replace(biases, data=np.where(fixed, low, conv.bias).astype(np.int32))
    return replace(node, inputs=(source, weights, biases)), (fixed, least)


def _kept_channels(graph: Graph, multiple: int) -> dict[Tensor, Array]:
    """For the tensors that lose some."""
    read: dict[Tensor, Array] = {}
    kept: dict[Tensor, Array] = {}
    for node in reversed(graph.nodes):
        source, channels = node.inputs[0], node.output.shape[-1:]
        wanted = read.get(node.output, False) | np.full(channels, node.output in graph.outputs)
        if _mixes_channels(node):
            count = max(wanted.sum() + -wanted.sum() % multiple, _FEWEST_CHANNELS)
            if count < len(wanted):
                kept[node.output] = np.sort(np.argsort(~wanted, kind="stable")[:count])
            assert node.inputs[1].data is not None
            used = node.inputs[1].data[wanted].reshape(-1, source.shape[-1]).any(axis=0)
            read[source] = read.get(source, False) | used
        elif _keeps_channels(node):
            read[source] = read.get(source, False) | wanted
        else:
            read |= {tensor: np.ones(tensor.shape[-1:], bool) for tensor in node.inputs}
    for node in graph.nodes:
        if _keeps_channels(node) and node.inputs[0] in kept:
            kept[node.output] = kept[node.inputs[0]]
    return kept


def _drop_channels(graph: Graph, kept: dict[Tensor, Array]) -> Graph:
    narrowed = {t: replace(t, shape=(*t.shape[:-1], len(taken))) for t, taken in kept.items()}
    nodes = []
    for node in graph.nodes:
        op, inputs = node.op, [narrowed.get(tensor, tensor) for tensor in node.inputs]
        output = narrowed.get(node.output, node.output)
        if _mixes_channels(node) and node.inputs[0] in kept:
            inputs[1] = _take(inputs[1], kept[node.inputs[0]], len(inputs[1].shape) - 1)
        if isinstance(op, ops.Weighted) and node.output in kept:
            taken = kept[node.output]
            inputs[1:] = _take(inputs[1], taken, op.channel_axis), _take(inputs[2], taken, 0)
        if isinstance(op, ops.Reshape):
            op = ops.Reshape(output.shape)
        nodes.append(Node(op, tuple(inputs), output, node.name))
    return replace(graph, nodes=tuple(nodes))


def _take(constant: Tensor, taken: Array, axis: int) -> Tensor:
    assert constant.data is not None
    data, quantization = constant.data.take(taken, axis), constant.quantization
    if quantization and len(quantization.scales) > 1 and quantization.axis == axis:
        scales = tuple(quantization.scales[index] for index in taken)
        quantization = replace(quantization, scales=scales, zero_points=(0,) * len(taken))
    return replace(constant, shape=data.shape, data=data, quantization=quantization)
