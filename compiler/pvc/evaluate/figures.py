"""Scores a model of any task, by that task's own metric."""

import heapq
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pvc.common.parallel import in_parallel
from pvc.common.progress import progress
from pvc.data.images import read_image
from pvc.errors import Refusal
from pvc.evaluate.labelled_arrays import holds_labelled_arrays, read_batches
from pvc.ir.graph import Array
from pvc.runtime.model import Model
from pvc.tasks.metric import Metric, Sketch, metric_of
from pvc.tasks.prediction import Prediction

WORST_CASES = 12


@dataclass(frozen=True)
class Case:
    source: str
    sketch: Sketch
    is_image: bool = True


@dataclass(frozen=True)
class Figures:
    metric: Metric
    values: dict[str, float]
    by_label: dict[str, dict[str, float | None]]
    worst: list[Case]
    images: int
    notes: tuple[str, ...]

    @property
    def gated(self) -> float:
        return self.values[self.metric.gated]


@dataclass(frozen=True)
class _Example:
    source: str
    truth: Any
    array: Array | None = None  # without one, `source` is an image's path
    is_frame: bool = True

    def through(self, model: Model) -> Prediction:
        if self.array is None:
            return model.predict(read_image(Path(self.source)))
        try:
            return model.predict(self.array) if self.is_frame else model.run(self.array)
        except Refusal as refusal:
            raise Refusal(f"{self.source}: {refusal}") from None


class Exam:
    """Examples with their right answers, read once for any number of models of one app."""

    def __init__(self, model: Model, data: Path, labels: Path | None = None) -> None:
        app = model.description
        if not (kind := metric_of(app.task)):
            raise Refusal(
                f"{app.name} has the task {app.task.kind}, which pvc cannot score: `pvc run` shows "
                "its answers"
            )
        self._metric = metric = kind(app.task, model)
        self._notes: list[str] = []
        if holds_labelled_arrays(data, labels):
            self._examples = [
                _Example(f"{batch.source}[{index}]", truth, batch.samples[index], batch.are_frames)
                for batch in read_batches(data, labels, app)
                for index, truth in enumerate(metric.truths(batch.answers, batch.source))
            ]
        elif app.preprocessing and len(app.inputs) == 1:
            examples, self._notes = metric.examples(data)
            self._examples = [_Example(str(path), truth) for path, truth in examples]
        else:
            raise Refusal(
                f"{data}: {app.name} takes arrays, not one image: give a .npz with `x` and `y`, "
                "or a folder of .npy files for each class"
            )

    def score(self, model: Model) -> Figures:
        if not (keys := self._metric.scoring_keys()):
            return self._score(model)
        own = {key: getattr(model.description.task, key) for key in keys}
        model.decode_with(**keys)
        try:
            return self._score(model)
        finally:
            model.decode_with(**own)

    def _score(self, model: Model) -> Figures:
        metric, examples = self._metric, self._examples
        judged = in_parallel(lambda one: metric.judge(one.through(model), one.truth), examples)
        judgements = list(progress(judged, "Scoring", len(examples)))
        badness = [metric.badness(judgement) for judgement in judgements]
        rows = heapq.nlargest(WORST_CASES, range(len(examples)), badness.__getitem__)
        worst = [
            Case(one.source, metric.sketch(one.through(model), one.truth), one.array is None)
            for one in (examples[row] for row in rows if badness[row] > 0)
        ]
        values = {name: float(value) for name, value in metric.figures(judgements).items()}
        by_label = metric.by_label(judgements)
        return Figures(metric, values, by_label, worst, len(examples), tuple(self._notes))


def score(model: Model, data: Path) -> Figures:
    return Exam(model, data).score(model)
