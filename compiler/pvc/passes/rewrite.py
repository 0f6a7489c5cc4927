"""Applies rules to a graph until none fits.

A rule looks at one node, and through its inputs at the nodes before it. It returns the tensor
that takes the place of the node's output, or None.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from numpy.typing import ArrayLike

from pvc.ir import Graph, Node, Quantization, Tensor
from pvc.ir.builder import GraphBuilder
from pvc.ir.ops import Operator, Reshape

Kind = TypeVar("Kind", bound=Operator)

_MAX_SWEEPS = 100


class RewriteSite:
    """A node whose inputs are already rewritten, and the means to replace it."""

    def __init__(self, sweep: "_Sweep", node: Node) -> None:
        self._sweep = sweep
        self.node = node
        self.op, self.inputs, self.output = node.op, node.inputs, node.output

    def producer(self, tensor: Tensor) -> Node | None:
        return self._sweep.producer.get(tensor)

    def made_by(self, tensor: Tensor, kind: type[Kind]) -> tuple[Kind, Node] | None:
        """The operator and the node that write a tensor, if the operator is of this kind."""
        node = self.producer(tensor)
        return (node.op, node) if node and isinstance(node.op, kind) else None

    def is_private(self, tensor: Tensor) -> bool:
        """Whether one node alone reads a tensor."""
        return self._sweep.readers[tensor] == 1

    def constant(self, data: ArrayLike, like: Tensor | None = None) -> Tensor:
        return self._sweep.builder.constant(data, like.name if like else f"{self.node.name}/value")

    def step(
        self, op: Operator, *inputs: Tensor, quantization: Quantization | None = None
    ) -> Tensor:
        """A new node on the way to the result."""
        name = f"{self.node.name}/{op.kind.lower()}"
        return self._sweep.builder.add(op, *inputs, name=name, quantization=quantization)

    def copy(self, node: Node, *inputs: Tensor) -> Tensor:
        """An earlier node again, on other inputs."""
        return self._sweep.builder.add(
            node.op, *inputs, name=node.output.name, quantization=node.output.quantization
        )

    def emit(self, op: Operator, *inputs: Tensor) -> Tensor:
        """The new node that gives the result, with the old one's name, type and scale."""
        output = self.output
        return self._sweep.builder.add(
            op, *inputs, name=output.name, quantization=output.quantization, dtype=output.dtype
        )


Rule = Callable[[RewriteSite], Tensor | None]


class _Sweep:
    """One walk over the nodes. Rules see the nodes that it adds only from later sites."""

    def __init__(self, graph: Graph, rules: Sequence[Rule]) -> None:
        self.builder = GraphBuilder(graph.inputs)
        self.producer = self.builder.producer
        # A tensor that a rule adds on its way counts as shared until the next sweep.
        self.readers = Counter({tensor: len(nodes) for tensor, nodes in graph.consumers.items()})
        self.readers.update(graph.outputs)
        self.changed = False
        self._new: dict[Tensor, Tensor] = {}
        ends = set(graph.outputs)
        for node in graph.nodes:
            self._visit(node, rules, node.output in ends)
        self.result = self.builder.finish([self._new.get(t, t) for t in graph.outputs])

    def _visit(self, node: Node, rules: Sequence[Rule], is_output: bool) -> None:
        output = node.output
        inputs = tuple(self._new.get(tensor, tensor) for tensor in node.inputs)
        site = RewriteSite(self, node if inputs == node.inputs else replace(node, inputs=inputs))
        result = next(filter(None, (rule(site) for rule in rules)), None)
        if result and is_output and result.name != output.name:
            result = self._named(site, result)
        self.changed |= result is not None
        self._new[output] = result or self.builder.append(site.node)
        if result:
            self.readers[result] += self.readers[output]

    def _named(self, site: RewriteSite, result: Tensor) -> Tensor | None:
        """An output of the graph keeps its name, and stays a tensor of its own."""
        source = self.producer.get(result)
        if source and self.readers[result] <= 1 and result.quantization == site.output.quantization:
            return site.emit(source.op, *source.inputs)
        if isinstance(site.op, Reshape) and site.inputs[0] is result:
            return None
        return site.emit(Reshape(result.shape), result)


def rewrite_once(graph: Graph, rules: Sequence[Rule]) -> Graph:
    return _Sweep(graph, rules).result


def rewrite(graph: Graph, rules: Sequence[Rule]) -> Graph:
    for _ in range(_MAX_SWEEPS):
        sweep = _Sweep(graph, rules)
        graph = sweep.result
        if not sweep.changed:
            break
    return graph
