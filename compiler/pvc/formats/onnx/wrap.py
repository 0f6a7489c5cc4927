"""Gives an ONNX model fixed input sizes and NHWC ends, and leaves its own nodes as they are."""

from collections.abc import Mapping, Sequence

import onnx
from onnx import helper

from pvc.formats.loaded import Axes
from pvc.formats.onnx.parse import model_inputs, parts
from pvc.formats.trace.strided_view import inverse


def declare(value: onnx.ValueInfoProto, shape: Sequence[int | None]) -> None:
    kind = value.type.tensor_type.elem_type
    value.type.CopyFrom(helper.make_tensor_type_proto(kind, shape))


def wrap(
    model: onnx.ModelProto,
    shapes: Sequence[Sequence[int | None]],
    input_axes: Mapping[int, Axes],
    output_axes: Mapping[int, Axes],
) -> None:
    """Change `model` in place. `shapes` are the inputs', in the file's layout."""
    graph, inputs = model.graph, model_inputs(model)
    if model.ir_version < 4 or len(inputs) < len(graph.input):
        # A weight that is listed as an input may be overridden, so runtimes cannot fold it.
        model.ir_version = max(model.ir_version, 4)
        graph.ClearField("input")
        graph.input.extend(inputs)
    graph.ClearField("value_info")
    _fix_batch(graph)
    for value, shape in zip(graph.input, shapes, strict=True):
        declare(value, shape)
    moved = [graph.input[i].name for i in input_axes] + [graph.output[i].name for i in output_axes]
    inner = _rename(model, moved)
    for index, axes in input_axes.items():
        name = graph.input[index].name
        declare(graph.input[index], [shapes[index][axis] for axis in axes])
        graph.node.insert(
            0, helper.make_node("Transpose", [name], [inner[name]], perm=inverse(axes))
        )
    for index, axes in output_axes.items():
        value = graph.output[index]
        graph.node.append(
            helper.make_node("Transpose", [inner[value.name]], [value.name], perm=axes)
        )
        declare(value, [None] * len(axes))


def _fix_batch(graph: onnx.GraphProto) -> None:
    """An output's size that is named like an input's batch is 1."""
    first = (dim for value in graph.input for dim in value.type.tensor_type.shape.dim[:1])
    batches = {dim.dim_param for dim in first} - {""}
    for value in graph.output:
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param in batches:
                dim.dim_value = 1


def _rename(model: onnx.ModelProto, names: Sequence[str]) -> dict[str, str]:
    """Free these names for the new ends."""
    nodes = [part for part in parts(model.graph) if isinstance(part, onnx.NodeProto)]
    taken = {name for node in nodes for name in (*node.input, *node.output)}
    suffix = "/channels_first"
    while any(name + suffix in taken for name in names):
        suffix += "_"
    inner = {name: name + suffix for name in names}
    for node in nodes:
        for side in (node.input, node.output):
            side[:] = [inner.get(name, name) for name in side]
    return inner
