"""Runs a model's layers in the order, and on the tensors, that its file records."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any

from pvc.formats.keras.file import MODELS, Layer
from pvc.formats.keras.functions import function_of, kind_of
from pvc.formats.keras.layers import handler_of
from pvc.formats.trace.tracer import Tracer
from pvc.ops.base import require

CHAINS = ("Sequential", "Pipeline")


@dataclass(frozen=True)
class Source:
    """Which output of which call of a layer."""

    layer: str
    call: int
    output: int


def is_known(layer: Layer) -> bool:
    built_in = layer.kind in (*MODELS, *CHAINS, "InputLayer")
    return built_in or bool(handler_of(layer.kind) or function_of(layer))


def ends(model: Layer, key: str) -> list[tuple[str, Source]]:
    """A functional model's "input_layers" or "output_layers", each with its name."""
    found = _sources(model.config[key])
    if isinstance(found, dict) and all(isinstance(end, Source) for end in found.values()):
        return list(found.items())
    return [(source.layer, source) for source in leaves(found)]


def run_model(t: Tracer, model: Layer, inputs: Any) -> Any:
    if model.kind in CHAINS:
        for layer in model.layers:
            inputs = _call(t, layer, [inputs], {})
        return inputs
    given = ends(model, "input_layers")
    if isinstance(inputs, dict):
        inputs = [inputs[name] for name, _ in given]
    values = {(s.layer, 0): [x] for (_, s), x in zip(given, leaves(inputs), strict=True)}
    layers = {layer.name: layer for layer in model.layers}
    calls = {
        (layer.name, index): _arguments(call)
        for layer in model.layers
        for index, call in enumerate(layer.calls)
    }
    outputs = _sources(model.config["output_layers"])

    def key(source: Source, is_output: bool = False) -> tuple[str, int]:
        layer = layers[source.layer]
        return source.layer, source.call - _first_call(layer, is_output) if layer.calls[1:] else 0

    def value(source: Any, is_output: bool = False) -> Any:
        return (
            values[key(source, is_output)][source.output] if isinstance(source, Source) else source
        )

    needs = {
        call: [key(leaf) for leaf in leaves(arguments) if isinstance(leaf, Source)]
        for call, arguments in calls.items()
    }
    for call in _in_order(needs):
        values[call] = list(leaves(_call(t, layers[call[0]], *_mapped(value, calls[call]))))
    return _mapped(lambda source: value(source, True), outputs)


def _in_order(needs: dict[tuple[str, int], list[tuple[str, int]]]) -> list[tuple[str, int]]:
    return [call for call in TopologicalSorter(needs).static_order() if call in needs]


def _first_call(layer: Layer, is_output: bool) -> int:
    """Keras may count a nested model's own definition as its first call."""
    if layer.version >= 3:
        return int(is_output and layer.kind == "Functional")
    return int(layer.kind in MODELS and layer.layers[0].kind == "InputLayer")


def _call(t: Tracer, layer: Layer, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    with t.at(layer.name, kind_of(layer)):
        if function := function_of(layer):
            return function(t, *arguments, **keywords)
        require(
            not (keywords.get("training") and any(map(_uses_the_batch, layer.walk()))),
            "the model calls it with training=True, so its answers depend on the batch",
        )
        require(layer.kind != "Softmax" or keywords.get("mask") is None, "pvc lacks its mask")
        (inputs,) = arguments[:1] or [keywords["inputs"]]
        if handler := handler_of(layer.kind):
            return handler(t, layer, inputs)
        return inputs if layer.kind == "InputLayer" else run_model(t, layer, inputs)


def _uses_the_batch(layer: Layer) -> bool:
    return "BatchNormalization" in layer.kind and layer.config.get("trainable", True)


def _arguments(call: Any) -> list[Any]:
    """The positional and the keyword arguments, with a Source for each tensor."""
    if isinstance(call, dict) and "args" in call:
        return [_sources(call["args"]), _sources(call["kwargs"])]
    # Keras 2 writes the first argument alone, and the keywords behind each of its tensors.
    keywords: dict[str, Any] = {}

    def first(entry: Any) -> Any:
        if isinstance(entry, dict):
            return {name: first(inner) for name, inner in entry.items()}
        if not isinstance(entry[0], str):
            return [first(inner) for inner in entry]
        keywords.update(*entry[3:])
        return entry[2] if entry[0] == "_CONSTANT_VALUE" else Source(*entry[:3])

    inputs = first(call)
    is_wrapped = isinstance(call, list) and len(call) == 1
    return [[inputs[0] if is_wrapped else inputs], _sources(keywords)]


def _sources(entry: Any) -> Any:
    match entry:
        case [str(layer), int(call), int(output)]:
            return Source(layer, call, output)
        case {"class_name": "__keras_tensor__", "config": {"keras_history": history}}:
            return Source(*history)
        case list():
            return [_sources(inner) for inner in entry]
        case dict():
            return {name: _sources(inner) for name, inner in entry.items()}
    return entry


def _mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        return {name: _mapped(function, inner) for name, inner in tree.items()}
    return (
        [_mapped(function, inner) for inner in tree] if isinstance(tree, list) else function(tree)
    )


def leaves(tree: Any) -> Iterator[Any]:
    """In Keras's order, which sorts a dictionary by its keys."""
    if isinstance(tree, dict):
        tree = [tree[name] for name in sorted(tree)]
    if isinstance(tree, list):
        for inner in tree:
            yield from leaves(inner)
    else:
        yield tree
