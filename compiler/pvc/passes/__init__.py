"""Rewrites from graph to graph."""

from pvc.ir import Graph
from pvc.passes import attention, exact, fold, layout, legalize, recognize
from pvc.passes.rewrite import rewrite, rewrite_once

__all__ = ["optimize", "simplify"]


def simplify(graph: Graph) -> Graph:
    """Fewer nodes and the same outputs, to the last bit, for an int8 graph or a float one."""
    return rewrite(graph, [*exact.RULES, *layout.RULES])


def optimize(graph: Graph) -> Graph:
    """A float graph's function, in the fewest layers that TFLite Micro can run in int8."""
    graph = rewrite(simplify(graph), [*recognize.RULES, *legalize.RULES])
    graph = rewrite(graph, [*exact.RULES, *fold.RULES])
    graph = rewrite(graph, fold.LAST_RESORTS)
    return rewrite_once(graph, [*fold.ONCE, *attention.ONCE])
