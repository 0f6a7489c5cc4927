"""The virtual cameras through which a pose network sees a frame, whatever lens took it.

A view is aimed at a guess of the vanishing point, and the network answers with the pose relative
to that aim. An aim is a matrix from the view's directions to the real camera's.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

import cv2
import numpy as np

from pvc_host.pipe.camera import Camera, Floats, Image
from pvc_host.pipe.geometry import Pose, turned_rays

WORKING_PIXELS = 256 * 192
POLAR_SHAPE = (43, 64, 16)
_POLAR_RAYS = (0.022, 1.7)
_OVERSAMPLE = 4
_HANDED_CHANNELS = [6, 8, 11, 14]  # of a polar view: they change their sign in a mirror
_PINHOLE_FOV_DEG = 90.0
LOG_LEVELS = np.log(np.arange(256, dtype=np.float32) + 12)


@dataclass(frozen=True, eq=False)
class SmallFrame:
    """A frame at the size that pose estimation works on, with its camera."""

    pixels: Image
    camera: Camera

    @classmethod
    def of(cls, pixels: Image, camera: Camera, area: int = WORKING_PIXELS) -> Self:
        size = working_size(camera.width, camera.height, area)
        # Area averaging is far quicker by halves than by an odd ratio.
        while pixels.shape[1] >= 2 * size[0] and not (pixels.shape[0] % 2 or pixels.shape[1] % 2):
            pixels = np.asarray(cv2.resize(pixels, None, None, 0.5, 0.5, cv2.INTER_AREA))
        small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
        return cls(np.asarray(small), camera.resized(*size))

    @cached_property
    def log_levels(self) -> Floats:
        """Log brightness, in which a pattern on the wall looks the same under any lamp."""
        return np.asarray(cv2.GaussianBlur(cv2.LUT(to_grey(self.pixels), LOG_LEVELS), (3, 3), 0.55))


def to_grey(pixels: Image) -> Image:
    return pixels if pixels.ndim == 2 else np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))


def working_size(width: float, height: float, area: int = WORKING_PIXELS) -> tuple[int, int]:
    scale = math.sqrt(area / (width * height))
    return max(round(width * scale), 8), max(round(height * scale), 8)


def aim_at(axis_x: float, axis_y: float, spin: float = 0.0, mirror: bool = False) -> Floats:
    cos, sin, flip = math.cos(spin), math.sin(spin), -1 if mirror else 1
    spun = np.array([[flip * cos, -sin, 0], [flip * sin, cos, 0], [0, 0, 1]])
    return np.asarray(Pose(axis_x, axis_y).rotation @ spun)


def look(frame: SmallFrame, aim: Floats, shape: tuple[int, ...]) -> Floats:
    """A network's input of (rows, columns, channels): plain RGB if it has three channels."""
    return _pinhole_view(frame, aim, shape[0]) if shape[2] == 3 else _polar_view(frame, aim)


