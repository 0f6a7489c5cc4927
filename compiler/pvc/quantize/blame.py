"""Which layers lose most to quantisation.

A layer's own error is what int8 gives less what float gives for the same int8 inputs. That error
alone is added to the float model, and its effect is measured at the outputs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pvc.ir import Array, Graph, Node, Tensor
from pvc.ir.interpreter import run_node, trace
from pvc.ir.ops import Weighted
from pvc.ir.quantization import to_real, to_tensor
from pvc.quantize.equalize import UNBOUNDED
from pvc.quantize.gradients import gradients, random_seeds
from pvc.quantize.samples import Batch

_DIRECTIONS = 2
_MOST_LAYERS = 20  # each costs a run of the model, so only the likeliest are followed
_TINY = 1e-30


@dataclass(frozen=True)
class LayerLoss:
    name: str
    kind: str
    loss: float  # its share of the outputs' squared error, in 0..1

    def __str__(self) -> str:
        return f"{self.kind} {self.name!r}, with {self.loss:.0%} of the error"


def _effect(graph: Graph, clean: dict[Tensor, Array], tensor: Tensor, values: Array) -> float:
    """The outputs' squared error, over their variance, when one tensor has other values."""
    changed = clean | {tensor: values}
    for node in graph.nodes:
        if any(changed.get(source) is not clean.get(source) for source in node.inputs):
            changed[node.output] = run_node(node, changed)
    errors = (
        np.square(changed[t] - clean[t]).mean() / (clean[t].var() + _TINY) for t in graph.outputs
    )
    return float(np.nan_to_num(sum(errors), nan=1, posinf=1))


def _with_corrected_bias(node: Node, twin: Node | None) -> Node:
    """A corrected bias makes up for earlier layers' errors, and is no error of this one."""
    if not (twin and isinstance(node.op, Weighted) and isinstance(twin.op, Weighted)):
        return node
    bias = twin.inputs[2]
    assert bias.data is not None
    corrected = replace(node.inputs[2], data=to_real(bias.data, bias))
    return replace(node, inputs=(*node.inputs[:2], corrected))


def _spoiled(
    float_graph: Graph, int8_graph: Graph, clean: dict[Tensor, Array]
) -> Iterator[tuple[Tensor, Array]]:
    """Each tensor's float values, with its own layer's clipping and rounding."""
    forced = {tensor: clean[tensor] for tensor in float_graph.inputs}
    integers = trace(int8_graph, list(map(to_tensor, forced.values(), int8_graph.inputs)))
    by_name = {(tensor.name, tensor.shape): (values, tensor) for tensor, values in integers}
    twins = {node.output.name: node for node in int8_graph.nodes}
    for tensor in clean:
        if node := float_graph.producer.get(tensor):
            twin = twins.get(tensor.name.removesuffix(UNBOUNDED))
            forced[tensor] = run_node(_with_corrected_bias(node, twin), forced)
        if match := by_name.get((tensor.name, tensor.shape)):
            real, limits = to_real(*match), to_real(np.array([-128, 127]), match[1])
            error = real - np.clip(forced[tensor], *limits)
            if tensor not in float_graph.outputs and len(error) > 1:
                error -= error.mean(axis=tuple(range(error.ndim - 1)))
            yield tensor, np.clip(clean[tensor], *limits) + error
            forced[tensor] = real


def _suspects(
    graph: Graph, clean: dict[Tensor, Array], spoiled: dict[Tensor, Array]
) -> list[Tensor]:
    """Worst first, by a first-order estimate of the effect."""
    rng = np.random.default_rng(0)
    estimates = dict.fromkeys(spoiled, 0.0)
    for _ in range(_DIRECTIONS):
        seeds = random_seeds(graph, clean, rng)
        for tensor, grads in gradients(graph, clean, seeds):
            if tensor in spoiled:
                moves = (grads * (spoiled[tensor] - clean[tensor])).reshape(len(grads), -1)
                estimates[tensor] += float(np.square(moves.sum(axis=1)).sum())
    last = [tensor for tensor in spoiled if not estimates[tensor]][-2:]  # beyond the logits
    return [*last, *sorted(spoiled, key=lambda tensor: -estimates[tensor])]


def layer_losses(float_graph: Graph, int8_graph: Graph, batch: Batch) -> list[LayerLoss]:
    """Worst first."""
    clean = dict(trace(float_graph, batch))
    spoiled = dict(_spoiled(float_graph, int8_graph, clean))
    suspects = _suspects(float_graph, clean, spoiled)[:_MOST_LAYERS]
    effects = {t: _effect(float_graph, clean, t, spoiled[t]) for t in suspects}
    total = sum(effects.values())
    kinds = {node.output.name: node.op.kind for node in int8_graph.nodes}
    losses = [
        LayerLoss(tensor.name, kinds.get(tensor.name, "Input"), share / total)
        for tensor, share in effects.items()
        if share
    ]
    return sorted(losses, key=lambda layer: -layer.loss)
