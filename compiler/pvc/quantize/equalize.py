"""Cross-layer equalisation: the channel gains that make rounding harm the outputs least.

A tensor has one step, which its widest channel sets. Its rounding noise reaches the outputs as

    step^2 / 12 * sum(sensitivity / gain^2)

The sum of this over all tensors is convex in the logarithms of the gains, and is minimised.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pvc.ir import Array, Graph, Node, Tensor, ops
from pvc.ir.builder import GraphBuilder
from pvc.quantize.channel_stats import ChannelStats
from pvc.quantize.channels import FIXED, Channels, ceiling

UNBOUNDED = "/unbounded"  # ends the name of a bounded ReLU whose top became a node of its own
Gains = Mapping[Tensor, Array]

_POWER = 12  # of the norm that stands in for a maximum
_ROUNDS = 150
_MAX_GAIN = 1024.0
# A channel that mattered little on the traced samples may matter on others.
_PRIOR = 0.1
# The next layer's weights are rounded too, and their noise grows with the channels' variance.
_WEIGHT_NOISE = 20.0
_TINY = 1e-200


def _rounds(graph: Graph, tensor: Tensor) -> bool:
    """Whether a tensor's step is its own choice, and not that of the node before or after it."""
    op, readers = graph.producer[tensor].op, graph.consumers[tensor]
    if op.keeps_scale and op.arity == 1 and not isinstance(op, ops.Relu6):
        return False
    return not all(isinstance(reader.op, ops.Relu | ops.Relu6 | ops.Clip) for reader in readers)


class _Noise:
    """All channels of all tensors that round, end to end."""

    def __init__(self, channels: Channels, stats: Mapping[Tensor, ChannelStats]) -> None:
        self._count = channels.count
        self._numbers = np.concatenate([channels.numbers[tensor] for tensor in stats], axis=1)
        self._sizes = np.array([tensor.shape[-1] for tensor in stats])
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._extent = np.concatenate([found.extent for found in stats.values()], axis=1)
        self._variance = np.concatenate([found.variance for found in stats.values()])
        measured = np.concatenate([found.sensitivity for found in stats.values()])
        widths = np.square(self._extent.sum(axis=0))
        typical = self._each(np.add, measured * widths) / np.repeat(self._sizes, self._sizes)
        widths = np.maximum(widths, self._each(np.maximum, widths) / _MAX_GAIN**2) + _TINY
        self._sensitivity = measured + _PRIOR * typical / widths
        self.is_alive = self._by_gain(self._extent.sum(axis=0)) > 0

    def _each(self, function: np.ufunc, values: Array) -> Array:
        """For each channel, the result over its tensor."""
        return np.repeat(function.reduceat(values, self._starts, axis=-1), self._sizes, axis=-1)

    def _by_gain(self, values: Array) -> Array:
        return np.asarray(sum(np.bincount(row, values, self._count) for row in self._numbers))

    def pull(self, logs: Array) -> Array:
        """For each gain, the log of the noise that raising it takes away, over that it adds."""
        gains = np.exp(logs[self._numbers].sum(axis=0))
        extent = self._extent * gains
        peaks = self._each(np.maximum, extent) + _TINY
        shares = (extent / peaks) ** _POWER
        totals = self._each(np.add, shares) + _TINY
        sides = peaks * totals ** (1 / _POWER)
        width = sides.sum(axis=0)
        loud = _WEIGHT_NOISE * self._variance * gains**2 / np.repeat(self._sizes, self._sizes)
        exposed = self._sensitivity / gains**2
        saved = exposed * (width**2 + self._each(np.add, loud))
        added = self._each(np.add, exposed) * (width * (sides * shares / totals).sum(axis=0) + loud)
        return np.asarray(
            np.log(self._by_gain(saved) + _TINY) - np.log(self._by_gain(added) + _TINY)
        )


def choose_gains(graph: Graph, stats: Mapping[Tensor, ChannelStats]) -> Gains:
    channels = Channels(graph)
    rounding = {tensor: stats[tensor] for tensor in channels.numbers if _rounds(graph, tensor)}
    if not rounding:
        return {}
    lowest, highest = (np.full(channels.count, sign * np.log(_MAX_GAIN)) for sign in (-1, 1))
    for tensor, numbers in channels.numbers.items():
        if top := ceiling(graph.producer[tensor]):
            # A channel that may meet the top stays as it is, and the others stay below the top.
            room = np.log(top / (stats[tensor].extent[1] + _TINY)).clip(0)
            np.minimum.at(highest, numbers[0], room)
            lowest[numbers[0][room < 1e-6]] = 0
    logs = np.zeros(channels.count)
    with np.errstate(all="ignore"):
        noise = _Noise(channels, rounding)
        lowest[FIXED] = highest[FIXED] = 0
        for _ in range(_ROUNDS):
            step = np.nan_to_num(noise.pull(logs) * noise.is_alive).clip(-3, 3) / (_POWER + 2)
            logs = np.clip(logs + step, lowest, highest)
    return {t: np.exp(logs[n].sum(axis=0)).astype(np.float32) for t, n in channels.numbers.items()}


def _with_gains(node: Node, op: ops.Weighted, gains: Gains) -> Node:
    source, weights, bias = node.inputs
    assert weights.data is not None
    before, after = (gains.get(t, np.ones(t.shape[-1], np.float32)) for t in (source, node.output))
    scaled = op.scale_outputs(op.scale_inputs(weights.data, 1 / before), after)
    inputs = source, replace(weights, data=scaled), replace(bias, data=bias.data * after)
    return replace(node, inputs=inputs)


def apply_gains(graph: Graph, gains: Gains, *, exactly: bool) -> Graph:
    """A channel with a gain meets a bounded ReLU's top early or late, beyond its calibrated range.

    Int8 would clip there anyway. With `exactly`, a further node clamps at the true top.
    """
    builder = GraphBuilder(graph.inputs)
    for original in graph.nodes:
        node, op = original, original.op
        if isinstance(op, ops.Weighted) and gains.keys() & (node.inputs[0], node.output):
            node = _with_gains(node, op, gains)
        if exactly and node.output in gains and (top := ceiling(node)):
            is_layer = isinstance(op, ops.Weighted)
            rectified = replace(op, activation=ops.Activation.RELU) if is_layer else ops.Relu()  # type: ignore[call-arg]
            unbounded = builder.add(rectified, *node.inputs, name=node.name + UNBOUNDED)
            tops = builder.constant(top * gains[node.output])
            node = replace(node, op=ops.Minimum(), inputs=(unbounded, tops))
        builder.append(node)
    return builder.finish(graph.outputs)
