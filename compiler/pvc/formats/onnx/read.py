"""Reads an ONNX model, in float, QDQ or QLinear form."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from pvc.errors import Refusal
from pvc.formats.cuts import WHOLE, Cuts, Wiring
from pvc.formats.loaded import InputSize, LoadedModel
from pvc.formats.onnx import numeric, quantized, shaping, spatial
from pvc.formats.onnx.call import Call, array_of, attributes_of, dtype_of
from pvc.formats.onnx.metadata import read_metadata
from pvc.formats.onnx.parse import declared_shape, model_inputs, parse_onnx
from pvc.formats.onnx.quantized import QuantizedValue, Stored
from pvc.formats.onnx.wiring import declarations, kind_of, name_of, steps_of, wiring_of
from pvc.formats.trace.input_specs import InputSpec
from pvc.formats.trace.strided_view import StridedView
from pvc.formats.trace.tracer import Tracer, Value, scalar
from pvc.formats.trace.whole_model import trace_model
from pvc.formats.unsupported import reason_for, refuse_unsupported
from pvc.formats.validate import named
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


def read_onnx(path: Path, size: InputSize | None, cuts: Cuts) -> LoadedModel:
    return import_onnx(parse_onnx(path), size, cuts)


def input_specs(model: onnx.ModelProto) -> list[InputSpec]:
    return [InputSpec(value.name, declared_shape(value)) for value in model_inputs(model)]


def import_onnx(model: onnx.ModelProto, size: InputSize | None, cuts: Cuts = WHOLE) -> LoadedModel:
    whole = wiring_of(model)
    part = whole.cut(cuts)
    with part.advising(whole):
        loaded = _import_part(model, whole, part, size)
    return part.annotated(loaded, read_metadata(model), cuts)


def _import_part(
    model: onnx.ModelProto, whole: Wiring[str], part: Wiring[str], size: InputSize | None
) -> LoadedModel:
    opset = max((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), default=0)
    require(
        opset in OPSETS,
        f"it has opset {opset}, and pvc reads {OPSETS[0]} to {OPSETS[-1]}. Export it with opset 18",
    )
    refuse_unsupported(_unsupported(model.graph, part), _WAY_ROUND)
    declared = declarations(model, part.inputs)
    specs = [InputSpec(value.name, declared_shape(value)) for value in declared]
    for spec in specs if part.inputs != whole.inputs else ():
        require(spec.shape, f"the file does not tell the shape of {spec.name!r}")
    types = [_dtype(value) for value in declared]
    batch = next((spec.shape[0] or 1 for spec in specs if len(spec.shape) == 4), 1)
    weights = {tensor.name: array_of(tensor) for tensor in model.graph.initializer}
    read = {*part.outputs, *(name for layer in part.layers for name in layer.inputs)}
    built = {*part.layers, *part.tail}
    for_tail = whole.leading_to(name for layer in part.tail for name in layer.inputs)
    values: dict[str, Any] = {}

    def run(t: Tracer, node: onnx.NodeProto) -> None:
        with t.at(name_of(node), kind_of(node)):
            operands = [named(values, name, "tensor") if name else None for name in node.input]
            call = Call(operands, attributes_of(node), opset, len(node.output), batch)
            made = branch(t, call) if kind_of(node) == "If" else _run(t, kind_of(node), call)
            require(read.isdisjoint(node.output[len(made) :]), "pvc has its first output only")
            values.update(zip(node.output, made, strict=False))

    def branch(t: Tracer, call: Call) -> list[Stored]:
        taken = call.attributes["then_branch" if scalar(call[0], "condition") else "else_branch"]
        values.update((tensor.name, array_of(tensor)) for tensor in taken.initializer)
        for node in taken.node:
            run(t, node)
        return [named(values, value.name, "tensor") for value in taken.output]

    def body(t: Tracer, inputs: list[Value]) -> list[tuple[str, Value]]:
        values.update(weights)
        for spec, dtype, x in zip(specs, types, inputs, strict=True):
            values[spec.name] = quantized.rounded(t, x, 1, 0, dtype) if dtype.itemsize == 1 else x
        for layer in part.layers:
            run(t, model.graph.node[layer.index])
        for layer in (layer for layer in for_tail if layer not in built):
            with suppress(Refusal):  # a decoder that needs this constant will miss it
                run(t, model.graph.node[layer.index])
        results = [(name, named(values, name, "tensor")) for name in part.outputs]
        return [(name, x.real if isinstance(x, QuantizedValue) else x) for name, x in results]

    loaded = trace_model("onnx", specs, size, body)
    if batch > 1:
        # An output without a row for each image mixes them, as a mean over a clip's frames does.
        ends = (value for value in model.graph.output if value.name in part.outputs)
        rows = {size for value in ends for size in declared_shape(value)[:1]}
        require(
            rows <= {batch, None} and all(t.shape[:1] == (1,) for t in loaded.graph.outputs),
            f"it works on a batch of {batch} images. Export it with a batch of 1",
        )
    return loaded.with_tail(steps_of(model.graph, part, values))


def _run(t: Tracer, kind: str, call: Call) -> list[Stored]:
    require(kind in CONVERTERS, reason_for(kind))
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


def _dtype(value: onnx.ValueInfoProto) -> np.dtype[Any]:
    dtype = dtype_of(value.type.tensor_type.elem_type)
    require(
        dtype.name in ("float32", "float16", "float64", "bfloat16", "uint8", "int8"),
        f"the input {value.name!r} is {dtype.name}, and pvc takes floats and bytes. {_WAY_ROUND}",
    )
    return dtype


def _unsupported(graph: onnx.GraphProto, part: Wiring[str]) -> Iterator[tuple[str, str]]:
    for layer in part.layers:
        if layer.kind == "If":
            is_known = part.computed.isdisjoint(graph.node[layer.index].input)
        elif layer.kind in shaping.ON_CONSTANTS:
            is_known = part.computed.isdisjoint(layer.inputs)
        else:
            is_known = layer.kind in CONVERTERS
        if not is_known:
            yield layer.kind, layer.name
