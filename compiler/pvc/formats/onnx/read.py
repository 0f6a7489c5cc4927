"""Reads an ONNX model, in float, QDQ or QLinear form."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from pvc.formats.loaded import InputSize, LoadedModel
from pvc.formats.onnx import numeric, quantized, shaping, spatial
from pvc.formats.onnx.call import Call, array_of, attributes_of, dtype_of
from pvc.formats.onnx.metadata import read_metadata
from pvc.formats.onnx.parse import declared_shape, model_inputs, parse_onnx
from pvc.formats.onnx.quantized import QuantizedValue, Stored
from pvc.formats.trace.input_specs import InputSpec
from pvc.formats.trace.strided_view import StridedView
from pvc.formats.trace.tracer import Tracer, Value
from pvc.formats.trace.whole_model import trace_model
from pvc.formats.unsupported import refuse_unsupported
from pvc.formats.validate import in_order, named
from pvc.ir.ops.base import require

CONVERTERS = {
    **numeric.CONVERTERS,
    **shaping.CONVERTERS,
    **shaping.ON_CONSTANTS,
    **spatial.CONVERTERS,
    **quantized.CONVERTERS,
}
OPSETS = range(7, 30)
_PICKING = {*shaping.MOVEMENTS, "MaxPool", "Pad", "Resize", "DepthToSpace", "SpaceToDepth"}
_EXACT_IN_FLOAT = ("Cast", "CastLike", "Concat", "Clip", "Relu", "Max", "Min")
_WAY_ROUND = "A target with an operating system can run it as it is, with --runtime onnx."


def read_onnx(path: Path, size: InputSize | None = None) -> LoadedModel:
    return import_onnx(parse_onnx(path), size)


def input_specs(model: onnx.ModelProto) -> list[InputSpec]:
    return [InputSpec(value.name, declared_shape(value)) for value in model_inputs(model)]


def import_onnx(model: onnx.ModelProto, size: InputSize | None) -> LoadedModel:
    opset = max((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), default=0)
    require(
        opset in OPSETS,
        f"it has opset {opset}, and pvc reads {OPSETS[0]} to {OPSETS[-1]}. Export it with opset 18",
    )
    nodes = _needed(model.graph)
    refuse_unsupported(_unsupported(model, nodes), _WAY_ROUND)
    specs = input_specs(model)
    types = [_dtype(value) for value in model_inputs(model)]
    batch = next((spec.shape[0] or 1 for spec in specs if len(spec.shape) == 4), 1)
    weights = {tensor.name: array_of(tensor) for tensor in model.graph.initializer}
    read = {value.name for value in model.graph.output}
    read |= {name for node in nodes for name in node.input if name}

    def body(t: Tracer, inputs: list[Value]) -> list[tuple[str, Value]]:
        values: dict[str, Any] = dict(weights)
        for spec, dtype, x in zip(specs, types, inputs, strict=True):
            values[spec.name] = quantized.rounded(t, x, 1, 0, dtype) if dtype.itemsize == 1 else x
        for node in nodes:
            with t.at(_name(node), _kind(node)):
                operands = [named(values, name, "tensor") if name else None for name in node.input]
                call = Call(operands, attributes_of(node), opset, len(node.output), batch)
                made = _run(t, _kind(node), call)
                require(read.isdisjoint(node.output[len(made) :]), "pvc has its first output only")
                values.update(zip(node.output, made, strict=False))
        results = [
            (value.name, named(values, value.name, "tensor")) for value in model.graph.output
        ]
        return [(name, x.real if isinstance(x, QuantizedValue) else x) for name, x in results]

    loaded = trace_model("onnx", specs, size, body)
    if batch > 1:
        # An output without a row for each image mixes them, as a mean over a clip's frames does.
        rows = {size for value in model.graph.output for size in declared_shape(value)[:1]}
        require(
            rows <= {batch, None} and all(t.shape[:1] == (1,) for t in loaded.graph.outputs),
            f"it works on a batch of {batch} images. Export it with a batch of 1",
        )
    preprocessing, labels = read_metadata(model)
    return replace(loaded, preprocessing={**loaded.preprocessing, **preprocessing}, labels=labels)


def _run(t: Tracer, kind: str, call: Call) -> list[Stored]:
    operands: list[Any] = list(call.inputs) or [None]
    cast = dtype_of(call.attributes["to"]) if kind == "Cast" else None
    if cast is not None and isinstance(operands[0], QuantizedValue) and operands[0].dtype == cast:
        return operands  # PyTorch casts each quantised tensor to the type that it has
    steps = operands[0] if kind in _PICKING and isinstance(operands[0], QuantizedValue) else None
    if steps:
        operands[0] = steps.real
        if kind == "Pad":
            fill = (call.number("value", 2, 0) - steps.zero_point) * steps.scale
            operands[2:3] = [np.array(fill)]
    if kind not in quantized.CONVERTERS and any(isinstance(x, QuantizedValue) for x in operands):
        require(kind in _EXACT_IN_FLOAT, "it computes in integers. Cast them to float first")
        operands = [x.as_numbers(t) if isinstance(x, QuantizedValue) else x for x in operands]
    results = CONVERTERS[kind](t, replace(call, inputs=operands))
    results = results if isinstance(results, list) else [results]
    return [replace(steps, real=x) if steps and isinstance(x, StridedView) else x for x in results]


def _kind(node: onnx.NodeProto) -> str:
    return str(node.op_type) if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def _name(node: onnx.NodeProto) -> str:
    return str(node.name or next(iter(node.output), ""))


def _dtype(value: onnx.ValueInfoProto) -> np.dtype[Any]:
    dtype = dtype_of(value.type.tensor_type.elem_type)
    require(
        dtype.name in ("float32", "float16", "float64", "bfloat16", "uint8", "int8"),
        f"the input {value.name!r} is {dtype.name}, and pvc takes floats and bytes. {_WAY_ROUND}",
    )
    return dtype


def _needed(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The nodes that the outputs depend on, each after those that it reads."""
    makers = {name: index for index, node in enumerate(graph.node) for name in node.output if name}
    reads: dict[int, list[int]] = {}
    waiting = [makers[value.name] for value in graph.output if value.name in makers]
    while waiting:
        if (index := waiting.pop()) not in reads:
            reads[index] = [makers[name] for name in graph.node[index].input if name in makers]
            waiting += reads[index]
    is_sorted = all(maker < index for index, found in reads.items() for maker in found)
    order = sorted(reads) if is_sorted else in_order(reads)
    return [graph.node[index] for index in order]


def _unsupported(model: onnx.ModelProto, nodes: list[onnx.NodeProto]) -> Iterator[tuple[str, str]]:
    computed = {value.name for value in model_inputs(model)}
    for node in nodes:
        kind = _kind(node)
        is_computed = kind not in ("Shape", "Size") and not computed.isdisjoint(node.input)
        if kind not in CONVERTERS or (is_computed and kind in shaping.ON_CONSTANTS):
            yield kind, _name(node)
        elif is_computed:
            computed.update(node.output)
