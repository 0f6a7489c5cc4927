"""Simulated floors with a taped or painted line, as a small robot's camera sees them."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from pvc_models.type_aliases import Floats, Pixels

LABELS = ("left", "none", "right", "straight")
WIDTH, HEIGHT = 128, 96
LOOK_AHEAD_ROW = 0.55
"""The label says where the line crosses this share of the frame's height."""
STRAIGHT_BAND = 0.27
"""Straight is within this share of the half-width from the centre."""
_STEP = 0.04  # along the track, in camera heights, which is the unit of all lengths here
_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class _TrackCamera:
    pitch: float
    focal: float
    roll: float

    def to_image(self, ground: NDArray[np.float64]) -> NDArray[np.float64]:
        """Pixels of (right, ahead) points on the floor."""
        right, ahead = np.moveaxis(ground, -1, 0)
        depth = np.maximum(ahead * np.cos(self.pitch) + np.sin(self.pitch), 0.05)
        down = np.cos(self.pitch) - ahead * np.sin(self.pitch)
        point = (right + 1j * down) * np.exp(1j * self.roll) * self.focal / depth
        return np.stack([point.real + WIDTH / 2, point.imag + HEIGHT / 2], axis=-1)

    def to_floor(self, column: float, row: float) -> NDArray[np.float64]:
        ray = complex(column - WIDTH / 2, row - HEIGHT / 2) / self.focal / np.exp(1j * self.roll)
        ahead = np.cos(self.pitch) - ray.imag * np.sin(self.pitch)
        fall = np.sin(self.pitch) + ray.imag * np.cos(self.pitch)
        return np.array([ray.real / fall, ahead / fall])


def track_frames(count: int, seed: int, held_out: bool = False) -> Iterator[tuple[Pixels, str]]:
    """Grey frames and their labels. One in ten has no line."""
    for index in range(count):
        random = np.random.default_rng([seed, held_out, index])
        label = "none" if index % 10 == 9 else ("left", "right", "straight")[index % 10 % 3]
        yield render_track(label, random), label


def render_track(label: str, random: Generator) -> Pixels:
    focal = WIDTH / 2 / np.tan(np.radians(random.uniform(50, 85)) / 2)
    camera = _TrackCamera(np.radians(random.uniform(24, 70)), focal, random.normal(0, 0.04))
    shades = random.uniform(0.4, 0.9), random.uniform(0.04, 0.5)
    bright, dark = shades[0], shades[0] * shades[1]
    floor, paint = (bright, dark) if random.random() < 0.6 else (dark, bright)
    albedo = _floor(camera, floor, random)
    if label != "none":
        cover = _line(camera, label, random)
        albedo += (paint - albedo) * cover
    _clutter(albedo, camera, random)
    return _photograph(albedo, random)


