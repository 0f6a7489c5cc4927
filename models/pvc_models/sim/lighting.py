"""The lamps that a camera carries, and the light that they send back to it."""

import math
from dataclasses import dataclass

import numpy as np

from pvc_host.pipe.camera import Floats
from pvc_models.sim.casting import column, dot
from pvc_models.sim.route import Viewpoint
from pvc_models.sim.sampling import in_disc, log_uniform, sometimes


@dataclass(frozen=True)
class Lamp:
    position: tuple[float, float, float] = (0.0, 0.0, 0.0)  # in the camera's frame, in pipe radii
    aim: tuple[float, float] = (0.0, 0.0)  # the ray along which it points
    focus: float = 1.0  # 0 shines all round, 1 is a bare LED, 8 a spotlight
    power: float = 1.0


@dataclass(frozen=True)
class Lighting:
    lamps: tuple[Lamp, ...] = (Lamp(),)
    falloff: float = 2.0  # the power of distance; light that bounces along the pipe lowers it
    matte: float = 0.0  # rough walls send light back even at a grazing angle
    ambient: float = 0.0
    bounce: float = 0.0  # light that has met the wall before, and is the same all round the pipe

    def bounced(self, depth: Floats) -> Floats:
        """The bounced light at `depth` radii ahead of the camera."""
        return np.asarray(self.bounce * np.exp(-(self.falloff + 0.6) / 2 * np.log1p(depth * depth)))

    def shine(
        self, eye: Viewpoint, points: Floats, normal: Floats, shininess: float
    ) -> tuple[Floats, Floats]:
        """Diffuse and mirrored light at `points`, which are measured from the camera in radii."""
        diffuse = np.full(points.shape[1:], self.ambient, np.float32)
        mirrored = np.zeros_like(diffuse)
        for lamp in self.lamps:
            beam = points - column(eye.axes @ lamp.position)
            squared = dot(beam, beam) + 1e-4
            inverse = 1 / np.sqrt(squared)
            aim = eye.axes @ (*lamp.aim, 1) / math.hypot(*lamp.aim, 1)
            off_axis = dot(beam, column(aim)) * inverse - 1
            light = np.exp(lamp.focus * off_axis - (self.falloff / 2) * np.log(squared))
            light *= lamp.power
            facing = np.clip(dot(beam, normal) * -inverse, 0, 1)
            diffuse += light * (facing + self.matte * (1 - facing))
            # Each lamp is beside the lens, so the wall glints where it faces them both.
            mirrored += light * np.exp(np.maximum(shininess * (facing - 1), -30))
        return diffuse, mirrored


def random_lighting(rng: np.random.Generator) -> Lighting:
    """An endoscope's ring of LEDs, a crawler's pair of lamps, or a single lamp beside the lens."""
    focus = sometimes(rng, 0.8, 0, 1) ** 2 * 7
    style = rng.random()
    if style < 0.65:
        lamps = [Lamp((*in_disc(rng, 0.04), 0.0), in_disc(rng, 0.06), focus)]
    elif style < 0.85:
        x, y = in_disc(rng, 0.4)
        back = -rng.uniform(0, 0.5)
        lamps = [
            Lamp((side * x, side * y, back), in_disc(rng, 0.1), focus, rng.uniform(0.4, 0.6))
            for side in (-1, 1)
        ]
    else:
        lamps = [Lamp((*in_disc(rng, 0.35), -rng.uniform(0, 0.6)), in_disc(rng, 0.3), focus)]
    return Lighting(
        tuple(lamps),
        falloff=2.0 - sometimes(rng, 0.5, 0, 1.2),
        matte=sometimes(rng, 0.5, 0, 0.5),
        ambient=log_uniform(rng, 1e-4, 2e-2) if rng.random() < 0.5 else 0.0,
        bounce=log_uniform(rng, 0.03, 2) if rng.random() < 0.25 else 0.0,
    )
