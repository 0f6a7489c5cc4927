"""Runs a model's layers in the order, and on the tensors, that its file records."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from pvc.formats.keras.attention import attend
from pvc.formats.keras.function_converters import function_of, kind_of
from pvc.formats.keras.layer_converters import IDLE, apply_layer, converter_of
from pvc.formats.keras.parse import MODELS, WRAPPERS, KerasLayer
from pvc.formats.keras.wrappers import apply_wrapper
from pvc.formats.trace.tracer import Tracer
from pvc.formats.validate import checked, in_order, named
from pvc.ir.ops.base import require

CHAINS = ("Sequential", "Pipeline")


@dataclass(frozen=True)
class OutputRef:
    """Which output of which call of a layer."""

    layer: str
    call: int
    output: int


def is_known(layer: KerasLayer) -> bool:
    built_in = layer.kind in (*MODELS, *CHAINS, *WRAPPERS, "InputLayer", "MultiHeadAttention")
    return built_in or bool(converter_of(layer.kind) or function_of(layer))


def ends(model: KerasLayer, key: str) -> list[tuple[str, OutputRef]]:
    """A functional model's "input_layers" or "output_layers", each with its name."""
    found = _sources(model.config[key])
    if isinstance(found, dict) and all(isinstance(end, OutputRef) for end in found.values()):
        return list(found.items())
    sources = list(leaves(found))
    require(all(isinstance(end, OutputRef) for end in sources), f"its {key} name no layers")
    return [(source.layer, source) for source in sources]


def sources_of(layer: KerasLayer) -> tuple[str, ...]:
    """The layers that a layer of a functional model reads."""
    found = leaves([_arguments(call) for call in layer.calls])
    return tuple(dict.fromkeys(leaf.layer for leaf in found if isinstance(leaf, OutputRef)))


def run_model(t: Tracer, model: KerasLayer, inputs: Any) -> Any:
    if model.kind in CHAINS:
        for layer in model.layers:
            inputs = _call(t, layer, [inputs], {})
        return inputs
    given = ends(model, "input_layers")
    if isinstance(inputs, dict):
        inputs = [named(inputs, name, "input") for name, _ in given]
    require(len(given) == len(list(leaves(inputs))), f"it takes {len(given)} inputs")
    values = {(s.layer, 0): [x] for (_, s), x in zip(given, leaves(inputs), strict=True)}
    layers = {layer.name: layer for layer in model.layers}
    calls = {
        (layer.name, index): _arguments(call)
        for layer in model.layers
        for index, call in enumerate(layer.calls)
    }
    outputs = _sources(model.config["output_layers"])

    def key(source: OutputRef, is_output: bool = False) -> tuple[str, int]:
        layer = named(layers, source.layer, "layer")
        return source.layer, source.call - _first_call(layer, is_output) if layer.calls[1:] else 0

    def value(source: Any, is_output: bool = False) -> Any:
        if not isinstance(source, OutputRef):
            return source
        results = named(values, key(source, is_output), "call")
        require(
            0 <= source.output < len(results), f"{source.layer!r} has no output {source.output}"
        )
        return results[source.output]

    needs = {
        call: [key(leaf) for leaf in leaves(arguments) if isinstance(leaf, OutputRef)]
        for call, arguments in calls.items()
    }
    for call in in_order(needs):
        values[call] = list(leaves(_call(t, layers[call[0]], *_mapped(value, calls[call]))))
    results = _mapped(lambda source: value(source, True), outputs)
    # A model with one output gives a tensor, though its file lists it.
    return results[0] if isinstance(results, list) and len(results) == 1 else results


def _first_call(layer: KerasLayer, is_output: bool) -> int:
    """Keras may count a nested model's own definition as its first call."""
    if layer.version >= 3:
        return int(is_output and layer.kind == "Functional")
    return int(
        layer.kind in MODELS and [first.kind for first in layer.layers[:1]] == ["InputLayer"]
    )


def _call(t: Tracer, layer: KerasLayer, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    with t.at(layer.name, kind_of(layer)):
        if function := function_of(layer):
            return function(t, arguments, keywords)
        if layer.kind == "MultiHeadAttention":
            return attend(t, layer, arguments, keywords)
        given = dict(zip(("inputs", "second argument"), arguments, strict=False)) | keywords
        require("inputs" in given, "it has no input")
        inputs = given.pop("inputs")
        if given.pop("training", None) is True:
            require(
                not any(map(_differs_in_training, layer.walk())),
                "the model calls it with training=True, so its answers vary from run to run",
            )
        for name, extra in given.items():
            require(all(x is None or x is False for x in leaves(extra)), f"pvc lacks its {name}")
        if layer.kind in WRAPPERS:
            return apply_wrapper(t, layer, inputs)
        if converter_of(layer.kind):
            return apply_layer(t, layer, inputs)
        return inputs if layer.kind == "InputLayer" else run_model(t, layer, inputs)


def _differs_in_training(layer: KerasLayer) -> bool:
    if "BatchNormalization" in layer.kind:
        return bool(layer.config.get("trainable", True))
    # Keras 3 records training=True for its random layers, and overrides it when it predicts.
    return layer.version < 3 and layer.kind in IDLE - {"Identity", "ActivityRegularization"}


def _arguments(call: Any) -> list[Any]:
    """The positional and the keyword arguments, with a OutputRef for each tensor."""
    if isinstance(call, dict) and "args" in call:
        arguments = checked(call["args"], list[Any], "list of arguments")
        named_ones = checked(call.get("kwargs"), dict[str, Any], "table of arguments")
        return [[*map(_sources, arguments)], {k: _sources(v) for k, v in named_ones.items()}]
    # Keras 2 writes the first argument alone, and the keywords behind each of its tensors.
    keywords: dict[str, Any] = {}

    def first(entry: Any) -> Any:
        match entry:
            case dict():
                return {name: first(inner) for name, inner in entry.items()}
            case [str(layer), call, output, *rest] if len(rest) <= 1:
                keywords.update(*checked(rest, list[dict[str, Any]], "table of arguments"))
                return output if layer == "_CONSTANT_VALUE" else _source([layer, call, output])
        return [first(inner) for inner in checked(entry, list[Any], "input")]

    inputs = first(call)
    is_wrapped = isinstance(call, list) and len(call) == 1
    named_ones = {name: _sources(value) for name, value in keywords.items()}
    return [[inputs[0] if is_wrapped else inputs], named_ones]


def _source(entry: object) -> OutputRef:
    return OutputRef(*checked(entry, tuple[str, int, int], "input"))


def _sources(entry: Any) -> Any:
    match entry:
        case [str(layer), int(call), int(output)]:
            return OutputRef(layer, call, output)
        case {"class_name": "__keras_tensor__", "config": {"keras_history": history}}:
            return _source(history)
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
