"""What a model's first output means: a class, points on a grid, or plain numbers."""

import math
from collections.abc import Sequence
from typing import Literal

from pvc import ops
from pvc.build.remarks import Remarks
from pvc.errors import Refusal
from pvc.ir.graph import Graph, Shape
from pvc.labels import MOST_LABELS, checked_labels, is_title, read_labels
from pvc.settings import Settings
from pvc.units import counted, format_shape
from pvc.vision import Task

Ending = Literal["softmax", "sigmoid", "linear", "other"]
Kind = Literal["classify", "grid", "raw"]


def ending_of(graph: Graph) -> Ending:
    """The last step before the first output that decides what its values are."""
    pooling = ops.Pool | ops.Mean | ops.ReduceMax  # of probabilities, these give probabilities
    node, is_pooled = graph.producer.get(graph.outputs[0]), False
    while node and isinstance(node.op, ops.Reshape | ops.Transpose | ops.Requantize | pooling):
        is_pooled |= isinstance(node.op, pooling)
        node = graph.producer.get(node.inputs[0])
    op = node and node.op
    if isinstance(op, ops.Softmax):
        return "softmax"
    if isinstance(op, ops.Logistic):
        return "sigmoid"
    linear = ops.Weighted | ops.Additive | ops.Reduction | ops.Log
    return "linear" if is_pooled or isinstance(op, linear) else "other"


def _is_vector(shape: Shape) -> bool:
    return math.prod(shape) == max(shape, default=1) and 0 < math.prod(shape) <= MOST_LABELS


def _is_grid(shape: Shape, image: Shape | None) -> bool:
    """FOMO's cells are much coarser than the image. A segmentation's are not."""
    if image is None or len(shape) != 4 or min(shape) < 1:
        return False
    return shape[0] == 1 and shape[3] > 1 and 4 * shape[1] <= image[0] and 4 * shape[2] <= image[1]


def _likely_kind(
    ending: Ending, outputs: Sequence[Shape], image: Shape | None, named: bool
) -> Kind:
    shape, alone = outputs[0], len(outputs) == 1
    if _is_vector(shape):
        several = math.prod(shape) > 1
        logits = ending == "linear" and several and alone and image is not None
        certain = ending == "softmax" or (ending == "sigmoid" and not several)
        return "classify" if named or certain or logits else "raw"
    if alone and _is_grid(shape, image) and (named or ending == "softmax"):
        return "grid"
    return "raw"


def _matched_labels(task: Task, labels: tuple[str, ...], source: str) -> tuple[str, ...]:
    first = ("background",) if task.kind == "grid" else ()
    if not labels:
        return (*first, *map(str, range(len(first), task.classes)))
    if len(labels) == task.classes:
        return labels
    if len(labels) == task.classes + 1 and is_title(labels[0]):
        return labels[1:]
    if len(labels) + len(first) == task.classes:
        return (*first, *labels)
    if task.values == 1:
        way_out = "its one output tells two classes apart, so name the low one, then the high one"
    elif len(labels) + 1 == task.classes:
        way_out = "if its first class is a background, as in many ImageNet models, name that too"
    elif len(labels) == task.classes + 1:
        way_out = f"if {labels[0]!r} is a title, remove it"
    else:
        way_out = "give one label a line, in the order of the model's outputs"
    raise Refusal(
        f"{source}: {counted(len(labels), 'label')}, but the model has {task.classes} classes; "
        + way_out
    )


def choose_task(
    settings: Settings,
    ending: Ending,
    outputs: Sequence[Shape],
    image: Shape | None,
    own_labels: tuple[str, ...],
    remarks: Remarks,
) -> tuple[Task, tuple[str, ...]]:
    """The task, and a label for each of its classes. `own_labels` are the model file's."""
    given = settings.labels
    labels = given if isinstance(given, tuple) else read_labels(given) if given else own_labels
    source = "labels" if isinstance(given, tuple) else str(given or settings.model)
    if labels and not given:
        try:
            labels = checked_labels(labels)
        except ValueError as error:
            raise Refusal(f"{source}: among its own labels, {error}; give --labels") from None
    shape = outputs[0]
    is_whole = settings.stop_at is None
    kind = settings.task or (
        _likely_kind(ending, outputs, image, bool(labels)) if is_whole else "raw"
    )
    if kind == "raw":
        if given:
            remarks.warnings.append(
                f"The labels are not used: the output, {format_shape(shape)}, is not decoded."
            )
        return Task(threshold=settings.threshold), ()

    scores: Literal["probabilities", "logits"]
    scores = "probabilities" if ending in ("softmax", "sigmoid") else "logits"
    if kind == "classify" and _is_vector(shape):
        task = Task(kind, scores, math.prod(shape), threshold=settings.threshold)
    elif kind == "grid" and image and len(shape) == 4 and min(shape) > 0 and shape[3] > 1:
        grid, size = (shape[1], shape[2]), (image[0], image[1])
        task = Task(kind, scores, shape[3], grid, size, settings.threshold)
    else:
        needs = "one score a class" if kind == "classify" else "an image in, and 1xHxWxCLASSES out"
        raise Refusal(f"--task {kind} needs {needs}; the first output is {format_shape(shape)}")
    if scores == "logits" and not labels and not settings.task:
        remarks.notes.append(
            "The model ends without a softmax, so its outputs are taken as class logits. "
            "If they are not, give --task raw."
        )
    return task, _matched_labels(task, labels, source)
