"""Reads a `.keras` or `.h5` file."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pvc.errors import Refusal
from pvc.formats.cuts import Cuts
from pvc.formats.keras.function_converters import kind_of
from pvc.formats.keras.layer_converters import IDLE, is_tensor
from pvc.formats.keras.parse import MODELS, WRAPPERS, KerasLayer, open_h5, open_keras
from pvc.formats.keras.parts import part_of, wiring_of
from pvc.formats.keras.wiring import CHAINS, ends, is_known, leaves, run_model
from pvc.formats.loaded import Format, InputSize, LoadedModel, Metadata
from pvc.formats.trace.input_specs import InputSpec
from pvc.formats.trace.tracer import Tracer, Value
from pvc.formats.trace.whole_model import trace_model
from pvc.formats.unsupported import LayerRefusal, refuse_unsupported
from pvc.formats.validate import named
from pvc.ir.ops.base import require

_WAY_ROUND = "For a layer of your own, call `model.export('folder')`, and give pvc that folder."


def read_keras(path: Path, kind: Format, size: InputSize | None, cuts: Cuts) -> LoadedModel:
    model = open_keras(path) if kind == "keras" else open_h5(path)
    whole = wiring_of(model)
    part = whole.cut(replace(cuts, keeps_tail=True))
    if part is not whole:
        model = part_of(model, whole, part, _input_specs(model), size is not None)
    with part.advising(whole):
        return part.annotated(_read_model(model, kind, size), Metadata(), cuts)


def _refuse_unknown(model: KerasLayer) -> None:
    unknown = [(k, top) for top in model.layers for k in top.walk() if not is_known(k)]
    try:
        refuse_unsupported(((kind_of(layer), layer.name) for layer, _ in unknown), _WAY_ROUND)
    except LayerRefusal as refusal:
        refusal.layers = frozenset(top.name for _, top in unknown)  # a cut parts no nested model
        raise


def _read_model(model: KerasLayer, kind: Format, size: InputSize | None) -> LoadedModel:
    _refuse_unknown(model)
    specs, preprocessing = _input_specs(model), {}
    first = next(_working_layers(model), model)
    if first.kind == "Resizing" and len(specs) == 1 and not first.config.get("pad_to_aspect_ratio"):
        # The firmware resizes each frame anyway, so the model can start behind this layer.
        preprocessing["resize"] = "crop" if first.config.get("crop_to_aspect_ratio") else "stretch"
        if None in specs[0].shape[1:]:
            size = size or (first.config["height"], first.config["width"])

    def body(t: Tracer, inputs: list[Value]) -> list[tuple[str, Value]]:
        outputs = run_model(t, model, inputs if len(inputs) > 1 else inputs[0])
        by_key = isinstance(outputs, dict) and all(map(is_tensor, outputs.values()))
        values = list(outputs.values() if by_key else leaves(outputs))
        require(all(map(is_tensor, values)), "one of the model's outputs is no tensor")
        if model.kind in CHAINS:
            last = model.layers[-1].name
            names = [f"{last}_{i}" if i else last for i in range(len(values))]
        else:
            names = [name for name, _ in ends(model, "output_layers")]
        require(len(names) == len(values), "the model's outputs are not those that it lists")
        return list(zip(names, values, strict=True))

    loaded = trace_model(kind, specs, size, body)
    return replace(loaded, preprocessing={**preprocessing, **loaded.preprocessing})


def _input_specs(model: KerasLayer) -> list[InputSpec]:
    if model.kind not in CHAINS:
        layers = {layer.name: layer for layer in model.layers}
        sources = ends(model, "input_layers")
        return [
            InputSpec(name, _declared(named(layers, source.layer, "layer")))
            for name, source in sources
        ]
    require(model.layers, "the model has no layers")
    first = model.layers[0]
    if first.kind in WRAPPERS and not _declared(first):
        first = next(iter(first.layers), first)
    if shape := _declared(first) or model.config.get("build_input_shape"):
        return [InputSpec(first.name if first.kind == "InputLayer" else "input", shape)]
    if first.kind in MODELS:
        return _input_specs(first)
    raise Refusal("the model was saved before it knew its input. Start it with `keras.Input`")


def _declared(layer: KerasLayer) -> list[int | None]:
    return list(layer.config.get("batch_shape") or layer.config.get("batch_input_shape") or [])


def _working_layers(model: KerasLayer) -> Iterator[KerasLayer]:
    passive = (*MODELS, *CHAINS, "InputLayer", "Rescaling")
    return (k for k in model.walk() if k.kind not in passive and k.kind not in IDLE)
