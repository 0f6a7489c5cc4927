"""What real footage has besides the pipe."""

import math
import string

import cv2
import numpy as np

from pvc_host.pipe.camera import Image
from pvc_models.sim.sampling import log_uniform, sometimes

_LETTERS = list(string.ascii_letters + string.digits * 4 + ":./-     ")


def add_clutter(rng: np.random.Generator, pixels: Image) -> Image:
    """Sometimes add roots or a cable, a part of the crawler, a black border and burnt-in text."""
    pixels = pixels.copy()
    height, width = pixels.shape[:2]
    typical = float(np.mean(pixels[::8, ::8]))
    for _ in range(int(sometimes(rng, 0.1, 1, 8))):
        steps = rng.normal(rng.normal(0, 0.02, 2), 0.015, (12, 2)) * width
        path = (rng.uniform(0, (width, height)) + steps.cumsum(0)).astype(np.int32)
        thickness = math.ceil(width * log_uniform(rng, 0.002, 0.015))
        cv2.polylines(pixels, [path], False, _grey(typical * rng.uniform(0.2, 2)), thickness)
    if rng.random() < 0.06:
        centre = round(rng.uniform(0, width)), int(rng.choice([0, height, height]))
        radii = round(width * rng.uniform(0.05, 0.3)), round(height * rng.uniform(0.05, 0.25))
        cv2.ellipse(pixels, centre, radii, 0, 0, 360, _grey(rng.uniform(0, 2 * typical)), -1)
    if rng.random() < 0.12:
        _black_border(rng, pixels)
    if rng.random() < 0.3:
        _burn_text(rng, pixels)
    return pixels


def _grey(level: float) -> tuple[float, float, float]:
    return level, level, level


def _black_border(rng: np.random.Generator, pixels: Image) -> None:
    height, width = pixels.shape[:2]
    black = rng.integers(0, 18)
    if rng.random() < 0.4:
        y, x = np.ogrid[:height, :width]
        radius = rng.uniform(0.5 * height, 0.58 * width + 0.05 * height)
        pixels[(x - width / 2) ** 2 + (y - height / 2) ** 2 > radius**2] = black
    else:
        lines = pixels if rng.random() < 0.4 else pixels.swapaxes(0, 1)
        bar = math.ceil(len(lines) * rng.uniform(0.01, 0.13))
        lines[:bar] = lines[-bar:] = black


def _burn_text(rng: np.random.Generator, pixels: Image) -> None:
    height, width = pixels.shape[:2]
    scale = width * rng.uniform(0.0008, 0.0018)
    ink, boxed = _grey(rng.uniform(150, 255) if rng.random() < 0.9 else 0), rng.random() < 0.25
    for _ in range(rng.integers(1, 8)):
        text = "".join(rng.choice(_LETTERS, rng.integers(4, 26)))
        edge = rng.uniform(0.04, 0.2 if rng.random() < 0.85 else 0.5)
        x, y = round(width * rng.uniform(0, 0.7)), round(height * rng.choice([edge, 1 - edge]))
        style = cv2.FONT_HERSHEY_SIMPLEX, scale
        thickness = max(1, round(2 * scale))
        if boxed:
            (across, up), down = cv2.getTextSize(text, *style, thickness)
            cv2.rectangle(pixels, (x, y + down), (x + across, y - up), _grey(10), cv2.FILLED)
        cv2.putText(pixels, text, (x, y), *style, ink, thickness, cv2.LINE_AA)
