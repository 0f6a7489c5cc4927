"""Pulls a board's camera frames into a class folder."""

import re
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from pvc.common.files import replacing
from pvc.errors import Refusal
from pvc.hil.rig import RawFrame, Rig
from pvc.ir.graph import Array
from pvc.vision import Preprocessing, Preprocessor


class Saved(NamedTuple):
    path: Path
    quality: str  # as the firmware judges it


def upright(frame: RawFrame) -> Array:
    """The whole frame as grey or RGB, after the build's rotation, mirror and flip."""
    height, width, depth = frame.pixels.shape
    sides = (width, height) if frame.orientation.rotation % 180 else (height, width)
    whole = Preprocessing(*sides, channels=1 if depth == 1 else 3)
    preprocessor = Preprocessor(whole, orientation=frame.orientation)
    return preprocessor.picture(frame.pixels, frame.pixel_format).values


def _save(path: Path, pixels: Array) -> None:
    with replacing(path) as file:
        Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file, "PNG")


def _next_number(*folders: Path) -> int:
    names = (path.name for folder in folders if folder.is_dir() for path in folder.iterdir())
    found = (re.fullmatch(r"frame-([0-9]+)\.png", name, re.IGNORECASE) for name in names)
    return 1 + max((int(match[1]) for match in found if match), default=0)


def collect(
    rig: Rig, folder: Path, count: int, interval: float = 0, seen: Path | None = None
) -> Iterator[Saved]:
    """Adds frames to `folder`, and to `seen` what the model sees of each. No file is replaced."""
    spec = rig.build.report.preprocessing
    if spec is None or rig.emulated:
        cause = "an emulator has no camera" if spec else "this model takes no image"
        raise Refusal(f"there are no frames to capture: {cause}")
    if seen and seen.resolve().is_relative_to(folder.resolve()):
        raise Refusal(f"{seen}: training would take these for frames; put it outside {folder}")
    rig.greet()
    first, due = _next_number(folder, seen or folder), time.monotonic()
    for number in range(first, first + count):
        time.sleep(max(due - time.monotonic(), 0))
        due = time.monotonic() + interval
        frame, name = rig.capture(), f"frame-{number:05}.png"
        preprocessor = Preprocessor(
            replace(spec, channel_order="rgb"), orientation=frame.orientation
        )
        picture, quality, _ = preprocessor.picture(frame.pixels, frame.pixel_format)
        _save(folder / name, upright(frame))
        if seen:
            _save(seen / name, picture)
        yield Saved(folder / name, quality)
