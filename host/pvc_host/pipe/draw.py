"""Pictures for people: rulers on an unwrapped wall, and the pipe's shape over a frame."""

import math
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from pvc_host.pipe.camera import Floats, Image
from pvc_host.pipe.geometry import PipeView
from pvc_host.pipe.measure import Measurement
from pvc_host.pipe.regions import Region
from pvc_host.pipe.unwrap import Sheet, round_up, unwrap

Colour = tuple[int, int, int]
LEFT, TOP, RIGHT, BOTTOM = 64, 40, 28, 44  # margins for the rulers
PROBLEMS = {"no_pipe": "no pipe is seen", "too_dark": "too dark to see a pipe"}
_PAPER, _INK, _GUIDE, _DEFECT = (250, 250, 250), (30, 30, 30), (0, 230, 255), (255, 60, 200)
_RING_RADII = (1, 1.5, 2, 3, 4, 6, 10)
_TEXT_SCALE = 0.45


def rings(view: PipeView) -> dict[float, Floats]:
    """Circles on the wall as (u, v) rows, by their depth in millimetres. NaN is out of sight."""
    angles = np.linspace(0, math.tau, 97)
    depths = [radii * view.radius_mm for radii in _RING_RADII]
    return {depth: np.c_[view.project(angles, np.full(97, depth))] for depth in depths}


def hour_lines(view: PipeView, roll_deg: float) -> dict[int, Floats]:
    """Lines along the wall, from the nearest ring to the farthest, by their clock position."""
    depths = view.radius_mm * np.geomspace(_RING_RADII[0], _RING_RADII[-1], 24)
    angles = {hour: np.full(24, math.radians(30 * hour + roll_deg)) for hour in (12, 3, 6, 9)}
    return {hour: np.c_[view.project(angle, depths)] for hour, angle in angles.items()}


def centre_line(view: PipeView) -> Floats:
    """The pipe's axis, from the nearest ring's centre to the vanishing point."""
    depths = view.radius_mm * np.geomspace(_RING_RADII[0], 1000, 24)
    return np.asarray(np.c_[view.project(np.zeros(24), depths, out=0.0)])


def outline_on_wall(wall: Image, view: PipeView, sheet: Sheet, region: Region) -> Floats:
    """Draw a region's boundary, broken where it crosses the cut, and return its top left."""
    lines = []
    for contour in region.contours:
        line = np.c_[sheet.from_wall(*view.back_project(*np.r_[contour, contour[:1]].T))]
        jumps = np.flatnonzero(np.abs(np.diff(line[:, 0])) > sheet.size[0] / 2)
        lines += np.split(line, jumps + 1)
    for line in lines:
        _polyline(wall, line, _DEFECT, 2)
    return np.asarray(max(lines, key=len).min(0))


def overlay(pixels: Image, view: PipeView, roll_deg: float = 0.0) -> Image:
    """The frame with rings at known depths, clock lines and the centre line."""
    picture, thickness = pixels.copy(), 1 + max(pixels.shape) // 1400
    for line in (*rings(view).values(), *hour_lines(view, roll_deg).values()):
        _polyline(picture, line, _GUIDE, thickness)
    _polyline(picture, centre_line(view), (255, 235, 0), thickness)
    for hour, line in hour_lines(view, roll_deg).items():
        if len(seen := line[view.camera.sees(line[:, 0], line[:, 1], margin=20)]):
            _tag(picture, str(hour), seen[0], _GUIDE)
    u, v = view.pose.vanishing_point(view.camera)
    cv2.drawMarker(picture, (round(u), round(v)), (255, 235, 0), cv2.MARKER_CROSS, 16, thickness)
    return picture


def with_rulers(wall: Image, sheet: Sheet) -> Image:
    """The wall with clock positions above it, and millimetres beside and below it."""
    picture = _rulers(sheet).copy()
    picture[TOP:-BOTTOM, LEFT:-RIGHT] = wall
    return picture


def with_problem(pixels: Image, problem: str) -> Image:
    picture = pixels.copy()
    _tag(picture, PROBLEMS[problem], np.array([8, 24]), (255, 120, 120))
    return picture


