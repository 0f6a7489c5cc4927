"""Rewrites from graph to graph."""

from pvc.ir import Graph
from pvc.passes import exact
from pvc.passes.rewrite import rewrite

__all__ = ["simplify"]


def simplify(graph: Graph) -> Graph:
    """Fewer nodes and the same outputs, to the last bit, for an int8 graph or a float one."""
    return rewrite(graph, exact.RULES)
