"""What stands proud of the wall: dents, and the rubble, roots and torn lining that fill a sewer."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pvc_host.pipe.camera import Floats
from pvc_models.sim.casting import Hits, dot
from pvc_models.sim.sampling import Colour, log_uniform
from pvc_models.sim.textures import TextureLayer


@dataclass(frozen=True)
class Dent:
    """A smooth bulge into the pipe. Lengths are in radii."""

    angle: float  # radians clockwise from the top
    along: float
    width: float
    length: float
    depth: float


def dented(
    hits: Hits,
    rays: Floats,
    radius: float,
    dents: tuple[Dent, ...],
    waviness: tuple[TextureLayer, float] | None,
) -> Hits:
    """Each hit, moved along its ray onto the bent wall. One bulge does not hide another."""
    along = hits.distance / radius
    depth, slope = np.zeros((2, *along.shape), np.float32)
    if waviness:
        layer, size = waviness
        depth += size * layer.sample(hits.angle, along, slope, slope + 0.3)
    for dent in dents:
        ahead = (along - dent.along) / dent.length
        around = (1 - np.cos(hits.angle - dent.angle)) * (2 / dent.width**2)
        bulge = dent.depth * np.exp(-np.minimum(ahead * ahead + around, 30))
        depth += bulge
        slope -= bulge * ahead * (2 / dent.length)
    grazing = np.maximum(np.abs(dot(rays, hits.normal)), 0.01)
    shift = np.clip(depth * (-radius / grazing), -0.6 * hits.reach, hits.reach) * ~hits.open_end
    return replace(
        hits,
        reach=hits.reach + shift,
        distance=hits.distance + shift * dot(rays, hits.forward),
        normal=(hits.normal - hits.forward * slope) / np.sqrt(1 + slope * slope),
    )


@dataclass(frozen=True, eq=False)
class Cutout:
    """A flat shape that faces the camera, which is far cheaper to draw than a solid."""

    centre: Floats
    paths: tuple[Floats, ...]  # millimetres right of and below the centre
    colour: Colour
    thickness: float = 0.0  # of strands; zero fills each path

    @classmethod
    def lump(cls, rng: np.random.Generator, centre: Floats, size: float, colour: Colour) -> Self:
        """A broken stone or a piece of lining. Each path after the first is one of its faces."""
        corners = int(rng.integers(5, 14))
        turn = (np.arange(corners) + rng.uniform(0, 1, corners)) * (math.tau / corners)
        outline = np.c_[np.cos(turn), np.sin(turn)] * np.exp(rng.normal(0, 0.22, (corners, 1)))
        outline *= size * log_uniform(rng, 0.6, 1.6) ** np.array([1, -1])
        peak = rng.normal(0, 0.25 * size, (1, 2))
        faces = (np.r_[peak, outline[start : start + 3]] for start in range(0, corners - 2, 2))
        return cls(centre, (outline, *faces), colour)

    @classmethod
    def roots(cls, rng: np.random.Generator, centre: Floats, size: float, colour: Colour) -> Self:
        """Strands that hang from one place."""
        count, drift = int(log_uniform(rng, 1, 25)), rng.normal((0, 0.09), (0.04, 0.02))
        steps = rng.normal(drift, rng.uniform(0.01, 0.06), (count, 10, 2))
        steps[:, 0] = rng.normal(0, rng.uniform(0.02, 0.25), (count, 2))
        paths = steps.cumsum(1) * size * rng.uniform(0.4, 1, (count, 1, 1))
        return cls(centre, tuple(paths), colour, size * log_uniform(rng, 0.006, 0.05))
