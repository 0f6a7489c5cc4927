"""Reads a tflite file of any kind: int8, float, float16, dynamic-range or legacy uint8."""

from dataclasses import replace
from pathlib import Path

from pvc.formats.cuts import Cuts
from pvc.formats.loaded import InputSize, LoadedModel
from pvc.formats.pixel_range import preprocessing_of_first_layers
from pvc.formats.tflite.c_array import array_in
from pvc.formats.tflite.call import NotExact
from pvc.formats.tflite.channels_first import with_channels_last
from pvc.formats.tflite.converters import refuse_unsupported
from pvc.formats.tflite.exact import ExactTranslator
from pvc.formats.tflite.metadata import read_metadata
from pvc.formats.tflite.parse import parse
from pvc.formats.tflite.records import AUTHOR, File
from pvc.formats.tflite.translate import RealTranslator
from pvc.formats.tflite.wiring import part_of, steps_of, wiring_of
from pvc.ir import Graph
from pvc.ir.ops.base import require
from pvc.ir.verifier import check_graph, violation
from pvc.passes import simplify

_CONVERSIONS = ("CAST", "DEQUANTIZE", "FAKE_QUANT", "QUANTIZE")


def read_tflite(data: bytes) -> Graph:
    return load_tflite(data).graph


def read_tflite_file(path: Path, input_size: InputSize | None, cuts: Cuts) -> LoadedModel:
    """A user's model, whose images get their channels last as in every other format."""
    data = path.read_bytes()
    data = data if data[4:8] == b"TFL3" else array_in(data)
    file = parse(data)
    whole = wiring_of(file)
    part = whole.cut(cuts)
    with part.advising(whole):
        loaded = _load(part_of(file, part), input_size)
    if file.description != AUTHOR:
        loaded = with_channels_last(loaded)
    if any(tensor.type == "UINT8" and not tensor.quantization for tensor in part.inputs):
        loaded = replace(loaded, preprocessing={"pixel_range": (0.0, 255.0)})
    elif loaded.kind == "float":
        loaded = replace(loaded, preprocessing=preprocessing_of_first_layers(loaded.graph))
    loaded = loaded.with_tail(steps_of(file, part))
    return part.annotated(loaded, read_metadata(file.metadata, data), cuts)


def load_tflite(data: bytes, input_size: InputSize | None = None) -> LoadedModel:
    """The whole model, in the file's own layout."""
    file = parse(data)
    return _load(file, input_size).told(read_metadata(file.metadata, data))


def _load(file: File, input_size: InputSize | None) -> LoadedModel:
    refuse_unsupported(file)
    types = {tensor.type for op in file.operators for tensor in op.outputs if tensor.quantization}
    notes: tuple[str, ...] = ()
    if "INT8" in types or (not file.operators and file.inputs and file.inputs[0].quantization):
        try:
            return LoadedModel(_exact(file, input_size), "tflite", "int8")
        except NotExact as reason:
            notes = (f"The model is requantised, as {reason}.",)
    elif "UINT8" in types:
        notes = ("The model is in the legacy uint8 form, and is converted to int8.",)
    require(
        file.description == AUTHOR or any(op.code not in _CONVERSIONS for op in file.operators),
        "the model has no layers, and only hands its input on. Convert the whole model again",
    )
    graph = simplify(check_graph(RealTranslator(file, input_size).graph()))
    has_scales = any(node.output.quantization for node in graph.nodes)
    return LoadedModel(graph, "tflite", "quantized" if has_scales else "float", notes)


def _exact(file: File, input_size: InputSize | None) -> Graph:
    graph = ExactTranslator(file, input_size).graph()
    for node in graph.nodes:
        if broken := violation(node):
            place = f"{node.op.kind} {node.name!r}"
            raise NotExact(f"TFLite Micro needs this of {place}: {broken.rstrip('.')}")
    return simplify(check_graph(graph))
