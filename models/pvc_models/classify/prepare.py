"""From a recipe and its options to a job: checks the data, loads it and splits it."""

from dataclasses import dataclass
from pathlib import Path

from pvc.errors import Refusal
from pvc.vision import Preprocessing
from pvc_models.classify.dataset import (
    Dataset,
    load_classes,
    load_frames,
    training_classes,
    validation_classes,
)
from pvc_models.classify.job import ClassifierJob
from pvc_models.classify.plan import make_plan
from pvc_models.classify.recipes import Recipe
from pvc_models.classify.split import folds
from pvc_models.training.job import Options

FEWEST_SAMPLES = 40
MOST_SIMULATED_HELD_OUT = 1800


@dataclass(frozen=True)
class Data:
    training: Dataset
    held_out: Dataset
    set_aside: int = 0


def prepare(recipe: Recipe, options: Options) -> ClassifierJob:
    classes = training_classes(options.data) if options.data else None
    plan = make_plan(recipe, options, classes)
    data = load_data(recipe, options, classes, plan.spec)
    return ClassifierJob(recipe, options, plan, data.training, data.held_out, data.set_aside)


def load_data(
    recipe: Recipe, options: Options, classes: dict[str, list[Path]] | None, spec: Preprocessing
) -> Data:
    if classes is None:
        training = _simulate(recipe, options, spec, held_out=False)
    elif options.samples:
        raise Refusal("--samples counts simulated frames: leave out either it or DATA")
    else:
        training = load_classes(classes, spec)
    if options.validation:
        given = validation_classes(options.validation, training.labels)
        return Data(training, load_classes(given, spec))
    if classes is None:
        return Data(training, _simulate(recipe, options, spec, held_out=True))
    split = next(folds(training.pictures, training.classes, options.seed))
    return Data(training.take(split.training), training.take(split.held_out), split.set_aside)


def _simulate(recipe: Recipe, options: Options, spec: Preprocessing, held_out: bool) -> Dataset:
    if recipe.simulator is None:
        raise Refusal(f"{recipe.name} needs DATA: a folder with a subfolder of images per class")
    count = options.samples or recipe.samples
    if count < FEWEST_SAMPLES:
        raise Refusal(f"--samples must be at least {FEWEST_SAMPLES}")
    if held_out:
        count = min(count // 4, MOST_SIMULATED_HELD_OUT)
    return load_frames(recipe.simulator(count, options.seed, held_out), count, spec)
