"""Old sewers and improvised rigs: where the wall is no true cylinder, and the light misleads.

Only training sees these, since they need scikit-image's photographs.
"""

import math
from dataclasses import replace

import cv2
import numpy as np

from pvc_host.pipe.camera import Floats, Image
from pvc_host.pipe.geometry import Pose
from pvc_models import sim
from pvc_models.sim.sampling import in_disc, log_uniform, sometimes, tinted
from pvc_models.sim.textures import random_layer


def smooth_field(rng: np.random.Generator, cells: int, shape: tuple[int, ...]) -> Floats:
    """Noise of unit spread, with about `cells` independent values across an image."""
    values = rng.standard_normal((cells, cells), np.float32)
    return np.asarray(cv2.resize(values, shape[1::-1], interpolation=cv2.INTER_CUBIC))


def squashed_route(rng: np.random.Generator, diameter_mm: float) -> sim.Route:
    """An empty route, mostly flattened by the soil above it."""
    widest = rng.normal(sim.RIGHT, 20) if rng.random() < 0.7 else rng.uniform(0, 180)
    return sim.Route(diameter_mm, sometimes(rng, 0.6, 0, 0.4) ** 2, widest)


def neglected_scene(
    rng: np.random.Generator, scene: sim.Scene, camera_mm: float, headroom: float
) -> sim.Scene:
    """Ribs, dents, scum, wet crusts, a stream or a bed of silt, and what has fallen in.

    The camera is `camera_mm` along the route, and `headroom` radii above its bottom.
    """
    floor = scene.floor
    if headroom > 0.3 and rng.random() < 0.7:
        deepest = min(0.9 if rng.random() < 0.4 else 0.5, headroom - 0.2)
        floor = sim.random_floor(rng, rng.random() < 0.7, deepest)
        floor = replace(floor, colour=tinted(rng, floor.colour, 0.4))
    dents = tuple(
        sim.Dent(
            angle=rng.normal(0, 1.3),
            along=camera_mm / scene.route.radius + rng.uniform(1.5, 7),
            width=rng.uniform(0.2, 0.9),
            length=rng.uniform(0.5, 2.5),
            depth=log_uniform(rng, 0.04, 0.4),
        )
        for _ in range(int(sometimes(rng, 0.4, 1, 4)))
    )
    waves = random_layer(rng, "clouds", 1, log_uniform(rng, 1, 4)), log_uniform(rng, 0.003, 0.025)
    return replace(
        scene,
        material=_worn(rng, scene.material),
        floor=floor,
        dents=dents,
        waviness=waves if rng.random() < 0.6 else None,
        cutouts=_fallen_in(rng, scene, camera_mm, floor.depth if floor else 0.0),
    )


def bench_scene(rng: np.random.Generator, scene: sim.Scene) -> sim.Scene:
    """A short and often polished pipe, which is capped or open to a room."""
    material = scene.material
    if rng.random() < 0.6:
        faint = tuple(
            (layer, contrast * rng.uniform(0, 0.6)) for layer, contrast in material.layers
        )
        material = replace(
            material, layers=faint, gloss=rng.uniform(0.1, 1.2), stain_level=4.0, rib_pitch=0.0
        )
    scene = replace(scene, material=material, murk=0.0, daylight=0.0)
    if rng.random() < 0.4:
        return replace(scene, cap=tinted(rng, (log_uniform(rng, 0.05, 0.9),) * 3))
    return replace(scene, daylight=log_uniform(rng, 0.005, 3))


def improvised_lighting(rng: np.random.Generator, lighting: sim.Lighting) -> sim.Lighting:
    """A torch that lies well to one side of the camera, and is aimed carelessly."""
    place = (*in_disc(rng, 0.8), -rng.uniform(0, 1.5))
    return replace(lighting, lamps=(sim.Lamp(place, in_disc(rng, 0.8), rng.uniform(0, 9)),))


