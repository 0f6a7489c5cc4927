"""`--stop-at`: a model up to one of its layers, to compare that layer on a board with the desk."""

from dataclasses import replace

from pvc.common.units import short_name
from pvc.errors import Refusal
from pvc.formats import LoadedModel
from pvc.ir.builder import GraphBuilder
from pvc.ir.graph import Graph, Node


def _named(graph: Graph, layer: str) -> Node:
    """A number is a position first, since exporters also use numbers as names."""
    numbered = {str(number): node for number, node in enumerate(graph.nodes)}
    named = [node for node in graph.nodes if layer in (node.name, short_name(node.name))]
    if layer in numbered:
        return numbered[layer]
    if len(named) != 1:
        raise Refusal(
            f"--stop-at: {len(named) or 'no'} layers are named {layer!r}; give a number from 0 "
            f"to {len(graph.nodes) - 1}, as `pvc inspect` lists them"
        )
    return named[0]


def truncated(loaded: LoadedModel, layer: str) -> LoadedModel:
    last, builder = _named(loaded.graph, layer), GraphBuilder()
    for node in loaded.graph.nodes:
        builder.append(node)
    graph = replace(builder.finish([last.output]), inputs=loaded.graph.inputs)
    note = f"The model stops at the layer {short_name(last.name)!r}."
    return replace(loaded, graph=graph, labels=(), output_axes={}, notes=(*loaded.notes, note))
