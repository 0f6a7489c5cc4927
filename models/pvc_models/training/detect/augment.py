"""Makes a new scene from one image or four, and moves their boxes with them."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from pvc_models.type_aliases import Floats, Pixels

_MOSAIC_SHARE, _HIDING_SHARE, _BLURRED_SHARE, _GREY_SHARE, _TURNED_SHARE = 0.5, 0.3, 0.15, 0.06, 0.5
# Natural logarithms of the smallest and the largest zoom.
_ZOOM, _MOSAIC_ZOOM, _CLOSING_ZOOM = (-0.45, 0.36), (-0.72, 0.14), (-0.27, 0.22)
_SQUEEZE, _DEGREES, _SHIFT = 0.18, 8, 0.12
_SATURATION, _HUE, _CONTRAST, _BRIGHTNESS, _TINT = 0.7, 0.1, 0.35, 0.3, 0.08
_HUE_TURN = np.array([[0, 1, -1], [-1, 0, 1], [1, -1, 0]])
_MID_GREY = 120
_LEAST_SEEN, _LEAST_SIDE = 0.25, 2  # of a box's area; in pixels


@dataclass(frozen=True)
class Scenes:
    pictures: Pixels
    """A little larger than the network's input, so that a zoomed one stays sharp."""
    objects: Sequence[Floats]
    """For each picture, rows of a class, and a left, top, right and bottom as shares."""
    shape: tuple[int, int, int]
    mirrored: NDArray[np.intp]
    """The class of each class's mirror image, or -1 where it may not be mirrored."""

    def scene(self, rows: Sequence[int], closing: bool, random: Generator) -> tuple[Pixels, Floats]:
        """From the first of four pictures, or from all. The objects' sides are in pixels.

        A `closing` scene is more like a camera's frame, for the last steps of training.
        """
        height, width, _ = self.shape
        scene = np.empty(self.shape, np.uint8)
        if closing or random.random() > _MOSAIC_SHARE:
            zoom = _CLOSING_ZOOM if closing else _ZOOM
            objects = self._paint(scene, rows[0], zoom, _SHIFT, random)
        else:
            x, y = (random.uniform(0.25, 0.75, 2) * (width, height)).astype(int)
            tiles = (0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)
            parts = []
            for row, (left, top, right, bottom) in zip(rows, tiles, strict=True):
                parts.append(
                    self._paint(scene[top:bottom, left:right], row, _MOSAIC_ZOOM, 0, random)
                )
                parts[-1][:, 1:] += left, top, left, top
            objects = np.concatenate(parts)
        if len(objects) and random.random() < _HIDING_SHARE:
            _hide_a_part(scene, objects[random.integers(len(objects)), 1:], random)
        if random.random() < _BLURRED_SHARE:
            cv2.GaussianBlur(scene, (0, 0), random.uniform(0.4, 1.1), scene)
        return scene, objects

    def _paint(
        self, tile: Pixels, row: int, zooms: tuple[float, float], shift: float, random: Generator
    ) -> Floats:
        picture, objects = self.pictures[row], self.objects[row]
        classes, size = objects[:, 0].astype(int), np.array(tile.shape[1::-1])
        squeeze = random.uniform(-_SQUEEZE, _SQUEEZE)
        sides = np.exp(random.uniform(*zooms) + np.array([squeeze, -squeeze])) * self.shape[1::-1]
        slack = np.abs(sides - size) / 2 + shift * size
        if random.random() < 0.5 and self.mirrored.max() >= 0 and all(self.mirrored[classes] >= 0):
            sides[0], classes = -sides[0], self.mirrored[classes]
        angle = np.radians(random.uniform(-_DEGREES, _DEGREES)) * (random.random() < _TURNED_SHARE)
        linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * sides
        offset = size / 2 + random.uniform(-1, 1, 2) * slack - linear.sum(axis=1) / 2

        by_pixel = linear / picture.shape[1::-1]  # and OpenCV counts from a pixel's centre
        matrix = np.column_stack([by_pixel, offset + by_pixel.sum(axis=1) / 2 - 0.5])
        beyond = random.uniform(40, 200) + random.uniform(-30, 30, 3)
        moved = cv2.warpAffine(picture, matrix, size.tolist(), borderValue=beyond.tolist())
        tile[:] = cv2.transform(moved, _light(tile.shape[2], random)).reshape(tile.shape)

        # A box turns as the ellipse inside it does. Its corners would leave it too large.
        centres = (objects[:, 1:3] + objects[:, 3:]) / 2 @ linear.T + offset
        halves = np.sqrt(((objects[:, 3:] - objects[:, 1:3]) / 2) ** 2 @ linear.T**2)
        low, high = (centres - halves).clip(0, size), (centres + halves).clip(0, size)
        seen = (high - low).prod(axis=1) > _LEAST_SEEN * (2 * halves).prod(axis=1)
        seen &= (high - low).min(axis=1) > _LEAST_SIDE
        return np.asarray(np.column_stack([classes, low, high])[seen], np.float32)


def _light(channels: int, random: Generator) -> NDArray[np.float64]:
    """All the changes of colour as one matrix, whose last column is an offset."""
    saturation, hue, contrast, brightness, *tint = random.uniform(-1, 1, 4 + channels)
    mixing = np.eye(channels)
    if channels == 3:
        kept = (1 + saturation * _SATURATION) * (random.random() > _GREY_SHARE)
        mixing = kept * mixing + (1 - kept) / 3 + hue * _HUE * _HUE_TURN
    contrast = np.exp(contrast * _CONTRAST)
    matrix = np.column_stack([mixing * contrast, np.full(channels, _MID_GREY * (1 - contrast))])
    return np.asarray(matrix * np.exp(brightness * _BRIGHTNESS + np.array(tint) * _TINT)[:, None])


def _hide_a_part(scene: Pixels, box: Floats, random: Generator) -> None:
    sides = box[2:] - box[:2]
    hidden = sides * random.uniform(0.2, 0.55, 2)
    start = box[:2] + random.random(2) * (sides - hidden)
    (left, top), (right, bottom) = start.astype(int), (start + hidden).astype(int)
    scene[top:bottom, left:right] = random.integers(0, 256, scene.shape[2])
