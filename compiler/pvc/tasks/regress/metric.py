"""A regressor's mean absolute error, beside that of the best constant guess."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pvc.tasks.metric import Examples, Metric, Sketch
from pvc.tasks.true_values import rows_of_values, true_values
from pvc.vision.encoding import Array


def errors(found: Array, true: Array) -> dict[str, Array]:
    """For each column. No constant has a smaller mean error than the median."""
    return {
        "mae": np.abs(found - true).mean(axis=0),
        "constant_mae": np.abs(np.median(true, axis=0) - true).mean(axis=0),
    }


class MeanAbsoluteError(Metric):
    """A judgement has two rows: the values that were found, and the true ones."""

    gated, is_error = "mae", True

    def examples(self, data: Path) -> Examples:
        return true_values(data, self.labels)

    def truths(self, targets: Array, place: Path) -> list[Array]:
        return rows_of_values(targets, self.labels, place)

    def judge(self, prediction: Any, truth: Array) -> Array:
        return np.array([[prediction.values[label] for label in self.labels], truth])

    def figures(self, judgements: Sequence[Array]) -> dict[str, float]:
        found = errors(*np.stack(judgements, axis=1))
        return {name: float(values.mean()) for name, values in found.items()}

    def by_label(self, judgements: Sequence[Array]) -> dict[str, dict[str, float | None]]:
        found = errors(*np.stack(judgements, axis=1))
        return {
            label: {name: float(values[index]) for name, values in found.items()}
            for index, label in enumerate(self.labels)
        }

    def badness(self, judgement: Array) -> float:
        return float(np.ptp(judgement, axis=0).mean())

    def sketch(self, prediction: Any, truth: Array) -> Sketch:
        values = zip(self.labels, *self.judge(prediction, truth), strict=True)
        return Sketch("; ".join(f"{name} {one:.4g}, not {true:.4g}" for name, one, true in values))


METRIC = MeanAbsoluteError
