"""Finds activation functions that an exporter spelled out, whichever way it spelled them.

A stretch of elementwise nodes with one source is run on probe values, and compared with each
function that is a single operator.
"""

import numpy as np

from pvc.ir import Array, Node, Tensor, ops
from pvc.passes.rewrite import RewriteSite, Rule

_MAX_DEPTH = 8
_PROBES = np.concatenate([[-1.0, 0.0], np.linspace(-8, 8, 157), [-1e6, -1e3, -30, 30, 1e3, 1e6]])
_KNOWN = (
    *(ops.Relu(), ops.Relu6(), ops.Abs(), ops.Elu(), ops.Logistic(), ops.Tanh()),
    *(ops.HardSwish(), ops.HardSigmoid(), ops.HardSigmoid(alpha=0.2)),
    *(ops.Swish(), ops.Gelu(), ops.Gelu(approximate=True), ops.Mish(), ops.Softplus()),
)


def _is_elementwise(node: Node) -> bool:
    return isinstance(node.op, ops.Unary | ops.Binary) and all(
        tensor.size == 1 if tensor.data is not None else tensor.shape == node.output.shape
        for tensor in node.inputs
    )


def _stretch(site: RewriteSite) -> dict[Tensor, Node | None]:
    """The tensors that the site's node depends on, nearest first, each with its node."""
    found: dict[Tensor, Node | None] = {site.output: site.node}
    level = [site.node]
    for _ in range(_MAX_DEPTH):
        sources = [t for node in level for t in node.inputs if t.data is None and t not in found]
        for tensor in sources:
            node = site.producer(tensor)
            found[tensor] = (
                node if node and _is_elementwise(node) and not tensor.quantization else None
            )
        level = [node for tensor in dict.fromkeys(sources) if (node := found[tensor])]
    return found


def _probe(tensor: Tensor, nodes: dict[Tensor, Node | None], known: dict[Tensor, Array]) -> Array:
    """Raises KeyError if the tensor depends on more than the known ones."""
    if tensor.data is not None:
        return tensor.data.reshape(1).astype(np.float64)
    if tensor not in known:
        node = nodes[tensor]
        if node is None:
            raise KeyError(tensor)
        assert isinstance(node.op, ops.Unary | ops.Binary)
        known[tensor] = node.op.function(*(_probe(t, nodes, known) for t in node.inputs))
    return known[tensor]


def _named(values: Array) -> ops.Unary | None:
    candidates: list[ops.Unary] = list(_KNOWN)
    if 0 < -values[0] < 1:
        candidates.append(ops.LeakyRelu(float(np.float32(-values[0]))))
    # Exporters write 1/6 with as few as four digits.
    overflowed = np.isinf(values) & (np.abs(_PROBES) > 100)
    for op in candidates:
        wanted = op.function(_PROBES)
        # A floor just above zero guards a division, and is no ReLU.
        keeps_zero = bool(wanted[1]) == bool(values[1])
        if keeps_zero and (np.isclose(values, wanted, 3e-4, 1e-5) | overflowed).all():
            return op
    return None


def _spelled_out(site: RewriteSite) -> Tensor | None:
    if not _is_elementwise(site.node) or isinstance(site.op, ops.Requantize):
        return None
    nodes = _stretch(site)
    for source in reversed(list(nodes)[1:]):
        try:
            with np.errstate(all="ignore"):
                op = _named(_probe(site.output, nodes, {source: _PROBES}))
        except KeyError:
            continue
        if op and (type(op) is not type(site.op) or site.inputs[0] is not source):
            return site.emit(op, source)
    return None


RULES: list[Rule] = [_spelled_out]
