"""Training a detector: its batches, its figures and the folder that it leaves."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pvc.data.annotations.boxes import BoxedImage
from pvc.project.settings import FILE_NAME, Settings, save_settings
from pvc.tasks.detect.precision import (
    Matches,
    Objects,
    average_precisions,
    match,
    overlaps,
    summarise,
)
from pvc.vision import Preprocessing, Preprocessor
from pvc_models.training.classify.classifier_job import mirrored_classes
from pvc_models.training.classify.dataset import load_pictures
from pvc_models.training.classify.run_config import RunConfig
from pvc_models.training.detect.augment import Scenes
from pvc_models.training.detect.input_size import small_side
from pvc_models.training.detect.loss import DetectionLoss
from pvc_models.training.job import Job, Options
from pvc_models.training.project import (
    HELD_OUT_FOLDER,
    check_batch,
    evenly_spread,
    save_frames,
    save_model,
)
from pvc_models.type_aliases import Floats, KerasModel, Predict

OVERLAP = 0.55
SETTINGS = {"name": "detector", "task": "detect", "head": "distances", "overlap": OVERLAP}
BATCH, FEWEST_STEPS = 16, 100
PIXELS_SEEN = 1_600_000_000
"""In a default run from scratch. It fixes the time, whatever the input and the set."""
FINE_TUNING_STEPS = 600
RATE_FROM_SCRATCH, RATE_FINE_TUNING = 8e-3, 2e-3
CLOSING_SHARE = 0.12
_STORED_SCALE = 1.125
_FEW_IMAGES, _FEW_BOXES, _POOR_MAP50 = 100, 30, 0.7
_LEAST_SIDE = 6  # pixels
_IMAGES_FOR_CURVES, _CHUNK = 100, 64
_LEAST_SCORE, _MOST_CANDIDATES = 0.002, 400


@dataclass(frozen=True)
class BoxData:
    labels: tuple[str, ...]
    indices: Mapping[str, int]  # of each name that a shape has
    training: list[BoxedImage]
    held_out: list[BoxedImage]
    notes: tuple[str, ...]

    def objects(self, image: BoxedImage, spec: Preprocessing) -> Objects:
        """In the pixels of the network's input."""
        size = np.array([spec.width, spec.height])
        scales = size / image.size
        scale = {"stretch": scales, "crop": scales.max(), "letterbox": scales.min()}[spec.resize]
        corners = (image.corners.reshape(-1, 2, 2) - np.divide(image.size, 2)) * scale + size / 2
        inside = corners.clip(0, size)
        seen = np.ptp(inside, axis=1).min(axis=1) > 0
        classes = np.array([self.indices[shape.label] for shape in image.shapes], int)
        crowds = np.array([shape.crowd for shape in image.shapes], bool)
        return Objects(classes[seen], inside[seen].reshape(-1, 4), crowds=crowds[seen])

    def counts(self, images: Sequence[BoxedImage]) -> list[int]:
        classes = [self.indices[shape.label] for image in images for shape in image.shapes]
        return [int(n) for n in np.bincount(np.array(classes, int), minlength=len(self.labels))]