def _clouds(cells: int, random: Generator) -> Floats:
    coarse = random.standard_normal((cells * 3 // 4 + 1, cells), np.float32)
    return np.asarray(cv2.resize(coarse, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC))


def _fixed_point(pixels: NDArray[np.float64]) -> NDArray[np.int32]:
    return np.asarray(pixels.clip(-2000, 2000) * 2**_SUBPIXEL_BITS, np.int32)


def _floor(camera: _TrackCamera, shade: float, random: Generator) -> Floats:
    """Mottled, and half of the time tiled."""
    texture = sum(_clouds(cells, random) * random.uniform(0, 0.05) for cells in (5, 16, 64))
    albedo = np.asarray(shade * (1 + texture), np.float32)
    if random.random() < 0.5:
        seams = np.zeros((HEIGHT, WIDTH), np.uint8)
        angle, spacing = random.uniform(0, np.pi), random.uniform(0.7, 3)
        for direction in np.exp(1j * angle), 1j * np.exp(1j * angle):
            offsets = (np.arange(-4, 5) + random.random())[:, None] * spacing * 1j
            lines = (offsets + np.linspace(-8, 8, 33)) * direction
            for line in lines:
                seen = camera.to_image(np.stack([line.real, line.imag], -1)[line.imag > 0])
                cv2.polylines(seams, [_fixed_point(seen)], False, 255, 1, cv2.LINE_AA, 4)
        albedo *= 1 + seams * np.float32(random.uniform(-0.4, 0.25) / 255)
    return albedo


def _line(camera: _TrackCamera, label: str, random: Generator) -> Floats:
    """How much of each pixel the line covers. It passes through the point that gives the label."""
    side = {"left": -1, "right": 1}.get(label)
    offset = (
        side * (STRAIGHT_BAND + 0.03 + 0.85 * random.random() ** 1.4)
        if side
        else random.uniform(-1, 1) * (STRAIGHT_BAND - 0.03)
    )
    column, row = (1 + offset) * WIDTH / 2, LOOK_AHEAD_ROW * HEIGHT
    target = camera.to_floor(column, row)
    thickness = np.linalg.norm(camera.to_floor(column + WIDTH, row) - target)
    thickness *= np.exp(random.uniform(np.log(0.035), np.log(0.24)))
    while True:
        centre, heading = _path(complex(*target), random)
        seen = camera.to_image(np.stack([centre.real, centre.imag], -1))
        near = seen[(seen[:, 1] > row) & (seen[:, 1] < HEIGHT)]
        if (abs(near[:, 0] - WIDTH / 2) < 0.47 * WIDTH).sum() >= 3:
            break
    across = thickness / 2 * np.exp(-1j * heading)
    edges = np.stack([centre - across, centre + across], axis=1)
    corners = _fixed_point(camera.to_image(np.stack([edges.real, edges.imag], -1)))
    pieces = np.concatenate([corners[:-1], corners[1:, ::-1]], axis=1)
    drawn = centre.imag[1:] > -0.1
    if random.random() < 0.08:  # dashed
        drawn &= (np.arange(len(drawn)) + random.integers(8)) % random.integers(6, 12) > 1
    cover = np.zeros((HEIGHT, WIDTH), np.uint8)
    for piece in pieces[drawn]:
        cv2.fillConvexPoly(cover, piece, 255, cv2.LINE_AA, _SUBPIXEL_BITS)
    return cover * np.float32(1 / 255)


def _path(target: complex, random: Generator) -> tuple[NDArray[np.complex128], NDArray[np.float64]]:
    """Points and headings of straights, arcs and corners, through `target`."""
    behind, steps = 50, 130
    stretches = np.searchsorted(np.sort(random.integers(0, steps, 5)), np.arange(steps))
    turns = (random.normal(0, 0.035, 6) * (random.random(6) < 0.6))[stretches]
    if random.random() < 0.3:
        turns[random.integers(behind, behind + 25)] += random.uniform(-1.4, 1.4)
    heading = np.cumsum(turns)
    heading = (heading - heading[behind] + random.normal(0, 0.4)).clip(-1.5, 1.5)
    points = np.cumsum(1j * np.exp(-1j * heading)) * _STEP * max(1.0, target.imag)
    return points - points[behind] + target, heading


def _clutter(albedo: Floats, camera: _TrackCamera, random: Generator) -> None:
    """A wall at the floor's far edge, stains, and the robot's own toes."""
    horizon = HEIGHT / 2 - camera.focal * np.tan(camera.pitch)
    if horizon > -8 or random.random() < 0.2:
        edge = max(horizon, 0) + random.uniform(2, 14, 2)
        rows = np.arange(HEIGHT)[:, None]
        albedo[rows < np.linspace(edge[0], edge[1], WIDTH)] = random.uniform(0.05, 0.9)
    for _ in range(random.poisson(0.6)):
        centre = int(random.integers(WIDTH)), int(random.integers(HEIGHT))
        axes = int(random.integers(1, 5)), int(random.integers(1, 4))
        cv2.ellipse(albedo, centre, axes, 0, 0, 360, random.uniform(0.05, 0.9), -1)
    if random.random() < 0.2:
        centre = int(random.uniform(0.2, 0.8) * WIDTH), HEIGHT
        axes = int(random.integers(8, 34)), int(random.integers(3, 16))
        cv2.ellipse(albedo, centre, axes, 0, 0, 360, random.uniform(0.1, 0.6), -1)


def _photograph(albedo: Floats, random: Generator) -> Pixels:
    light = np.exp(_clouds(3, random) * random.uniform(0, 0.2))
    if random.random() < 0.2:  # a shadow
        light *= 1 - random.uniform(0.1, 0.4) * (_clouds(3, random) * 6 - 2).clip(0, 1)
    levels = albedo * light
    if random.random() < 0.35:  # a window, mirrored in the floor and the tape alike
        rows, columns = np.ogrid[:HEIGHT, :WIDTH]
        distance = np.hypot(columns - random.uniform(0, WIDTH), rows - random.uniform(-15, 25))
        levels += random.uniform(0.1, 0.6) * np.exp(-((distance / random.uniform(15, 45)) ** 2))
    levels = cv2.GaussianBlur(levels, (0, 0), random.uniform(0.4, 1.3)) * random.uniform(0.45, 1.2)
    levels += random.standard_normal(levels.shape, np.float32) * random.uniform(0.002, 0.02)
    return np.asarray(np.rint(levels.clip(0, 1) * 255), np.uint8)
