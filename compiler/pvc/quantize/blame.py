"""Which layers lose most to quantisation.

A layer's own error is what int8 gives less what float gives for the same int8 inputs. That error
alone is added to the float model, and its effect is measured at the outputs.
"""

from collections import ChainMap
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pvc.ir import Array, Graph, Tensor
from pvc.ir.quantization import to_real, to_tensor
from pvc.ir.run import run_node, trace
from pvc.quantize.samples import Batch

_MOST_LAYERS = 40  # each costs a run of the model, so only the noisiest are followed
_VALUES = 1 << 22
_MOST_SAMPLES = 32


@dataclass(frozen=True)
class LayerLoss:
    name: str
    kind: str
    loss: float  # its share of the outputs' squared error, in 0..1

    def __str__(self) -> str:
        return f"{self.kind} {self.name!r}, with {self.loss:.0%} of the error"


class _Error(NamedTuple):
    rounding: Array
    limits: Array

    def on(self, values: Array) -> Array:
        return np.asarray(np.clip(values, *self.limits) + self.rounding)


def affordable_samples(graph: Graph) -> int:
    values = sum(tensor.size for tensor in (*graph.inputs, *graph.producer))
    return min(max(_VALUES // values, 1), _MOST_SAMPLES)


def _own_errors(float_graph: Graph, int8_graph: Graph, batch: Batch) -> dict[Tensor, _Error]:
    integers = trace(int8_graph, list(map(to_tensor, batch, int8_graph.inputs)))
    by_name = {(tensor.name, tensor.shape): (values, tensor) for tensor, values in integers}
    forced = dict(zip(float_graph.inputs, batch, strict=True))
    errors = {}
    for tensor in (*float_graph.inputs, *float_graph.producer):
        if tensor not in forced:
            forced[tensor] = run_node(float_graph.producer[tensor], forced)
        if match := by_name.get((tensor.name, tensor.shape)):
            real = to_real(*match)
            limits = to_real(np.array([-128, 127]), match[1])
            errors[tensor] = _Error(real - np.clip(forced[tensor], *limits), limits)
            forced[tensor] = real
    return errors


def _noise(error: Array, values: Array) -> float:
    """Channel by channel, as a narrow channel may matter as much as a wide one."""
    axes = tuple(range(values.ndim - 1))
    noise = np.square(error).mean(axis=axes)
    return float(np.mean(noise / (values.var(axis=axes) + noise + 1e-30)))


def _effect(graph: Graph, clean: dict[Tensor, Array], tensor: Tensor, error: _Error) -> float:
    changed = {tensor: error.on(clean[tensor])}
    values = ChainMap(changed, clean)
    for node in graph.nodes:
        if not changed.keys().isdisjoint(node.inputs):
            changed[node.output] = run_node(node, values)
    return sum(
        float(
            np.square(values[output] - clean[output]).mean()
            / (np.square(clean[output]).mean() + 1e-30)
        )
        for output in graph.outputs
    )


def layer_losses(float_graph: Graph, int8_graph: Graph, batch: Batch) -> list[LayerLoss]:
    """Worst first."""
    errors = _own_errors(float_graph, int8_graph, batch)
    clean = dict(trace(float_graph, batch))
    noise = {t: _noise(error.on(clean[t]) - clean[t], clean[t]) for t, error in errors.items()}
    noisy = sorted(noise, key=lambda tensor: -noise[tensor])
    effects = {
        t: np.nan_to_num(_effect(float_graph, clean, t, errors[t]), nan=1, posinf=1)
        for t in noisy[:_MOST_LAYERS]
    }
    total = sum(effects.values())
    kinds = {node.output.name: node.op.kind for node in int8_graph.nodes}
    losses = [
        LayerLoss(tensor.name, kinds.get(tensor.name, "Input"), float(effect / total))
        for tensor, effect in effects.items()
        if effect
    ]
    return sorted(losses, key=lambda layer: -layer.loss)
