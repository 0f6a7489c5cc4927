"""Everything in a pipe that stays put while a camera moves through it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pvc_host.pipe.camera import Floats
from pvc_host.pipe.geometry import Pose
from pvc_models.sim.defects import Defect
from pvc_models.sim.materials import Material
from pvc_models.sim.obstacles import Cutout, Dent
from pvc_models.sim.route import Route
from pvc_models.sim.sampling import Colour, log_uniform, tinted
from pvc_models.sim.textures import TextureLayer, random_layer, tile

_PROFILE_STEP = 0.01  # radii


@dataclass(frozen=True)
class Floor:
    """A level bed of sediment, or standing water, which mirrors the wall."""

    depth: float  # in radii, above the bottom of the route's first piece
    colour: Colour
    layer: TextureLayer
    contrast: float
    mirror: float = 0.0


@dataclass(frozen=True, eq=False)
class Stone:
    centre: Floats
    radii: Floats
    colour: Colour


@dataclass(frozen=True, eq=False)
class Scene:
    route: Route
    material: Material
    floor: Floor | None = None
    stones: tuple[Stone, ...] = ()
    defects: tuple[Defect, ...] = ()
    daylight: float = 0.0  # at the open ends, against the wall near the camera; 0 is dark
    murk: float = 0.0  # light lost to water or mist, per radius
    murk_colour: Colour = (0.1, 0.12, 0.1)
    particles: int = 0
    cap: Colour | None = None  # closes the ends, in place of daylight
    dents: tuple[Dent, ...] = ()
    waviness: tuple[TextureLayer, float] | None = None  # a pattern, and its depth in radii
    cutouts: tuple[Cutout, ...] = ()

    @cached_property
    def ring_sums(self) -> tuple[Floats, Floats, Floats]:
        """Distances in radii, and the running sums of the rings' shade and slope along them."""
        material, radius = self.material, self.route.radius
        along = np.arange(0, self.route.length / radius + _PROFILE_STEP, _PROFILE_STEP)
        shade, slope = np.zeros((2, len(along)))
        if material.banding:
            bands = tile("grain", material.stain.variant).ravel()
            shade += material.banding * np.interp(along * 12, np.arange(len(bands)), bands)
        if material.rib_pitch:
            phase = along * (math.tau / material.rib_pitch)
            shade += 0.6 * material.rib_depth * np.cos(phase)
            slope += 0.5 * material.rib_depth * np.sin(phase)
        for joint in self.route.joints:
            start, gap, socket = (
                round(length / radius / _PROFILE_STEP)
                for length in (joint.distance, joint.gap, joint.socket)
            )
            end = start + max(gap, 1)
            shade[start:end] = material.joint_shade - 1
            # The next pipe's edge faces the lamps.
            slope[end : end + gap // 2 + 1] += 1.2 * material.rib_depth - 0.1
            shade[end : end + socket] += 0.5 * (material.rib_depth - 0.5)
        return along, np.cumsum(shade) * _PROFILE_STEP, np.cumsum(slope) * _PROFILE_STEP


def random_floor(rng: np.random.Generator, water: bool, deepest: float = 0.45) -> Floor:
    depth = rng.uniform(0.03, deepest)
    if water:
        ripples = random_layer(rng, "clouds", int(rng.integers(2, 7)), log_uniform(rng, 0.5, 4))
        colour = tinted(rng, (0.09, 0.08, 0.05), 0.3)
        return Floor(depth, colour, ripples, log_uniform(rng, 0.02, 0.4), rng.uniform(0.2, 0.9))
    sand = random_layer(rng, "clouds" if rng.random() < 0.5 else "grain", int(rng.integers(1, 6)))
    return Floor(depth, tinted(rng, (0.24, 0.19, 0.12), 0.25), sand, rng.uniform(0.1, 0.5))


def scatter_stones(
    rng: np.random.Generator, route: Route, count: int, start_mm: float, end_mm: float
) -> tuple[Stone, ...]:
    """Debris on the bottom of the pipe, between two distances along the route."""
    stones = []
    for _ in range(count):
        angle = rng.normal(0, 0.35)
        spot = Pose(offset_x=0.95 * math.sin(angle), offset_y=0.95 * math.cos(angle))
        centre = route.place(rng.uniform(start_mm, end_mm), spot).position
        radii = route.radius * log_uniform(rng, 0.04, 0.22) * rng.uniform(0.6, 1.5, 3)
        stones.append(Stone(centre, radii, tinted(rng, (0.24, 0.2, 0.15), 0.25)))
    return tuple(stones)
