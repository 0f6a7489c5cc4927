"""Computes a tensor twice, where a gate would otherwise hold all of it in RAM.

Squeeze-and-excitation reduces a whole tensor before it scales the first row. Made once for the
reduction and once more for the rest, the tensor can be streamed both times.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from pvc.ir import ops
from pvc.ir.graph import Graph, Node, Tensor

_LONGEST_CHAIN = 12
_MOST_EXTRA_MACS = 0.7  # of the model's, so that the smallest plan is still a fast one
_MOST_VARIANTS = 3
_WORTHWHILE = 4  # a tensor this many times smaller than the largest is not at the peak


@dataclass(frozen=True)
class _Repeat:
    gated: Tensor
    chain: list[Node]  # from a tensor that is cheap to keep, to `gated`

    @property
    def macs(self) -> int:
        return sum(node.op.macs(node) for node in self.chain)

    @property
    def flash(self) -> int:
        return sum(t.nbytes for node in self.chain for t in node.inputs if t.data is not None)


def recomputing(graph: Graph) -> Iterator[tuple[Graph, int]]:
    """Graphs that repeat more and more of the largest gated tensors, each with its extra flash."""
    order = {node.output: index for index, node in enumerate(graph.nodes)}
    repeats = list(filter(None, (_repeat(graph, tensor, order) for tensor in order)))
    sizes = sorted({repeat.gated.size for repeat in repeats}, reverse=True)
    allowed = _MOST_EXTRA_MACS * sum(node.op.macs(node) for node in graph.nodes)
    for size in sizes[:_MOST_VARIANTS]:
        chosen = [repeat for repeat in repeats if repeat.gated.size >= size]
        if size * _WORTHWHILE < sizes[0] or sum(repeat.macs for repeat in chosen) > allowed:
            return
        yield _with_repeats(graph, chosen), sum(repeat.flash for repeat in chosen)


def _reads_all_first(node: Node) -> bool:
    source = node.inputs[0].shape
    if isinstance(node.op, ops.Pool):
        return source[1] > node.output.shape[1] == 1
    return isinstance(node.op, ops.Reduction) and len(source) > 2 and 1 in node.op.axes


def _repeat(graph: Graph, gated: Tensor, order: dict[Tensor, int]) -> _Repeat | None:
    readers = graph.consumers[gated]
    if gated in graph.outputs or sum(map(_reads_all_first, readers)) != 1 or len(readers) == 1:
        return None
    chain: list[Node] = []
    sources, best, least = {gated}, None, gated.size // 2 + 1
    while len(chain) < _LONGEST_CHAIN:
        node = graph.producer.get(max(sources, key=lambda tensor: order.get(tensor, -1)))
        if node is None or _reads_all_first(node):
            break
        chain.insert(0, node)
        sources = sources - {node.output} | {t for t in node.inputs if t.data is None}
        kept = sum(
            tensor.size
            for tensor in sources
            if order[graph.consumers[tensor][-1].output] <= order[gated]
        )
        if kept < least:
            best, least = _Repeat(gated, list(chain)), kept
    return best


def _with_repeats(graph: Graph, repeats: list[_Repeat]) -> Graph:
    """The reduction keeps the first copy. The second is made just before its first reader."""
    waiting, second = {repeat.gated: repeat for repeat in repeats}, dict[Tensor, Tensor]()
    nodes: list[Node] = []

    def add(node: Node, copies: dict[Tensor, Tensor]) -> None:
        for tensor in node.inputs:
            if tensor in waiting and tensor not in copies:
                own: dict[Tensor, Tensor] = {}
                for step in waiting.pop(tensor).chain:
                    own[step.output] = replace(step.output)
                    add(replace(step, output=own[step.output], name=f"{step.name} again"), own)
                second[tensor] = own[tensor]
        inputs = tuple(copies.get(t) or second.get(t, t) for t in node.inputs)
        nodes.append(replace(node, inputs=inputs))

    for node in graph.nodes:
        if _reads_all_first(node):
            nodes.append(node)
        else:
            add(node, {})
    return replace(graph, nodes=tuple(nodes))
