"""Moves the channels of images last, in a file that a converter from PyTorch wrote."""

from dataclasses import replace

from pvc.formats.loaded import LoadedModel
from pvc.formats.trace.input_specs import InputSpec
from pvc.formats.trace.whole_model import layout_notes
from pvc.ir import Graph, Node, Tensor, ops
from pvc.passes import simplify
from pvc.passes.layout import CHANNELS_FIRST, CHANNELS_LAST

_SMALLEST_SIDE = 16  # of an image whose shape alone shows its layout


def with_channels_last(loaded: LoadedModel) -> LoadedModel:
    """Only the order of the bytes at the model's ends changes."""
    graph = loaded.graph
    inputs = {t: _turned(t) for t in graph.inputs if _is_planar_image(graph, t)}
    if not inputs:
        return loaded
    outputs = {t: _turned(t) for t in graph.outputs if _is_made_planar(graph.producer.get(t))}
    nodes = (
        *(Node(CHANNELS_FIRST, (new,), old, old.name) for old, new in inputs.items()),
        *graph.nodes,
        *(Node(CHANNELS_LAST, (old,), new, old.name) for old, new in outputs.items()),
    )
    turned = simplify(
        Graph(
            nodes,
            tuple(inputs.get(tensor, tensor) for tensor in graph.inputs),
            tuple(outputs.get(tensor, tensor) for tensor in graph.outputs),
        )
    )
    input_axes = {i: CHANNELS_LAST.perm for i, t in enumerate(graph.inputs) if t in inputs}
    output_axes = {i: CHANNELS_LAST.perm for i, t in enumerate(graph.outputs) if t in outputs}
    notes = (*loaded.notes, *layout_notes(turned, input_axes, output_axes))
    return replace(
        loaded, graph=turned, input_axes=input_axes, output_axes=output_axes, notes=notes
    )


def _turned(tensor: Tensor) -> Tensor:
    return replace(tensor, shape=CHANNELS_LAST.output_shape(tensor))


def _is_planar_image(graph: Graph, source: Tensor) -> bool:
    """The file declares no layout, so its first layers must show it."""
    if not InputSpec(source.name, source.shape).is_planar_image:
        return False
    is_planar = source.shape[1] == 3 and min(source.shape[2:]) >= _SMALLEST_SIDE
    in_own_layout = {source}
    for node in graph.nodes:
        if in_own_layout.isdisjoint(node.inputs):
            continue
        if isinstance(node.op, ops.Convolution | ops.TransposeConv | ops.Pool | ops.Resize):
            return False
        if isinstance(node.op, ops.Transpose | ops.Reshape):
            is_planar |= _transposes(node, CHANNELS_LAST)
        elif len(node.output.shape) == 4:
            in_own_layout.add(node.output)
    return is_planar


def _is_made_planar(node: Node | None) -> bool:
    return bool(node and _transposes(node, CHANNELS_FIRST))


def _transposes(node: Node, op: ops.Transpose) -> bool:
    """With one channel, that is a reshape."""
    source = node.inputs[0]
    if not isinstance(node.op, ops.Reshape) or len(source.shape) != 4:
        return node.op == op
    channels = source.shape[1 if op == CHANNELS_LAST else 3]
    return channels == 1 and node.output.shape == op.output_shape(source)
