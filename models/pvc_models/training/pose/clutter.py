"""What real footage has besides the pipe, and frames that show no pipe at all."""

import math
import string

import cv2
import numpy as np

from pvc_host.pipe.camera import Camera, Floats, Image
from pvc_host.pipe.geometry import Pose
from pvc_models import sim
from pvc_models.sim.sampling import log_uniform, sometimes
from pvc_models.sim.textures import VARIANTS, tile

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


def no_pipe(rng: np.random.Generator, size: tuple[int, int], grey: bool) -> Image:
    """A blank frame, static, a wall seen head on, a thing on a table, or a heap of shapes."""
    kind = rng.random()
    if kind < 0.12:
        return add_clutter(rng, _facing_the_wall(rng, size, grey))
    width, height = size
    light: Floats = np.full((height, width), log_uniform(rng, 0.02, 1), np.float32)
    if kind < 0.17:
        grain = rng.integers(1, 4)
        light *= cv2.resize(rng.random((height // grain, width // grain)) ** 2, size)
    elif kind > 0.24:
        _heap_shapes(rng, light, huddled=kind > 0.6)
        clouds = cv2.resize(
            tile("clouds", int(rng.integers(VARIANTS)))[: rng.integers(20, 256)], size
        )
        light *= np.exp(clouds * log_uniform(rng, 0.02, 0.6))
    light *= np.exp(cv2.resize(rng.normal(0, 0.4, (3, 3)), size, interpolation=cv2.INTER_CUBIC))
    frame = sim.random_sensor(rng).develop(np.stack([light] * (1 if grey else 3)), rng)
    return add_clutter(rng, frame)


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


def _heap_shapes(rng: np.random.Generator, light: Floats, huddled: bool) -> None:
    """`huddled` shapes make one thing with a shadow, which is easily taken for a far end."""
    height, width = light.shape
    count, square = int(log_uniform(rng, 1, 150)), rng.random()
    sizes = np.sort(np.exp(rng.uniform(math.log(0.02), math.log(0.6), count)))[::-1] * width
    middle, spread = (rng.normal(0.5, 0.08, 2), rng.uniform(0.02, 0.1)) if huddled else (0.5, 0.3)
    if huddled:
        sizes *= rng.uniform(0.4, 1)
        y, x = np.ogrid[:height, :width]
        u, v = rng.normal(middle, 0.05, 2) * (width, height)
        light *= 1 - rng.uniform(0, 0.7) * np.exp(-((np.hypot(x - u, y - v) / sizes[0]) ** 2))
    for size in sizes.tolist():
        centre = np.clip(rng.normal(middle, spread, 2), 0, 1) * (width, height)
        box = centre.tolist(), (size, size * log_uniform(rng, 0.05, 1.5)), rng.uniform(0, 180)
        shade = (log_uniform(rng, 0.01, 1),)
        if rng.random() < square:
            cv2.fillConvexPoly(light, cv2.boxPoints(box).astype(np.int32), shade)
        else:
            cv2.ellipse(light, box, shade, cv2.FILLED)


def _facing_the_wall(rng: np.random.Generator, size: tuple[int, int], grey: bool) -> Image:
    route = sim.Route(100).straight(2000)
    eye = route.place(1000, Pose(rng.uniform(4, 30)), rng.uniform(0, 360))
    scene = sim.Scene(route, sim.random_material(rng))
    camera = Camera.from_fov(*size, rng.uniform(40, 80))
    lighting, sensor = sim.random_lighting(rng), sim.random_sensor(rng)
    return sim.render(scene, camera, eye, lighting, sensor, rng, grey).image
