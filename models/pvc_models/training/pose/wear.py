"""Old sewers and improvised rigs: where the wall is no true cylinder, and the light misleads."""

import math
from dataclasses import replace

import cv2
import numpy as np

from pvc_host.pipe.camera import Floats, Image
from pvc_host.pipe.geometry import PipeView
from pvc_host.pipe.virtual_camera import sample
from pvc_models import sim
from pvc_models.sim.sampling import in_disc, log_uniform, sometimes, tinted
from pvc_models.sim.textures import random_layer


def smooth_field(rng: np.random.Generator, cells: int, shape: tuple[int, ...]) -> Floats:
    """Noise of unit spread, with about `cells` independent values across an image."""
    values = rng.standard_normal((cells, cells), np.float32)
    return np.asarray(cv2.resize(values, shape[1::-1], interpolation=cv2.INTER_CUBIC))


def neglected_scene(rng: np.random.Generator, scene: sim.Scene, headroom: float) -> sim.Scene:
    """Lines of scum along the wall, wet crusts, a stream on the bottom, and rubble."""
    material, route, floor = scene.material, scene.route, scene.floor
    scum = random_layer(rng, "clouds", int(rng.integers(1, 3)), log_uniform(rng, 3, 40))
    crust = random_layer(rng, "clouds", int(rng.integers(1, 5)))
    material = replace(
        material,
        layers=(
            *material.layers,
            (scum, sometimes(rng, 0.6, 0, 0.5)),
            (crust, sometimes(rng, 0.5, 0, 0.4)),
        ),
        tide_mark=sometimes(rng, 0.6, 0.5, 4),
        stain_level=rng.uniform(-0.3, 2.5),
        stain_colour=tinted(rng, material.stain_colour, 0.4),
        relief=material.relief + sometimes(rng, 0.5, 0, 0.4),
        gloss=material.gloss + sometimes(rng, 0.5, 0, 0.6),
    )
    if headroom > 0.3 and rng.random() < 0.6:
        floor = sim.random_floor(rng, rng.random() < 0.8, min(0.9, headroom - 0.2))
        floor = replace(floor, colour=tinted(rng, floor.colour, 0.4))
    reach = 3.5 * route.radius, min(12 * route.radius, route.length)
    stones = sim.scatter_stones(rng, route, int(sometimes(rng, 0.3, 1, 14)), *reach)
    return replace(scene, material=material, floor=floor, stones=stones)


def improvised_lighting(rng: np.random.Generator, lighting: sim.Lighting) -> sim.Lighting:
    """A torch that lies well to one side of the camera, and is aimed carelessly."""
    place = (*in_disc(rng, 0.7), -rng.uniform(0, 1.5))
    return replace(lighting, lamps=(sim.Lamp(place, in_disc(rng, 0.7), rng.uniform(0, 8)),))


def battered(rng: np.random.Generator, pixels: Image, view: PipeView) -> Image:
    """Squash and dent the pipe about its vanishing point, and smear the lens."""
    v, u = np.indices(pixels.shape[:2], np.float32)
    centre_u, centre_v = view.pose.vanishing_point(view.camera)
    x, y = u - centre_u, v - centre_v
    squash = math.exp(sometimes(rng, 0.4, -0.12, 0.12))
    dents = 1 + sometimes(rng, 0.6, 0, 0.03) * smooth_field(rng, int(rng.integers(5, 30)), u.shape)
    bent = centre_u + x * dents * squash, centre_v + y * dents / squash
    levels = sample(pixels, *bent, cv2.BORDER_REFLECT).astype(np.float32)
    if rng.random() < 0.3:
        smear = np.clip(smooth_field(rng, 7, u.shape) - 0.5, 0, 1)
        haze = cv2.GaussianBlur(levels, (0, 0), view.camera.width / 70) * rng.uniform(0.7, 1.3)
        levels += (haze - levels) * (smear if pixels.ndim == 2 else smear[..., None])
    return np.asarray(cv2.convertScaleAbs(levels))
