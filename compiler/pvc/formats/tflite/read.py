"""Reads a tflite file of any kind: int8, float, float16, dynamic-range or legacy uint8."""

from dataclasses import replace

from pvc.formats.loaded import InputSize, LoadedModel
from pvc.formats.tflite.call import NotExact
from pvc.formats.tflite.metadata import read_metadata
from pvc.formats.tflite.parse import parse
from pvc.formats.tflite.records import File
from pvc.formats.tflite.support import unsupported
from pvc.formats.tflite.translate import ExactTranslator, RealTranslator
from pvc.ir import Graph
from pvc.ir.check import check_graph, refuse_all, violation
from pvc.passes import simplify


def read_tflite(data: bytes) -> Graph:
    return load_tflite(data).graph


def load_tflite(data: bytes, input_size: InputSize | None = None) -> LoadedModel:
    file = parse(data)
    refuse_all(list(unsupported(file)))
    preprocessing, labels = read_metadata(file.metadata, data)
    loaded = _load(file, input_size)
    if "" in labels or (len(labels),) != loaded.graph.outputs[0].shape[-1:]:
        labels = ()
    return replace(loaded, preprocessing=preprocessing, labels=labels)


def _load(file: File, input_size: InputSize | None) -> LoadedModel:
    types = {tensor.type for op in file.operators for tensor in op.outputs if tensor.quantization}
    notes: tuple[str, ...] = ()
    if "INT8" in types or (not file.operators and file.inputs and file.inputs[0].quantization):
        try:
            return LoadedModel(_exact(file, input_size), "tflite", "int8")
        except NotExact as reason:
            notes = (f"The model is requantised, as {reason}.",)
    elif "UINT8" in types:
        notes = ("The model is in the legacy uint8 form, and is converted to int8.",)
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
