"""Cuts the objects out of a frame: what edges enclose, and what stands out from the background."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from pvc.data.images import Pixels
from pvc_host.robot.protocol import shrunk_size

Box = tuple[int, int, int, int]  # x, y, width, height

_WORKING_SIDE = 320
_SMALLEST_SHARE = 0.002  # of the frame's area
_WEAKEST_EDGE = 30.0  # Sobel's response to a step of about 10 levels
_THINNEST = 6  # working pixels
_BACKGROUND_SHARE = 0.07
_CLUTTERED_SHARE = 0.3
_RIM = 6  # working pixels
_SHARP_EDGE = (50, 110)  # Canny's thresholds
_PLAIN_EDGE_SHARE = 0.015  # of the background; nine in ten plain floors have less, and rooms more
_LEAST_CONTRAST = (24.0, 7.0, 7.0)  # in L*a*b* bytes; lightness counts less, for shadows
_LEAST_SIDE = 16  # pixels; a smaller frame has no room for an object and its background
_DARK, _WASHED_OUT = 32, 245  # levels; a covered lens gives up to about 16, and its noise
_FLAT = 1  # level; any real floor has more noise or shading than this


@dataclass(frozen=True)
class Segments:
    boxes: list[Box]  # in the frame's pixels, largest first
    mask: NDArray[np.bool_]  # at the working size
    cluttered: bool  # there is no plain background, so the boxes may hold many objects or none


def segment(pixels: Pixels) -> Segments:
    """The objects on a fairly plain background. A frame with no background is one object."""
    height, width = pixels.shape[:2]
    size = shrunk_size(pixels, _WORKING_SIDE)
    small = cv2.GaussianBlur(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), (3, 3), 0)
    distance, clutter = _distance_from_background(cv2.cvtColor(small, cv2.COLOR_RGB2LAB))
    if clutter > 1:
        return Segments([(0, 0, width, height)], np.ones(small.shape[:2], bool), cluttered=True)
    edges, steep = _edges(small)
    enclosed = _morph(_filled(_morph(edges, cv2.MORPH_CLOSE, 5)), cv2.MORPH_OPEN, 7)
    found = np.where(distance > 0.4, enclosed, 0).astype(np.uint8)
    # A shadow or a pool of light fades out, so the fainter a region, the crisper it must be.
    for contrast, crispness in ((1.0, 0.9), (1.8, 0.8), (3.0, 0.6), (5.0, 0.0)):
        distinct = _morph((distance > contrast).astype(np.uint8), cv2.MORPH_OPEN, 3)
        crisp = [
            line
            for line in _outlines(distinct)
            if steep[tuple(line[:, 0, ::-1].T)].mean() >= crispness
        ]
        found[_painted(crisp, found) > 0] = 1

    objects = [
        line for line in _outlines(_morph(found, cv2.MORPH_CLOSE, 7)) if _is_object(line, distance)
    ]
    scale = np.tile([width / size[0], height / size[1]], 2)
    corners = [np.r_[line.min(axis=0)[0], line.max(axis=0)[0] + 1] * scale for line in objects]
    boxes, mask = _joined(corners), _painted(objects, found)
    largest = boxes[0][2] * boxes[0][3] / (width * height) if boxes else 0
    return Segments(boxes, mask > 0, _is_cluttered(small, mask, largest))


def _is_cluttered(image: MatLike, mask: MatLike, largest_share: float) -> bool:
    """The background has sharp edges of its own, or a large "object" runs out of the frame."""
    rim = np.ones(mask.shape, bool)
    rim[_RIM:-_RIM, _RIM:-_RIM] = False
    background = rim | (_morph(mask, cv2.MORPH_DILATE, 9) == 0)
    edges = np.asarray(cv2.Canny(image, *_SHARP_EDGE)) > 0
    runs_out = largest_share > 0.5 and np.asarray(mask)[rim].mean() > 0.05
    return bool(edges[background].mean() > _PLAIN_EDGE_SHARE or runs_out)


def why_unusable(pixels: Pixels, found: Segments) -> str | None:
    """Why an obstacle could be in front of the camera and not show in this frame, if it could."""
    if min(pixels.shape[:2]) < _LEAST_SIDE:
        return "the frame is too small to show an object"
    coarse = cv2.resize(pixels, (_LEAST_SIDE, _LEAST_SIDE), interpolation=cv2.INTER_AREA)
    brightest, darkest = coarse.max(axis=2), coarse.min(axis=2)
    # An object that stands out on a black or white backdrop shows that the camera sees.
    stands_out = found.mask.any() and not found.mask.all()
    share = 0.9 if found.boxes else 0.5  # a frame with no background is recognised as a whole
    if np.quantile(brightest, share) < _DARK and not stands_out:
        return "the frame is too dark to show an object"
    if np.quantile(darkest, 1 - share) > _WASHED_OUT and not stands_out:
        return "the frame is too bright to show an object"
    if not found.boxes and all(np.ptp(plane) <= _FLAT for plane in cv2.split(pixels)):
        return "the frame is one flat colour, as from a failed camera"
    return None


def _is_object(outline: MatLike, distance: NDArray[np.float32]) -> bool:
    """It is no speck, no joint between tiles, no faint mark and no scrap at the frame's edge."""
    left, top, width, height = cv2.boundingRect(outline)
    cut = 0 in (left, top, distance.shape[1] - left - width, distance.shape[0] - top - height)
    area = cv2.contourArea(outline)
    if area < _SMALLEST_SHARE * (8 if cut else 1) * distance.size:
        return False
    length = max(cv2.minAreaRect(outline)[1])
    if area / length < max(_THINNEST, length / 16):
        return False
    return bool(np.quantile(distance[_painted([outline], distance) > 0], 0.9) > 1.5)


