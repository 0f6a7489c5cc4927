"""Splits hard-swish and swish layers so that they can be equalised, where the model needs it.

No gain passes through such a function, so its narrow channels get few steps. Written as
`x * gate(x)`, with a 1x1 depthwise layer that divides the gain out before the gate, x may have any
gain. That costs two more passes over the tensor, so it is done only where rounding the function's
input would by itself harm the outputs.
"""

from collections.abc import Mapping

import numpy as np

from pvc.ir import Array, Graph, Node, Tensor, ops
from pvc.passes.rewrite import RewriteSite, rewrite_once
from pvc.quantize.channel_stats import ChannelStats

# gate(x) = function(factor * x + offset)
_GATES: dict[type[ops.Operator], tuple[float, float, ops.Unary]] = {
    ops.HardSwish: (1 / 6, 0.5, ops.Clip(0.0, 1.0)),
    ops.Swish: (1.0, 0.0, ops.Logistic()),
}
# One layer's error at the outputs, as a share of their spread. Between these two, it counts if it
# adds this share to the squared error of all the others.
_HARMLESS, _HARMFUL = 0.015, 0.08
_SHARE = 0.25
_IMPERFECTION = 2.0  # equalised channels do not fill their range


def _can_split(graph: Graph, node: Node) -> bool:
    source = node.inputs[0]
    layer = graph.producer.get(source)
    return bool(
        type(node.op) in _GATES
        and len(source.shape) == 4
        and layer
        and isinstance(layer.op, ops.Weighted)
        and not any(tensor.quantization for tensor in (source, node.output, layer.inputs[1]))
    )


def _noise(found: ChannelStats, widths: Array | float) -> float:
    """The outputs' relative squared error, from rounding channels to 256 steps of these widths."""
    return float(np.sum(np.square(widths / 255) / 12 * found.sensitivity))


def _equalised_noise(found: ChannelStats) -> float:
    return _noise(found, _IMPERFECTION * found.seen.sum(axis=0))


def _saving(node: Node, stats: Mapping[Tensor, ChannelStats]) -> float:
    assert isinstance(node.op, ops.Unary)
    saving = 0.0
    for found in (stats[node.inputs[0]], stats[node.output]):
        below, above = found.seen.max(axis=1)
        saving += _noise(found, min(below, -node.op.useful_range[0]) + above)
        saving -= _equalised_noise(found)
    return saving


def uneven_swishes(graph: Graph, stats: Mapping[Tensor, ChannelStats]) -> set[Tensor]:
    savings = {n.output: _saving(n, stats) for n in graph.nodes if _can_split(graph, n)}
    unavoidable = sum(map(_equalised_noise, stats.values()))
    bar = min(max(_SHARE * unavoidable, _HARMLESS**2), _HARMFUL**2)
    return {tensor for tensor, saving in savings.items() if saving > bar}


def split_swishes(graph: Graph, chosen: set[Tensor]) -> Graph:
    def split(site: RewriteSite) -> Tensor | None:
        if site.output not in chosen:
            return None
        factor, offset, function = _GATES[type(site.op)]
        source = site.inputs[0]
        ones = np.ones(source.shape[3])
        constants = site.constant(factor * ones.reshape(1, 1, 1, -1)), site.constant(offset * ones)
        gate = site.step(function, site.step(ops.DepthwiseConv2D(), source, *constants))
        return site.emit(ops.Mul(), source, gate)

    return rewrite_once(graph, [split])
