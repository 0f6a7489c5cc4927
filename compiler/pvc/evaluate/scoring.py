"""Accuracy, a confusion matrix, and precision and recall by class."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from pvc.errors import Refusal
from pvc.runtime.model import Model
from pvc.runtime.prediction import Prediction
from pvc.tasks.class_names import class_key


@dataclass(frozen=True)
class ClassScore:
    label: str
    images: int
    precision: float | None  # None where the label was never given
    recall: float | None  # None where it has no images


@dataclass(frozen=True)
class Scores:
    labels: tuple[str, ...]
    pairs: Mapping[tuple[int, int | None], int]  # how often each true label got each answer

    @classmethod
    def of(cls, labels: Sequence[str], truth: Sequence[int], found: Sequence[int | None]) -> Self:
        return cls(tuple(labels), Counter(zip(truth, found, strict=True)))

    @property
    def count(self) -> int:
        return sum(self.pairs.values())

    @property
    def accuracy(self) -> float:
        return sum(n for (true, found), n in self.pairs.items() if true == found) / self.count

    @property
    def seen(self) -> list[int]:
        """The labels that have images or were given: `classes` and `confusion` follow these."""
        return sorted({label for pair in self.pairs for label in pair if label is not None})

    @property
    def confusion(self) -> list[list[int]]:
        """A row for each true label, and a column for each answer."""
        seen = self.seen
        return [[self.pairs.get((true, found), 0) for found in seen] for true in seen]

    @property
    def classes(self) -> list[ClassScore]:
        images: Counter[int] = Counter()
        answers: Counter[int | None] = Counter()
        for (true, found), count in self.pairs.items():
            images[true] += count
            answers[found] += count

        def share(label: int, whole: int) -> float | None:
            return self.pairs.get((label, label), 0) / whole if whole else None

        return [
            ClassScore(self.labels[i], images[i], share(i, answers[i]), share(i, images[i]))
            for i in self.seen
        ]


def acts_rightly(model: Model, prediction: Prediction, true: int) -> bool:
    """Whether the robot would act on the true label. A frame that votes "unknown" is wrong.

    But a class such as `none` means that there is nothing to see, so its frames may be blank.
    """
    if prediction.index != true:
        return False
    spec = model.description.preprocessing
    lost_track = spec is not None and spec.binarize != "off" and prediction.track is None
    if prediction.quality != "usable" or lost_track:
        return class_key(model.labels[true]) == "none"
    return prediction.trusted


def require_classifier(model: Model) -> None:
    model.preprocessor()
    if model.description.task.kind != "classify":
        raise Refusal(
            f"{model.description.name} does not give one label for an image, so it has no "
            "accuracy: `pvc run` shows its outputs"
        )
