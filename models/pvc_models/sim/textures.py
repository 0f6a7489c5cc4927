"""Seamless procedural patterns, filtered over each pixel's footprint so that they do not alias."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Literal

import cv2
import numpy as np

from pvc_host.pipe.camera import Floats
from pvc_models.sim.photographs import photograph_part

Pattern = Literal["clouds", "grain", "specks", "scratches", "veins", "bricks", "photograph"]
VARIANTS = 12
_TILE = 256


@dataclass(frozen=True)
class TextureLayer:
    """A pattern on the wall, with zero mean and unit spread when seen from close by."""

    pattern: Pattern
    variant: int
    repeats: int  # tiles around the pipe
    stretch: float  # along the pipe
    shift: tuple[float, float]
    twist: int = 0  # tiles that the pattern advances in one turn, like a screw

    def sample(
        self, angle: Floats, along: Floats, across_blur: Floats, along_blur: Floats
    ) -> Floats:
        """The pattern at points of the wall. All lengths are in radii."""
        density = self.repeats * _TILE / math.tau
        x = angle * density + self.shift[0]
        y = along * (density / self.stretch) + self.shift[1]
        if self.twist:
            y += angle * (self.twist * _TILE / math.tau)
        # Foreshortening makes footprints long, so they are averaged through a running sum.
        half = np.maximum(along_blur * (0.5 * density / self.stretch), 0.5)
        sums = _running_sums(self.pattern, self.variant)
        x -= _TILE * np.floor(x / _TILE)
        ends = []
        for end in (y + half, y - half):
            end -= _TILE * np.floor(end / _TILE)  # noqa: PLW2901
            ends.append(cv2.remap(sums, x, end, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))
        fade = 2 + across_blur * (density * (0.03 if self.pattern == "clouds" else 0.4))
        return np.asarray((ends[0] - ends[1]) / (half * fade))


def random_layer(
    rng: np.random.Generator, pattern: Pattern, repeats: int, stretch: float = 1.0, twist: int = 0
) -> TextureLayer:
    shift = rng.uniform(0, _TILE), rng.uniform(0, _TILE)
    return TextureLayer(pattern, int(rng.integers(VARIANTS)), repeats, stretch, shift, twist)


@cache
def tile(pattern: Pattern, variant: int) -> Floats:
    rng = np.random.default_rng([variant, *pattern.encode()])
    match pattern:
        case "clouds":
            values = _noise(rng, slope=rng.uniform(0.9, 1.7), longest=rng.uniform(25, 110))
        case "grain":
            values = _noise(rng, slope=rng.uniform(0.3, 1.2), longest=rng.uniform(6, 20))
        case "specks":
            values = -np.maximum(_noise(rng, 2.5, rng.uniform(7, 18)) - rng.uniform(1, 2), 0)
        case "veins":
            values = -np.exp(-((_noise(rng, 2.2, 120) / 0.05) ** 2)) * (_noise(rng, 3, 120) > 0.3)
        case "scratches":
            values = _scratches(rng)
        case "bricks":
            values = _bricks(rng)
        case "photograph":
            part = np.log(photograph_part(rng, (_TILE * 3 // 4,) * 2))
            values = np.asarray(cv2.resize(np.pad(part, (0, len(part)), "symmetric"), (_TILE,) * 2))
    return np.asarray((values - values.mean()) / values.std(), np.float32)


@cache
def _running_sums(pattern: Pattern, variant: int) -> Floats:
    values = tile(pattern, variant)
    sums = np.cumsum(values - values.mean(0), 0, np.float32)
    return np.pad(sums, (0, 1), "wrap")


def _noise(rng: np.random.Generator, slope: float, longest: float) -> Floats:
    frequency = np.hypot(np.fft.fftfreq(_TILE)[:, None], np.fft.rfftfreq(_TILE))
    spectrum = (frequency**2 + longest**-2) ** (-slope / 2) * np.exp(-((frequency / 0.3) ** 2))
    values = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((_TILE, _TILE))) * spectrum)
    return np.asarray((values - values.mean()) / values.std())


def _scratches(rng: np.random.Generator) -> Floats:
    canvas = np.zeros((2 * _TILE, 2 * _TILE), np.uint8)
    wander = rng.uniform(0.05, 0.8)
    for _ in range(rng.integers(15, 90)):
        start, heading = rng.uniform(0, _TILE, 2) + _TILE / 2, rng.normal(0, wander)
        end = start + rng.uniform(8, 100) * np.array([math.sin(heading), math.cos(heading)])
        ends = start.astype(int).tolist(), end.astype(int).tolist()
        cv2.line(canvas, *ends, (rng.uniform(40, 255),), 1, cv2.LINE_AA)
    return np.asarray(canvas.reshape(2, _TILE, 2, _TILE).max((0, 2)), float)


def _bricks(rng: np.random.Generator) -> Floats:
    y, x = np.mgrid[:_TILE, :_TILE]
    course = x // 16
    y = (y + 32 * (course % 2)) % _TILE
    mortar = (x % 16 < 2) | (y % 64 < 3)
    return np.asarray(
        np.where(mortar, rng.choice([-2.5, 2.0]), rng.normal(0, 0.6, (16, 4))[course, y // 64])
    )
