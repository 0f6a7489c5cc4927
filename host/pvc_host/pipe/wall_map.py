"""One unwrapped picture of a whole run, painted frame by frame at each frame's position."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import cv2
import numpy as np

from pvc_host.pipe.camera import Image
from pvc_host.pipe.survey import PosedFrame
from pvc_host.pipe.travel import Position
from pvc_host.pipe.unwrap import Sheet, unwrap

_WIDEST = 1024  # pixels
_MOST_ROWS = 60_000  # a JPEG may have 65,500
_STRIDE = 0.2  # radii of travel between the frames that are painted
_BEST_RING = 0.8  # of the frame's shorter side: the ring that is nearest, yet clear of its text
_BLEND = 0.3  # radii


@dataclass(frozen=True)
class MapSheet(Sheet):
    """A sheet whose depths count from the start of the run."""

    most_side: ClassVar[int] = 2 * _MOST_ROWS
    most_pixels: ClassVar[int] = 2 * _MOST_ROWS * _WIDEST
    origin: ClassVar[str] = "start"


class WallMap:
    """Its scale is halved whenever it grows too long, so its memory has a bound."""

    def __init__(self, first: PosedFrame) -> None:
        camera, self._diameter_mm = first.setup.camera, first.setup.diameter_mm
        ring = _BEST_RING * min(camera.width, camera.height) / 2
        x, _ = camera.rays(np.array([camera.cx + ring]), np.array([camera.cy]))
        self._best_depth = 1 / float(x[0])  # in radii
        width = min(64 * math.ceil(math.tau * ring / 64), _WIDEST)
        self._colours: Image = np.zeros((0, width, 3), np.uint8)
        self._weights = np.zeros((0, width), np.float32)
        self._top = 0  # the first row's number, where row 0 begins at the start of the run
        self._painted_at = math.inf
        self._waiting: tuple[PosedFrame, Position] | None = None

    def add(self, frame: PosedFrame, position: Position) -> None:
        self._waiting = frame, position
        if abs(position.travel_mm - self._painted_at) >= _STRIDE * frame.view.radius_mm:
            self._paint(frame, position)

    def finish(self) -> tuple[Image, MapSheet]:
        """The picture, in which what no frame showed is black, and its layout."""
        if self._waiting:
            self._paint(*self._waiting)
        rows = np.flatnonzero(self._weights.any(1))
        first, end = (int(rows[0]), int(rows[-1]) + 1) if len(rows) else (0, 1)
        near, far = ((self._top + row) * self._mm_per_px for row in (first, end))
        return self._colours[first:end], MapSheet(self._diameter_mm, self._mm_per_px, near, far)

    @property
    def _mm_per_px(self) -> float:
        return math.pi * self._diameter_mm / int(self._weights.shape[1])

    def _paint(self, frame: PosedFrame, position: Position) -> None:
        self._painted_at, self._waiting = position.travel_mm, None
        view, travel = frame.view, position.travel_mm
        near, far = (travel + n * self._best_depth * view.radius_mm for n in (0.4, 2.2))
        first, end = self._make_room(near, far)
        # Where the diameter has changed, a turn of the wall still fills the map's width.
        zoom, step = self._diameter_mm / view.diameter_mm, self._mm_per_px
        near, far = ((row * step - travel) * zoom for row in (first, end))
        roll = frame.setup.roll_deg + math.degrees(position.roll)
        sheet = Sheet(self._diameter_mm, step, near, far, roll)
        wall = unwrap(frame.still.pixels, replace(view, diameter_mm=self._diameter_mm), sheet)
        wall = np.asarray(cv2.resize(wall, (wall.shape[1], end - first)))
        depths = np.linspace(near, far, end - first, dtype=np.float32) / (self._diameter_mm / 2)
        trust = (
            np.exp(-(((depths - self._best_depth) / _BLEND) ** 2).clip(0, 30)) + 0.01 / depths**6
        )
        seen = cv2.erode(np.maximum.reduce(cv2.split(wall)), np.ones((3, 3), np.uint8)) > 0
        weight, rows = seen * trust[:, None], np.s_[first - self._top : end - self._top]
        # blendLinear divides by the weights' sum plus 1e-5, so they are given as shares.
        share = weight / (self._weights[rows] + weight + 1e-30)
        self._colours[rows] = cv2.blendLinear(self._colours[rows], wall, 1 - share, share)
        self._weights[rows] += weight

    def _make_room(self, near_mm: float, far_mm: float) -> tuple[int, int]:
        """Grow to hold two distances, and return their rows."""
        first, end = math.floor(near_mm / self._mm_per_px), math.ceil(far_mm / self._mm_per_px)
        rows = len(self._weights)
        before, after = max(self._top - first, 0), max(end - self._top - rows, 0)
        if rows + before + after > _MOST_ROWS:
            self._halve()
            return self._make_room(near_mm, far_mm)
        if before or after:
            spare = min(rows // 2, _MOST_ROWS - rows - before - after) // 2
            before, after = before and before + spare, after and after + spare
            self._grow(before, after)
        return first, end

    def _grow(self, before: int, after: int) -> None:
        self._colours = np.pad(self._colours, ((before, after), (0, 0), (0, 0)))
        self._weights = np.pad(self._weights, ((before, after), (0, 0)))
        self._top -= before

    def _halve(self) -> None:
        self._grow(self._top % 2, (self._top + len(self._weights)) % 2)
        size = max(self._weights.shape[1] // 2, 1), len(self._weights) // 2
        self._colours = np.asarray(cv2.resize(self._colours, size, interpolation=cv2.INTER_AREA))
        self._weights = np.asarray(cv2.resize(self._weights, size, interpolation=cv2.INTER_AREA))
        self._top //= 2
