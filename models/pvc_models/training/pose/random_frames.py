"""Random frames down a straight pipe, each with its true pose and a marker of known size."""

import math
from dataclasses import dataclass, replace

import numpy as np

from pvc_host.pipe.camera import Camera, Floats, Image, Mask
from pvc_host.pipe.geometry import PipeView, Pose
from pvc_models import sim
from pvc_models.scenes import sewers
from pvc_models.scenes.clutter import add_clutter
from pvc_models.sim.sampling import log_uniform, sometimes, tinted

DIAMETERS_MM = (23.0, 150.0)
VANISHING_SPREAD = 0.2  # of the frame's width, each way from its centre
NEGLECTED_SHARE = 0.32  # of training frames
_BENCH_SHARE = 0.24  # of the others: a short pipe, lit by a torch
_BEHIND_RADII = 2.0
_MARKER_TRIES = 20


@dataclass(frozen=True, eq=False)
class PoseFrame:
    pixels: Image
    view: PipeView
    scene: sim.Scene
    roll_deg: float
    marker: sim.Defect | None  # None if no place was found where all of it shows
    mask: Mask | None

    def marker_outline(self) -> Floats | None:
        """The marker's true edge, as rows of (u, v)."""
        if not self.marker:
            return None
        radius, (around, along) = self.view.radius_mm, self.marker.outline.T
        angle = self.marker.angle + around / radius + math.radians(self.roll_deg)
        depth = self.marker.distance + along - _BEHIND_RADII * radius
        points = np.c_[self.view.project(angle, depth)].round(2)
        return np.asarray(points.clip(0, (self.view.camera.width - 1, self.view.camera.height - 1)))


def random_frame(
    rng: np.random.Generator, size: tuple[int, int], grey: bool = False, training: bool = False
) -> PoseFrame:
    """A frame of `size` (width, height).

    For `training`, lenses and poses range more widely, and the marker is bent out of shape, so
    that a network cannot learn to read the pose from a circle.
    """
    neglected = training and rng.random() < NEGLECTED_SHARE
    on_bench = training and not neglected and rng.random() < _BENCH_SHARE
    wild = neglected or on_bench or (training and rng.random() < 0.4)
    diameter = log_uniform(rng, *DIAMETERS_MM)
    flooded = rng.random() < 0.25
    fov = rng.uniform(45, 125) if wild else rng.uniform(60, 100)
    camera = Camera.from_fov(*size, fov, underwater=flooded)
    view = PipeView(camera, _random_pose(rng, camera, wild), diameter)
    roll = rng.normal(0, 8) if rng.random() < 0.7 else rng.uniform(0, 360)
    route = sewers.squashed_route(rng, diameter) if neglected else sim.Route(diameter)
    if on_bench:
        route.straight(route.radius * log_uniform(rng, 5.5, 28))
    else:
        _lay_out(rng, route, shortest=4.5 if wild else 6)
    eye = route.place(_BEHIND_RADII * route.radius, view.pose, roll)
    headroom = 1 - eye.position[1] / route.radius
    scene = _random_scene(rng, route, flooded, headroom)
    if neglected:
        scene = sewers.neglected_scene(rng, scene, _BEHIND_RADII * route.radius, headroom)
    marker = _place_marker(rng, view, scene, roll)
    if marker and training:
        marker = replace(marker, outline=marker.outline @ rng.normal(0.8 * np.eye(2), 0.4))
    if marker:
        scene = replace(scene, defects=(*scene.defects, marker))
    lighting = sim.random_lighting(rng)
    if rng.random() < 0.08:
        lighting = replace(lighting, matte=rng.uniform(0.5, 1))
    if on_bench:
        scene = sewers.bench_scene(rng, scene)
    if (on_bench and rng.random() < 0.8) or (neglected and rng.random() < 0.35):
        lighting = sewers.improvised_lighting(rng, lighting)
    elif neglected and rng.random() < 0.7:
        lighting = sewers.floodlighting(rng, lighting)
    shot = sim.render(scene, camera, eye, lighting, sim.random_sensor(rng), rng, grey)
    dirty = neglected and rng.random() < 0.25
    pixels = add_clutter(rng, sewers.smeared(rng, shot.image) if dirty else shot.image)
    mask = shot.masks[-1] if marker and not shot.hidden[-1] else None
    if not marker or mask is None or not mask.any():
        return PoseFrame(pixels, view, scene, roll, None, None)
    return PoseFrame(pixels, view, scene, roll, marker, mask)


