"""Scores a classifier on a folder that has one subfolder of images for each class."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pvc.common.parallel import in_parallel
from pvc.common.progress import progress
from pvc.data.images import read_image
from pvc.errors import Refusal
from pvc.evaluate.inputs import Result
from pvc.runtime.model import Model
from pvc.tasks.classify import Classify
from pvc.tasks.classify.metric import Scores, acts_rightly, labelled_images
from pvc.tasks.prediction import Prediction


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


def require_classifier(model: Model) -> None:
    model.preprocessor()
    if not isinstance(model.description.task, Classify):
        raise Refusal(
            f"{model.description.name} does not give one label for an image, so it has no "
            "accuracy: `pvc run` shows its outputs"
        )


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
        acted += acts_rightly(prediction, true, model.labels)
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
