"""From a set of boxes and the flags, to a detector that is ready to train."""

from collections import Counter
from pathlib import Path

import numpy as np

from pvc.data.annotations.boxes import BoxedImage, read_boxes
from pvc.data.annotations.parts import for_scoring, for_training
from pvc.errors import Refusal
from pvc.tasks.label_matching import match_labels
from pvc.tasks.labels import checked_labels
from pvc.vision import Preprocessing
from pvc_models.keras_setup import keras
from pvc_models.networks.architecture import Architecture
from pvc_models.networks.detectors import STRIDES, build_detector, with_heads
from pvc_models.networks.imagenet import load_imagenet_weights
from pvc_models.training.classify.dataset import load_pictures
from pvc_models.training.classify.initial_network import keep_known_outputs
from pvc_models.training.classify.probe import has_colour
from pvc_models.training.classify.run_config import (
    PIXEL_RANGE,
    EarlierModel,
    RunConfig,
    continued,
    refuse_reshaping,
)
from pvc_models.training.classify.split import folds
from pvc_models.training.detect.detector_job import BoxData, DetectorJob
from pvc_models.training.detect.input_size import input_size
from pvc_models.training.job import Options, Plan, Trainer
from pvc_models.type_aliases import KerasModel

FEWEST_IMAGES = 5
_FOLDS = 10  # boxes are dear, so only a tenth is held out
_THUMBNAIL = Preprocessing(32, 32, 3, resize="stretch")


class DetectorTrainer(Trainer):
    figure = "map50"
    sweep_epochs = 8

    def __init__(self, options: Options) -> None:
        if not options.data:
            raise Refusal("detector needs DATA: images with Pascal VOC, YOLO or COCO annotations")
        options.refuse("detector", "samples", "binarize")
        self._data = _read(options.data, options.validation, options.seed)

    def plan(self, options: Options) -> Plan:
        return self._config(options).plan

    def job(self, options: Options) -> DetectorJob:
        config = self._config(options)
        return DetectorJob(options, config, self._data, _network(config, self._data.labels))

    def _config(self, options: Options) -> RunConfig:
        if options.start not in (None, "scratch", "imagenet"):
            refuse_reshaping(options)
            return continued(Path(options.start), options, options.start, "detect")
        pretrained, images = options.start == "imagenet", self._data.training
        name = (options.architecture or ("mobilenet-v2-1.0" if pretrained else "pyramid")).lower()
        architecture = Architecture.parse(name, detector=True)
        paths = [image.path for image in images]
        colour = has_colour({"": paths}) if options.colour is None else options.colour
        spec = Preprocessing(
            *input_size(images, options.size),
            3 if colour else 1,
            PIXEL_RANGE,
            resize=options.resize or "stretch",
        )
        return RunConfig.new(spec, name, architecture, pretrained)


def _read(data: Path, validation: Path | None, seed: int) -> BoxData:
    boxes = read_boxes(data)
    (training, held_out), notes = for_training(boxes.images), boxes.notes
    trained = {shape.label for image in training for shape in image.shapes}
    if len(training) < FEWEST_IMAGES or not trained:
        raise Refusal(
            f"{data} has {len(training)} image(s) to train on: a detector needs at least "
            f"{FEWEST_IMAGES} with boxes, and does well from about 150"
        )
    names = [label for label in boxes.labels if label in trained]
    try:
        labels = checked_labels(names)
    except ValueError as error:
        raise Refusal(f"{data}: {error}") from None
    if validation:
        given = read_boxes(validation)
        held_out, notes = for_scoring(given.images)[0], notes + given.notes
    elif not held_out:
        training, held_out = _split(training, seed)
    places = {shape.label: shape.place for image in held_out for shape in image.shapes}
    indices = {name: index for index, name in enumerate(names)}
    for label, place in places.items():
        if label not in indices:
            indices |= match_labels([label], labels, f"{place} (no training image has its class)")
    return BoxData(labels, indices, training, held_out, tuple(notes))


def _split(images: list[BoxedImage], seed: int) -> tuple[list[BoxedImage], list[BoxedImage]]:
    """An image counts as one of its rarest class, so that training keeps every class."""
    counts = Counter(shape.label for image in images for shape in image.shapes)
    rarest = [min((s.label for s in i.shapes), key=counts.__getitem__, default="") for i in images]
    classes = np.unique(rarest, return_inverse=True)[1]
    if np.bincount(classes).max() < 2:
        return images, []
    thumbnails = load_pictures([image.path for image in images], _THUMBNAIL)
    split = next(folds(thumbnails, classes, seed, _FOLDS))
    training, held_out = (
        [images[row] for row in rows] for rows in (split.training, split.held_out)
    )
    if {shape.label for image in training for shape in image.shapes} != counts.keys():
        return images, []
    return training, held_out


def _network(config: RunConfig, labels: tuple[str, ...]) -> KerasModel:
    if isinstance(config.network, Architecture):
        network = build_detector(config.network, config.spec.shape, len(labels))
        if config.pretrained:
            load_imagenet_weights(network, config.network)
        return network
    return _relabelled(config.network, labels)


def _relabelled(earlier: EarlierModel, labels: tuple[str, ...]) -> KerasModel:
    old = keras.saving.load_model(earlier.path, compile=False, safe_mode=True)
    heads = [f"{kind}_{stride}" for stride in STRIDES for kind in ("scores", "boxes")]
    if list(old.output_names) != heads:
        raise Refusal(f"{earlier.path} is not a detector that `pvc train` left")
    network = with_heads(old.input, [old.get_layer(name).input for name in heads[::2]], len(labels))
    for scores, boxes in zip(heads[::2], heads[1::2], strict=True):
        keep_known_outputs(network.get_layer(scores), labels, old.get_layer(scores), earlier.labels)
        network.get_layer(boxes).set_weights(old.get_layer(boxes).get_weights())
    return network