def look_both_ways(
    frame: SmallFrame, guess: Pose, twist: int, shape: tuple[int, ...]
) -> list[tuple[Floats, Floats]]:
    """The aim and the view for the frame and for its mirror image, turned by `twist` half cells."""
    columns = POLAR_SHAPE[1]
    spin = twist * math.pi / columns
    axis_x, axis_y = guess.vector[:2]
    aim, other = aim_at(axis_x, axis_y, spin), aim_at(axis_x, axis_y, -spin, mirror=True)
    view = look(frame, aim, shape)
    if shape != POLAR_SHAPE:
        return [(aim, view), (other, look(frame, other, shape))]
    # Both polar views hold the same cells, in another order.
    mirrored = view.take((columns // 2 - twist - np.arange(columns)) % columns, axis=1)
    mirrored[..., _HANDED_CHANNELS] *= -1
    return [(aim, view), (other, mirrored)]


def sample(
    image: Floats | Image, u: Floats, v: Floats, border: int = cv2.BORDER_CONSTANT
) -> Floats:
    """The image between its pixels. A NaN position counts as outside it."""
    return np.asarray(cv2.remap(image, _bounded(u), _bounded(v), cv2.INTER_LINEAR, None, border))


def resample(values: Floats, u: Any, v: Any) -> Floats:
    """`sample` for finite float32 positions, with the border's values beyond it."""
    return np.asarray(cv2.remap(values, u, v, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE))


def _pinhole_view(frame: SmallFrame, aim: Floats, side: int) -> Floats:
    v, u = np.indices((side, side), np.float32)
    rays = Camera.from_fov(side, side, _PINHOLE_FOV_DEG).rays(u, v)
    return sample(frame.pixels, *frame.camera.pixels(*turned_rays(aim, *rays))) / np.float32(255)


@cache
def _polar_rays() -> tuple[Floats, Floats]:
    """The ray through each cell's centre, with one more cell on every side."""
    rows, columns = POLAR_SHAPE[:2]
    inner, outer = _POLAR_RAYS
    radii = inner * (outer / inner) ** (np.arange(-1, rows + 1)[:, None] / (rows - 1))
    angles = np.arange(-1, columns + 1) * (math.tau / columns)
    x, y = np.array([radii * np.cos(angles), radii * np.sin(angles)], np.float32)
    return x, y


def _polar_view(frame: SmallFrame, aim: Floats) -> Floats:
    """Rows are the log of the ray's distance from the aim, and columns the angle around it.

    Seen so, roll only shifts the picture sideways, and every ring of the pipe is the same wave,
    whose height is the camera's offset. The channels give brightness, its slope, and the direction
    of edges and of foreshortened texture, which are measured more finely than the network's grid.
    """
    camera = frame.camera
    u, v = (_bounded(p) for p in camera.pixels(*turned_rays(aim, *_polar_rays())))
    inner = np.s_[_OVERSAMPLE:-_OVERSAMPLE, _OVERSAMPLE:-_OVERSAMPLE]
    fine_u, fine_v = (cv2.resize(p, None, None, _OVERSAMPLE, _OVERSAMPLE)[inner] for p in (u, v))
    fine = resample(frame.log_levels, fine_u, fine_v)
    middle = _shrink(fine, 2)
    level = _shrink(middle, 2)
    u, v = u[1:-1, 1:-1], v[1:-1, 1:-1]
    seen = camera.sees(u, v, 0.5).astype(np.float32)
    row_sums, row_counts = (level * seen).sum(1, keepdims=True), seen.sum(1, keepdims=True) + 1e-3
    around, outward = _slopes(level)
    steepness = _length(around, outward) + 0.01
    view = np.empty((POLAR_SHAPE[2], *level.shape), np.float32)
    view[0] = 1
    view[1] = level - row_sums.sum() / row_counts.sum()
    view[2] = np.tanh(3 * (level - row_sums / row_counts))
    view[3] = np.exp(level) / 100 - 1
    view[4] = np.linspace(-1.5, 1.5, len(level))[:, None]
    view[5] = _length(u - camera.cx, v - camera.cy) * (2 / math.hypot(camera.cx, camera.cy)) - 1
    view[6:8] = np.tanh(12 * around), np.tanh(6 * outward)
    view[8:10] = 1.5 * around / steepness, outward / steepness
    view[10:13], view[13:] = _grain(fine, _OVERSAMPLE), _grain(middle, _OVERSAMPLE // 2)
    view[:6] *= seen
    view[6:] *= cv2.erode(seen, np.ones((3, 3), np.uint8))
    return np.asarray(cv2.transpose(view.reshape(len(view), -1)).reshape(POLAR_SHAPE), np.float32)


def _length(x: Floats, y: Floats) -> Floats:
    """OpenCV's `magnitude` rounds by where its arrays lie, and NumPy's `hypot` is slow."""
    return np.asarray(np.sqrt(x * x + y * y))


def _bounded(positions: Floats) -> Floats:
    """Positions that OpenCV can take, with NaN outside the image."""
    return np.fmin(np.fmax(positions, -999), 32_000).astype(np.float32, copy=False)


def _shrink(values: Floats, factor: int) -> Floats:
    while factor > 1:
        values = np.asarray(cv2.resize(values, None, None, 0.5, 0.5, cv2.INTER_AREA))
        factor //= 2
    return values


def _slopes(values: Floats) -> tuple[Floats, Floats]:
    wrapped = cv2.copyMakeBorder(values, 0, 0, 1, 1, cv2.BORDER_WRAP)
    around = cv2.Scharr(wrapped, -1, 1, 0, scale=1 / 32)[:, 1:-1]
    return np.asarray(around), np.asarray(cv2.Scharr(values, -1, 0, 1, scale=1 / 32))


def _grain(values: Floats, cell: int) -> list[Floats]:
    """The structure tensor of each cell, less its smooth shading: direction, then strength."""
    x, y = _slopes(values)
    mean_x, mean_y = _shrink(x, cell), _shrink(y, cell)
    xx = _shrink(x * x, cell) - mean_x * mean_x
    yy = _shrink(y * y, cell) - mean_y * mean_y
    xy = _shrink(x * y, cell) - mean_x * mean_y
    energy = np.maximum(xx + yy, 0) + 1e-5
    return [1.5 * (yy - xx) / energy, 4 * xy / energy, 0.4 * np.log(energy) + 3.2]
