"""Patches on the wall whose true size is known: markers, deposits and cracks."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from pvc_host.pipe.camera import Floats, Mask
from pvc_models.sim.sampling import Colour

MARKER_DIAMETER_MM = 19.0
_TURN = np.linspace(0, math.tau, 72, endpoint=False)
_CIRCLE = np.stack([np.cos(_TURN), np.sin(_TURN)], 1)


@dataclass(frozen=True, eq=False)
class Defect:
    kind: str
    angle: float  # of its centre, in radians clockwise from the pipe's top
    distance: float  # of its centre, along the route
    outline: Floats  # millimetres from the centre, around and along the flattened wall
    colour: Colour

    @classmethod
    def marker(
        cls,
        angle: float,
        distance: float,
        diameter_mm: float = MARKER_DIAMETER_MM,
        colour: Colour = (0.7, 0.05, 0.04),
    ) -> Self:
        """A round sticker."""
        return cls("marker", angle, distance, _CIRCLE * diameter_mm / 2, colour)

    @classmethod
    def deposit(cls, rng: np.random.Generator, angle: float, distance: float, size: float) -> Self:
        lobes = sum(
            rng.normal(0, 0.3 / n) * np.cos(n * _TURN + rng.uniform(0, 7)) for n in (2, 3, 5)
        )
        outline = _CIRCLE * np.exp(lobes)[:, None] * size / 2
        shade = rng.uniform(0.05, 0.9)
        return cls("deposit", angle, distance, outline, (shade, 0.85 * shade, 0.55 * shade))

    @classmethod
    def crack(cls, rng: np.random.Generator, angle: float, distance: float, size: float) -> Self:
        along = np.linspace(-0.5, 0.5, 24) * size
        wander = np.cumsum(rng.normal(0, size / 50, len(along)))
        half = rng.uniform(0.01, 0.04) * size * np.sin(np.linspace(0.2, 2.94, len(along)))
        outline = np.r_[along + 1j * (wander + half), (along + 1j * (wander - half))[::-1]]
        outline *= np.exp(1j * rng.uniform(0, math.pi))
        return cls("crack", angle, distance, np.c_[outline.real, outline.imag], (0.02, 0.02, 0.02))

    @property
    def area_mm2(self) -> float:
        x, y = self.outline.T
        return abs(float(x @ np.roll(y, 1) - y @ np.roll(x, 1))) / 2

    def covers(self, angle: Floats, distance: Floats, radius: float) -> Mask:
        """Which points of the wall lie inside the outline, by the even-odd rule."""
        reach = float(np.abs(self.outline).max())
        covered: Mask = np.abs(distance - self.distance) <= reach
        x = ((angle[covered] - self.angle + math.pi) % math.tau - math.pi) * radius
        near = np.abs(x) <= reach
        covered[covered] = near
        x, y = x[near, None], distance[covered][:, None] - self.distance
        (x0, y0), (x1, y1) = self.outline.T, np.roll(self.outline, 1, 0).T
        crossed = ((y0 > y) != (y1 > y)) & (x < x0 + (y - y0) * ((x1 - x0) / (y1 - y0 + 1e-12)))
        covered[covered] = crossed.sum(1) % 2 == 1
        return covered
