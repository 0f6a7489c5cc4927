"""Average precision as COCO defines it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from pvc.vision.encoding import Array

OVERLAPS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_MOST_OF_A_CLASS = 100  # in one image
RIGHT, FALSE, IGNORED = 1, 0, -1


@dataclass(frozen=True)
class Objects:
    """One image's. Those that were found have scores, and the true ones have `crowds`."""

    classes: Array
    corners: Array  # rows of left, top, right and bottom
    scores: Array = field(default_factory=lambda: np.zeros(0))
    crowds: Array = field(default_factory=lambda: np.zeros(0, bool))


@dataclass(frozen=True)
class Matches:
    classes: Array
    scores: Array
    outcomes: Array  # for each found object and each of `OVERLAPS`
    true_classes: Array


def match(found: Objects, true: Objects) -> Matches:
    """The surest box takes the true one that it overlaps most. One inside a crowd is ignored."""
    order = np.argsort(-found.scores, kind="stable")
    classes = found.classes[order]
    kept = np.tril(classes[:, None] == classes).sum(axis=1) <= _MOST_OF_A_CLASS
    order, classes = order[kept], classes[kept]
    shares = overlaps(found.corners[order], true.corners, true.crowds)
    shares *= classes[:, None] == true.classes
    in_crowd = shares[:, true.crowds].max(axis=1, initial=0)[:, None] >= OVERLAPS
    outcomes = np.where(in_crowd, IGNORED, FALSE).astype(np.int8)
    shares = shares[:, ~true.crowds][:, ::-1]  # of equals, COCO takes the last
    free, levels = np.ones((len(OVERLAPS), shares.shape[1]), bool), np.arange(len(OVERLAPS))
    for row in np.flatnonzero(shares.max(axis=1, initial=0) >= OVERLAPS[0]):
        offers = shares[row] * free
        best = offers.argmax(axis=1)
        taken = offers[levels, best] >= OVERLAPS
        outcomes[row, taken], free[taken, best[taken]] = RIGHT, False
    return Matches(classes, found.scores[order], outcomes, true.classes[~true.crowds])


def overlaps(found: Array, true: Array, crowds: Array | bool = False) -> Array:
    """Intersection over union, of each pair. With a crowd, it is over the found box alone."""

    def area(boxes: Array) -> Array:
        return np.asarray((boxes[..., 2:] - boxes[..., :2]).clip(0).prod(axis=-1))

    ours, theirs = found.reshape(-1, 1, 4).astype(float), true.reshape(1, -1, 4)
    shared = area(np.dstack([np.maximum(ours, theirs)[..., :2], np.minimum(ours, theirs)[..., 2:]]))
    whole = np.where(crowds, area(ours), area(ours) + area(theirs) - shared)
    return np.asarray(shared / np.maximum(whole, 1e-12))


def average_precisions(images: Iterable[Matches]) -> dict[int, list[float]]:
    """For each class that has true objects, at each of `OVERLAPS`."""
    if not (parts := [(m.classes, m.scores, m.outcomes, m.true_classes) for m in images]):
        return {}
    classes, scores, outcomes, true = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(-scores, kind="stable")
    classes, outcomes = classes[order], outcomes[order]
    return {
        int(label): [_average(level, count) for level in outcomes[classes == label].T]
        for label, count in zip(*np.unique(true, return_counts=True), strict=True)
    }


def _average(outcomes: Array, objects: int) -> float:
    right = np.cumsum(outcomes[outcomes != IGNORED])
    precisions = np.append(right / np.arange(1, len(right) + 1), 0)
    best_from_here = np.maximum.accumulate(precisions[::-1])[::-1]
    return float(best_from_here[np.searchsorted(right / objects, _RECALLS)].mean())


def summarise(precisions: Mapping[int, list[float]]) -> dict[str, float]:
    if not precisions:
        return {}
    table = np.array(list(precisions.values()))
    return {"map50": float(table[:, 0].mean()), "map": float(table.mean())}
