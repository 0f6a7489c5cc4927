"""From a table of values and the flags, to a regressor that is ready to train."""

from pathlib import Path

import numpy as np

from pvc.data.annotations.parts import for_scoring, for_training
from pvc.data.annotations.values import VALUES_FILE, ValuedImage, read_values
from pvc.data.images import natural_order
from pvc.errors import Refusal
from pvc.tasks.labels import checked_labels
from pvc_models.training.classify.run_config import RunConfig, make_config
from pvc_models.training.job import Options, Plan, Trainer
from pvc_models.training.regress.regressor_job import REGRESSOR, RegressorJob, ValueData

FEWEST_IMAGES = 10
_HELD_OUT_SHARE = 0.1
_FEWEST_STRETCHES, _MOST_STRETCHES, _USUAL_STRETCH = 3, 10, 20


class RegressorTrainer(Trainer):
    figure = "mae"

    def __init__(self, options: Options) -> None:
        if not options.data:
            raise Refusal(f"regressor needs DATA: a folder with images and a {VALUES_FILE}")
        options.refuse("regressor", "samples")
        if options.mirror:
            raise Refusal("regressor does not take --mirror: a mirror image's values are not known")
        self._data = _read(options.data, options.validation)

    def plan(self, options: Options) -> Plan:
        return self._config(options).plan

    def job(self, options: Options) -> RegressorJob:
        return RegressorJob(options, self._config(options), self._data)

    def _config(self, options: Options) -> RunConfig:
        return make_config(REGRESSOR, options, {"": [one.path for one in self._data.training]})


def _read(data: Path, validation: Path | None) -> ValueData:
    values = read_values(data)
    (training, held_out), notes = for_training(values.images), values.notes
    try:
        names = checked_labels(values.names)
    except ValueError as error:
        raise Refusal(f"{data}: {error}") from None
    if len(training) < FEWEST_IMAGES:
        raise Refusal(
            f"{data} has {len(training)} image(s) to train on: a regressor needs at least "
            f"{FEWEST_IMAGES}, and does well from about 200"
        )
    if validation:
        given = read_values(validation, values.names)
        held_out, notes = for_scoring(given.images)[0], notes + given.notes
    elif not held_out:
        training, held_out = split_off_stretches(training)
    return ValueData(names, training, held_out, tuple(notes))


def split_off_stretches(images: list[ValuedImage]) -> tuple[list[ValuedImage], list[ValuedImage]]:
    """Unbroken runs of frames, spread over the drive. A lone frame would have a twin next door."""
    images = sorted(images, key=lambda image: natural_order(str(image.path)))
    count = len(images) * _HELD_OUT_SHARE
    stretches = int(
        np.clip(count // _USUAL_STRETCH, min(_FEWEST_STRETCHES, count), _MOST_STRETCHES)
    )
    length = round(count / stretches)
    starts = ((np.arange(stretches) + 0.5) * len(images) / stretches - length / 2).astype(int)
    rows = {int(start) + step for start in starts for step in range(length)}
    training = [image for row, image in enumerate(images) if row not in rows]
    return training, [images[row] for row in sorted(rows)]
