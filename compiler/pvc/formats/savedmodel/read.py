"""Reads a SavedModel's serving signature.

TensorFlow's converter cannot do this for pvc. It loads the model first, which runs the file's
initialisers, and they can read and write files.
"""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from pvc.errors import Refusal
from pvc.formats.cuts import Cuts, FileLayer, Wiring
from pvc.formats.limits import Allowance
from pvc.formats.loaded import InputSize, LoadedModel, Metadata
from pvc.formats.savedmodel.converters import CONVERTERS, Call
from pvc.formats.savedmodel.inline import FlatGraph, FlatNode, Output
from pvc.formats.savedmodel.parse import Checkpoint, Variable, attributes_of, serving_graph
from pvc.formats.trace.input_specs import InputSpec
from pvc.formats.trace.tracer import Tracer, Value, as_value
from pvc.formats.trace.whole_model import trace_model
from pvc.formats.unsupported import refuse_unsupported
from pvc.ir.ops.base import require

_SOURCES = ("Const", "Placeholder", "VarHandleOp", "VariableV2")
_WAY_ROUND = "If TFLiteConverter can convert the model, give pvc the .tflite file."


def read_saved_model(path: Path, size: InputSize | None, cuts: Cuts) -> LoadedModel:
    folder = path if path.is_dir() else path.parent
    graph = serving_graph(folder)
    signature, flat = _signature(graph), FlatGraph(graph.graph_def)
    inputs, outputs = _in_order(signature.inputs), _in_order(signature.outputs)
    specs = {
        flat.output(info.name)[0]: _input_spec(name, info.tensor_shape) for name, info in inputs
    }
    ends = [(name, flat.output(info.name)) for name, info in outputs]
    steps = flat.leading_to([end for _, end in ends])
    layers = tuple(
        FileLayer(n, step.node.op, step.node.name, tuple(s for s, _ in step.inputs), (step,))
        for n, step in enumerate(steps)
    )
    whole = Wiring(layers, tuple(specs), tuple(step for _, (step, _) in ends))
    part = whole.cut(replace(cuts, keeps_tail=True))
    if cuts.stop_at is not None:
        ends = [(step.node.name, (step, 0)) for step in part.outputs]
    specs = {step: specs.get(step) or _inner_spec(step) for step in part.inputs}
    with part.advising(whole):
        loaded = _read_part(folder, flat, [steps[k.index] for k in part.layers], specs, ends, size)
    return part.annotated(loaded, Metadata(), cuts)


def _read_part(
    folder: Path,
    flat: FlatGraph,
    steps: list[FlatNode],
    specs: dict[FlatNode, InputSpec],
    ends: list[tuple[str, Output]],
    size: InputSize | None,
) -> LoadedModel:
    starts = [(step, 0) for step in specs]
    known = {*CONVERTERS, *_SOURCES}
    unsupported = [s for s in (*steps, *flat.updates(starts, steps)) if s.node.op not in known]
    refuse_unsupported(((step.node.op, step.node.name) for step in unsupported), _WAY_ROUND)

    allowance = Allowance()
    checkpoint = Checkpoint(folder, allowance)
    variables = {variable: _stored(keys, place) for variable, keys, place in flat.restored()}
    attributes = {step: attributes_of(step.node, allowance) for step in steps}

    def body(t: Tracer, given: list[Value]) -> list[tuple[str, Value]]:
        values: dict[FlatNode, list[Any]] = {
            s: [x] for (s, _), x in zip(starts, given, strict=True)
        }
        for step in steps:
            if step in values:
                continue
            with t.at(step.node.name, step.node.op):
                call = Call([_output(values, *source) for source in step.inputs], attributes[step])
                result = checkpoint[variables[step]] if step in variables else _run(t, step, call)
                values[step] = result if isinstance(result, list) else [result]
        return [(name, _output(values, *end)) for name, end in ends]

    return trace_model("savedmodel", list(specs.values()), size, body)


def _stored(keys: FlatNode, place: int) -> Variable:
    names = keys.node.attr["value"].tensor.string_val
    require(place < len(names), "its list of variables is damaged")
    return Variable(names[place].decode(errors="replace"))


def _output(values: dict[FlatNode, list[Any]], step: FlatNode, index: int) -> Any:
    require(index < len(values[step]), f"pvc lacks output {index} of {step.node.name!r}")
    return values[step][index]


def _run(t: Tracer, step: FlatNode, call: Call) -> Any:
    op = step.node.op
    if op == "Const":
        return as_value(call.attributes["value"], "value")
    if op in _SOURCES:
        raise Refusal("neither the signature nor the checkpoint gives it a value")
    return CONVERTERS[op](t, call)


def _signature(graph: Any) -> Any:
    names = sorted(name for name in graph.signature_def if not name.startswith("__"))
    if not names:
        raise Refusal(
            "it has no signature, so its inputs are unknown. Call `model.export('folder')`"
        )
    if "serving_default" not in names and len(names) > 1:
        raise Refusal(f"it has the signatures {', '.join(names)}. Save one as serving_default")
    return graph.signature_def["serving_default" if "serving_default" in names else names[0]]


def _in_order(ends: Any) -> list[tuple[str, Any]]:
    """A signature has names and no order. Numbers count as such: output_2 is before output_10."""

    def key(name: str) -> list[int | str]:
        return [int(p) if i % 2 else p for i, p in enumerate(re.split(r"([0-9]{1,9})", name))]

    return [(name, ends[name]) for name in sorted(ends, key=key)]


def _inner_spec(step: FlatNode) -> InputSpec:
    shapes = step.node.attr["_output_shapes"].list.shape
    require(len(shapes) == 1, f"the file does not tell the shape of {step.node.name!r}")
    return _input_spec(step.node.name, shapes[0])


def _input_spec(name: str, shape: Any) -> InputSpec:
    if shape.unknown_rank:
        raise Refusal(f"the input {name!r} has no shape. Export the model with an input signature")
    return InputSpec(name, [None if dim.size < 0 else dim.size for dim in shape.dim])
