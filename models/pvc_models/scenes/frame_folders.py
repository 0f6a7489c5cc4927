"""`pvc pipe simulate` as functions: simulated frames, written where other commands read them."""

import csv
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import astuple, fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image

from pvc.common.progress import progress
from pvc.data.video import write_video
from pvc.errors import Refusal
from pvc.evaluate.drive import UNLABELLED
from pvc_models.scenes.pipes import (
    FRAMES_PER_SECOND,
    Conditions,
    FrameFormat,
    PipeFrame,
    pipe_drive,
    pipe_stills,
)

LABELS_FILE = "labels.csv"
FRAMES_FOLDER = "frames"
VIDEO_FILE = "drive.mp4"


def write_stills(
    out: Path, count: int, seed: int = 0, held_out: bool = False, shape: FrameFormat | None = None
) -> dict[str, Any]:
    """A folder of images for each class, and a table of each image's conditions."""
    with new_folder(out) as draft:

        def save(index: int, frame: PipeFrame) -> str:
            name = f"{frame.label}/{index:06}.png"
            _save_image(frame, draft / name)
            return name

        return _write(pipe_stills(count, seed, held_out, shape), count, save, draft, "file")


def write_drive(
    out: Path,
    count: int,
    seed: int = 0,
    held_out: bool = False,
    shape: FrameFormat | None = None,
    video: bool = False,
) -> dict[str, Any]:
    """A drive's frames or its video, and the table of labels that `pvc eval` takes with them."""
    with new_folder(out) as draft, ExitStack() as stack:
        append = video and stack.enter_context(write_video(draft / VIDEO_FILE, FRAMES_PER_SECOND))

        def save(index: int, frame: PipeFrame) -> str:
            if append:
                append(np.asarray(Image.fromarray(frame.pixels).convert("RGB")))
            else:
                _save_image(frame, draft / FRAMES_FOLDER / f"{index:06}.png")
            return str(index)

        return _write(pipe_drive(count, seed, held_out, shape), count, save, draft, "frame")


@contextmanager
def new_folder(out: Path) -> Iterator[Path]:
    """A draft whose entries move to `out` once all are written."""
    if out.exists() and any(out.iterdir()):
        raise Refusal(f"{out} is not empty, and old frames would mix with new: name another --out")
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=out) as name:
        yield Path(name)
        for entry in list(Path(name).iterdir()):
            entry.rename(out / entry.name)


def _save_image(frame: PipeFrame, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(frame.pixels).save(path, compress_level=1)


def _write(
    frames: Iterable[PipeFrame],
    count: int,
    save: Callable[[int, PipeFrame], str],
    folder: Path,
    key: str,
) -> dict[str, Any]:
    counts: Counter[str] = Counter()
    with (folder / LABELS_FILE).open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow([key, "label", *(field.name for field in fields(Conditions))])
        for index, frame in enumerate(progress(frames, "Rendering", count)):
            table.writerow(
                [save(index, frame), frame.label or UNLABELLED, *astuple(frame.conditions)]
            )
            counts[frame.label] += 1
    unlabelled = counts.pop("", 0)
    return {"frames": count, "classes": dict(sorted(counts.items())), "unlabelled": unlabelled}
