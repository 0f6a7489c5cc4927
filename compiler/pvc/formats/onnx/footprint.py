"""The shapes in an ONNX model, and what it costs, whether or not pvc knows its operators."""

import math
from dataclasses import dataclass
from itertools import accumulate

import onnx

from pvc.formats.limits import check_shape
from pvc.formats.onnx.parse import declared_shape, parts

_SHAPE_SIZED = 64  # a constant with more values is a weight, which inference has no use for
_KERNEL_INPUT = {"Conv": 1, "ConvInteger": 1, "QLinearConv": 3}
_MATRIX_PRODUCTS = ("Gemm", "MatMul", "MatMulInteger", "QLinearMatMul", "QGemm")


@dataclass(frozen=True)
class OnnxFootprint:
    outputs: list[list[int | None]]
    macs: int
    weight_bytes: int
    activation_bytes: int  # the most that are live at once, as float32


def footprint_of(model: onnx.ModelProto) -> OnnxFootprint:
    """Tensors whose size depends on the data are not counted."""
    graph = onnx.shape_inference.infer_shapes(_without_weights(model), data_prop=True).graph
    values = (*graph.input, *graph.value_info, *graph.output)
    shapes = {value.name: [n or 1 for n in declared_shape(value)] for value in values}
    shapes |= {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    for shape in shapes.values():
        check_shape(shape)
    tensors = (part for part in parts(model.graph) if isinstance(part, onnx.TensorProto))
    return OnnxFootprint(
        [declared_shape(value) for value in graph.output],
        sum(_macs(node, shapes) for node in graph.node),
        sum(math.prod(tensor.dims) * _width(tensor) for tensor in tensors),
        _peak(model.graph, shapes),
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


def _peak(graph: onnx.GraphProto, shapes: dict[str, list[int]]) -> int:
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
    return max(accumulate(changes))
