"""Training a regressor: its batches, its figures and the folder that it leaves."""

import csv
import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pvc.data.annotations.values import VALUES_FILE, ValuedImage
from pvc.project.settings import FILE_NAME, Settings, save_settings
from pvc.tasks.regress.metric import errors
from pvc.vision import Preprocessor
from pvc_models.keras_setup import tensorflow
from pvc_models.training.classify.augment import Augmentation
from pvc_models.training.classify.dataset import load_pictures, network_inputs
from pvc_models.training.classify.initial_network import starting_network
from pvc_models.training.classify.recipes import Recipe
from pvc_models.training.classify.run_config import RunConfig
from pvc_models.training.job import Job, Options
from pvc_models.training.project import HELD_OUT_FOLDER, check_batch, save_frames, save_model
from pvc_models.type_aliases import Floats, Predict

REGRESSOR = Recipe(
    "regressor",
    size=64,
    # Where things lie is often the answer, so nothing may move them far.
    augmentation=Augmentation(degrees=2, shift=0.02, zoom=0.03, blur=0.6, noise=0.01),
    colour=None,
    mirror=False,
    resize="stretch",
    settings={"task": "regress"},
)
BATCH, FEWEST_STEPS = 16, 60
FEW_EPOCHS, MANY_EPOCHS, LARGE_SET = 16, 32, 5000
RATE_FROM_SCRATCH, RATE_FINE_TUNING = 8e-3, 2e-3
_MIXUP = 0.5
_ROUNDED_WITHIN = 0.1  # deviations
_POOR_SHARE = 0.5  # of a constant guess's error
_CHUNK = 256


@dataclass(frozen=True)
class ValueData:
    names: tuple[str, ...]
    training: list[ValuedImage]
    held_out: list[ValuedImage]
    notes: tuple[str, ...]


def _absolute_error(truth: Any, found: Any) -> Any:
    """Rounded at zero. A squared error would chase the odd wrong label."""
    return tensorflow.sqrt(tensorflow.square(found - truth) + _ROUNDED_WITHIN**2)


def _mixed(batch: Floats, shares: Floats) -> Floats:
    """Each row blended with the next (mixup), so the answer changes smoothly between frames."""
    others = np.roll(batch, 1, axis=0)
    return others + (batch - others) * shares.reshape(-1, *[1] * (batch.ndim - 1))


class RegressorJob(Job):
    """The network learns each value in deviations from its mean, so that all share one scale."""

    weight_decay = 0.05

    def __init__(self, options: Options, config: RunConfig, data: ValueData) -> None:
        self.config, self.data, spec, tuning = config, data, config.spec, config.pretrained
        self.network, self.loss = starting_network(config, data.names, None), _absolute_error
        self.batch_size = check_batch(options.batch_size or BATCH, spec)
        self.steps_per_epoch = max(len(data.training) // self.batch_size, FEWEST_STEPS)
        few = tuning or len(data.training) >= LARGE_SET
        self.epochs = options.epochs or (FEW_EPOCHS if few else MANY_EPOCHS)
        self.orthogonal_steps = not tuning
        rate = RATE_FINE_TUNING if tuning else RATE_FROM_SCRATCH
        self.learning_rate = options.learning_rate or rate
        self._pictures, self._held_out = (
            load_pictures([image.path for image in images], spec)
            for images in (data.training, data.held_out)
        )
        values = np.array([image.values for image in data.training])
        self._varies = np.ptp(values, axis=0) > 0
        self._offset, self._scale = values.mean(axis=0), np.where(self._varies, values.std(0), 1)
        self._targets = ((values - self._offset) / self._scale).astype(np.float32)
        self._preprocessor, self.held_out_count = Preprocessor(spec), len(data.held_out)
        digest = hashlib.sha256(
            repr((data.names, spec, [i.values for i in data.held_out])).encode()
        )
        for part in (self._pictures, self._held_out, values):
            digest.update(part.tobytes())
        self.identity, self.notes = digest.hexdigest(), tuple(self._notes())

    def batches(self, random: np.random.Generator) -> Iterator[tuple[Floats, Floats]]:
        shape = self.steps_per_epoch, self.batch_size
        for rows in np.resize(random.permutation(len(self._pictures)), shape):
            pictures = REGRESSOR.augmentation(self._pictures[rows], random)
            inputs = network_inputs(pictures, self._preprocessor)
            shares = random.beta(_MIXUP, _MIXUP, len(rows)).astype(np.float32)
            yield _mixed(inputs, shares), _mixed(self._targets[rows], shares)

    def _errors(self, predict: Predict) -> dict[str, Floats]:
        chunks = np.split(self._held_out, range(_CHUNK, len(self._held_out), _CHUNK))
        found = np.concatenate([predict(network_inputs(c, self._preprocessor)) for c in chunks])
        true = np.array([image.values for image in self.data.held_out])
        return errors(found * self._scale + self._offset, true)

    def validate(self, predict: Predict) -> dict[str, float]:
        return {"held_out_mae": float(self._errors(predict)["mae"].mean())}

    def export(self, folder: Path, predict: Predict) -> dict[str, Any]:
        data, spec = self.data, self.config.spec
        keys = save_model(self.network, [image.path for image in data.training], spec, folder)
        units = {"scale": self._scale.tolist(), "offset": self._offset.tolist()}
        keys |= {"labels": data.names, "binarize": spec.binarize, "regress": units}
        save_settings(Settings.model_validate(keys | REGRESSOR.own_settings), folder / FILE_NAME)
        saved = save_frames([image.path for image in data.held_out], spec, folder / HELD_OUT_FOLDER)
        with (folder / HELD_OUT_FOLDER / VALUES_FILE).open(
            "w", encoding="utf-8", newline=""
        ) as file:
            rows = ((name, *i.values) for (name, _), i in zip(saved, data.held_out, strict=True))
            csv.writer(file).writerows([("file", *data.names), *rows])
        found = self._errors(predict)
        return {
            "network": self.config.description,
            "input": list(spec.shape),
            "labels": list(data.names),
            "training_images": len(data.training),
            "held_out_images": len(data.held_out),
            **{figure: float(values.mean()) for figure, values in found.items()},
            "errors": {
                name: {figure: float(values[index]) for figure, values in found.items()}
                for index, name in enumerate(data.names)
            },
        }

    def call_for_pretraining(self, summary: Mapping[str, Any]) -> str | None:
        for name, row in summary["errors"].items():
            if not self.config.pretrained and row["mae"] > _POOR_SHARE * row["constant_mae"] > 0:
                share = row["mae"] / row["constant_mae"]
                return f"The held-out error of {name} is {share:.0%} of a constant guess's"
        return None

    def _notes(self) -> Iterator[str]:
        data = self.data
        yield from (*data.notes, *self.config.notes, self.config.network_note)
        yield (
            f"Data: {len(data.training):,} images for training and {len(data.held_out):,} held "
            f"out, with the values {', '.join(data.names)}."
        )
        for name in np.array(data.names)[~self._varies]:
            yield f"{name} is the same in every training image, so there is nothing to learn of it."
