"""What a model's outputs mean. Where nothing settles that, pvc does not guess."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pvc import ops
from pvc.common.diagnostics import Diagnostics
from pvc.common.units import counted, format_shape
from pvc.data.images import class_folders
from pvc.errors import Refusal
from pvc.ir.graph import Graph, Node, Shape
from pvc.project.settings import Settings
from pvc.tasks.class_names import class_key
from pvc.tasks.labels import MOST_LABELS, checked_labels, is_title, read_labels
from pvc.vision import Task

Ending = Literal["softmax", "log_softmax", "sigmoid", "linear", "other"]
Kind = Literal["classify", "multilabel", "grid", "raw"]

_MOST_REGRESSED = 4  # up to this many linear outputs are as likely a steering angle or a box


def _is_log_softmax(graph: Graph, node: Node) -> bool:
    """Written as `log(softmax(x))`, or as `x - log(sum(exp(x)))`."""
    steps: list[type] = []
    last: Node | None = node
    while last and len(steps) < 4:
        steps.append(type(last.op))
        last = graph.producer.get(last.inputs[1 if isinstance(last.op, ops.Sub) else 0])
    return steps[:2] == [ops.Log, ops.Softmax] or steps == [ops.Sub, ops.Log, ops.Sum, ops.Exp]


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
    if node and _is_log_softmax(graph, node):
        return "log_softmax"
    linear = ops.Weighted | ops.Additive | ops.Reduction | ops.Log
    return "linear" if is_pooled or isinstance(op, linear) else "other"


def _is_vector(shape: Shape) -> bool:
    return math.prod(shape) == max(shape, default=1) and 0 < math.prod(shape) <= MOST_LABELS


def _is_grid(shape: Shape, image: Shape | None) -> bool:
    """FOMO's cells are much coarser than the image. A segmentation's are not."""
    if image is None or len(shape) != 4 or min(shape) < 1:
        return False
    return shape[0] == 1 and shape[3] > 1 and 4 * shape[1] <= image[0] and 4 * shape[2] <= image[1]


def _has_class_folders(settings: Settings, labels: Sequence[str], classes: int) -> bool:
    """Whether the user has images that are sorted into these very classes."""
    for path in (settings.labels, settings.calibration):
        if isinstance(path, Path) and path.is_dir():
            folders = [class_key(name) for name in class_folders(path)]
            is_named_alike = not labels or set(folders) <= set(map(class_key, labels))
            if len(folders) == classes and is_named_alike:
                return True
    return False


def _kind_of_vector(
    settings: Settings, ending: Ending, values: int, labels: Sequence[str], takes_image: bool
) -> Kind | None:
    if ending in ("softmax", "log_softmax") or (ending == "sigmoid" and values == 1):
        return "classify"
    if _has_class_folders(settings, labels, max(values, 2)):
        return "classify"
    if ending == "sigmoid":
        return "multilabel" if labels else None
    if labels and not settings.labels:  # the file itself names its classes
        return "classify"
    is_binary = values == 1 and len(labels) == 2  # two names cannot be those of one value
    are_logits = ending == "linear" and (values > _MOST_REGRESSED or is_binary)
    return "classify" if are_logits and (labels or takes_image) else None


def _settled_kind(
    settings: Settings,
    ending: Ending,
    outputs: Sequence[Shape],
    image: Shape | None,
    labels: Sequence[str],
) -> Kind | None:
    """None where the outputs could mean several things."""
    shape, is_softmax = outputs[0], ending in ("softmax", "log_softmax")
    if _is_vector(shape):
        values = math.prod(shape)
        if len(outputs) == 1:
            return _kind_of_vector(settings, ending, values, labels, image is not None)
        is_named = is_softmax or _has_class_folders(settings, labels, max(values, 2))
        return "classify" if labels and is_named else None
    if len(outputs) > 1 or not _is_grid(shape, image):
        return "raw"
    # A heat map has no channel for the background, as FOMO's grid has.
    has_background = len(labels) + 1 == shape[3] or "background" in map(class_key, labels[:1])
    return "grid" if is_softmax or (ending == "linear" and has_background) else None


def _open_task(settings: Settings, outputs: Sequence[Shape], diagnostics: Diagnostics) -> Kind:
    """Raw, unless the settings need the outputs to mean something."""
    shapes = " and ".join(map(format_shape, outputs))
    choices = (
        "--task classify if one class is the answer, --task multilabel if each value is a yes or "
        "no of its own"
        if _is_vector(outputs[0])
        else "--task grid if it is FOMO's grid of a background and classes"
    )
    if settings.labels or settings.uart:
        need = "the labels need" if settings.labels else "[uart] needs"
        raise Refusal(
            f"{settings.model}: the file does not tell what its output ({shapes}) means, which "
            f"{need}. Give {choices}, or --task raw to hand on the values"
        )
    diagnostics.notes.append(
        f"The file does not tell what its output ({shapes}) means, so the values are handed on. "
        f"For labels, give {choices}."
    )
    return "raw"


def _matched_labels(task: Task, labels: tuple[str, ...], source: str) -> tuple[str, ...]:
    first = ("background",) if task.kind == "grid" else ()
    if not labels:
        return (*first, *map(str, range(len(first), task.classes)))
    if len(labels) == task.classes:
        return labels
    if len(labels) == task.classes + 1 and is_title(labels[0]):
        return labels[1:]
    if len(labels) + len(first) == task.classes and class_key(labels[0]) != "background":
        return (*first, *labels)
    if task.values < task.classes:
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
    diagnostics: Diagnostics,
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
    kind = settings.task or ("raw" if settings.stop_at is not None else None)
    kind = kind or _settled_kind(settings, ending, outputs, image, labels)
    kind = kind or _open_task(settings, outputs, diagnostics)
    if kind == "raw":
        if given:
            diagnostics.warnings.append(
                f"The labels are not used: the output, {format_shape(shape)}, is not decoded."
            )
        return Task(threshold=settings.threshold), ()

    scores: Literal["probabilities", "logits"]
    scores = "probabilities" if ending in ("softmax", "sigmoid") else "logits"
    if kind == "multilabel" and ending in ("softmax", "log_softmax"):
        raise Refusal("--task multilabel needs a sigmoid or logits; a softmax picks one class")
    if kind != "grid" and _is_vector(shape):
        task = Task(kind, scores, math.prod(shape), threshold=settings.threshold)
    elif kind == "grid" and image and len(shape) == 4 and min(shape) > 0 and shape[3] > 1:
        grid, size = (shape[1], shape[2]), (image[0], image[1])
        task = Task(kind, scores, shape[3], grid, size, settings.threshold)
    else:
        needs = "one score a class" if kind != "grid" else "an image in, and 1xHxWxCLASSES out"
        raise Refusal(f"--task {kind} needs {needs}; the first output is {format_shape(shape)}")
    if ending == "linear" and not labels and not settings.task:
        diagnostics.notes.append(
            "The model ends without a softmax, so its outputs are taken as class logits. "
            "If they are not, give --task raw."
        )
    labels = _matched_labels(task, labels, source)
    if kind == "multilabel" and len(set(labels)) < len(labels):
        raise Refusal(f"{source}: each answer of a multilabel model needs a label of its own")
    return task, labels
