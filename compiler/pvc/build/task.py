"""Chooses what a model's outputs mean. Where nothing settles that, pvc does not guess."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pvc.build.request import Request
from pvc.common.diagnostics import Diagnostics
from pvc.common.units import format_shape
from pvc.data.images import class_folders
from pvc.errors import Refusal
from pvc.project.settings import Settings
from pvc.tasks import KINDS, task_class
from pvc.tasks.labels import checked_labels
from pvc.tasks.raw import Raw
from pvc.tasks.task import Ending, Evidence, Shape, Task


@dataclass(frozen=True)
class Findings:
    """What the end of a model's graph told, before it was cut off."""

    task: Task | None = None
    picks_class: bool = False
    missing: str | None = None  # advice, for a detector whose file tells too little


NO_FINDINGS = Findings()


def _recognised(
    settings: Settings, evidence: Evidence, findings: Findings, diagnostics: Diagnostics
) -> Task:
    """The one task that the outputs must have; or else raw, unless a meaning is needed."""
    possible = [kind for kind in KINDS if task_class(kind).could_be(evidence)]
    certain = [kind for kind in possible if task_class(kind).must_be(evidence)]
    if len(certain) == 1:
        task = task_class(certain[0]).of(evidence)
        diagnostics.notes += task.notes(evidence)
        return task
    if findings.missing:
        diagnostics.notes.append(findings.missing)
    elif possible:
        shapes = " and ".join(map(format_shape, evidence.shapes))
        choices = ", ".join(
            f"--task {kind} if {task_class(kind).meaning}" for kind in certain or possible
        )
        if settings.labels or settings.uart:
            need = "the labels need" if settings.labels else "[uart] needs"
            raise Refusal(
                f"{settings.model}: the file does not tell what its output ({shapes}) means, which "
                f"{need}. Give {choices}, or --task raw to hand on the values"
            )
        diagnostics.notes.append(
            f"The file does not tell what its output ({shapes}) means, so the values are handed "
            f"on. For labels, give {choices}."
        )
    return Raw.of(evidence)


def _source_of_labels(settings: Settings) -> str:
    return (
        "labels" if isinstance(settings.labels, tuple) else str(settings.labels or settings.model)
    )


def labels_of(request: Request, own: tuple[str, ...]) -> tuple[str, ...]:
    """The user's, or else the model file's `own`."""
    try:
        return request.labels or (own and checked_labels(own))
    except ValueError as error:
        raise Refusal(f"{request.model}: among its own labels, {error}; give --labels") from None


def choose_task(
    request: Request,
    endings: Sequence[Ending],
    outputs: Sequence[Shape],
    image: Shape | None,
    own_labels: tuple[str, ...],
    findings: Findings,
    diagnostics: Diagnostics,
) -> tuple[Task, tuple[str, ...]]:
    """The task, and a label for each of its classes. `own_labels` are the model file's."""
    settings, labels = request.settings, labels_of(request, own_labels)
    given = settings.labels
    folders = [p for p in (given, settings.calibration) if isinstance(p, Path) and p.is_dir()]
    evidence = Evidence(
        tuple(outputs),
        tuple(endings),
        image,
        labels,
        labels_are_its_own=bool(labels and not given),
        folders=tuple(tuple(class_folders(folder)) for folder in folders),
        threshold=settings.threshold,
        picks_class=findings.picks_class,
        options={"regress": settings.regress.model_dump(exclude_unset=True)},
    )
    if findings.task:
        task = findings.task
    elif settings.task:
        task = task_class(settings.task).of(evidence)
    elif settings.stop_at is not None:
        task = Raw.of(evidence)
    else:
        task = _recognised(settings, evidence, findings, diagnostics)
    try:
        labels = task.labels(labels)
    except ValueError as error:
        raise Refusal(f"{_source_of_labels(settings)}: {error}") from None
    if given and not labels:
        diagnostics.warnings.append(
            f"The labels are not used: the output, {format_shape(outputs[0])}, is not decoded."
        )
    return task, labels
