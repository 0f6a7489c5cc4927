"""Samples that are arrays, such as spectrograms, with their right answers."""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pvc.common.files import read_text
from pvc.data.images import list_files, list_images
from pvc.errors import Refusal
from pvc.evaluate.arrays import as_batch, as_frames, holds_frames, is_array, open_array
from pvc.ir.graph import Array
from pvc.runtime.app import App

_NAMES = {
    "samples": ("x_test", "x", "inputs", "samples", "features", "data", "images", "arr_0"),
    "answers": ("y_test", "y", "labels", "targets", "arr_1"),
}
_MOST_BYTES = 8 << 30


@dataclass(frozen=True)
class Batch:
    source: Path
    samples: Array
    answers: Array  # one for each sample: a class's name or number, or a row of values
    are_frames: bool


def holds_labelled_arrays(data: Path, labels: Path | None) -> bool:
    if data.is_dir():
        return any(data.glob("*/*.npy")) and not list_images(data)
    return data.suffix.lower() == ".npz" or (is_array(data) and labels is not None)


def read_batches(data: Path, labels: Path | None, app: App) -> Iterator[Batch]:
    """From a `.npz`, a `.npy` with a file of `labels`, or a folder of `.npy` for each class."""
    if len(app.inputs) > 1:
        raise Refusal(f"{app.name} has {len(app.inputs)} inputs; only a model with one is scored")
    if data.is_dir():
        for path in list_files(data):
            if is_array(path) and path.parent != data:
                # Read whole, since each mapped file would hold a descriptor open.
                yield _batch(path, np.array(open_array(path)), path.relative_to(data).parts[0], app)
    elif labels and is_array(data):
        yield _batch(data, open_array(data), _answers(labels), app)
    else:
        yield _batch(data, *_pair(data), app)


def _batch(source: Path, array: Array, answers: Array | str, app: App) -> Batch:
    end = app.inputs[0]
    are_frames = bool(app.preprocessing) and holds_frames(array, end)
    samples = as_frames(array) if are_frames else as_batch(array, end, source)
    answers = np.full(len(samples), answers) if isinstance(answers, str) else np.atleast_1d(answers)
    if len(answers) != len(samples) or not len(samples):
        raise Refusal(f"{source}: there are {len(samples):,} samples and {len(answers):,} answers")
    return Batch(source, samples, answers, are_frames)


def _answers(path: Path) -> Array:
    if is_array(path):
        return open_array(path)
    return np.array([line.strip() for line in read_text(path).splitlines() if line.strip()])


def _pair(path: Path) -> tuple[Array, Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MOST_BYTES:
                raise Refusal(f"{path}: over 8 GiB: give a .npy, with --labels")
        with np.load(path, allow_pickle=False) as arrays:
            keys = {key.lower(): key for key in arrays}
            found = [next((keys[n] for n in names if n in keys), None) for names in _NAMES.values()]
            if None in found:
                raise Refusal(
                    f"{path} holds {', '.join(arrays) or 'nothing'}: save it with "
                    "np.savez(FILE, x=samples, y=answers)"
                )
            return arrays[found[0]], arrays[found[1]]
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise Refusal(f"{path}: not a .npz file of numbers and text ({error})") from None
