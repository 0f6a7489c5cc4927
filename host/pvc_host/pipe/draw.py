"""Pictures for people: rulers on an unwrapped wall, and the pipe's shape over a frame."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import lru_cache

import cv2
import numpy as np

from pvc_host.pipe.camera import Floats, Image
from pvc_host.pipe.geometry import PipeView
from pvc_host.pipe.measure import Measurement
from pvc_host.pipe.regions import Region
from pvc_host.pipe.texts import SIZES, flags_text, size_text
from pvc_host.pipe.unwrap import Sheet, round_up, unwrap

Colour = tuple[int, int, int]
LEFT, TOP, RIGHT, BOTTOM = 64, 40, 28, 44  # margins for the rulers
PROBLEMS = {"no_pipe": "no pipe is seen", "too_dark": "too dark to see a pipe"}
_PAPER, _INK, _GUIDE, _DEFECT = (250, 250, 250), (30, 30, 30), (0, 230, 255), (255, 60, 200)
_RING_RADII = (1, 1.5, 2, 3, 4, 6, 10)
_FONT, _TEXT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.45
_MOST_CAPTIONS = 200
_CLOSE_UP_PX = 400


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
    loops = [np.c_[sheet.from_wall(*view.back_project(*each.T))] for each in region.contours]
    return outline_across_cut(wall, loops, 0, sheet.size[0])


def outline_across_cut(wall: Image, loops: Sequence[Floats], axis: int, turn_px: int) -> Floats:
    """Draw closed lines, broken where they cross the cut, and return their topmost point."""
    lines = []
    for loop in loops:
        line = np.r_[loop, loop[:1]]
        lines += np.split(line, 1 + np.flatnonzero(np.abs(np.diff(line[:, axis])) > turn_px / 2))
    for line in lines:
        _polyline(wall, line, _DEFECT, 2)
    return _top(max(lines, key=len))


def number_tags(
    picture: Image, places: Mapping[int, Floats], scale: float | None = None
) -> list[tuple[int, int, int, int]]:
    """Put each number at the nearest free spot, with a line to its place. Returns their boxes."""
    scale = scale or _tag_scale(picture)
    across, up = _text_width(str(max(places, default=0)), scale) + 8, round(28 * scale) + 8
    free = np.ones((max(len(picture) // up, 1), max(picture.shape[1] // across, 1)), bool)
    rows, columns = np.indices(free.shape)
    spots = {}
    for number, (x, y) in places.items():
        gaps = np.hypot((columns + 0.5) * across - x, (rows + 1.5) * up - y)
        if free.any():
            row, column = divmod(int(np.where(free, gaps, np.inf).argmin()), free.shape[1])
            free[row, column], spots[number] = False, (column * across, row * up)
            middle = (column + 0.5) * across, (row + 0.5) * up
            _polyline(picture, np.array([middle, (x, y)]), _PAPER, 1)
    for number, (x, y) in spots.items():
        _tag(picture, str(number), np.array([x + 4, y + up - 6]), _PAPER, scale)
    return [(x, y, across, up) for x, y in spots.values()]


def close_up(pixels: Image, region: Region) -> Image:
    """The frame with a defect's outline, beside an enlargement that nothing covers."""
    side, size = _CLOSE_UP_PX, np.array(pixels.shape[1::-1])
    low, high = region.edges.min((0, 1)), region.edges.max((0, 1))
    span = np.minimum(max(1.4 * float((high - low).max()), 48), size).astype(int)
    x, y = np.clip((low + high - span) / 2, 0, size - span).astype(int)
    frame, zoom = _fitted(pixels, 4 * side // 3, side)
    for contour in region.contours:
        _polyline(frame, (np.r_[contour, contour[:1]] + 0.5) * zoom - 0.5, _DEFECT, 2)
    return _side_by_side(frame, _fitted(pixels[y : y + span[1], x : x + span[0]], side, side)[0])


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
    """The frame beside its wall, with each defect numbered on both and described below them."""
    frame, wall = overlay(pixels, view, sheet.roll_deg), unwrap(pixels, view, sheet)
    in_frame, on_wall = {}, {}
    for number, (region, found) in enumerate(defects, 1):
        for contour in region.contours:
            _polyline(frame, np.r_[contour, contour[:1]], _DEFECT, 2)
        in_frame[number] = _top(region.edges[:, 0])
        if found.area_mm2 is not None:
            on_wall[number] = outline_on_wall(wall, view, sheet, region)
    number_tags(frame, in_frame)
    number_tags(wall, on_wall)
    captions = [_caption(n, found) for n, (_, found) in enumerate(defects[:_MOST_CAPTIONS], 1)]
    if len(defects) > len(captions):
        captions.append("The other defects are in report.html.")
    return _with_captions(_side_by_side(frame, with_rulers(wall, sheet)), captions)


def _caption(number: int, found: Measurement) -> str:
    defect = asdict(found)
    sizes = [f"{name} {size_text(defect, name, '+/-')} {unit}" for name, unit in SIZES.items()]
    parts = found.label, ", ".join(sizes) if found.shape else "no size", flags_text(defect).upper()
    return f"{number}: " + "; ".join(filter(None, parts))


def _with_captions(picture: Image, captions: Sequence[str]) -> Image:
    scale, lines = _tag_scale(picture), []
    for caption in captions:
        plain = "".join(c if c.isprintable() else " " for c in caption)
        lines += textwrap.wrap(plain, int(picture.shape[1] / (21 * scale)), subsequent_indent="   ")
    pitch = round(42 * scale)
    paper = np.full((pitch * len(lines) + pitch // 2, picture.shape[1], 3), _PAPER, np.uint8)
    for row, line in enumerate(lines, 1):
        cv2.putText(paper, line, (8, row * pitch), _FONT, scale, _INK, 1, cv2.LINE_AA)
    return np.vstack([picture, paper]) if lines else picture


def _side_by_side(*parts: Image) -> Image:
    height = max(map(len, parts))
    padded = [
        cv2.copyMakeBorder(part, 0, height - len(part), 0, 0, cv2.BORDER_CONSTANT, None, _PAPER)
        for part in parts
    ]
    return np.hstack(padded).astype(np.uint8)


def _fitted(pixels: Image, width: int, height: int) -> tuple[Image, float]:
    zoom = min(width / pixels.shape[1], height / len(pixels))
    size = math.ceil(pixels.shape[1] * zoom), math.ceil(len(pixels) * zoom)
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(pixels, size, interpolation=method)), zoom


def _top(points: Floats) -> Floats:
    return np.asarray(points[points[:, 1].argmin()])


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
    return cv2.getTextSize(text, _FONT, scale, 1)[0][0]


def _write(paper: Image, text: str, x: int, y: int, anchor: float = 0.5) -> None:
    start = x - round(anchor * _text_width(text, _TEXT_SCALE)), y
    cv2.putText(paper, text, start, _FONT, _TEXT_SCALE, _INK, 1, cv2.LINE_AA)


def _tag_scale(picture: Image) -> float:
    return float(max(_TEXT_SCALE, picture.shape[1] / 2200))


def _tag(
    picture: Image, text: str, place: Floats, colour: Colour, scale: float | None = None
) -> None:
    """Text on a dark box, moved into the picture if it would leave it."""
    scale = scale or _tag_scale(picture)
    across, up = _text_width(text, scale), round(28 * scale)
    x = int(max(min(place[0], picture.shape[1] - across - 3), 2))
    y = int(max(min(place[1], len(picture) - 5), up))
    cv2.rectangle(picture, (x - 2, y - up), (x + across + 2, y + 4), _INK, cv2.FILLED)
    cv2.putText(picture, text, (x, y), _FONT, scale, colour, 1, cv2.LINE_AA)


def _polyline(picture: Image, line: Floats, colour: Colour, thickness: int) -> None:
    pieces = np.stack([line[:-1], line[1:]], 1)
    drawable = (np.abs(pieces) < 30_000).all((1, 2))
    sixteenths = np.rint(pieces[drawable] * 16).astype(np.int32)
    cv2.polylines(picture, list(sixteenths), False, colour, thickness, cv2.LINE_AA, 4)
