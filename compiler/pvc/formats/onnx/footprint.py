"""The shapes in an ONNX model, and what it costs, whether or not pvc knows its operators."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import onnx

from pvc.formats.limits import check_shape
from pvc.formats.onnx.parse import declared_shape, parts

_SHAPE_SIZED = 64  # a constant with more values is a weight, which inference has no use for
_KERNEL_INPUT = {"Conv": 1, "ConvInteger": 1, "QLinearConv": 3}
_MATRIX_PRODUCTS = ("Gemm", "MatMul", "MatMulInteger", "QLinearMatMul", "QGemm")


@dataclass(frozen=True)
class NodeFootprint:
    name: str
    operator: str
    shape: tuple[int, ...]
    macs: int
    weight_bytes: int
    activation_bytes: int  # all that are live while it runs, as float32


@dataclass(frozen=True)
class OnnxFootprint:
    outputs: list[list[int | None]]
    macs: int
    weight_bytes: int
    activation_bytes: int  # the most that are live at once, as float32
    nodes: tuple[NodeFootprint, ...]  # those that depend on an input


def footprint_of(model: onnx.ModelProto) -> OnnxFootprint:
    """Tensors whose size depends on the data are not counted."""
    graph = onnx.shape_inference.infer_shapes(_without_weights(model), data_prop=True).graph
    values = (*graph.input, *graph.value_info, *graph.output)
    shapes = {value.name: [n or 1 for n in declared_shape(value)] for value in values}
    shapes |= {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    for shape in shapes.values():
        check_shape(shape)
    tensors = (part for part in parts(model.graph) if isinstance(part, onnx.TensorProto))
    live = _live_bytes(model.graph, shapes)
    return OnnxFootprint(
        [declared_shape(value) for value in graph.output],
        sum(_macs(node, shapes) for node in graph.node),
        sum(math.prod(tensor.dims) * _width(tensor) for tensor in tensors),
        max(live),
        tuple(_nodes(model.graph, shapes, live)),
    )


def _nodes(
    graph: onnx.GraphProto, shapes: dict[str, list[int]], live: list[int]
) -> Iterator[NodeFootprint]:
    """A constant's bytes count for the first node that applies it to computed values."""
    weights = {t.name: math.prod(t.dims) * _width(t) for t in graph.initializer}
    computed = {value.name for value in graph.input} - weights.keys()
    for node, activations in zip(graph.node, live, strict=False):
        own = sum(weights.pop(name, 0) for name in node.input)
        own += sum(len(attribute.t.raw_data) for attribute in node.attribute)
        made = next(iter(node.output), "")
        if computed.isdisjoint(node.input):
            weights[made] = own
            continue
        computed.update(node.output)
        shape = tuple(shapes.get(made, ()))
        yield NodeFootprint(
            node.name or made, node.op_type, shape, _macs(node, shapes), own, activations
        )


def _width(tensor: onnx.TensorProto) -> int:
    return int(onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize)


def _without_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """Inference copies its model twice, so the weights become inputs."""
    graph = model.graph
    small = [t for t in graph.initializer if math.prod(t.dims) <= _SHAPE_SIZED]
    weights = [
        onnx.helper.make_tensor_value_info(t.name, t.data_type, t.dims)
        for t in graph.initializer
        if math.prod(t.dims) > _SHAPE_SIZED
    ]
    light = onnx.helper.make_graph(graph.node, "", [*graph.input, *weights], graph.output, small)
    return onnx.helper.make_model(
        light, opset_imports=model.opset_import, ir_version=model.ir_version
    )


def _macs(node: onnx.NodeProto, shapes: dict[str, list[int]]) -> int:
    inputs = [shapes.get(name) or [0] for name in node.input]
    made = math.prod(shapes.get(node.output[0], [0])) if node.output else 0
    if node.op_type in _KERNEL_INPUT:
        return made * math.prod(inputs[_KERNEL_INPUT[node.op_type]][1:])
    if node.op_type == "ConvTranspose":
        return math.prod(inputs[0]) * math.prod(inputs[1][1:])
    return made * inputs[0][-1] if node.op_type in _MATRIX_PRODUCTS else 0


def _live_bytes(graph: onnx.GraphProto, shapes: dict[str, list[int]]) -> list[int]:
    born = {value.name: 0 for value in graph.input}
    last = dict(born)
    for step, node in enumerate(graph.node):
        if computed := [name for name in node.input if name in born]:
            born |= dict.fromkeys(node.output, step)
            last |= dict.fromkeys([*computed, *node.output], step)
    last |= {value.name: len(graph.node) for value in graph.output}
    changes = [0] * (len(graph.node) + 2)
    for name, step in born.items():
        size = 4 * math.prod(shapes.get(name, [0]))
        changes[step] += size
        changes[last[name] + 1] -= size
    return list(accumulate(changes))
