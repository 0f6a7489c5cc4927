"""Defects as regions of a frame, from masks and from outlines."""

import math
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from pvc.data.images import read_image
from pvc.errors import Refusal
from pvc_host.pipe.camera import Camera, Floats, Mask

MOST_REGIONS = 2000
_CLASS_NUMBERS = 32  # a mask that is nowhere brighter than this holds numbers, not shades
_OUTLINE_CELLS = 700
_RETRACED = 0.1  # of the area is wound the other way: too much for a ring's untidy seam


@dataclass(frozen=True, eq=False)
class Region:
    """Points are (u, v) pixels, in the last axis."""

    label: str
    edges: Floats  # (count, 2, 2): the exact boundary's pieces, clockwise around the inside
    contours: tuple[Floats, ...]  # the same boundary in order, without the pixels' stair steps
    middle: tuple[float, float]

    def surrounds(self, point: tuple[float, float]) -> bool:
        start, end = ((self.edges - point) @ (1, 1j)).T
        return bool(abs(np.angle(end * start.conj()).sum()) > math.pi)


def read_mask(path: Path, camera: Camera, frame_name: str) -> Mask:
    """White, or any colour, on black or on transparency."""
    levels = np.maximum.reduce(cv2.split(read_image(path)))
    if levels.shape != (camera.height, camera.width):
        raise Refusal(
            f"{path}: the mask is {levels.shape[1]}x{levels.shape[0]}, but {frame_name} is "
            f"{camera.width}x{camera.height}; draw it on the frame at its full size"
        )
    with PIL.Image.open(path) as image:
        if image.has_transparency_data and image.size == (camera.width, camera.height):
            alpha = np.asarray(image.convert("RGBA").getchannel("A"))
            shown = np.minimum(levels, alpha)
            levels = shown if shown.any() or alpha.all() else alpha
    brightest = int(levels.max())
    mask: Mask = levels > (brightest // 2 if brightest > _CLASS_NUMBERS else 0)
    if mask[0].all() and mask[-1].all() and mask[:, [0, -1]].all() and mask.mean() > 0.5:
        raise Refusal(f"{path}: it is white all round; a mask is white on the defect: invert it")
    return mask


def mask_regions(mask: Mask, name: str = "the mask") -> list[Region]:
    """Each connected part of a mask, the largest first."""
    count, parts, boxes, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    if count - 1 > MOST_REGIONS:
        raise Refusal(f"{name} has {count - 1:,} parts, over {MOST_REGIONS:,}; is it a mask?")
    regions = []
    for part in 1 + np.argsort(-boxes[1:, cv2.CC_STAT_AREA], kind="stable"):
        x, y, width, height, _ = boxes[part]
        regions.append(_region("", parts[y : y + height, x : x + width] == part, np.r_[x, y], 1))
    return regions


def outline_region(outline: Floats, label: str = "") -> Region:
    """All that a polygon winds round, once or more often. It may cross itself."""
    corner = outline.min(0)
    zoom = min(max(_OUTLINE_CELLS / (np.ptp(outline, axis=0).max() + 1), 2), 32)
    points = (outline - corner) * zoom + 0.5
    width, height = np.ceil(points.max(0)).astype(int) + 1
    # Each side winds round the cells to its right. OpenCV's own fill adds half a cell all round.
    turns = np.zeros((height, width + 1), np.int16)
    for (x0, y0), (x1, y1) in zip(points, np.roll(points, 1, 0), strict=True):
        rows = np.arange(math.ceil(min(y0, y1)), math.ceil(max(y0, y1)))
        columns = np.ceil(x0 + (rows - y0) * (x1 - x0) / (y1 - y0)).astype(int)
        turns[rows, columns] += 1 if y1 > y0 else -1
    cells = np.cumsum(turns, 1, out=turns) != 0
    if not cells.any():
        raise Refusal("an outline encloses nothing: draw around the defect, not along it")
    # A lap that is drawn back over the first cancels it, and leaves slivers of both directions.
    if min((turns > 0).sum(), (turns < 0).sum()) > _RETRACED * cells.sum():
        enclosed = _enclosed(points, cells.shape)
        if enclosed.sum() > 2 * cells.sum():  # a figure of eight has lost nothing
            cells = enclosed
    return _region(label, cells, corner - 0.5 / zoom, zoom)


def _enclosed(points: Floats, shape: tuple[int, ...]) -> Mask:
    """The cells of a closed line, and those that it cuts off from the outside."""
    canvas = np.zeros(np.add(shape, 2), np.uint8)
    cv2.polylines(canvas, [np.rint(points + 1).astype(np.int32)], isClosed=True, color=(1,))
    cv2.floodFill(canvas, np.zeros(np.add(shape, 4), np.uint8), (0, 0), (2,))
    inside: Mask = canvas[1:-1, 1:-1] != 2
    return inside


def _region(label: str, cells: Mask, origin: Floats, zoom: float) -> Region:
    padded = np.pad(cells, 1).astype(np.uint8)
    edges = []
    for axis, half in ((0, np.array([0.5, 0])), (1, np.array([0, -0.5]))):
        change = np.diff(padded.view(np.int8), axis=axis)
        y, x = np.nonzero(change)
        middle = np.c_[x, y] + np.abs(half[::-1])
        step = change[y, x, None] * half
        edges.append(np.stack([middle - step, middle + step], 1))

    def in_frame(points: Floats) -> Floats:
        return (points - 1) / zoom + origin

    found, _ = cv2.findContours(padded, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    contours = tuple(in_frame(_eased(contour[:, 0].astype(float))) for contour in found)
    moments = cv2.moments(padded, binaryImage=True)
    u, v = in_frame(np.array([moments["m10"], moments["m01"]]) / moments["m00"]).tolist()
    return Region(label, in_frame(np.concatenate(edges)), contours, (u, v))


def _eased(loop: Floats) -> Floats:
    reach = min(len(loop) // 24, 4)
    return np.asarray(np.mean([np.roll(loop, n, 0) for n in range(-reach, reach + 1)], 0))
