"""Labelled points, from FOMO's grid of cells. Class 0 is the background."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from pvc.tasks import scores
from pvc.tasks.class_names import class_key
from pvc.tasks.prediction import Found, Prediction
from pvc.tasks.task import Evidence, Output
from pvc.vision import Box
from pvc.vision.encoding import Array

_BACKGROUND = "background"
_MOST_POINTS, _POINT_WORDS = 32, 8  # PVC_MOST_POINTS, and a pvc_point


def _has_cells(evidence: Evidence) -> bool:
    shape = evidence.shapes[0]
    return bool(evidence.image) and len(shape) == 4 and min(shape) > 0 and shape[3] > 1


@dataclass(frozen=True)
class Grid(scores.ScoredTask):
    kind: str = "grid"
    grid: tuple[int, int] = (1, 1)  # rows and columns
    input_size: tuple[int, int] = (0, 0)  # the height and width that the grid covers

    meaning = "it is FOMO's grid of a background and classes"
    acts_on = "points"
    acts_how = "Each has a label, a confidence, x, y and a box, in the frame's pixels."
    uses = ("classify",)
    ranks_channels = True

    @property
    def _cells(self) -> int:
        return math.prod(self.grid)

    @classmethod
    def could_be(cls, evidence: Evidence) -> bool:
        if not (_has_cells(evidence) and len(evidence.shapes) == evidence.shapes[0][0] == 1):
            return False
        return scores.has_coarse_cells(evidence) and not evidence.picks_class

    @classmethod
    def must_be(cls, evidence: Evidence) -> bool:
        """A heat map has no channel for the background, as FOMO's grid has."""
        labels, classes = evidence.labels, evidence.shapes[0][3]
        has_background = len(labels) + 1 == classes or _BACKGROUND in map(class_key, labels[:1])
        return scores.has_softmax(evidence) or (evidence.endings[0] == "linear" and has_background)

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        if not (evidence.image and _has_cells(evidence)):
            raise scores.refusal(cls.kind, "an image in, and 1xHxWxCLASSES out", evidence)
        _, rows, columns, classes = evidence.shapes[0]
        return cls(
            threshold=evidence.threshold,
            scores=scores.scores_of(evidence),
            values=classes,
            grid=(rows, columns),
            input_size=(evidence.image[0], evidence.image[1]),
        )

    def labels(self, given: tuple[str, ...]) -> tuple[str, ...]:
        given = given or tuple(map(str, range(1, self.classes)))
        if len(given) + 1 == self.classes and class_key(given[0]) != _BACKGROUND:
            return (_BACKGROUND, *given)
        return super().labels(given)

    def summary(
        self,
        labels: Sequence[str],
        window: int,
        listed: Callable[[Sequence[str]], str],
    ) -> str:
        rows, columns = self.grid
        least = f"{self.threshold * 100:g}%"
        return f"points on a {rows}x{columns} grid, from {least}: {listed(labels[1:])}"

    def decoding(self, outputs: Sequence[Output]) -> scores.Decoding:
        decoding = super().decoding(outputs)
        decoding.rows, decoding.columns = self.grid
        decoding.input_height, decoding.input_width = self.input_size
        return decoding

    @property
    def answer_words(self) -> int:
        return 1 + _MOST_POINTS * _POINT_WORDS

    def members(
        self,
        answer: dict[str, Any],
        values: Sequence[Array],
        outputs: Sequence[Output],
    ) -> dict[str, Any]:
        return {"points": tuple(Found(**p | {"box": Box(*p["box"])}) for p in answer["points"])}

    def describe(self, prediction: Prediction, outputs: Sequence[Output]) -> Sequence[str]:
        words = [f"{p.label} {p.confidence:.0%} at {p.x},{p.y}" for p in prediction.points or ()]
        return words or ["nothing found"]


TASK = Grid
