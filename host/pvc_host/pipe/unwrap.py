"""The pipe's wall, cut along its top and laid flat at a true scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import cv2
import numpy as np

from pvc.errors import Refusal
from pvc_host.pipe.camera import Camera, Floats, Image
from pvc_host.pipe.geometry import PipeView

_EXACT_EVERY = 4  # pixels; the map is interpolated between them
_NOWHERE = np.float32(-1e6)
_FAR_RADII = 6.0
_LONGEST_GROWN = 6000  # pixels


def round_up(value: float, steps: tuple[float, ...] = (1, 2, 5, 10)) -> float:
    """The next of `steps` times a power of ten."""
    decade = 10.0 ** math.floor(math.log10(value))
    return float(f"{next(step for step in steps if step * decade >= value * 0.999) * decade:.6g}")


@dataclass(frozen=True)
class Sheet:
    """The layout of an unwrapped wall, as seen from inside the pipe.

    Columns run clockwise from 12 o'clock to 12 o'clock, and rows away from the camera.
    """

    diameter_mm: float
    mm_per_px: float
    near_mm: float
    far_mm: float
    roll_deg: float = 0.0  # how far clockwise from the image's top the pipe's top appears
    most_side: ClassVar[int] = 16_000
    most_pixels: ClassVar[int] = 64_000_000
    origin: ClassVar[str] = "camera"  # what depths count from

    def __post_init__(self) -> None:
        if not (math.isfinite(self.far_mm - self.near_mm) and self.near_mm < self.far_mm):
            raise Refusal(
                f"the wall would run from {self.near_mm:g} to {self.far_mm:g} mm: "
                "--to-mm must lie past --from-mm"
            )
        if max(self.size) > self.most_side or math.prod(self.size) > self.most_pixels:
            raise Refusal(
                f"the unwrapped wall would be {self.size[0]:,}x{self.size[1]:,} pixels, over "
                f"{self.most_side:,} a side or {self.most_pixels:,} in all: raise --mm-per-px"
            )

    @classmethod
    def for_lens(
        cls,
        camera: Camera,
        diameter_mm: float,
        roll_deg: float = 0.0,
        mm_per_px: float | None = None,
        near_mm: float | None = None,
        far_mm: float | None = None,
    ) -> Self:
        """What is not given suits the lens. The pose plays no part, so a video keeps one scale."""
        radius = diameter_mm / 2
        corner = float(np.hypot(*camera.rays(np.zeros(1), np.zeros(1)))[0])
        step = round_up(radius / 10)
        if near_mm is None:
            near_mm = step * math.floor(0.35 * radius / corner / step)
        if far_mm is None:
            far = max(_FAR_RADII * radius, 2.5 * radius / corner, near_mm + 2 * radius)
            far_mm = step * math.ceil(far / step)
        if mm_per_px is None:
            finest = math.pi * diameter_mm / min(max(camera.width, camera.height), 4096)
            mm_per_px = round_up(finest, (1, 1.25, 1.6, 2, 2.5, 3.2, 4, 5, 6.25, 8, 10))
        return cls(diameter_mm, mm_per_px, near_mm, far_mm, roll_deg)

    def reaching(self, depths_mm: Sequence[Floats]) -> Self:
        """This sheet, made long enough to hold all the depths."""
        margin = self.diameter_mm / 8
        near = min([self.near_mm, *(float(each.min()) - margin for each in depths_mm)])
        far = max([self.far_mm, *(float(each.max()) + margin for each in depths_mm)])
        coarsest = max(self.mm_per_px, (far - near) / _LONGEST_GROWN)
        return replace(self, near_mm=near, far_mm=far, mm_per_px=coarsest)

    @property
    def size(self) -> tuple[int, int]:
        sides = math.pi * self.diameter_mm, self.far_mm - self.near_mm
        width, height = (max(round(side / self.mm_per_px), 1) for side in sides)
        return width, height

    def to_wall(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The angle and the depth at positions on the sheet."""
        angle = (x + 0.5) * (2 * self.mm_per_px / self.diameter_mm) + math.radians(self.roll_deg)
        return angle, (y + 0.5) * self.mm_per_px + self.near_mm

    def from_wall(self, angle: Floats, depth_mm: Floats) -> tuple[Floats, Floats]:
        around = (angle - math.radians(self.roll_deg)) % math.tau * self.diameter_mm / 2
        return around / self.mm_per_px - 0.5, (depth_mm - self.near_mm) / self.mm_per_px - 0.5


def unwrap(pixels: Image, view: PipeView, sheet: Sheet) -> Image:
    """The wall in a frame. What the frame does not show is black."""
    step, (width, height) = _EXACT_EVERY, sheet.size
    x, y = (
        np.arange(-step, n + 2 * step, step, dtype=np.float32) - 0.5 + step / 2 for n in sheet.size
    )
    exact = view.project(*sheet.to_wall(x, y[:, None]))
    near = view.camera.sees(*exact, margin=-view.camera.width)
    coarse = (np.where(near, positions, _NOWHERE).astype(np.float32) for positions in exact)
    inner = np.s_[step : step + height, step : step + width]
    u, v = (cv2.resize(positions, None, None, step, step)[inner] for positions in coarse)
    if pixels.ndim == 2:
        return np.asarray(cv2.remap(pixels, u, v, cv2.INTER_LINEAR))
    # OpenCV remaps four channels faster than three, even with both conversions.
    wall = cv2.remap(cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA), u, v, cv2.INTER_LINEAR)
    return np.asarray(cv2.cvtColor(wall, cv2.COLOR_RGBA2RGB))
