"""Scores a model of any task, by that task's own metric."""

from dataclasses import dataclass
from pathlib import Path

from pvc.common.parallel import in_parallel
from pvc.common.progress import progress
from pvc.data.images import read_image
from pvc.errors import Refusal
from pvc.runtime.model import Model
from pvc.tasks.metric import metric_of


@dataclass(frozen=True)
class Figures:
    values: dict[str, float]
    gated: float  # the one among them that the gate holds to a limit
    images: int
    notes: tuple[str, ...]


def score(model: Model, data: Path) -> Figures:
    model.preprocessor()
    app = model.description
    metric = metric_of(app.task)
    if metric is None:
        raise Refusal(
            f"{app.name} has the task {app.task.kind}, which pvc cannot score: `pvc run` shows "
            "its answers"
        )
    examples, notes = metric.examples(data, app.labels)
    answers = in_parallel(lambda one: (model.predict(read_image(one[0])), one[1]), examples)
    values = metric.figures(app.labels, progress(answers, "Scoring", len(examples)))
    return Figures(values, values[metric.gated], len(examples), tuple(notes))
