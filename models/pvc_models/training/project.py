"""What the recipes put into the folder that they leave."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from pvc.common.parallel import in_parallel
from pvc.data.images import read_image
from pvc.errors import Refusal
from pvc.vision import Preprocessing
from pvc_models.type_aliases import KerasModel

MODEL_FILE, CALIBRATION_FOLDER, HELD_OUT_FOLDER = "model.keras", "calibration", "held-out"
CALIBRATION_IMAGES = 200
_MOST_BATCH_PIXELS = 64 * 512**2
_FRAME_SCALE = 4  # the most that a saved frame's side is, in the network's sides


def check_batch(batch_size: int, spec: Preprocessing) -> int:
    if batch_size * spec.height * spec.width > _MOST_BATCH_PIXELS:
        raise Refusal(
            f"a batch may hold {_MOST_BATCH_PIXELS:,} pixels: lower --batch-size or --size"
        )
    return batch_size


def evenly_spread(count: int, most: int) -> list[int]:
    return [int(row) for row in np.linspace(0, count - 1, min(count, most)).round()]


def save_model(
    network: KerasModel, training: Sequence[Path], spec: Preprocessing, folder: Path
) -> dict[str, Any]:
    """Save it with some of its images to calibrate on, and return their keys of `pvc.toml`."""
    network.save(folder / MODEL_FILE)
    sample = [training[row] for row in evenly_spread(len(training), CALIBRATION_IMAGES)]
    save_frames(sample, spec, folder / CALIBRATION_FOLDER)
    return {
        "model": folder / MODEL_FILE,
        "calibration": folder / CALIBRATION_FOLDER,
        "pixel_range": spec.pixel_range,
        "resize": spec.resize,
    }


def save_frames(
    paths: Sequence[Path], spec: Preprocessing, folder: Path
) -> list[tuple[str, tuple[int, int]]]:
    """Whole and upright, and shrunk if they are large. Gives each one's name and size."""
    folder.mkdir()

    def save(index: int) -> tuple[str, tuple[int, int]]:
        image, name = Image.fromarray(read_image(paths[index])), paths[index].stem[:60]
        image.thumbnail((_FRAME_SCALE * max(spec.shape),) * 2, Image.Resampling.BOX)
        image.save(path := folder / f"{index:05}-{name}.jpg", quality=95, subsampling=0)
        return path.name, image.size

    return list(in_parallel(save, range(len(paths))))
