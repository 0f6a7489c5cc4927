"""Photographs for training, from those that come with scikit-image. All are CC0 or public domain.

They serve both as marks on a pipe's wall and as frames with no pipe in them, so that a network
cannot tell the two apart by how real they look.
"""

from functools import cache
from importlib import import_module

import cv2
import numpy as np

from pvc_host.pipe.camera import Floats
from pvc_models.sim.sampling import log_uniform

_NAMES = (
    "astronaut", "astronaut", "brick", "camera", "camera", "chelsea", "chelsea", "clock", "coffee",
    "coffee", "grass", "gravel", "rocket", "text",
)  # fmt: skip


@cache
def _photograph(name: str) -> Floats:
    pixels = getattr(import_module("skimage.data"), name)()
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else pixels
    return np.asarray((grey.clip(8) / np.float32(255)) ** 2.2)


def photograph_part(rng: np.random.Generator, size: tuple[int, int]) -> Floats:
    """The linear light of some part of a photograph, turned and scaled to (width, height)."""
    whole = _photograph(str(rng.choice(_NAMES)))
    zoom = max(size) / (min(whole.shape) * log_uniform(rng, 0.2, 1.2))
    if zoom < 0.7:
        whole, zoom = np.asarray(cv2.resize(whole, None, None, zoom, zoom, cv2.INTER_AREA)), 1.0
    angle = 90 * rng.integers(4) + (rng.uniform(0, 90) if rng.random() < 0.5 else 0)
    centre = rng.uniform(0.2, 0.8, 2) * whole.shape[::-1]
    matrix: Floats = np.asarray(cv2.getRotationMatrix2D(centre.tolist(), float(angle), zoom))
    matrix[:, 2] += np.divide(size, 2) - centre
    return np.asarray(cv2.warpAffine(whole, matrix, size, borderMode=cv2.BORDER_REFLECT))