class DetectorJob(Job):
    weight_decay = 0.1
    loss: DetectionLoss

    def __init__(
        self, options: Options, config: RunConfig, data: BoxData, network: KerasModel
    ) -> None:
        self.config, self.data, self.network, spec = config, data, network, config.spec
        self.loss, tuning = DetectionLoss(spec.height, spec.width), config.pretrained
        self.batch_size = check_batch(options.batch_size or BATCH, spec)
        self.steps_per_epoch = max(len(data.training) // self.batch_size, FEWEST_STEPS)
        steps = PIXELS_SEEN / (self.batch_size * max(spec.height * spec.width, 128**2))
        steps = FINE_TUNING_STEPS if tuning else steps
        self.epochs = options.epochs or max(round(steps / self.steps_per_epoch), 1)
        self.orthogonal_steps = not tuning
        rate = RATE_FINE_TUNING if tuning else RATE_FROM_SCRATCH
        self.learning_rate = options.learning_rate or rate
        self._scenes = self._load(mirror=options.mirror is not False)
        self._held_out = load_pictures([image.path for image in data.held_out], spec)
        self.held_out_count = len(data.held_out)
        self._encode = Preprocessor(spec).encode
        digest = hashlib.sha256(repr((data.labels, spec)).encode())
        digest.update(self._scenes.pictures.data)
        for part in (self._held_out.tobytes(), *(rows.tobytes() for rows in self._scenes.objects)):
            digest.update(part)
        self.identity = digest.hexdigest()
        self.notes = tuple(self._notes())

    def _load(self, mirror: bool) -> Scenes:
        data, spec = self.data, self.config.spec
        height, width = (round(side * _STORED_SCALE) for side in spec.shape[:2])
        paths = [image.path for image in data.training]
        objects = []
        for image in data.training:
            one, sides = data.objects(image, spec), [spec.width, spec.height] * 2
            rows = np.column_stack([one.classes, one.corners / sides])
            objects.append(rows[~one.crowds].astype(np.float32))
        mirrored = mirrored_classes(data.labels) if mirror else np.full(len(data.labels), -1)
        pictures = load_pictures(paths, replace(spec, height=height, width=width))
        return Scenes(pictures, objects, spec.shape, mirrored)

    def batches(self, random: np.random.Generator) -> Iterator[tuple[Floats, Floats]]:
        closing = self.epoch > (1 - CLOSING_SHARE) * self.epochs + 0.5
        shape = self.steps_per_epoch, self.batch_size, 4
        for batch in random.choice(len(self.data.training), shape, p=self._chances()):
            scenes = [self._scenes.scene(rows, closing, random) for rows in batch]
            truth = [np.insert(rows, 0, index, axis=1) for index, (_, rows) in enumerate(scenes)]
            pixels = np.stack([scene for scene, _ in scenes])
            yield pixels * np.float32(1 / 255), np.concatenate(truth)

    def _chances(self) -> Floats:
        """An image is drawn by the root of how few others show its rarest class."""
        classes = [np.unique(rows[:, 0]).astype(int) for rows in self._scenes.objects]
        images = np.bincount(np.concatenate(classes))
        weights = np.array([images[shown].min(initial=len(classes)) for shown in classes]) ** -0.5
        return np.asarray(weights / weights.sum())

    def validate(self, predict: Predict) -> dict[str, float]:
        rows = evenly_spread(len(self._held_out), _IMAGES_FOR_CURVES)
        figures = summarise(average_precisions(self._matches(predict, rows)))
        return {f"held_out_{name}": value for name, value in figures.items()}

    def _matches(self, predict: Predict, rows: Sequence[int]) -> Iterator[Matches]:
        spec = self.config.spec
        for start in range(0, len(rows), _CHUNK):
            chunk = list(rows[start : start + _CHUNK])
            logits, boxes = self.loss.decode(predict(self._encode(self._held_out[chunk])))
            scores = (1 + np.tanh(logits.numpy() / 2)) / 2
            boxes = boxes.numpy().clip(0, [spec.width, spec.height] * 2)
            for row, *cells in zip(chunk, scores, boxes, strict=True):
                yield match(_suppressed(*cells), self.data.objects(self.data.held_out[row], spec))

    def export(self, folder: Path, predict: Predict) -> dict[str, Any]:
        data, spec = self.data, self.config.spec
        keys = save_model(self.network, [image.path for image in data.training], spec, folder)
        settings = Settings.model_validate(keys | {"labels": data.labels} | SETTINGS)
        save_settings(settings, folder / FILE_NAME)
        if data.held_out:
            self._save_held_out(folder / HELD_OUT_FOLDER)
        precisions = average_precisions(self._matches(predict, range(len(data.held_out))))
        return {
            "network": self.config.description,
            "input": list(spec.shape),
            "labels": list(data.labels),
            "training_images": len(data.training),
            "held_out_images": len(data.held_out),
            "training_boxes": data.counts(data.training),
            "held_out_boxes": data.counts(data.held_out),
            "ap50": [
                precisions[i][0] if i in precisions else None for i in range(len(data.labels))
            ],
            **dict.fromkeys(("map50", "map")),
            **summarise(precisions),
        }

    def _save_held_out(self, folder: Path) -> None:
        images, records, boxes = self.data.held_out, [], list[dict[str, Any]]()
        saved = save_frames([image.path for image in images], self.config.spec, folder)
        for number, (image, (name, size)) in enumerate(zip(images, saved, strict=True), 1):
            records.append({"id": number, "file_name": name, "width": size[0], "height": size[1]})
            for shape in image.shapes:
                start, end = shape.corners * size / image.size
                box = {"id": len(boxes) + 1, "image_id": number, "iscrowd": int(shape.crowd)}
                place = {"bbox": [*start, *(end - start)], "area": np.prod(end - start)}
                boxes.append(box | place | {"category_id": self.data.indices[shape.label] + 1})
        classes = [{"id": index, "name": name} for index, name in enumerate(self.data.labels, 1)]
        coco = {"images": records, "categories": classes, "annotations": boxes}
        (folder / "annotations.json").write_text(json.dumps(coco), encoding="utf-8")

    def call_for_pretraining(self, summary: Mapping[str, Any]) -> str | None:
        if self.config.pretrained:
            return None
        if summary["map50"] is not None and summary["map50"] < _POOR_MAP50:
            return f"The held-out mAP50 is only {summary['map50']:.2f}"
        if len(self.data.training) < _FEW_IMAGES:
            return f"There are only {len(self.data.training)} training images"
        boxes = int(np.median(summary["training_boxes"]))
        return f"A typical class has only {boxes} boxes" if boxes < _FEW_BOXES else None

    def _notes(self) -> Iterator[str]:
        data, spec = self.data, self.config.spec
        yield from data.notes
        yield self.config.network_note
        counts = zip(data.labels, data.counts(data.training), strict=True)
        yield (
            f"Data: {len(data.training):,} images for training and {len(data.held_out):,} held "
            f"out. Boxes to learn from: {', '.join(f'{n:,} of {label}' for label, n in counts)}."
        )
        if (side := small_side(data.training, spec.height, spec.width)) < _LEAST_SIDE:
            yield (
                f"Many objects are only {side:.0f} pixels across at this size, and will be missed: "
                "raise --size, or bring the camera closer."
            )


def _suppressed(scores: Floats, corners: Floats) -> Objects:
    """The objects among one image's cells. As in the firmware, a box blends those it suppresses."""
    best = np.argsort(-scores, axis=None)[:_MOST_CANDIDATES]
    cells, classes = np.unravel_index(best[scores.flat[best] > _LEAST_SCORE], scores.shape)
    boxes, weights = corners[cells], scores[cells, classes]
    alike = overlaps(boxes, boxes) * (classes[:, None] == classes) > OVERLAP
    free, kept = np.ones(len(cells), bool), []
    for row in range(len(cells)):
        if free[row] and alike[row, row]:
            group = alike[row] & free
            boxes[row], free[group] = np.average(boxes[group], 0, weights[group]), False
            kept.append(row)
    return Objects(classes[kept], boxes[kept], weights[kept])
