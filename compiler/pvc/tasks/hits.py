"""Precision, recall and F1, from counts of what was found and what was there."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pvc.tasks.metric import Metric


class Hits(NamedTuple):
    """The label of each thing in one image."""

    right: Sequence[int]
    false: Sequence[int]
    missed: Sequence[int]

    @property
    def caption(self) -> str:
        return f"{len(self.missed)} missed, {len(self.false)} false, {len(self.right)} right"


def _shares(right: int, false: int, missed: int) -> dict[str, float]:
    return {
        "f1": 2 * right / max(2 * right + false + missed, 1),
        "precision": right / max(right + false, 1),
        "recall": right / max(right + missed, 1),
    }


def overall(images: Sequence[Hits]) -> dict[str, float]:
    return _shares(*(sum(map(len, kind)) for kind in zip(*images, strict=True)))


def for_each_label(images: Iterable[Hits]) -> dict[int, dict[str, float | None]]:
    right, false, missed = (
        Counter(label for labels in kind for label in labels) for kind in zip(*images, strict=True)
    )
    return {
        label: {
            "count": right[label] + missed[label],
            **_shares(right[label], false[label], missed[label]),
        }
        for label in sorted({*right, *false, *missed})
    }


class HitsMetric(Metric):
    """For a task whose `judge` gives `Hits`."""

    gated = "f1"

    def figures(self, judgements: Sequence[Hits]) -> dict[str, float]:
        return overall(judgements)

    def by_label(self, judgements: Sequence[Hits]) -> dict[str, dict[str, float | None]]:
        return {self.labels[label]: row for label, row in for_each_label(judgements).items()}

    def badness(self, judgement: Hits) -> float:
        return len(judgement.false) + len(judgement.missed)
