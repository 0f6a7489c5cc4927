"""The numbers that a regressor's or a multilabel model's answers are held to."""

from pathlib import Path

import numpy as np

from pvc.data.annotations.parts import for_scoring
from pvc.data.annotations.values import read_values
from pvc.errors import Refusal
from pvc.tasks.metric import Examples
from pvc.vision.encoding import Array


def true_values(data: Path, labels: tuple[str, ...]) -> Examples:
    """Each image with an array of a value for each label."""
    values = read_values(data, labels)
    images, notes = for_scoring(values.images)
    return [(image.path, np.array(image.values)) for image in images], [*notes, *values.notes]


def rows_of_values(targets: Array, labels: tuple[str, ...], place: Path) -> list[Array]:
    rows = targets.reshape(len(targets), -1)
    if rows.dtype.kind not in "biuf" or rows.shape[1] != len(labels) or not np.isfinite(rows).all():
        raise Refusal(f"{place}: each sample's answer must be {len(labels)} finite number(s)")
    return list(rows.astype(float))