def _morph(mask: MatLike, operation: int, diameter: int) -> MatLike:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter, diameter))
    return cv2.morphologyEx(mask, operation, disc)


def _edges(image: MatLike) -> tuple[MatLike, MatLike]:
    """Canny's edges, and all that is steep, by thresholds above the background's own texture."""
    across, down = (cv2.Sobel(image, cv2.CV_16S, dx, 1 - dx) for dx in (1, 0))
    slope = np.maximum.reduce(cv2.split(np.abs(across) + np.abs(down)))
    low = max(_WEAKEST_EDGE, 3 * float(np.quantile(slope[::4, ::4], 0.35)))
    steep = _morph((slope > 1.5 * low).astype(np.uint8), cv2.MORPH_DILATE, 3)
    return cv2.Canny(across, down, low, 2.5 * low), steep


def _outlines(mask: MatLike) -> Sequence[MatLike]:
    return cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]


def _painted(outlines: Sequence[MatLike], like: MatLike) -> MatLike:
    return cv2.drawContours(np.zeros(like.shape, np.uint8), outlines, -1, [1], cv2.FILLED)


def _filled(mask: MatLike) -> MatLike:
    return _painted(_outlines(mask), mask)


def _distance_from_background(lab: MatLike) -> tuple[NDArray[np.float32], float]:
    """How far each pixel is from the background, where 1 is far, and the same for the border.

    The background is a smooth surface fitted from the border inwards, as a floor under a lamp is,
    or any colour that a good part of the border has, as a wall behind that floor does.
    """
    image = lab / np.array(_LEAST_CONTRAST, np.float32)
    axes = (np.linspace(-1, 1, count, dtype=np.float32) for count in lab.shape[:2])
    y, x = np.meshgrid(*axes, indexing="ij")
    terms = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)
    basis, colours = terms[::6, ::6].reshape(-1, 6), image[::6, ::6].reshape(-1, 3)
    border = np.abs(basis[:, 1:3]).max(axis=1) > 0.9
    misfit = np.linalg.norm(colours - np.median(colours[border], axis=0), axis=1)
    for candidates in (border, border, True, True):
        chosen = candidates & (misfit <= max(0.6, 1.5 * np.median(misfit[border])))
        fit = np.linalg.lstsq(basis[chosen], colours[chosen], rcond=None)[0]
        misfit = np.linalg.norm(colours - basis @ fit, axis=1)

    def squared(offsets: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.asarray(np.square(offsets) @ np.ones(3, np.float32))

    nearest = squared(image - terms @ fit)
    strays = colours[border & (misfit > 0.7)]
    while len(strays):
        gaps = squared(strays[:, None] - strays)
        commonest = (gaps < 1).sum(axis=1).argmax()
        alike = gaps[commonest] < 1
        if alike.sum() < _BACKGROUND_SHARE * border.sum():
            break
        nearest = np.minimum(nearest, squared(image - strays[alike].mean(axis=0)))
        strays = strays[~alike]
    return np.sqrt(nearest), len(strays) / border.sum() / _CLUTTERED_SHARE


def _joined(corners: list[NDArray[np.float64]]) -> list[Box]:
    """Boxes, largest first. One that lies mostly inside a larger one is a part of that object."""

    def area(box: NDArray[np.float64]) -> float:
        return float(np.prod((box[2:] - box[:2]).clip(0)))

    wholes: list[NDArray[np.float64]] = []
    for part in sorted(corners, key=area, reverse=True):
        for whole in wholes:
            reach = 0.1 * (whole[2:] - whole[:2]).max()
            shared = np.r_[
                np.maximum(whole[:2] - reach, part[:2]), np.minimum(whole[2:] + reach, part[2:])
            ]
            if area(shared) > 0.5 * area(part):
                whole[:] = np.r_[np.minimum(whole[:2], part[:2]), np.maximum(whole[2:], part[2:])]
                break
        else:
            wholes.append(part)
    rounded = (map(round, whole.tolist()) for whole in wholes)
    return [(left, top, right - left, bottom - top) for left, top, right, bottom in rounded]
