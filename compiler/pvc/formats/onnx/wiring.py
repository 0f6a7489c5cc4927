"""An ONNX graph's wiring, and its post-processing as steps."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from pvc.formats.cuts import FileLayer, Wiring
from pvc.formats.onnx.call import plain_attributes
from pvc.formats.onnx.parse import model_inputs, parts
from pvc.formats.trace.tracer import integer
from pvc.formats.validate import Integer, checked, in_order, parsed_by
from pvc.ir import Array, compose, tail


def kind_of(node: onnx.NodeProto) -> str:
    return str(node.op_type) if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def name_of(node: onnx.NodeProto) -> str:
    return str(node.name or next(iter(node.output), ""))


def _reads(node: onnx.NodeProto) -> tuple[str, ...]:
    """With what its branches read of the graph around them."""
    branches = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
    inner = [part for g in branches for part in parts(g) if isinstance(part, onnx.NodeProto)]
    names = [name for each in (node, *inner) for name in each.input]
    return tuple(filter(None, (*names, *(value.name for g in branches for value in g.output))))


def wiring_of(model: onnx.ModelProto) -> Wiring[str]:
    """Of the nodes that the outputs depend on."""
    layers = [
        FileLayer(n, kind_of(node), name_of(node), _reads(node), tuple(filter(None, node.output)))
        for n, node in enumerate(model.graph.node)
    ]
    outputs = tuple(value.name for value in model.graph.output)
    makers = {name: layer.index for layer in layers for name in layer.outputs}
    reads: dict[int, list[int]] = {}
    waiting = [makers[name] for name in outputs if name in makers]
    while waiting:
        if (index := waiting.pop()) not in reads:
            reads[index] = [makers[name] for name in layers[index].inputs if name in makers]
            waiting += reads[index]
    is_sorted = all(maker < index for index, found in reads.items() for maker in found)
    order = sorted(reads) if is_sorted else in_order(reads)
    inputs = tuple(value.name for value in model_inputs(model))
    return Wiring(tuple(layers[index] for index in order), inputs, outputs)


def declarations(model: onnx.ModelProto, names: Sequence[str]) -> list[onnx.ValueInfoProto]:
    """The types and shapes of some tensors, which are inferred where they are no inputs."""
    found = {value.name: value for value in model_inputs(model)}
    if not found.keys() >= set(names):
        with parsed_by("onnx", problem="ONNX cannot work out the shapes inside this model"):
            inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph.value_info
        found = {value.name: value for value in inferred} | found
    return [
        found.get(name) or onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
        for name in names
    ]


def steps_of(
    graph: onnx.GraphProto, part: Wiring[str], values: Mapping[str, Any]
) -> Iterator[tail.Step]:
    """`values` has the tensors that the tail reads."""
    made = {name for layer in part.tail for name in layer.outputs}

    def operand(name: str) -> int | str | Array | None:
        if name in part.outputs:
            return part.outputs.index(name)
        value = values.get(name)
        is_constant = isinstance(value, np.ndarray | np.generic)
        return name if name in made else np.asarray(value) if is_constant else None

    for layer in part.tail:
        node, kind = graph.node[layer.index], layer.post_processing or layer.kind
        inputs, options = tuple(map(operand, node.input)), plain_attributes(node)
        if kind == tail.ARG_MAX and isinstance(inputs[0], int):
            source = values[node.input[0]]
            axis = checked(options.get("axis", 0), Integer, "axis")
            options["axis"] = compose.axis_of(axis, getattr(source, "real", source).ndim)
        if kind == tail.TOP_K and inputs[1:] and isinstance(inputs[1], np.ndarray):
            options["k"] = integer(inputs[1], "count")
        yield tail.Step(kind, layer.name, inputs, layer.outputs, options)