def _random_pose(rng: np.random.Generator, camera: Camera, wild: bool) -> Pose:
    spread = camera.width * (1.6 if wild and rng.random() < 0.4 else 1) * VANISHING_SPREAD
    u = camera.cx + rng.uniform(-1, 1) * spread
    v = camera.cy + rng.uniform(-1, 1) * min(spread, 0.42 * camera.height)
    off, angle = rng.uniform(0, 0.8 if wild else 0.55), rng.uniform(0, math.tau)
    return Pose.from_pixel(camera, (u, v), (off * math.cos(angle), off * math.sin(angle)))


def _lay_out(rng: np.random.Generator, route: sim.Route, shortest: float) -> sim.Route:
    radius = route.radius
    ahead = log_uniform(rng, shortest, 60) if rng.random() < 0.45 else 150
    length = radius * (_BEHIND_RADII + ahead)
    if rng.random() < 0.6:
        spacing, gap = radius * log_uniform(rng, 1.2, 25), radius * log_uniform(rng, 0.02, 0.25)
        socket = radius * sometimes(rng, 0.4, 0.2, 1)
        first = _BEHIND_RADII * radius + rng.uniform(0, spacing)
        for distance in np.arange(first, length, spacing).tolist():
            route.joint(gap, socket, distance)
    if rng.random() < 0.07:
        route.straight(radius * rng.uniform(6.5, 7.9))
        route.branch(rng.uniform(-100, 100), rng.uniform(45, 135), rng.uniform(0.3, 0.85))
    if rng.random() < 0.05:
        route.straight(radius * rng.uniform(9, 25))
        return route.elbow(rng.uniform(15, 45), rng.uniform(0, 360), 4).straight(40 * radius)
    return route.straight(max(length - route.length, radius))


def _random_scene(
    rng: np.random.Generator, route: sim.Route, flooded: bool, headroom: float
) -> sim.Scene:
    radius, floor = route.radius, None
    if rng.random() < 0.35 and headroom > 0.3:
        water = not flooded and rng.random() < 0.65
        floor = sim.random_floor(rng, water, min(0.55, headroom - 0.25))
    scars = [
        make(rng, rng.uniform(0, math.tau), radius * rng.uniform(3, 8), radius * size)
        for make, size in ((sim.Defect.deposit, 0.6), (sim.Defect.crack, 2.0))
        if rng.random() < 0.2
    ]
    stones = int(sometimes(rng, 0.15, 1, 6))
    return sim.Scene(
        route,
        sim.random_material(rng),
        floor,
        sim.scatter_stones(rng, route, stones, 3.5 * radius, min(12 * radius, route.length)),
        tuple(scars),
        daylight=log_uniform(rng, 0.03, 6) if rng.random() < 0.3 else 0.0,
        murk=log_uniform(rng, 0.02, 0.35) if flooded or rng.random() < 0.15 else 0.0,
        murk_colour=tinted(rng, (log_uniform(rng, 0.003, 0.5),) * 3, 0.2),
        particles=int(sometimes(rng, 0.6 if flooded else 0.1, 3, 60)),
    )


def _place_marker(
    rng: np.random.Generator, view: PipeView, scene: sim.Scene, roll_deg: float
) -> sim.Defect | None:
    """Anywhere above the floor and wholly in the frame, up to twice as far as it must be."""
    radius = view.radius_mm
    colour = tinted(rng, (0.6, 0.1, 0.1), 0.6) if rng.random() < 0.7 else (0.9, 0.9, 0.9)
    outline = sim.Defect.marker(0, 0).outline[::6]
    depths: Floats = radius * np.geomspace(0.8, 6, 24)
    level = 1 - scene.floor.depth if scene.floor else 2
    for _ in range(_MARKER_TRIES):
        angle = rng.uniform(0, math.tau)
        around = angle + outline[:, 0] / radius
        pixels = view.project(around + math.radians(roll_deg), depths[:, None] + outline[:, 1])
        fits = view.camera.sees(*pixels, margin=0.01 * view.camera.width).all(1)
        if fits.any() and (-np.cos(around)).max() < level:
            depth = depths[fits.argmax()] * rng.uniform(1, 2)
            if depth + outline.max() < scene.route.length - _BEHIND_RADII * radius:
                return sim.Defect.marker(angle, depth + _BEHIND_RADII * radius, colour=colour)
    return None
