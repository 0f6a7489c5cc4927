"""Reads a model as far as its task needs it: a decoder takes over what comes after."""

from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from pvc.build.request import Request
from pvc.build.task import NO_FINDINGS, Findings, labels_of
from pvc.calibration.pixel_scaling import image_shape
from pvc.common.units import format_shape
from pvc.errors import Refusal
from pvc.formats import LoadedModel
from pvc.formats.cuts import Cuts
from pvc.formats.load import load_model
from pvc.formats.trace.whole_model import layout_notes
from pvc.ir import Graph, tail
from pvc.ir.graph import Shape
from pvc.passes import exact, fold
from pvc.passes.rewrite import rewrite
from pvc.project.settings import Settings
from pvc.runtime.app import TensorSpec
from pvc.tasks.detect import Head
from pvc.tasks.detect.cutting import as_first_frame
from pvc.tasks.detect.levels import Unrecognised
from pvc.tasks.detect.reading import Subject
from pvc.tasks.detect.recognise import recognise
from pvc.tasks.detect.terms import Ending
from pvc.tasks.detect.undecoded import missing_flags
from pvc.tasks.scores import is_vector

_ONLY_RECASTS = {"cast", "reshape", "squeeze", "unsqueeze", "expanddims", "identity", "flatten"}


@dataclass(frozen=True)
class Shortened:
    loaded: LoadedModel
    findings: Findings = NO_FINDINGS


def read(request: Request, *, keeps_tail: bool = False) -> LoadedModel:
    settings, size = request.settings, request.settings.input_size
    last = None if settings.stop_at is None else str(settings.stop_at)
    loaded = load_model(request.model, size, Cuts(settings.start_at, last, keeps_tail))
    images = [tensor.shape[1:3] for tensor in loaded.graph.inputs if len(tensor.shape) == 4]
    if size and images and size not in images:
        raise Refusal(
            f"{request.model}: its input is fixed at {format_shape(images[0])}, so leave out "
            "--input-size; frames are resized to fit"
        )
    return loaded


def _image(settings: Settings, graph: Graph) -> Shape | None:
    inputs = list(map(TensorSpec.of, graph.inputs))
    return None if settings.input == "array" else image_shape(inputs)


def _picks_class(settings: Settings, loaded: LoadedModel) -> bool:
    """Whether all that was cut off is an arg-max over the classes of its one output."""
    if not loaded.tail or len(loaded.graph.outputs) > 1:
        return False
    (first, *rest), shape = loaded.tail, loaded.graph.outputs[0].shape
    is_over_classes = first.kind == tail.ARG_MAX and first.options["axis"] == len(shape) - 1
    kinds = {step.kind.lower().replace("_", "") for step in rest}
    is_mask = len(shape) == 4 and min(shape[1:3]) > 1 and bool(_image(settings, loaded.graph))
    return is_over_classes and kinds <= _ONLY_RECASTS and (is_vector(shape) or is_mask)


def _may_hold_boxes(graph: Graph, width: int) -> bool:
    """A quick look, which spares classifiers and masks the search for a head."""
    shapes = [tensor.shape for tensor in graph.outputs]
    is_picture = all(len(shape) == 4 and 2 * shape[2] > width > 2 * shape[3] for shape in shapes)
    return not (is_picture or all(map(is_vector, shapes)))


def _with_detector(request: Request, loaded: LoadedModel) -> Shortened:
    """Cut at its last convolutions, if it is a detector."""
    settings = request.settings
    is_asked = settings.task == "detect" or settings.head is not None
    if settings.task not in (None, "detect") or (settings.stop_at is not None and not is_asked):
        return Shortened(loaded)
    graph = as_first_frame(loaded.graph)
    image = _image(settings, graph)
    if image is None or not _may_hold_boxes(graph, image[1]):
        if is_asked:
            raise Refusal(f"{settings.model}: a detector takes one image, and gives many boxes")
        return Shortened(loaded)
    if (
        graph.nodes and loaded.kind != "int8"
    ):  # a bias or a scale that stands apart belongs to its convolution
        graph = rewrite(graph, [*exact.RULES, *fold.RULES])
    subject = Subject(
        Ending(graph),
        np.array(image[1::-1], float),
        loaded.tail,
        labels_of(request, loaded.labels),
        loaded.metadata,
        settings.anchors or (),
        is_asked,
    )
    try:
        found = recognise(subject, settings.head)
    except Unrecognised as cause:
        return Shortened(loaded, Findings(missing=_advice(settings, subject, cause)))
    except Refusal as refusal:
        raise Refusal(f"{settings.model}: {refusal}") from None
    of_outputs = layout_notes(loaded.graph, loaded.input_axes, loaded.output_axes)
    notes = [*layout_notes(loaded.graph, loaded.input_axes, ()), *found.notes]
    notes += (note for note in loaded.notes if note not in (*of_outputs, *notes))
    if len(graph.inputs) < len(loaded.graph.inputs):
        notes.append(
            "The model's recurrent state is held at zero, so it sees each frame as the first. "
            "--task raw leaves the state to your own code."
        )
    if settings.anchors and not settings.head:
        notes.append("The file tells its own anchors, so --anchors is not used.")
    given = {"threshold", "overlap", "most_boxes"} & settings.model_fields_set
    keys = {key: value for key in given if (value := getattr(settings, key)) is not None}
    loaded = replace(loaded, graph=found.graph, notes=tuple(notes), output_axes={}, tail=())
    return Shortened(loaded, Findings(replace(found.task, **keys)))


def _advice(settings: Settings, subject: Subject, cause: Unrecognised) -> str | None:
    """For a model that is handed on raw. It is refused if the user asked for boxes."""
    shapes = ", ".join(format_shape(tensor.shape) for tensor in subject.ending.graph.outputs[:8])
    if settings.head:
        raise Refusal(f"{settings.model}: --head {settings.head} does not fit {shapes}: {cause}")
    missing = missing_flags(subject)
    if subject.is_asked or settings.anchors:
        heads = f"{cause}. Give --head with one of {', '.join(get_args(Head))}"
        raise Refusal(f"{settings.model}: {f'it looks like {missing}' if missing else heads}")
    return missing and f"The values are handed on. For boxes: this looks like {missing}."


def cut_for_task(request: Request, loaded: LoadedModel) -> Shortened:
    """The result still has a tail if no task takes that over."""
    if _picks_class(request.settings, loaded) and request.settings.task != "raw":
        return Shortened(replace(loaded, tail=()), Findings(picks_class=True))
    return _with_detector(request, loaded)


def shorten(request: Request) -> Shortened:
    """Post-processing that no task takes over is compiled, or else refused."""
    shortened = cut_for_task(request, read(request, keeps_tail=request.settings.task == "raw"))
    return Shortened(read(request, keeps_tail=True)) if shortened.loaded.tail else shortened
