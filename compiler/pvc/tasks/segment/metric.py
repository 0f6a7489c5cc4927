"""A mask's intersection over union: for each class over all images, and then their mean."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pvc.data.annotations.masks import UNSCORED, Mask, read_masks
from pvc.data.annotations.parts import for_scoring
from pvc.tasks.label_matching import match_labels
from pvc.tasks.metric import Examples, Metric, Sketch
from pvc.vision.encoding import Array


class IntersectionOverUnion(Metric):
    """A judgement has three rows of pixels by class: those that are right, found and true."""

    gated = "iou"

    def examples(self, data: Path) -> Examples:
        masked, notes = read_masks(data, len(self.labels), lambda names: self._match(names, data))
        images, part = for_scoring(masked)
        return [(image.path, image.mask) for image in images], [*part, *notes]

    def _match(self, names: list[str], data: Path) -> dict[str, int]:
        if len(self.labels) == 2 and len(names) == 1 and names[0].isdecimal():
            return {names[0]: 1}  # YOLO does not count the background
        return match_labels(names, self.labels, data)

    def judge(self, prediction: Any, truth: Callable[[], Mask]) -> Array:
        true = truth()
        found = self.model.mask_in_frame(prediction)[true != UNSCORED]
        true, classes = true[true != UNSCORED], len(self.labels)
        parts = true[found == true], found[(found >= 0) & (found < classes)], true
        return np.stack([np.bincount(part, minlength=classes) for part in parts])

    def figures(self, judgements: Sequence[Array]) -> dict[str, float]:
        counts = np.sum(judgements, axis=0)
        mean = np.mean([*_by_class(counts).values()] or [0])
        return {"iou": float(mean), "pixel_accuracy": counts[0].sum() / max(counts[2].sum(), 1)}

    def by_label(self, judgements: Sequence[Array]) -> dict[str, dict[str, float | None]]:
        shares = _by_class(np.sum(judgements, axis=0))
        return {self.labels[label]: {"iou": share} for label, share in shares.items()}

    def badness(self, judgement: Array) -> float:
        return float(1 - judgement[0].sum() / judgement[2].sum()) if judgement[2].any() else 0.0

    def sketch(self, prediction: Any, truth: Callable[[], Mask]) -> Sketch:
        true = truth()
        wrong = (self.model.mask_in_frame(prediction) != true) & (true != UNSCORED)
        return Sketch(f"{wrong.mean():.1%} of the pixels are wrong", wrong=wrong)


def _by_class(counts: Array) -> dict[int, float]:
    right, found, true = counts
    union = found + true - right
    return {int(label): float(right[label] / union[label]) for label in np.flatnonzero(union)}


METRIC = IntersectionOverUnion
