"""A second pipe renderer that shares no code with the first, and on which nothing was trained.

It poses its camera by Euler angles, cuts its wall from solid noise, samples each pixel once, and
lights it with one headlamp.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

MARKER_MM = 19.0
MARKER_AREA = math.pi * MARKER_MM**2 / 4


@dataclass(frozen=True)
class PlainFrame:
    pixels: np.ndarray
    mask: np.ndarray
    fov_deg: float
    diameter_mm: float
    vanishing_point: tuple[float, float]
    offset: tuple[float, float]  # as the image shows it, in radii
    marker_hour: float

    def save(self, folder, name):
        """Write the frame and its mask, and return their paths."""
        folder.mkdir(parents=True, exist_ok=True)
        paths = folder / f"{name}.png", folder / f"{name}.mask.png"
        for path, image in zip(
            paths, (self.pixels[..., ::-1], self.mask * np.uint8(255)), strict=True
        ):
            path.write_bytes(cv2.imencode(".png", image)[1])
        return paths

    @property
    def flags(self):
        return "--diameter-mm", self.diameter_mm, "--fov-deg", self.fov_deg


def plain_frame(seed, size=(640, 480), fov_deg=None, diameter_mm=None):
    rng, (width, height) = np.random.default_rng([8, seed]), size
    fov_deg = fov_deg or rng.uniform(60, 100)
    radius = (diameter_mm or rng.uniform(23, 150)) / 2
    focal = width / 2 / math.tan(math.radians(fov_deg) / 2)
    centre = np.array([width - 1, height - 1]) / 2
    yaw, pitch = np.arctan(rng.uniform(-1, 1, 2) * (0.18 * width, 0.18 * height) / focal)
    to_pipe = _about(1, yaw) @ _about(0, pitch)
    eye = rng.uniform(-0.35, 0.35, 2) * radius

    def pixel(points):
        seen = (points - (*eye, 0)) @ to_pipe
        return centre + focal * seen[..., :2] / np.maximum(seen[..., 2:], 1e-6)

    v, u = np.indices((height, width), np.float32)
    rays = np.dstack([(u - centre[0]) / focal, (v - centre[1]) / focal, np.ones_like(u)])
    dx, dy, dz = np.moveaxis(rays @ to_pipe.T, 2, 0).astype(np.float32)
    (ex, ey), flat = eye.tolist(), dx * dx + dy * dy + 1e-9
    half = dx * ex + dy * ey
    steps = (np.sqrt(half * half + flat * (radius**2 - ex**2 - ey**2)) - half) / flat
    x, y, z = ex + steps * dx, ey + steps * dy, np.minimum(steps * dz, 300 * radius)
    distance = steps * np.sqrt(flat + dz * dz)
    facing = steps * (dx * x + dy * y) / (radius * distance)

    hour, depth = _marker_place(rng, radius, pixel, size)
    around = (np.arctan2(x, -y) - hour * math.tau / 12 + math.pi) % math.tau - math.pi
    mask = np.hypot(around * radius, z - depth) <= MARKER_MM / 2
    colour = _wall(rng, x / radius, y / radius, z / radius)[..., None] * rng.uniform(0.3, 1, 3)
    colour[mask] = 0.1, 0.7, 0.2
    light = (rng.uniform(0, 0.4) + facing) / (1 + (distance / radius / rng.uniform(1, 3)) ** 2)
    light *= (
        1 + (u - centre[0]) ** 2 / focal**2 + (v - centre[1]) ** 2 / focal**2
    ) ** -rng.random()
    image = colour * (light * rng.uniform(0.5, 1.1) / np.percentile(light[::8, ::8], 90))[..., None]
    image = 255 * image.astype(np.float32) ** rng.uniform(0.45, 1)
    image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.5))
    image += rng.standard_normal(image.shape, np.float32) * rng.uniform(1, 6)

    # The offset is stated in axes that the shortest rotation brings the camera's onto the pipe's.
    axis = to_pipe[2]
    pivot = np.cross((0, 0, 1), axis)
    shortest = cv2.Rodrigues(pivot * math.acos(axis[2]) / np.linalg.norm(pivot))[0]
    offset = (shortest.T @ to_pipe.T @ (*eye, 0))[:2] / radius
    return PlainFrame(
        image.clip(0, 255).astype(np.uint8),
        mask,
        float(fov_deg),
        2 * float(radius),
        tuple((centre + focal * axis[:2] / axis[2]).tolist()),
        tuple(offset.tolist()),
        hour,
    )


def _about(axis, angle):
    return cv2.Rodrigues(np.eye(3)[axis] * angle)[0]


def _marker_place(rng, radius, pixel, size):
    """A clock position, and a depth a little past the nearest at which all the marker shows."""
    turn = np.linspace(0, math.tau, 24)
    while True:
        hour = rng.uniform(0, 12)
        angle = hour * math.tau / 12 + MARKER_MM / 2 * np.cos(turn) / radius
        for depth in np.linspace(1, 3.5, 26) * radius + MARKER_MM / 2:
            along = depth + MARKER_MM / 2 * np.sin(turn)
            rim = pixel(np.c_[radius * np.sin(angle), -radius * np.cos(angle), along])
            if (rim > 4).all() and (rim < np.array(size) - 5).all():
                return hour, depth * rng.uniform(1, 1.4)


def _wall(rng, x, y, z):
    lattice = rng.standard_normal((32, 32, 32), np.float32)
    shade, frequency = np.zeros_like(x), rng.uniform(1, 4)
    for strength in rng.uniform(0.03, 0.25) * rng.uniform(0.5, 1) ** np.arange(4):
        shade += float(strength) * _solid_noise(
            lattice, x * frequency, y * frequency, z * frequency
        )
        frequency *= 2.3
    style, pitch = rng.random(), rng.uniform(1.5, 6)
    if style < 0.4:
        place = (z + rng.uniform(0, pitch)) % pitch - pitch / 2
        shade -= rng.uniform(0.3, 1.2) * np.exp(-((place / rng.uniform(0.02, 0.1)) ** 2))
    elif style < 0.55:
        shade += rng.uniform(0.1, 0.3) * np.sin(z * 60 / pitch)
    if rng.random() < 0.3:
        shade -= 0.7 * np.clip((y + 0.3 * shade - rng.uniform(0.7, 0.9)) * 20, 0, 1)
    return np.exp(shade)


def _solid_noise(lattice, x, y, z):
    """Trilinear noise: two slices of the lattice, laid side by side for OpenCV, and their blend."""
    sheet = np.hstack(np.pad(lattice, ((0, 0), (0, 1), (0, 1)), "wrap"))
    layer, x, y = (
        np.floor(z),
        x + 16 - 32 * np.floor(x / 32 + 0.5),
        y + 16 - 32 * np.floor(y / 32 + 0.5),
    )
    near, far = (
        cv2.remap(
            sheet,
            x + 33 * ((layer + n).astype(np.int32) & 31).astype(np.float32),
            y,
            cv2.INTER_LINEAR,
        )
        for n in (0, 1)
    )
    return near + (far - near) * (z - layer)
