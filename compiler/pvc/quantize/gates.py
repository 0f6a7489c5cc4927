"""Opens hard-swish and swish layers to equalisation, where the model needs it.

No gain passes through such a function, so its narrow channels get few steps. Written as
`x * gate(x)`, with a 1x1 depthwise layer that divides the gain out before the gate, x may have any
gain. That costs two more passes over the tensor, so it is done only where rounding the function's
input would by itself harm the outputs.
"""

from collections.abc import Mapping

import numpy as np

from pvc import ops
from pvc.ir import Graph, Node, Tensor
from pvc.passes.rewrite import Site, rewrite_once
from pvc.quantize.survey import ChannelSurvey

# gate(x) = function(factor * x + offset)
_GATES: dict[type[ops.Operator], tuple[float, float, ops.Unary]] = {
    ops.HardSwish: (1 / 6, 0.5, ops.Clip(0.0, 1.0)),
    ops.Swish: (1.0, 0.0, ops.Logistic()),
}
HARMFUL = 0.04  # the outputs' error from one layer, as a share of their spread
_IMPERFECTION = 2.0  # equalised channels do not fill their range


def _can_open(graph: Graph, node: Node) -> bool:
    source = node.inputs[0]
    layer = graph.producer.get(source)
    return bool(
        type(node.op) in _GATES
        and len(source.shape) == 4
        and layer
        and isinstance(layer.op, ops.Weighted)
        and not any(tensor.quantization for tensor in (source, node.output, layer.inputs[1]))
    )


def _saving(node: Node, surveys: Mapping[Tensor, ChannelSurvey]) -> float:
    """How much less squared error the outputs would have if each channel had a step of its own."""
    assert isinstance(node.op, ops.Unary)
    saving = 0.0
    for tensor in (node.inputs[0], node.output):
        below, above = surveys[tensor].seen
        shared = min(below.max(), -node.op.useful_range[0]) + above.max()
        gaps = shared**2 - (_IMPERFECTION * (below + above)) ** 2
        saving += float(gaps @ surveys[tensor].sensitivity) / 255**2 / 12
    if DEBUG:
        print(node.name, max(saving, 0) ** 0.5)
    return saving


DEBUG = 0


def harmful_gates(graph: Graph, surveys: Mapping[Tensor, ChannelSurvey]) -> set[Tensor]:
    candidates = (node for node in graph.nodes if _can_open(graph, node))
    return {node.output for node in candidates if _saving(node, surveys) > HARMFUL**2}


def open_gates(graph: Graph, chosen: set[Tensor]) -> Graph:
    def opened(site: Site) -> Tensor | None:
        if site.output not in chosen:
            return None
        factor, offset, function = _GATES[type(site.op)]
        source = site.inputs[0]
        ones = np.ones(source.shape[3])
        constants = site.constant(factor * ones.reshape(1, 1, 1, -1)), site.constant(offset * ones)
        gate = site.step(function, site.step(ops.DepthwiseConv2D(), source, *constants))
        return site.emit(ops.Mul(), source, gate)

    return rewrite_once(graph, [opened])
