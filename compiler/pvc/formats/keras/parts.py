"""A Keras model's wiring, and the model that is left when its ends are cut off."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pvc.formats.cuts import FileLayer, Wiring
from pvc.formats.keras.config import CONFIG_TYPES
from pvc.formats.keras.function_converters import kind_of
from pvc.formats.keras.layer_converters import IDLE
from pvc.formats.keras.parse import MODELS, KerasLayer, has_weights
from pvc.formats.keras.wiring import CHAINS, ends, is_known, sources_of
from pvc.formats.trace.input_specs import InputSpec
from pvc.formats.validate import Attributes, in_order, named
from pvc.ir.ops.base import require

_KEEP_SHAPES = {*IDLE, "Rescaling", "Normalization", "BatchNormalization", "Activation"}


def wiring_of(model: KerasLayer) -> Wiring[str]:
    """A layer's name stands for all that it gives. A nested model counts as one layer."""
    if model.kind in CHAINS:
        working = [(n, k) for n, k in enumerate(model.layers) if k.kind != "InputLayer"]
        names = ["input", *(f"output {n}" for n, _ in working)]
        chain = (
            FileLayer(n, _kind(layer), layer.name, (names[place],), (names[place + 1],))
            for place, (n, layer) in enumerate(working)
        )
        return Wiring(tuple(chain), (names[0],), (names[-1],))
    layers = {
        layer.name: FileLayer(n, _kind(layer), layer.name, sources_of(layer), (layer.name,))
        for n, layer in enumerate(model.layers)
        if layer.kind != "InputLayer"
    }
    # Layers that are called twice may read each other.
    shared = {layer.name for layer in model.layers if layer.calls[1:]}
    order = in_order({name: () if name in shared else k.inputs for name, k in layers.items()})
    inputs, outputs = (
        tuple(end.layer for _, end in ends(model, key)) for key in ("input_layers", "output_layers")
    )
    return Wiring(tuple(layers[name] for name in order), inputs, outputs)


def _kind(layer: KerasLayer) -> str:
    is_network = bool(layer.layers) and any(map(has_weights, layer.walk()))
    return "Dense layers" if is_network else kind_of(layer)


def part_of(
    model: KerasLayer, whole: Wiring[str], part: Wiring[str], specs: list[InputSpec], resized: bool
) -> KerasLayer:
    """`specs` are the whole model's inputs. `resized` leaves a new input's size to a flag."""
    kept = [model.layers[layer.index] for layer in part.layers]
    starts = [
        _input_layer(model, name, list(_shape(model, whole, name, specs, resized)))
        for name in part.inputs
    ]
    if model.kind in CHAINS:
        return replace(model, layers=[*starts, *kept])
    require(
        not any(layer.calls[1:] for layer in kept),
        "pvc cannot cut a model that calls one layer several times",
    )
    config = dict(model.config.values)
    for key, names in (("input_layers", part.inputs), ("output_layers", part.outputs)):
        config[key] = [[name, 0, 0] for name in names]
    return replace(model, layers=[*starts, *kept], config=Attributes(config, CONFIG_TYPES))


def _input_layer(model: KerasLayer, name: str, shape: list[int | None]) -> KerasLayer:
    config = Attributes({"batch_shape": shape}, CONFIG_TYPES)
    name = "input" if model.kind in CHAINS else name
    return KerasLayer("InputLayer", name, config, [], [], release=model.release)


def _shape(
    model: KerasLayer, whole: Wiring[str], name: str, specs: list[InputSpec], resized: bool
) -> Iterator[Any]:
    """Old files record no shapes inside a model. There, code is taken to keep its input's."""
    given = dict(zip(whole.inputs, specs, strict=False))
    if name in whole.inputs:
        return iter(named(given, name, "input").shape)
    for reader in (model.layers[k.index] for k in whole.layers if k.inputs == (name,)):
        if reader.input_shape:
            return iter(reader.input_shape)
    skipped = [k for layer in whole.leading_to([name]) for k in model.layers[layer.index].walk()]
    shape = specs[0].shape
    keeps = all(
        k.kind in (*_KEEP_SHAPES, *MODELS, "InputLayer") or not is_known(k) for k in skipped
    )
    if keeps and not resized:
        return iter(shape)
    return (size if axis in (0, len(shape) - 1) else None for axis, size in enumerate(shape))
