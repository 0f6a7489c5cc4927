"""A camera's lens: from pixels to rays and back, with distortion and under water.

A ray is the pair (x, y) of the direction (x, y, 1): x to the right, y down. Pixel (0, 0) is the
centre of the top-left pixel.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pvc.errors import Refusal

Floats = NDArray[np.floating[Any]]
Image = NDArray[np.uint8]
Mask = NDArray[np.bool_]

WATER_INDEX = 1.333
FOV_RANGE_DEG = (10.0, 170.0)
_NEWTON_STEPS = 12


@dataclass(frozen=True)
class Camera:
    """OpenCV's camera model, measured in air. `underwater` adds refraction at a flat window."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()  # k1 k2 p1 p2 k3 k4 k5 k6, or a fisheye's k1 k2 k3 k4
    fisheye: bool = False
    underwater: bool = False
    includes_water: bool = False  # it was calibrated under water, so it needs no refraction

    @classmethod
    def from_fov(cls, width: int, height: int, fov_deg: float, underwater: bool = False) -> Self:
        """A lens without distortion, from its horizontal field of view in air."""
        low, high = FOV_RANGE_DEG
        if not low <= fov_deg <= high:
            raise Refusal(f"the field of view must be {low:g} to {high:g} degrees, not {fov_deg:g}")
        focal = width / 2 / math.tan(math.radians(fov_deg) / 2)
        centre = (width - 1) / 2, (height - 1) / 2
        return cls(width, height, focal, focal, *centre, underwater=underwater)

    def resized(self, width: int, height: int) -> Self:
        """The same camera, for frames that were scaled to another size."""
        across, down = width / self.width, height / self.height
        return replace(
            self,
            width=width,
            height=height,
            fx=self.fx * across,
            fy=self.fy * down,
            cx=(self.cx + 0.5) * across - 0.5,
            cy=(self.cy + 0.5) * down - 0.5,
        )

    @property
    def in_air(self) -> Self:
        return replace(self, underwater=False)

    @property
    def is_wet(self) -> bool:
        return self.underwater or self.includes_water

    def matches(self, other: Self) -> bool:
        """Whether both see the same rays, however their numbers were written down."""
        u, v = np.meshgrid(np.linspace(0, self.width, 5), np.linspace(0, self.height, 5))
        return np.allclose(self.rays(u, v), other.rays(u, v), rtol=0, atol=1e-6)

    @property
    def fov_deg(self) -> float:
        """The horizontal field of view, in the medium that the camera is in."""
        x, _ = self.rays(np.array([-0.5, self.width - 0.5]), np.full(2, self.cy))
        return math.degrees(math.atan(x[1]) - math.atan(x[0]))

    def rays(self, u: Floats, v: Floats) -> tuple[Floats, Floats]:
        """The ray that each pixel sees."""
        x, y = (u - self.cx) / self.fx, (v - self.cy) / self.fy
        if self._distorts:
            x, y = self._undistort(x, y)
        return _refract(x, y, WATER_INDEX) if self.underwater else (x, y)

    def pixels(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Where each ray lands; NaN for a ray that cannot enter the lens."""
        if self.underwater:
            x, y = _refract(x, y, 1 / WATER_INDEX)
        if self._distorts:
            # Past the frame's corners the polynomial folds back into the picture.
            x, y = self._distort(np.where(x * x + y * y <= self._widest_squared, x, np.nan), y)
        return x * self.fx + self.cx, y * self.fy + self.cy

    def sees(self, u: Floats, v: Floats, margin: float = 0.0) -> Mask:
        """Which pixel positions lie at least `margin` inside the outermost pixels' centres."""
        right, bottom = self.width - 1 - margin, self.height - 1 - margin
        return (u >= margin) & (u <= right) & (v >= margin) & (v <= bottom)

    @property
    def _distorts(self) -> bool:
        return self.fisheye or any(self.distortion)

    @cached_property
    def _widest_squared(self) -> float:
        """The squared ray up to which the lens maps outwards, a little past the frame."""
        corner = math.hypot(
            max(self.cx, self.width - self.cx) / self.fx,
            max(self.cy, self.height - self.cy) / self.fy,
        )
        rays = np.tan(np.linspace(0, 1.5, 1024))
        radii, _ = self._distort(rays, np.zeros_like(rays))
        useful = (np.diff(radii) > 0) & (radii[:-1] < 1.2 * corner)
        return float(rays[np.logical_and.accumulate(useful).sum()] ** 2)

    def _distort(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        r2 = x * x + y * y
        if self.fisheye:
            radius = np.sqrt(r2) + 1e-12
            angle = np.arctan(radius)
            series = sum(k * angle ** (2 * n + 2) for n, k in enumerate(self.distortion))
            gain = angle * (1 + series) / radius
            return x * gain, y * gain
        k1, k2, p1, p2, k3, k4, k5, k6 = (*self.distortion, *[0.0] * 8)[:8]
        gain = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
        return (
            x * gain + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
            y * gain + 2 * p2 * x * y + p1 * (r2 + 2 * y * y),
        )

    def _undistort(self, seen_x: Floats, seen_y: Floats) -> tuple[Floats, Floats]:
        """Newton's method. OpenCV's fixed-point inverse is pixels off in a wide lens's corners."""
        x, y = seen_x.astype(np.float64), seen_y.astype(np.float64)
        step = 1e-6
        for _ in range(_NEWTON_STEPS):
            at_x, at_y = self._distort(x, y)
            miss_x, miss_y = seen_x - at_x, seen_y - at_y
            if not (np.abs(miss_x) + np.abs(miss_y) > 1e-9).any():
                break
            right, below = self._distort(x + step, y), self._distort(x, y + step)
            a, c, b, d = right[0] - at_x, right[1] - at_y, below[0] - at_x, below[1] - at_y
            scale = step / (a * d - b * c)
            x, y = x + scale * (d * miss_x - b * miss_y), y + scale * (a * miss_y - c * miss_x)
            inside = np.minimum(1, np.sqrt(0.999 * self._widest_squared / (x * x + y * y + 1e-12)))
            x, y = x * inside, y * inside
        return x.astype(seen_x.dtype), y.astype(seen_y.dtype)


def _refract(x: Floats, y: Floats, index: float) -> tuple[Floats, Floats]:
    """Snell's law at a flat window, into a medium `index` times as dense."""
    squared = index**2 + (index**2 - 1) * (x * x + y * y)
    scale = 1 / np.sqrt(np.where(squared > 0, squared, np.nan))
    return x * scale, y * scale
