"""A detector's mAP as COCO defines it, and its precision and recall at the build's threshold."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pvc.tasks import hits
from pvc.tasks.detect import precision
from pvc.tasks.detect.precision import Matches, Objects
from pvc.tasks.metric import Examples, Metric, Sketch
from pvc.tasks.true_boxes import named, true_boxes

_LEAST_CONFIDENCE, _MOST_BOXES = 0.001, 100


class MeanAveragePrecision(Metric):
    gated = "map50"

    def scoring_keys(self) -> dict[str, Any]:
        threshold = min(self.task.threshold, _LEAST_CONFIDENCE)
        return {"threshold": threshold, "most_boxes": max(self.task.most_boxes, _MOST_BOXES)}

    def examples(self, data: Path) -> Examples:
        return true_boxes(data, self.labels)

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {label: index for index, label in enumerate(self.labels)}

    def _found(self, boxes: Sequence[Any]) -> Objects:
        sides = np.reshape([one.box for one in boxes], (-1, 2, 2))
        classes = np.array([self._indices[one.label] for one in boxes], int)
        scores = np.array([one.confidence for one in boxes])
        return Objects(classes, sides.cumsum(axis=1).reshape(-1, 4), scores)

    def judge(self, prediction: Any, truth: Objects) -> Matches:
        return precision.match(self._found(prediction.boxes), truth)

    def _hits(self, matches: Matches) -> hits.Hits:
        """Of the boxes that the robot is given."""
        count = min(int((matches.scores >= self.task.threshold).sum()), self.task.most_boxes)
        classes, outcomes = matches.classes[:count], matches.outcomes[:count, 0]
        right = classes[outcomes == precision.RIGHT].tolist()
        missed = Counter(matches.true_classes.tolist()) - Counter(right)
        return hits.Hits(right, classes[outcomes == precision.FALSE].tolist(), [*missed.elements()])

    def figures(self, judgements: Sequence[Matches]) -> dict[str, float]:
        means = precision.summarise(precision.average_precisions(judgements))
        return means | hits.overall([self._hits(one) for one in judgements])

    def by_label(self, judgements: Sequence[Matches]) -> dict[str, dict[str, float | None]]:
        rows = hits.for_each_label(map(self._hits, judgements))
        return {
            self.labels[label]: {"count": 0, "ap50": levels[0], "ap": float(np.mean(levels))}
            | rows[label]
            for label, levels in precision.average_precisions(judgements).items()
        }

    def badness(self, judgement: Matches) -> float:
        _, false, missed = self._hits(judgement)
        return len(false) + len(missed)

    def sketch(self, prediction: Any, truth: Objects) -> Sketch:
        given = [one for one in prediction.boxes if one.confidence >= self.task.threshold]
        found = named(self._found(given[: self.task.most_boxes]), self.labels)
        caption = self._hits(self.judge(prediction, truth)).caption
        return Sketch(caption, named(truth, self.labels), found)


METRIC = MeanAveragePrecision
