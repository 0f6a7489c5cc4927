"""`--stop-at`: a model up to one of its layers, to compare that layer on a board with the desk."""

from dataclasses import replace

from pvc.common.units import short_name
from pvc.errors import Refusal
from pvc.formats.loaded import LoadedModel
from pvc.ir.builder import GraphBuilder
from pvc.ir.graph import Graph, Node


def _named(graph: Graph, layer: str) -> Node | None:
    """A number is a position first, since exporters also use numbers as names."""
    numbered = {str(number): node for number, node in enumerate(graph.nodes)}
    named = [node for node in graph.nodes if layer in (node.name, short_name(node.name))]
    return numbered.get(layer) or (named[0] if len(named) == 1 else None)


def truncated(loaded: LoadedModel, layer: str) -> LoadedModel | None:
    """None if `pvc inspect` does not list exactly one such layer."""
    last, builder = _named(loaded.graph, layer), GraphBuilder()
    if last is None:
        return None
    for node in loaded.graph.nodes:
        builder.append(node)
    graph = replace(builder.finish([last.output]), inputs=loaded.graph.inputs)
    notes = (*loaded.notes, f"The model stops at the layer {short_name(last.name)!r}.")
    return replace(loaded, graph=graph, output_axes={}, notes=notes, tail=())


def with_positions(refusal: Refusal, loaded: LoadedModel) -> Refusal:
    last = len(loaded.graph.nodes) - 1
    return Refusal(f"{refusal}\n  Or give a number from 0 to {last}, as `pvc inspect` lists them.")
