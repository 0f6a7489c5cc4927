"""Cross-layer equalisation: narrow channels are widened to use their tensor's 256 steps."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from pvc import ops
from pvc.ir import Array, Graph, Node, Tensor
from pvc.ir.builder import GraphBuilder
from pvc.ir.run import trace
from pvc.ops import Activation
from pvc.quantize.channels import FIXED, Channels
from pvc.quantize.samples import Batch

Gains = Mapping[Tensor, Array]

# The share of the way, in ratios, that a channel goes. The rest is its room for unseen inputs,
# and spares the next layer's weights, which shrink by the same gain.
STRENGTH = 0.75
DEVIATIONS = 4.0
MAX_ROOM = 256.0


class Reach:
    """How far each channel goes below zero (row 0) and above it (row 1), sample by sample."""

    def __init__(self, channels: int) -> None:
        self.seen = np.zeros((2, channels))
        self._moments = np.zeros((2, 2, channels))
        self._count = 0

    def add(self, values: Array) -> None:
        pixels = values.reshape(len(values), -1, values.shape[-1])
        peaks = np.maximum([-pixels.min(axis=1), pixels.max(axis=1)], 0, dtype=np.float64)
        self.seen = np.maximum(self.seen, peaks.max(axis=1))
        self._moments += peaks.sum(axis=1), (peaks**2).sum(axis=1)
        self._count += len(values)

    @property
    def expected(self) -> Array:
        """With an allowance for samples that were not seen."""
        mean, square = self._moments / self._count
        spread = np.sqrt(np.maximum(square - mean**2, 0))
        return np.asarray(np.maximum(self.seen, mean + DEVIATIONS * spread))

    def room(self, limits: Array) -> Array:
        """The gain at which each channel would meet a limit; NaN for one that was always zero."""
        with np.errstate(all="ignore"):
            ratios = np.where(self.expected > 0, limits[:, None] / self.expected, np.nan)
        return np.asarray(np.fmin.reduce(ratios))


def measure(
    graph: Graph, tensors: Iterable[Tensor], batches: Iterable[Batch]
) -> dict[Tensor, Reach]:
    reaches = {tensor: Reach(tensor.shape[-1]) for tensor in tensors}
    for batch in batches if reaches else ():
        for tensor, values in trace(graph, batch):
            if tensor in reaches:
                with np.errstate(all="ignore"):
                    reaches[tensor].add(values)
    return reaches


def choose_gains(graph: Graph, batches: Iterable[Batch]) -> Gains:
    channels = Channels(graph)
    reaches = measure(graph, channels.numbers, batches)
    limits = {tensor: reach.seen.max(axis=1) for tensor, reach in reaches.items()}
    for node in reversed(graph.nodes):
        if node.output in limits and node.op.keeps_scale:  # its inputs share its steps
            for tensor in limits.keys() & node.inputs:
                if len(graph.consumers[tensor]) == 1 and isinstance(node.op, ops.Movement):
                    limits[tensor] = np.maximum(limits[tensor], limits[node.output])
    room = np.full(channels.count, np.nan)
    for tensor, reach in reaches.items():
        if _clamps_at_six(graph.producer[tensor]):
            limits[tensor] = np.minimum(limits[tensor], 6)
        np.fmin.at(room, channels.numbers[tensor], reach.room(limits[tensor]))
    gains = np.clip(np.nan_to_num(room, nan=1), 1, MAX_ROOM) ** STRENGTH
    gains[FIXED] = 1
    return {t: gains[numbers].astype(np.float32) for t, numbers in channels.numbers.items()}


def _clamps_at_six(node: Node) -> bool:
    return isinstance(node.op, ops.Weighted) and node.op.activation is Activation.RELU6


def apply_gains(graph: Graph, gains: Gains, *, exactly: bool) -> Graph:
    """A widened channel meets ReLU6's limit early, though only beyond its calibrated range.

    That is what int8 would do anyway. With `exactly`, a further node clamps at the true limit.
    """
    builder = GraphBuilder(graph.inputs)
    for node in graph.nodes:
        op = node.op
        if not isinstance(op, ops.Weighted) or not gains.keys() & (node.inputs[0], node.output):
            builder.append(node)
            continue
        source, weights, bias = node.inputs
        assert weights.data is not None
        before, after = (
            gains.get(t, np.ones(t.shape[-1], np.float32)) for t in (source, node.output)
        )
        scaled = op.scale_outputs(op.scale_inputs(weights.data, 1 / before), after)
        inputs = source, replace(weights, data=scaled), replace(bias, data=bias.data * after)
        if exactly and _clamps_at_six(node) and (after != 1).any():
            rectified = replace(op, activation=Activation.RELU)
            unbounded = builder.add(rectified, *inputs, name=f"{node.name}/unbounded")
            limits = builder.constant(6 * after)
            builder.append(replace(node, op=ops.Minimum(), inputs=(unbounded, limits)))
        else:
            builder.append(replace(node, inputs=inputs))
    return builder.finish(graph.outputs)