def floodlighting(rng: np.random.Generator, lighting: sim.Lighting) -> sim.Lighting:
    """A crawler's strong lamps, which reach far down the pipe."""
    lamp = sim.Lamp((*in_disc(rng, 0.5), -rng.uniform(0, 1)), in_disc(rng, 0.3), rng.uniform(0, 4))
    return replace(
        lighting, lamps=(lamp,), falloff=rng.uniform(0.9, 2.4), matte=rng.uniform(0, 0.7)
    )


def smeared(rng: np.random.Generator, pixels: Image) -> Image:
    """Drops and grease on the lens."""
    levels = pixels.astype(np.float32)
    smear = np.clip(smooth_field(rng, 7, pixels.shape) - 0.5, 0, 1)
    haze = cv2.GaussianBlur(levels, (0, 0), pixels.shape[1] / 70) * rng.uniform(0.7, 1.3)
    levels += (haze - levels) * (smear if pixels.ndim == 2 else smear[..., None])
    return np.asarray(cv2.convertScaleAbs(levels))


def _worn(rng: np.random.Generator, material: sim.Material) -> sim.Material:
    scum = random_layer(rng, "clouds", int(rng.integers(1, 3)), log_uniform(rng, 3, 40))
    crust = random_layer(rng, "photograph", int(rng.integers(1, 4)), log_uniform(rng, 0.5, 3))
    marks = (scum, sometimes(rng, 0.6, 0, 0.5)), (crust, sometimes(rng, 0.7, 0.05, 0.55))
    if rng.random() < 0.5:
        material = replace(
            material, rib_pitch=log_uniform(rng, 0.08, 0.45), rib_depth=rng.uniform(0.1, 1.1)
        )
    return replace(
        material,
        layers=(*material.layers[:2], *(mark for mark in marks if mark[1])),
        tide_mark=sometimes(rng, 0.6, 0.5, 4),
        stain_level=rng.uniform(-0.3, 2.5),
        stain_colour=tinted(rng, material.stain_colour, 0.4),
        relief=material.relief + sometimes(rng, 0.5, 0, 0.4),
        gloss=material.gloss + sometimes(rng, 0.5, 0, 0.6),
        glints=sometimes(rng, 0.35, 0.02, 0.16) ** 2,
    )


def _fallen_in(
    rng: np.random.Generator, scene: sim.Scene, camera_mm: float, floor: float
) -> tuple[sim.Cutout, ...]:
    route, radius = scene.route, scene.route.radius
    shade = float(np.mean(scene.material.colour)) * log_uniform(rng, 0.4, 7)

    def spot(x: float, y: float, ahead: float) -> Floats:
        return route.place(camera_mm + ahead * radius, Pose(0, 0, x, y)).position

    def colour() -> tuple[float, float, float]:
        return tinted(rng, (shade, 0.9 * shade, 0.75 * shade), 0.25)

    cutouts, heap, largest = [], log_uniform(rng, 1.5, 5), rng.uniform(0.1, 0.45)
    for _ in range(int(sometimes(rng, 0.6, 1, 22))):
        x, size = float(np.clip(rng.normal(0, 0.3), -0.7, 0.7)), largest * log_uniform(rng, 0.25, 1)
        y = min(math.sqrt(1 - x * x), 1 - floor) - size * rng.uniform(0.2, 1)
        centre = spot(x, y, heap * log_uniform(rng, 0.8, 2))
        cutouts.append(sim.Cutout.lump(rng, centre, size * radius, colour()))
    for _ in range(int(sometimes(rng, 0.4, 1, 3))):
        angle, ahead = rng.normal(0, 0.9), log_uniform(rng, 1.4, 5)
        x, y = 0.75 * math.sin(angle), -0.75 * math.cos(angle)
        for _ in range(int(sometimes(rng, 0.6, 1, 6))):
            centre = spot(rng.normal(x, 0.18), rng.normal(y, 0.18), ahead * rng.uniform(0.9, 1.1))
            cutouts.append(sim.Cutout.lump(rng, centre, radius * rng.uniform(0.08, 0.4), colour()))
        if rng.random() < 0.7:
            length = radius * rng.uniform(0.4, 1.6)
            cutouts.append(sim.Cutout.roots(rng, spot(x, y, ahead), length, colour()))
    return tuple(cutouts)
