"""A tflite file's wiring, the part of it that is built, and its post-processing as steps."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from flatbuffers import flexbuffers

from pvc.formats.cuts import FileLayer, Wiring
from pvc.formats.tflite.records import File, FileOperator, FileTensor
from pvc.formats.validate import parsed_by
from pvc.ir import Array, compose, tail
from pvc.ir.ops.base import require
from pvc.ir.quantization import dequantize

_CONVERSIONS = ("DEQUANTIZE", "DENSIFY")
_MOST_OPTIONS = 64


def wiring_of(file: File) -> Wiring[FileTensor]:
    layers = (
        FileLayer(index, op.code, op.name, tuple(filter(None, op.inputs)), op.outputs)
        for index, op in enumerate(file.operators)
    )
    return Wiring(tuple(layers), file.inputs, file.outputs)


def part_of(file: File, part: Wiring[FileTensor]) -> File:
    operators = tuple(file.operators[layer.index] for layer in part.layers)
    return replace(file, operators=operators, inputs=part.inputs, outputs=part.outputs)


def steps_of(file: File, part: Wiring[FileTensor]) -> Iterator[tail.Step]:
    made = {tensor for layer in part.tail for tensor in layer.outputs}
    converted = {
        op.outputs[0]: op.inputs[0]
        for op in file.operators
        if op.code in _CONVERSIONS and op.inputs and op.outputs
    }

    def operand(tensor: FileTensor | None) -> int | str | Array | None:
        if tensor in part.outputs:
            return part.outputs.index(tensor)
        if tensor and tensor in made:
            return tensor.name
        return _real(tensor and converted.get(tensor, tensor))

    for layer in part.tail:
        op, kind = file.operators[layer.index], layer.post_processing or layer.kind
        inputs, outputs = tuple(map(operand, op.inputs)), tuple(t.name for t in op.outputs)
        yield tail.Step(kind, layer.name, inputs, outputs, _options(kind, op))


def _real(tensor: FileTensor | None) -> Array | None:
    if tensor is None or tensor.data is None:
        return None
    if tensor.quantization and len(tensor.quantization.scales) == 1 and "INT" in tensor.type:
        return dequantize(tensor.data, tensor.quantization)
    return tensor.data


def _options(kind: str, op: FileOperator) -> dict[str, Any]:
    if kind == tail.DETECTION_POST_PROCESS:
        with parsed_by("flatbuffers", problem=f"the options of {op.name!r} are damaged"):
            table = flexbuffers.GetRoot(op.custom or b"").AsMap
            keys = [table.Keys[n].AsKey for n in range(min(len(table), _MOST_OPTIONS))]
            return {key: table[key].Value for key in keys if not table[key].IsVector}
    if kind not in (tail.ARG_MAX, tail.TOP_K):
        return dict(op.options)
    source, number = (*op.inputs, None, None)[0], _real((*op.inputs, None, None)[1])
    is_whole = number is not None and number.size == 1 and number.dtype.kind == "i"
    require(source and is_whole, f"the second input of {op.name!r} must be one constant number")
    assert source and number is not None
    if kind == tail.TOP_K:
        return {"k": number.item()}
    return {"axis": compose.axis_of(number.item(), len(source.shape))}