def measured_picture(
    pixels: Image, view: PipeView, sheet: Sheet, defects: Sequence[tuple[Region, Measurement]]
) -> Image:
    """The frame beside its unwrapped wall, with each defect outlined and numbered on both."""
    frame, wall = overlay(pixels, view, sheet.roll_deg), unwrap(pixels, view, sheet)
    for number, (region, found) in enumerate(defects, 1):
        for contour in region.contours:
            _polyline(frame, np.r_[contour, contour[:1]], _DEFECT, 2)
        size = "too far"
        if found.area_mm2 is not None:
            size = f"{found.area_mm2:.1f} +/- {found.area_uncertainty_mm2:.1f} sq mm"
            corner = outline_on_wall(wall, view, sheet, region)
            extent = f"{found.length_mm:.1f} x {found.width_mm:.1f} mm"
            _tag(wall, f"{number}: {extent}", corner - (0, 8), _PAPER)
        _tag(frame, f"{number}: {size}", region.edges[:, 0].min(0) - (0, 8), _PAPER)
    wall = with_rulers(wall, sheet)
    height = max(len(frame), len(wall))
    padded = [
        cv2.copyMakeBorder(part, 0, height - len(part), 0, 0, cv2.BORDER_CONSTANT, None, _PAPER)
        for part in (frame, wall)
    ]
    return np.hstack(padded).astype(np.uint8)


@lru_cache(maxsize=1)
def _rulers(sheet: Sheet) -> Image:
    width, height = sheet.size
    paper = np.full((TOP + height + BOTTOM, LEFT + width + RIGHT, 3), _PAPER, np.uint8)
    bottom = TOP + height
    for hour in range(13):
        x = LEFT + round(hour * (width - 1) / 12)
        cv2.line(paper, (x, TOP - 7), (x, TOP), _INK)
        if width > 300 or hour % 3 == 0:
            _write(paper, str(hour or 12), x, TOP - 11)
    _write(paper, "clock position", LEFT + width // 2, 13)
    minor = round_up(45 * sheet.mm_per_px) / 5
    for tick in range(math.floor(math.pi * sheet.diameter_mm / minor) + 1):
        x = LEFT + round(tick * minor / sheet.mm_per_px - 0.5)
        cv2.line(paper, (x, bottom), (x, bottom + (4 if tick % 5 else 8)), _INK)
        if tick % 5 == 0:
            _write(paper, f"{tick * minor:g}", x, bottom + 22)
    for tick in range(math.ceil(sheet.near_mm / minor), math.floor(sheet.far_mm / minor) + 1):
        y = TOP + round((tick * minor - sheet.near_mm) / sheet.mm_per_px - 0.5)
        cv2.line(paper, (LEFT - (4 if tick % 5 else 8), y), (LEFT, y), _INK)
        if tick % 5 == 0:
            _write(paper, f"{tick * minor:g}", LEFT - 11, y + 5, anchor=1)
    caption = f"mm around the wall (below) and from the {sheet.origin} (left)"
    _write(paper, caption if width > 350 else "mm", LEFT + width // 2, bottom + 39)
    return paper


def _text_width(text: str, scale: float) -> int:
    return cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, 1)[0][0]


def _write(paper: Image, text: str, x: int, y: int, anchor: float = 0.5) -> None:
    start = x - round(anchor * _text_width(text, _TEXT_SCALE)), y
    cv2.putText(paper, text, start, cv2.FONT_HERSHEY_SIMPLEX, _TEXT_SCALE, _INK, 1, cv2.LINE_AA)


def _tag(picture: Image, text: str, place: Floats, colour: Colour) -> None:
    """Text on a dark box, moved into the picture if it would leave it."""
    scale = max(_TEXT_SCALE, picture.shape[1] / 2200)
    across, up = _text_width(text, scale), round(28 * scale)
    x = int(max(min(place[0], picture.shape[1] - across - 3), 2))
    y = int(max(min(place[1], len(picture) - 5), up))
    cv2.rectangle(picture, (x - 2, y - up), (x + across + 2, y + 4), _INK, cv2.FILLED)
    cv2.putText(picture, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, scale, colour, 1, cv2.LINE_AA)


def _polyline(picture: Image, line: Floats, colour: Colour, thickness: int) -> None:
    pieces = np.stack([line[:-1], line[1:]], 1)
    drawable = (np.abs(pieces) < 30_000).all((1, 2))
    sixteenths = np.rint(pieces[drawable] * 16).astype(np.int32)
    cv2.polylines(picture, list(sixteenths), False, colour, thickness, cv2.LINE_AA, 4)
