"""A classifier's scores, on a folder that has one subfolder of images for each class."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from pvc.data.images import class_folders, is_image
from pvc.errors import Refusal
from pvc.tasks.class_names import class_key
from pvc.tasks.label_matching import match_labels
from pvc.tasks.metric import Examples, Metric, Sketch
from pvc.tasks.prediction import Prediction
from pvc.vision.encoding import Array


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


def labelled_images(
    folder: Path, labels: tuple[str, ...]
) -> tuple[list[tuple[Path, int]], list[str]]:
    """Each image with its label's index, and what there is to say about the folder."""
    if not folder.is_dir():
        raise Refusal(f"{folder}: no such folder")
    classes = {name: paths for name, paths in class_folders(folder).items() if paths}
    if not classes:
        raise Refusal(
            f"{folder}: it has no subfolders with images: give one for each class or, if these are "
            "the frames of a drive, their labels with --labels"
        )
    notes = []
    if loose := [p for p in folder.iterdir() if p.is_file() and is_image(p) and p.name[0] != "."]:
        notes.append(f"{len(loose)} image(s) lie outside the class folders, and were not scored.")
    unnamed = all(label == str(index) for index, label in enumerate(labels))
    if unnamed and not any(map(str.isdecimal, classes)):
        if len(classes) != len(labels):
            raise Refusal(
                f"{folder}: {len(classes)} folders cannot be matched to {len(labels)} classes that "
                "have no names: build with --labels"
            )
        indices = {name: index for index, name in enumerate(classes)}
        notes.append(
            "The build has no labels, so the folders were taken as its classes in alphabetical "
            "order. If that was not their order in training, build with --labels."
        )
    else:
        indices = match_labels(classes, labels, folder)
    return [(path, indices[name]) for name, paths in classes.items() for path in paths], notes


def acts_rightly(prediction: Prediction, true: int, labels: Sequence[str]) -> bool:
    """Whether the robot would act on the true label. A frame that votes "unknown" is wrong.

    But a class such as `none` means that there is nothing to see, so its frames may be blank.
    """
    if prediction.index != true:
        return False
    return class_key(labels[true]) == "none" if prediction.must_stop else prediction.trusted


class Judgement(NamedTuple):
    true: int
    found: int | None
    confidence: float
    acts_rightly: bool


class Accuracy(Metric):
    gated = "robot_accuracy"

    def examples(self, data: Path) -> Examples:
        return labelled_images(data, self.labels)

    def truths(self, targets: Array, place: Path) -> list[int]:
        """Each is a class's name or number, or a row that is 1 at its class."""
        rows = targets.reshape(len(targets), -1)
        if rows.shape[1] == len(self.labels) > 1 and rows.dtype.kind in "biuf":
            return [int(index) for index in rows.argmax(axis=1)]
        if rows.shape[1] > 1:
            raise Refusal(f"{place}: an answer is a class, or a row of {len(self.labels)} numbers")
        if rows.dtype.kind in "biuf":
            if not np.isin(rows, range(len(self.labels))).all():
                raise Refusal(f"{place}: a class's number is from 0 to {len(self.labels) - 1}")
            return [int(index) for index in rows[:, 0]]
        names = rows[:, 0].astype(str).tolist()
        indices = match_labels(set(names), self.labels, place)
        return [indices[name] for name in names]

    def judge(self, prediction: Prediction, truth: int) -> Judgement:
        acts = acts_rightly(prediction, truth, self.labels)
        return Judgement(truth, prediction.index, prediction.confidence or 0.0, acts)

    def figures(self, judgements: Sequence[Judgement]) -> dict[str, float]:
        acted = sum(one.acts_rightly for one in judgements) / len(judgements)
        return {"accuracy": self._scores(judgements).accuracy, "robot_accuracy": acted}

    def by_label(self, judgements: Sequence[Judgement]) -> dict[str, dict[str, float | None]]:
        return {
            one.label: {"count": one.images, "precision": one.precision, "recall": one.recall}
            for one in self._scores(judgements).classes
        }

    def _scores(self, judgements: Sequence[Judgement]) -> Scores:
        return Scores(self.labels, Counter(one[:2] for one in judgements))

    def badness(self, judgement: Judgement) -> float:
        return judgement.confidence * (judgement.found != judgement.true)

    def sketch(self, prediction: Prediction, truth: int) -> Sketch:
        return mistaken(self.labels[truth], str(prediction.label), prediction.confidence or 0.0)


def mistaken(truth: str, answer: str, confidence: float) -> Sketch:
    return Sketch(f"{answer} {confidence:.0%}, not {truth}")


METRIC = Accuracy
