"""Traces a whole model, with the layout of inputs and outputs that moves the least data."""

from collections.abc import Callable, Iterable, Sequence

from pvc.common.units import format_shape
from pvc.errors import Refusal
from pvc.formats.loaded import Axes, Format, InputSize, LoadedModel
from pvc.formats.pixel_range import preprocessing_of_first_layers
from pvc.formats.trace.finish import finished
from pvc.formats.trace.input_specs import InputSpec, fixed_shapes
from pvc.formats.trace.strided_view import StridedView, channels_last
from pvc.formats.trace.tracer import Tracer, Value
from pvc.ir import ops
from pvc.ir.graph import Graph, Shape
from pvc.ir.ops.base import require
from pvc.ir.verifier import check_graph
from pvc.passes import simplify

Body = Callable[[Tracer, list[Value]], Sequence[tuple[str, Value]]]
"""From the inputs, in the file's layout, to the named outputs."""

_MOST_TRIES = 4
_Traced = tuple[Graph, dict[int, Axes]]


def trace_model(
    kind: Format, specs: Sequence[InputSpec], size: InputSize | None, body: Body
) -> LoadedModel:
    require(specs, "the model has no input")
    shapes = fixed_shapes(specs, size)
    moved = {index for index, spec in enumerate(specs) if spec.is_planar_image}
    best = _trace(specs, shapes, moved, body)
    # A sequence or a map of features does not show by its shape which axis has the channels.
    unclear = [i for i, shape in enumerate(shapes) if len(shape) in (3, 4) and i not in moved]
    for index in unclear[:_MOST_TRIES]:
        if _transposed(best[0]) and not (len(shapes[index]) == 4 and shapes[index][3] in (1, 3)):
            other = _trace(specs, shapes, moved | {index}, body)
            if _transposed(other[0]) < _transposed(best[0]):
                best, moved = other, moved | {index}
    graph, output_axes = best
    graph = simplify(check_graph(graph))
    input_axes = {index: channels_last(len(shapes[index])) for index in sorted(moved)}
    has_scales = any(tensor.quantization for tensor in (*graph.inputs, *graph.producer))
    return LoadedModel(
        graph,
        kind,
        "quantized" if has_scales else "float",
        layout_notes(graph, input_axes, output_axes),
        preprocessing_of_first_layers(graph),
        input_axes=input_axes,
        output_axes=output_axes,
    )


def layout_notes(graph: Graph, inputs: Iterable[int], outputs: Iterable[int]) -> tuple[str, ...]:
    """Tells the new shapes of the inputs and outputs whose channels were moved."""
    ends = [graph.inputs[i] for i in inputs] + [graph.outputs[i] for i in outputs]
    listed = ", ".join(f"{end.name} is {format_shape(end.shape)}" for end in ends)
    note = f"The file has its channels first, and the build has them last: {listed}."
    return (note,) if ends else ()


def _trace(
    specs: Sequence[InputSpec], shapes: Sequence[Shape], moved: set[int], body: Body
) -> _Traced:
    t = Tracer()
    inputs: list[Value] = []
    for index, (spec, shape) in enumerate(zip(specs, shapes, strict=True)):
        order = channels_last(len(shape)) if index in moved else range(len(shape))
        with t.at(spec.name, "the input"):
            inputs.append(StridedView.of(t.builder.input(t.name, [shape[a] for a in order]), order))
    results = body(t, inputs)
    outputs, axes = [], {}
    for index, (name, value) in enumerate(results):
        with t.at(name, "the output"):
            if not isinstance(value, StridedView):
                raise Refusal("it does not depend on any input. Export the model without it")
            if _is_stored_channels_last(value, bool(moved)):
                axes[index] = channels_last(value.ndim)
            outputs.append(t.tensor(value, axes.get(index)))
    return finished(t.builder.finish(outputs), [str(name) for name, _ in results]), axes


def _is_stored_channels_last(value: StridedView, inputs_moved: bool) -> bool:
    if value.ndim not in (3, 4) or value.stored_order() != channels_last(value.ndim):
        return False
    return inputs_moved or (value.ndim == 4 and not value.is_contiguous)


def _transposed(graph: Graph) -> int:
    return sum(node.output.size for node in graph.nodes if isinstance(node.op, ops.Transpose))
