"""Frames that show no pipe. Many have what a pipe has too: a dark middle, rings or a vignette."""

import math
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from pvc_host.pipe.camera import Floats, Image
from pvc_models import sim
from pvc_models.scenes.clutter import add_clutter
from pvc_models.scenes.sewers import smooth_field
from pvc_models.sim.photographs import photograph_part
from pvc_models.sim.sampling import log_uniform, sometimes
from pvc_models.sim.textures import VARIANTS, tile

Size = tuple[int, int]


def no_pipe(rng: Generator, size: Size = (96, 96), grey: bool = True) -> Image:
    """A photograph, a heap of shapes, a floor, or a thing in front of any of those."""
    kind = rng.random()
    if kind < 0.22:
        light = photograph_part(rng, size)
    elif kind < 0.34:
        light = _heap(rng, _surface(rng, size), huddled=False)
    elif kind < 0.46:
        light = _floor(rng, size)
    elif kind < 0.49:
        grain = rng.integers(1, 4)
        static = rng.random((size[1] // grain, size[0] // grain), np.float32)
        light = np.asarray(cv2.resize(static**2, size)) + log_uniform(rng, 0.01, 30)
    else:
        behind = _floor(rng, size) if rng.random() < 0.15 else _surface(rng, size)
        light = _heap(rng, behind, huddled=True)
    light = light * np.exp(smooth_field(rng, 3, light.shape) * sometimes(rng, 0.7, 0, 0.5))
    sensor = sim.random_sensor(rng)
    if rng.random() < 0.35:  # a daylit picture is brighter and harder than a pipe's
        sensor = replace(sensor, brightness=rng.uniform(0.6, 1.1), gamma=rng.uniform(1.2, 2.2))
    frame = sensor.develop(np.stack([light] * (1 if grey else 3)), rng)
    return add_clutter(rng, frame) if rng.random() < 0.5 else frame


def _surface(rng: Generator, size: Size) -> Floats:
    """Light of about 1: plain, mottled or photographed."""
    kind = rng.random()
    if kind < 0.35:
        return np.ones(size[::-1], np.float32)
    if kind < 0.55:
        pattern = tile("clouds" if kind < 0.48 else "grain", int(rng.integers(VARIANTS)))
        part = pattern[: rng.integers(20, 256), : rng.integers(20, 256)]
        return np.asarray(np.exp(cv2.resize(part, size) * log_uniform(rng, 0.03, 0.7)))
    light = photograph_part(rng, size)
    return np.asarray((light / light.mean()) ** rng.uniform(0.3, 1.2))


def _floor(rng: Generator, size: Size) -> Floats:
    """Tiles, boards or a taped line, seen at a slant, and perhaps a room behind them."""
    width, height = size
    light = _surface(rng, size).copy()
    far, horizon = rng.uniform(0, width), height * rng.uniform(-1.5, 0.55)
    shade, thickness = (
        (log_uniform(rng, 0.05, 3),),
        math.ceil(width * log_uniform(rng, 0.004, 0.03)),
    )
    for foot in np.linspace(-2, 3, int(sometimes(rng, 0.6, 2, 16))) * width:
        cv2.line(light, (int(far), int(horizon)), (int(foot), 2 * height), shade, thickness)
    for row in range(1, int(sometimes(rng, 0.5, 2, 9))):
        y = horizon + (height - horizon) * 2 / (row + 1.2)
        cv2.line(light, (0, int(y)), (width, int(y + (far - width / 2) / 4)), shade, thickness)
    if rng.random() < 0.6:
        path = np.c_[rng.normal(0, 0.1, 6).cumsum() + rng.uniform(0.2, 0.8), np.linspace(1.1, 0, 6)]
        tape = math.ceil(width * rng.uniform(0.03, 0.2))
        cv2.polylines(light, [(path * size).astype(np.int32)], False, (shade[0] ** 1.5,), tape)
    if (top := int(horizon + height * rng.uniform(0, 0.3))) > 0:
        light[:top] = _surface(rng, size)[:top] * log_uniform(rng, 0.1, 4)
    return light


def _heap(rng: Generator, light: Floats, huddled: bool) -> Floats:
    """`huddled` shapes make one thing with a shadow, which is easily taken for a far end."""
    height, width = light.shape
    count, square = int(log_uniform(rng, 1, 25 if huddled else 100)), rng.random() ** 2
    sizes = np.sort(np.exp(rng.uniform(math.log(0.04), math.log(0.7), count)))[::-1] * width
    middle, spread = (rng.normal(0.5, 0.08, 2), rng.uniform(0.01, 0.16)) if huddled else (0.5, 0.3)
    y, x = np.indices(light.shape, np.float32)
    if huddled:
        sizes[0] = min(width, height) * rng.uniform(0.2, 0.95)
        u, v = (rng.normal(middle, 0.06, 2) * (width, height)).tolist()
        shadow = np.exp(-np.minimum(((x - u) ** 2 + (y - v) ** 2) * float(4 / sizes[0] ** 2), 30))
        light = light * (1 - sometimes(rng, 0.5, 0, 0.8) * shadow)
    shades = np.zeros_like(light)
    level, variety = log_uniform(rng, 0.04, 8) if huddled else 1.0, rng.uniform(0.2, 1.3)
    for size in sizes.tolist():
        centre = np.clip(rng.normal(middle, spread, 2), 0, 1) * (width, height)
        slim = log_uniform(rng, 0.05, 1) if rng.random() < 0.6 else rng.uniform(0.7, 1)
        box = centre.tolist(), (size, size * slim), rng.uniform(0, 180)
        shade = (level * math.exp(rng.normal(0, variety)),)
        if rng.random() < square:
            cv2.fillConvexPoly(shades, cv2.boxPoints(box).astype(np.int32), shade)
        else:
            cv2.ellipse(shades, box, shade, cv2.FILLED)
    things = shades * _surface(rng, (width, height))
    things *= np.exp(smooth_field(rng, 5, light.shape) * rng.uniform(0, 0.8))
    return np.asarray(np.where(shades > 0, things, light))
