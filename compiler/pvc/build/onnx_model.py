"""The `model.onnx` of a build, which holds its own preprocessing and labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import onnx

from pvc.backend.compiled import LayerCost
from pvc.errors import Refusal
from pvc.formats.load import naming
from pvc.formats.loaded import InputSize, LoadedModel
from pvc.formats.onnx.export import export_onnx
from pvc.formats.onnx.footprint import OnnxFootprint, footprint_of
from pvc.formats.onnx.metadata import read_metadata
from pvc.formats.onnx.parse import declared_shape, parse_onnx
from pvc.formats.onnx.read import import_onnx, input_specs
from pvc.formats.onnx.wrap import declare, wrap
from pvc.formats.trace.input_specs import InputSpec, fixed_shapes
from pvc.formats.trace.strided_view import channels_last
from pvc.formats.validate import parsed_by
from pvc.ir.graph import Graph
from pvc.ir.ops.base import require
from pvc.runtime.app import App, TensorSpec
from pvc.runtime.onnx import OnnxEngine, as_metadata
from pvc.tasks.endings import endings_of
from pvc.tasks.task import Ending

_PASSING = (
    "Identity",
    "Reshape",
    "Flatten",
    "Squeeze",
    "Cast",
    "QuantizeLinear",
    "DequantizeLinear",
)
_ENDINGS: dict[str, Ending] = {
    "Softmax": "softmax",
    "QLinearSoftmax": "softmax",
    "Sigmoid": "sigmoid",
    "QLinearSigmoid": "sigmoid",
    "LogSoftmax": "log_softmax",
    **dict.fromkeys(("Gemm", "QGemm", "MatMul", "Conv", "Add", "GlobalAveragePool"), "linear"),
}


@dataclass(frozen=True)
class Portable:
    """An ONNX model whose images are NHWC, as those of all builds are."""

    model: onnx.ModelProto
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    endings: tuple[Ending, ...]
    macs: int
    weight_bytes: int
    ram_bytes: int  # the weights and the activations, without ONNX Runtime's own
    layers: tuple[LayerCost, ...]  # the file's nodes, whose time is not modelled
    preprocessing: Mapping[str, Any] = field(default_factory=dict)
    labels: tuple[str, ...] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    is_compilable: bool = True  # and so can be quantised


def from_graph(graph: Graph) -> Portable:
    return _portable(export_onnx(graph), endings_of(graph))


def from_file(path: Path, size: InputSize | None = None) -> Portable:
    """An ONNX file with its own nodes, so that it runs whichever operators it has."""
    with naming(path), parsed_by("onnx", problem="the file is no valid ONNX model"):
        model = parse_onnx(path)
        try:
            loaded = import_onnx(model, size)
        except Refusal:  # the compiler's reading only adds to what is known
            portable = _unread(model, size)
        else:
            portable = _read(model, loaded)
        OnnxEngine(portable.model.SerializeToString(), threads=1, optimize=False)
        return portable


def serialize(portable: Portable, app: App) -> bytes:
    model = portable.model
    theirs = {entry.key: entry.value for entry in model.metadata_props}
    onnx.helper.set_model_props(model, theirs | as_metadata(app))
    return model.SerializeToString()


def _read(model: onnx.ModelProto, loaded: LoadedModel) -> Portable:
    graph = loaded.graph
    portable = replace(
        from_graph(graph),
        preprocessing=loaded.preprocessing,
        labels=loaded.labels,
        notes=loaded.notes,
    )
    if _has_fixed_batch(input_specs(model)) or not all(map(_is_float, model.graph.output)):
        return portable
    shapes = [loaded.file_input_shape(index) for index in range(len(graph.inputs))]
    wrap(model, shapes, loaded.input_axes, loaded.output_axes)
    for value, tensor in zip(model.graph.output, graph.outputs, strict=True):
        declare(value, tensor.shape)
    inputs, outputs = _ends(model)
    layers = _layers(footprint_of(model))
    return replace(portable, model=model, inputs=inputs, outputs=outputs, layers=layers)


def _unread(model: onnx.ModelProto, size: InputSize | None) -> Portable:
    """Only an image must have a fixed size, since frames are resized to it."""
    specs = input_specs(model)
    require(specs, "the model has no input")
    require(not _has_fixed_batch(specs), "it takes several images at once. Export a batch of 1")
    images = [spec for spec in specs if len(spec.shape) == 4]
    fixed = iter(fixed_shapes(images, size))
    shapes = [next(fixed) if spec in images else spec.unbatched for spec in specs]
    planar = {i: channels_last(4) for i, spec in enumerate(specs) if spec.is_planar_image}
    wrap(model, shapes, planar, {})
    preprocessing, labels, entries = read_metadata(model)
    portable = _portable(model, tuple(_ending(model, o) for o in model.graph.output))
    return replace(
        portable, preprocessing=preprocessing, labels=labels, metadata=entries, is_compilable=False
    )


def _has_fixed_batch(specs: list[InputSpec]) -> bool:
    return any(len(spec.shape) == 4 and (spec.shape[0] or 1) > 1 for spec in specs)


def _is_float(value: onnx.ValueInfoProto) -> bool:
    return _end(value).encoding.is_float


def _ending(model: onnx.ModelProto, output: onnx.ValueInfoProto) -> Ending:
    name = output.name
    for node in reversed(model.graph.node if _is_float(output) else []):
        if name in node.output:
            if node.op_type not in _PASSING:
                return _ENDINGS.get(node.op_type, "other")
            name = node.input[0]
    return "other"


def _portable(model: onnx.ModelProto, endings: tuple[Ending, ...]) -> Portable:
    found = footprint_of(model)
    for value, shape in zip(model.graph.output, found.outputs, strict=True):
        declare(value, shape)
    inputs, outputs = _ends(model)
    ram_bytes = found.weight_bytes + found.activation_bytes
    sizes = found.macs, found.weight_bytes, ram_bytes
    return Portable(model, inputs, outputs, endings, *sizes, _layers(found))


def _layers(found: OnnxFootprint) -> tuple[LayerCost, ...]:
    return tuple(
        LayerCost(
            name=node.name,
            operators=node.operator,
            kernel="",
            symbol="",
            shape=node.shape,
            group=number,
            macs=node.macs,
            instructions=0,
            cycles=0,
            ram=node.activation_bytes,
            flash=node.weight_bytes,
        )
        for number, node in enumerate(found.nodes)
    )


def _ends(model: onnx.ModelProto) -> tuple[tuple[TensorSpec, ...], tuple[TensorSpec, ...]]:
    return tuple(map(_end, model.graph.input)), tuple(map(_end, model.graph.output))


def _end(value: onnx.ValueInfoProto) -> TensorSpec:
    dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
    return TensorSpec(value.name, tuple(size or -1 for size in declared_shape(value)), dtype.name)
