"""Follows a dark crack between its two ends, and outlines it as wide as the picture shows it."""

import math
from typing import Any

import cv2
import numpy as np

from pvc.errors import Refusal
from pvc_host.pipe.annotations import MOST_POINTS
from pvc_host.pipe.camera import Floats, Image
from pvc_host.pipe.virtual_camera import to_grey

_SCALES_PX = (1.0, 2.5, 6.0)  # of the cracks that are looked for
_STEEPEST = 3  # pixels sideways for each pixel along the line between the ends
_MOST_DETOUR_PX = 250
_SHORTEST_PX, _THINNEST_PX = 8, 0.6
_CLICK_ERROR_PX = 4
_LEAST_STRENGTH = 2.5  # standard deviations of the wall's texture
_STEP_PX = 0.25  # between the samples across a crack
# Blur makes a thin black crack look like a wider grey one, so what is usual decides between them.
_USUAL_BLUR_PX, _BLUR_SPREAD = 0.75, 0.35  # the spread is of its logarithm
_USUAL_CONTRAST, _CONTRAST_SPREAD = 0.7, 0.25


def trace_crack(pixels: Image, start: Floats, end: Floats) -> Floats:
    """The crack's outline, as rows of (u, v)."""
    if math.dist(start, end) < _SHORTEST_PX:
        raise Refusal(f"the crack's ends must be {_SHORTEST_PX} pixels or more apart")
    grey = to_grey(pixels).astype(np.float32)
    path, scale = _darkest_path(grey, start, end)
    path = _smooth(path, scale + 1)
    along = _smooth(np.gradient(path, axis=0), scale + 1)
    normals = along[:, ::-1] * (-1, 1) / np.linalg.norm(along, axis=1, keepdims=True)
    reach = 4 + 3 * scale
    offsets = np.arange(-reach, reach + _STEP_PX / 2, _STEP_PX)

    def darkness() -> Floats:
        """For each cut across the path, the share of the wall's light that is missing."""
        cuts = _sample(grey, path[:, None] + offsets[:, None] * normals[:, None])
        rim = len(offsets) // 6
        left, right = (side.mean(1, keepdims=True) for side in (cuts[:, :rim], cuts[:, -rim:]))
        wall = (left + right) / 2 + (right - left) * offsets / (2 * offsets[-rim:].mean())
        return np.asarray(1 - cuts / np.maximum(wall, 1))

    core = np.maximum(darkness(), 0) ** 2 + 1e-6
    path = path + _smooth(core @ offsets / core.sum(1), 1)[:, None] * normals
    cuts = darkness()
    width, blur = _fit_bar(offsets, cuts.mean(0))
    missing = _smooth(cuts[:, np.abs(offsets) < width / 2 + 2 * blur].sum(1), 3 * scale + 3)
    widths = np.clip(width * missing / max(missing.mean(), 1e-6), _THINNEST_PX, 2 * reach)
    count = min(len(path) // 3 + 2, MOST_POINTS // 2)
    kept = np.linspace(0, len(path) - 1, count).round().astype(int)
    half = (normals * widths[:, None] / 2)[kept]
    outline = np.r_[path[kept] + half, (path[kept] - half)[::-1]]
    return np.asarray(outline.clip(-0.5, np.subtract(grey.shape[::-1], 0.5)).round(2))


def _darkest_path(grey: Floats, start: Floats, end: Floats) -> tuple[Floats, float]:
    """A point for each pixel between the ends, and the scale at which the crack stands out most."""
    length = math.dist(start, end)
    reach = min(round(length / 2) + 24, _MOST_DETOUR_PX)
    sideways = np.arange(-reach, reach + 1)
    normal = (end - start)[::-1] * (-1, 1) / length
    places = np.linspace(start, end, round(length) + 1)[:, None] + sideways[:, None] * normal
    levels = np.log(_sample(grey, places) + 8)
    inside = ((places >= 0) & (places < grey.shape[::-1])).all(2)
    found = []
    for scale in _SCALES_PX:
        wide, fine = (cv2.GaussianBlur(levels, (0, 0), blur) for blur in (3 * scale, scale))
        ridges = (wide - fine) * inside
        texture = 1.48 * np.median(np.abs(ridges[inside])) + 0.002  # a standard deviation
        missed = np.maximum(np.abs(sideways) - _CLICK_ERROR_PX, 0) * 0.5
        columns = _cheapest(1 / (1 + np.maximum(ridges / texture, 0)), missed)
        chosen = np.arange(len(places)), columns
        depth = float(np.median(ridges[chosen]))
        if depth > _LEAST_STRENGTH * texture:
            found.append((depth, scale, places[chosen]))
    if not found:
        raise Refusal("no dark line joins those points: try a shorter piece, or outline it by hand")
    _, scale, path = max(found, key=lambda each: each[0])
    return path, scale


def _cheapest(costs: Floats, end_costs: Floats) -> np.ndarray[Any, np.dtype[np.int_]]:
    """The column in each row of the cheapest way from the first row to the last."""
    steps = np.arange(-_STEEPEST, _STEEPEST + 1)
    before = (np.arange(costs.shape[1]) + steps[:, None]).clip(0, costs.shape[1] - 1)
    total, came_from, lengths = end_costs, [], np.hypot(1, steps)[:, None]
    for row in costs[1:]:
        options = total[before] + lengths * row
        came_from.append(options.argmin(0).astype(np.int8))
        total = options.min(0)
    columns = [int((total + end_costs).argmin())]
    for choice in reversed(came_from):
        columns.append(before[choice[columns[-1]], columns[-1]])
    return np.array(columns[::-1])


def _fit_bar(offsets: Floats, profile: Floats) -> tuple[float, float]:
    """The width and the blur of the dark bar that explains a cut across the crack best."""
    widths = np.geomspace(_THINNEST_PX, 1.5 * offsets[-1], 120)
    sharp = ((widths[:, None] / 2 - np.abs(offsets)) / _STEP_PX + 0.5).clip(0, 1)
    noise, fits = 0.04 * profile.max() + 0.002, []
    for blur in np.geomspace(0.45, 4, 30):
        bars = cv2.GaussianBlur(sharp, (0, 1), blur / _STEP_PX)
        contrasts = (bars @ profile / (bars**2).sum(1)).clip(0, 1)
        misfit = (((contrasts[:, None] * bars - profile) / noise) ** 2).sum(1) * _STEP_PX
        misfit += ((contrasts - _USUAL_CONTRAST) / _CONTRAST_SPREAD) ** 2
        misfit += (math.log(blur / _USUAL_BLUR_PX) / _BLUR_SPREAD) ** 2
        fits.append((misfit.min(), float(widths[misfit.argmin()]), float(blur)))
    return min(fits)[1:]


def _sample(grey: Floats, places: Floats) -> Floats:
    u, v = cv2.split(places.astype(np.float32))
    return np.asarray(cv2.remap(grey, u, v, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE))


def _smooth(values: Floats, sigma: float) -> Floats:
    """Blur along the first axis. The two ends stay where they are."""
    margin = math.ceil(4 * sigma)
    rows = values.reshape(len(values), -1).astype(float)
    padded = np.pad(rows, ((margin, margin), (0, 0)), "reflect", reflect_type="odd")
    blurred = cv2.GaussianBlur(padded, (1, 0), sigma)
    return np.asarray(blurred[margin:-margin], float).reshape(values.shape)
