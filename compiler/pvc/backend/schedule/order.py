"""Orders a graph's nodes so that large tensors die early."""

from dataclasses import replace

from pvc.ir.graph import Graph, Node

_WORTH_HOISTING = 2  # times smaller than what it frees, as a node that moves can part two others


def with_early_frees(graph: Graph) -> Graph:
    """A node that shrinks a tensor follows its other readers at once, like a ResNet's shortcut."""
    ordered: dict[Node, None] = {}
    for node in graph.nodes:
        ordered[node] = None
        for tensor in node.inputs:
            waiting = [reader for reader in graph.consumers[tensor] if reader not in ordered]
            if len(waiting) != 1 or tensor.data is not None or tensor in graph.outputs:
                continue
            (last,) = waiting
            is_ready = all(other is tensor or other.data is not None for other in last.inputs)
            if is_ready and last.output.size * _WORTH_HOISTING <= tensor.size:
                ordered[last] = None
    return replace(graph, nodes=tuple(ordered))
