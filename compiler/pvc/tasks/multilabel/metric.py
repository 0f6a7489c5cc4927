"""F1 over all labels, and the share of images whose labels are all right."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pvc.errors import Refusal
from pvc.tasks.hits import Hits, HitsMetric
from pvc.tasks.metric import Examples, Sketch
from pvc.tasks.multilabel import Labels
from pvc.tasks.true_values import rows_of_values, true_values
from pvc.vision.encoding import Array


class LabelsF1(HitsMetric):
    def examples(self, data: Path) -> Examples:
        examples, notes = true_values(data, self.labels)
        return [(path, _present(row, path)) for path, row in examples], notes

    def truths(self, targets: Array, place: Path) -> list[set[int]]:
        return [_present(row, place) for row in rows_of_values(targets, self.labels, place)]

    def judge(self, prediction: Labels, truth: set[int]) -> Hits:
        found = set(map(self.labels.index, prediction.labels))
        return Hits(sorted(found & truth), sorted(found - truth), sorted(truth - found))

    def figures(self, judgements: Sequence[Hits]) -> dict[str, float]:
        right = sum(not self.badness(one) for one in judgements)
        return super().figures(judgements) | {"accuracy": right / len(judgements)}

    def sketch(self, prediction: Labels, truth: set[int]) -> Sketch:
        _, false, missed = self.judge(prediction, truth)
        faults = [f"missed {self.labels[label]}" for label in missed]
        return Sketch(", ".join([*faults, *(f"false {self.labels[label]}" for label in false)]))


def _present(row: Array, place: Path) -> set[int]:
    if not np.isin(row, (0, 1)).all():
        raise Refusal(f"{place}: each of its labels must be 0 or 1")
    return set(np.flatnonzero(row).tolist())


METRIC = LabelsF1
