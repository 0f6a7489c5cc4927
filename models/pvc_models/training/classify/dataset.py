"""Labelled frames, cut and resized by the firmware's own code and kept in memory."""

import hashlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from pvc.common.progress import progress
from pvc.common.units import format_size
from pvc.data.annotations.faults import Faults
from pvc.data.annotations.folder import MOST_IMAGES
from pvc.data.images import class_folders, read_image
from pvc.errors import Refusal
from pvc.tasks.class_names import class_key
from pvc.tasks.labels import checked_labels
from pvc.vision import Preprocessing, Preprocessor
from pvc_models.training.classify.split import Indices, Split
from pvc_models.type_aliases import Floats, Pixels

MOST_BYTES = 8 * 2**30
_READERS = 4
_TRAINING_PARTS = {"train", "training"}
_OTHER_PARTS = {"test", "testing", "val", "valid", "validation"}


@dataclass(frozen=True)
class Dataset:
    labels: tuple[str, ...]
    pictures: Pixels
    """At the network's size but not yet binarised, since augmentation comes between."""
    classes: Indices
    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.classes)

    def take(self, rows: Indices) -> "Dataset":
        names = tuple(self.names[row] for row in rows)
        return Dataset(self.labels, self.pictures[rows], self.classes[rows], names)

    def divide(self, split: Split) -> "SplitDataset":
        return SplitDataset(self.take(split.training), self.take(split.held_out), split.set_aside)

    def counts(self) -> list[int]:
        return [int(n) for n in np.bincount(self.classes, minlength=len(self.labels))]

    def digest(self) -> str:
        digest = hashlib.sha256(repr(self.labels).encode())
        digest.update(self.pictures.data)
        digest.update(self.classes.data)
        return digest.hexdigest()


@dataclass(frozen=True)
class SplitDataset:
    training: Dataset
    held_out: Dataset
    set_aside: int = 0


def training_classes(folder: Path) -> dict[str, list[Path]]:
    """A folder's classes, or a refusal that names each one that cannot be trained on."""
    classes = class_folders(folder)
    if len(classes) < 2:
        found = f"only the class {next(iter(classes))!r}" if classes else "no subfolders"
        raise Refusal(f"{folder} holds {found}: give a folder of images for each of 2 or more")
    faults = [
        f"{folder / name} holds {'one image' if paths else 'no images'}: "
        "a class needs at least 2, and does well from about 30"
        for name, paths in classes.items()
        if len(paths) < 2
    ]
    spelled = set(map(_spelling, classes))
    if spelled & _TRAINING_PARTS and spelled & _OTHER_PARTS:
        faults.append(
            f"{folder} is already split: give its train folder, and the other as --validation"
        )
    for _, alike in groupby(sorted(classes, key=_spelling), _spelling):
        if len(names := list(alike)) > 1:
            faults.append(f"{folder}: {' and '.join(map(repr, names))} are one name: merge them")
    try:
        checked_labels(list(classes))
    except ValueError as error:
        faults.append(f"{folder}: {error}: rename its folder")
    Faults(faults).refuse()
    return classes


def validation_classes(folder: Path, labels: Sequence[str]) -> dict[str, list[Path]]:
    """A folder's images under each of `labels`."""
    classes: dict[str, list[Path]] = {label: [] for label in labels}
    spellings = {class_key(label): label for label in labels}
    for name, paths in class_folders(folder).items():
        if (label := name if name in classes else spellings.get(class_key(name))) is None:
            raise Refusal(f"{folder / name} is not among the classes {', '.join(labels)}")
        classes[label] += paths
    if not any(classes.values()):
        raise Refusal(f"{folder} holds no images in a folder per class")
    return classes


def load_classes(classes: dict[str, list[Path]], spec: Preprocessing) -> Dataset:
    paths = [path for paths in classes.values() for path in paths]
    pictures = load_pictures(paths, spec)
    indices = np.repeat(np.arange(len(classes)), [len(paths) for paths in classes.values()])
    return Dataset(checked_labels(list(classes)), pictures, indices, tuple(p.name for p in paths))


def load_pictures(paths: Sequence[Path], spec: Preprocessing) -> Pixels:
    """Read every image, and name the broken ones together."""
    pictures, shrink = _empty(len(paths), spec), _shrinker(spec)

    def load(index: int) -> str | None:
        try:
            pictures[index] = shrink.picture(read_image(paths[index])).values
        except Refusal as refusal:
            named = str(paths[index]) in str(refusal)
            return str(refusal) if named else f"{paths[index]}: {refusal}"
        return None

    with ThreadPoolExecutor(_READERS) as pool:
        outcomes = progress(pool.map(load, range(len(paths))), "Reading images", len(paths))
        Faults(filter(None, outcomes)).refuse()
    return pictures


def load_frames(frames: Iterable[tuple[Pixels, str]], count: int, spec: Preprocessing) -> Dataset:
    pictures, shrink, names = _empty(count, spec), _shrinker(spec), []
    for index, (frame, label) in enumerate(progress(frames, "Simulating", count)):
        pictures[index] = shrink.picture(frame).values
        names.append(label)
    labels, classes = np.unique(names, return_inverse=True)
    return Dataset(tuple(labels.tolist()), pictures, classes, ("simulated",) * count)


def network_inputs(pictures: Pixels, preprocessor: Preprocessor) -> Floats:
    """What the firmware would give the network for these pictures."""
    if preprocessor.spec.binarize != "off":
        pictures = np.stack([preprocessor.picture(one).values for one in pictures])
    return preprocessor.encode(pictures)


def _spelling(name: str) -> str:
    return name.strip().casefold()


def _shrinker(spec: Preprocessing) -> Preprocessor:
    return Preprocessor(replace(spec, binarize="off"))


def _empty(count: int, spec: Preprocessing) -> Pixels:
    size = count * int(np.prod(spec.shape))
    if count > MOST_IMAGES or size > MOST_BYTES:
        raise Refusal(
            f"{count:,} images of this size take {format_size(size)}, and the limits are "
            f"{MOST_IMAGES:,} and {format_size(MOST_BYTES)}: use fewer, or a smaller --size"
        )
    return np.empty((count, *spec.shape), np.uint8)
