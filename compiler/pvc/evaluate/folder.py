"""Scores a classifier on a folder that has one subfolder of images for each class."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pvc.common.progress import progress
from pvc.data.images import class_folders, is_image, read_image
from pvc.errors import Refusal
from pvc.evaluate.inputs import Result
from pvc.evaluate.names import match_labels
from pvc.evaluate.parallel import in_parallel
from pvc.evaluate.scoring import Scores, acts_rightly, require_classifier
from pvc.runtime.model import Model
from pvc.runtime.prediction import Prediction


@dataclass(frozen=True)
class Mistake:
    image: Path
    truth: str
    answer: str
    confidence: float


@dataclass(frozen=True)
class Evaluation:
    """`scores` go by the likeliest label, however low its confidence."""

    scores: Scores
    robot_accuracy: float  # the share of images on which the robot would act rightly
    untrusted: int  # images that would vote "unknown"
    mistakes: list[Mistake]  # the most confident first
    float_scores: Scores | None = None
    agreement: float | None = None  # the share of images that get the same label from both
    probability_error: float | None = None  # against the float model's, root mean square
    notes: tuple[str, ...] = ()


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


def evaluate_folder(
    model: Model,
    folder: Path,
    *,
    float_model: Model | None = None,
    record: Callable[[Result], None] | None = None,
) -> Evaluation:
    require_classifier(model)
    images, notes = labelled_images(folder, model.labels)

    def answer(image: tuple[Path, int]) -> tuple[Result, int, Prediction | None]:
        pixels = read_image(image[0])
        result = Result(str(image[0]), None, model.predict(pixels), pixels)
        return result, image[1], float_model.predict(pixels) if float_model else None

    found, float_found, mistakes, untrusted, squares = [], [], [], 0, 0.0
    acted = 0
    for result, true, other in progress(in_parallel(answer, images), "Scoring", len(images)):
        prediction = result.prediction
        assert prediction.label is not None and prediction.confidence is not None
        if record:
            record(result)
        found.append(prediction.index)
        untrusted += not prediction.trusted
        acted += acts_rightly(model, prediction, true)
        if prediction.index != true:
            image, truth = Path(result.source), model.labels[true]
            mistakes.append(Mistake(image, truth, prediction.label, prediction.confidence))
        if other:
            assert other.probabilities is not None
            float_found.append(other.index)
            squares += float(np.mean(np.square(other.probabilities - prediction.probabilities)))
    truths = [true for _, true in images]
    scores = Scores.of(model.labels, truths, found)
    mistakes.sort(key=lambda mistake: -mistake.confidence)
    if not float_model:
        return Evaluation(scores, acted / len(images), untrusted, mistakes, notes=tuple(notes))
    return Evaluation(
        scores,
        acted / len(images),
        untrusted,
        mistakes,
        Scores.of(model.labels, truths, float_found),
        agreement=float(np.mean(np.array(found) == np.array(float_found))),
        probability_error=(squares / len(images)) ** 0.5,
        notes=tuple(notes),
    )
