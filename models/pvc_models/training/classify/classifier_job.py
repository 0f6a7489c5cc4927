"""Training a classifier: its batches, its figures and the folder that it leaves."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from pvc.project.settings import FILE_NAME, Settings, save_settings
from pvc.tasks.class_names import class_key, mirrored_key
from pvc.vision import Preprocessor
from pvc_models.keras_setup import keras
from pvc_models.training.classify.dataset import Dataset, SplitDataset, load_frames, network_inputs
from pvc_models.training.classify.initial_network import starting_network
from pvc_models.training.classify.recipes import Recipe
from pvc_models.training.classify.run_config import RunConfig
from pvc_models.training.classify.split import Indices
from pvc_models.training.job import Job, Options
from pvc_models.training.plots import draw_confusion
from pvc_models.training.project import (
    CALIBRATION_FOLDER,
    CALIBRATION_IMAGES,
    HELD_OUT_FOLDER,
    MODEL_FILE,
    check_batch,
)
from pvc_models.type_aliases import Floats, Pixels, Predict

SMALL_BATCH, LARGE_BATCH = 32, 64
LARGE_SET = 5000
FEWEST_STEPS = 40
"""An epoch goes over a small set several times, so that any set gets enough steps."""
FEW_EPOCHS, MANY_EPOCHS = 16, 48
RATE_FROM_SCRATCH, RATE_FINE_TUNING = 8e-3, 2e-3
MIRRORED_SHARE = 0.5
LABEL_SMOOTHING = 0.05
OUTLIER_SHARE, VIEWS_OF_AN_OUTLIER = 0.2, 3
_FEW_IMAGES, _POOR_ACCURACY = 50, 0.9
_CHUNK = 256


class ClassifierJob(Job):
    weight_decay = 0.05

    def __init__(
        self, recipe: Recipe, options: Options, config: RunConfig, data: SplitDataset
    ) -> None:
        training, held_out = data.training, data.held_out
        self.recipe, self.config, self.training, self.held_out = recipe, config, training, held_out
        self.labels, self.set_aside = training.labels, data.set_aside
        self.network = starting_network(config, self.labels)
        self.loss = keras.losses.CategoricalCrossentropy(label_smoothing=LABEL_SMOOTHING)
        large, tuning = len(training) >= LARGE_SET, config.pretrained and options.data is not None
        self._tuning = tuning
        usual = LARGE_BATCH if large else SMALL_BATCH
        self.batch_size = check_batch(options.batch_size or usual, config.spec)
        self.steps_per_epoch = max(len(training) // self.batch_size, FEWEST_STEPS)
        self.epochs = options.epochs or (FEW_EPOCHS if tuning or large else MANY_EPOCHS)
        self.orthogonal_steps = not tuning
        rate = RATE_FINE_TUNING if tuning else RATE_FROM_SCRATCH
        self.learning_rate = options.learning_rate or rate
        self.identity = training.digest() + held_out.digest() + repr(config.spec)
        mirror = recipe.mirror if options.mirror is None else options.mirror
        self._mirrored = mirrored_classes(self.labels) if mirror else np.full(len(self.labels), -1)
        self._augment = (tuning and recipe.fine_augmentation) or recipe.augmentation
        self._preprocessor = Preprocessor(config.spec)
        self.held_out_count, self.notes = len(held_out), tuple(self._notes())

    def inputs(self, pictures: Pixels) -> Floats:
        return network_inputs(pictures, self._preprocessor)

    def batches(self, random: np.random.Generator) -> Iterator[tuple[Floats, Floats]]:
        count = self.steps_per_epoch * self.batch_size
        # A real camera is seldom quite centred, so fine-tuning ends on its frames as they are.
        closing = self._tuning and self.epoch > MIRRORED_SHARE * self.epochs
        chance = 0.0 if closing else 0.5
        outliers = self._outliers(int(count * OUTLIER_SHARE / VIEWS_OF_AN_OUTLIER), random)
        for rows in _draw(self.training, count, random).reshape(-1, self.batch_size):
            pictures, classes = self.training.pictures[rows], self.training.classes[rows]
            flipped = (random.random(len(rows)) < chance) & (self._mirrored[classes] >= 0)
            pictures[flipped] = pictures[flipped, :, ::-1]
            classes[flipped] = self._mirrored[classes[flipped]]
            targets = (classes[:, None] == np.arange(len(self.labels))).astype(np.float32)
            for row in range(int(OUTLIER_SHARE * len(rows)) if len(outliers) else 0):
                outlier = outliers[random.integers(len(outliers))]
                pictures[row] = outlier[:: random.choice([-1, 1]), :: random.choice([-1, 1])]
                targets[row] = 1 / len(self.labels)
            yield self.inputs(self._augment(pictures, random)), targets

    def validate(self, predict: Predict) -> dict[str, float]:
        if not len(self.held_out):
            return {}
        scores, classes = self._scores(predict), self.held_out.classes
        right = scores[np.arange(len(classes)), classes]
        return {
            "held_out_loss": float(-np.log(np.maximum(right, 1e-7)).mean()),
            "held_out_accuracy": float((scores.argmax(axis=1) == classes).mean()),
        }

    def export(self, folder: Path, predict: Predict) -> dict[str, Any]:
        self.network.save(folder / MODEL_FILE)
        count = min(CALIBRATION_IMAGES, len(self.training))
        sample = np.unique(_draw(self.training, count, np.random.default_rng(0)))
        _save_pictures(self.training.take(sample), folder / CALIBRATION_FOLDER)
        _save_pictures(self.held_out, folder / HELD_OUT_FOLDER)
        save_settings(self._settings(folder), folder / FILE_NAME)
        figures: dict[str, Any] = {
            "network": self.config.description,
            "input": list(self.config.spec.shape),
            "labels": list(self.labels),
            "training_images": self.training.counts(),
            "held_out_images": self.held_out.counts(),
            "set_aside": self.set_aside,
            "accuracy": None,
        }
        if len(self.held_out):
            confusion = np.zeros((len(self.labels),) * 2, int)
            np.add.at(confusion, (self.held_out.classes, self._scores(predict).argmax(axis=1)), 1)
            draw_confusion(confusion, self.labels, folder / "confusion.png")
            figures["accuracy"] = float(confusion.trace() / confusion.sum())
            figures["confusion"] = confusion.tolist()
        return figures

    def call_for_pretraining(self, summary: Mapping[str, Any]) -> str | None:
        if self.config.pretrained or self.recipe.simulator:  # its shipped model is the better start
            return None
        if summary["accuracy"] is not None and summary["accuracy"] < _POOR_ACCURACY:
            return f"The held-out accuracy is only {summary['accuracy']:.0%}"
        images = int(np.median(self.training.counts()))
        return (
            f"A typical class has only {images} training images" if images < _FEW_IMAGES else None
        )

    def _outliers(self, count: int, random: np.random.Generator) -> Pixels:
        if not (draw := self.recipe.outliers):
            return self.training.pictures[:0]
        frames = ((draw(random), "") for _ in range(count))
        return load_frames(frames, count, self.config.spec).pictures

    def _scores(self, predict: Predict) -> Floats:
        pictures = self.held_out.pictures
        starts = range(0, len(pictures), _CHUNK)
        return np.concatenate([predict(self.inputs(pictures[i : i + _CHUNK])) for i in starts])

    def _settings(self, folder: Path) -> Settings:
        spec = self.config.spec
        trained = {
            "model": folder / MODEL_FILE,
            "labels": self.labels,
            "calibration": folder / CALIBRATION_FOLDER,
            "pixel_range": spec.pixel_range,
            "resize": spec.resize,
            "binarize": spec.binarize,
        }
        return Settings.model_validate(trained | self.recipe.own_settings)

    def _notes(self) -> Iterator[str]:
        yield from self.config.notes
        yield self.config.network_note
        yield (
            f"Data: {len(self.labels)} classes, {len(self.training):,} images for training "
            f"and {len(self.held_out):,} held out."
        )
        if self.set_aside:
            yield f"{self.set_aside:,} near-duplicates of held-out images are left out of training."
        counts = zip(self.labels, self.held_out.counts(), strict=True)
        if unmeasured := [label for label, count in counts if not count]:
            yield (
                f"No image of {', '.join(unmeasured)} is held out, so the accuracy says nothing "
                "there: add images that differ from the others."
            )


def mirrored_classes(labels: Sequence[str]) -> Indices:
    """The class of each class's mirror image, or -1 where there is none, or several."""
    keys = [class_key(label) for label in labels]

    def partner(index: int) -> int:
        key = mirrored_key(labels[index])
        if key == keys[index]:
            return index
        return keys.index(key) if keys.count(key) == 1 else -1

    return np.array([partner(index) for index in range(len(labels))])


def _draw(dataset: Dataset, count: int, random: np.random.Generator) -> Indices:
    """Rows in a random order. A class's share goes by the root of its size, to lift rare ones."""
    weights = np.sqrt(dataset.counts())
    shares = np.ceil(weights / weights.sum() * count).astype(int)
    rows = [
        np.resize(random.permutation(np.flatnonzero(dataset.classes == label)), share)
        for label, share in enumerate(shares)
    ]
    return random.permutation(np.concatenate(rows))[:count]


def _save_pictures(dataset: Dataset, folder: Path) -> None:
    """A folder per class. Preprocessing these gives the same input as the originals do."""
    for index, (picture, label) in enumerate(zip(dataset.pictures, dataset.classes, strict=True)):
        name = f"{index:05}-{Path(dataset.names[index]).stem[:60]}.png"
        path = folder / dataset.labels[label] / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture if picture.shape[2] == 3 else picture[..., 0]).save(path)
