"""Training views from photographs with COCO's outlines: whole, zoomed, and with pasted objects."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from pvc.data.images import Pixels, read_image

Corners = NDArray[np.float32]  # a row for each box: left, top, right, bottom
SIDE = 224
_SURFACES = {"dining table"}  # objects lie on these
_LEAST_VISIBLE = 0.35  # of a box that a crop cuts or a pasted object hides
_LEAST_CUT_OUT = 48  # pixels along a side


@dataclass(frozen=True)
class Photograph:
    path: Path
    boxes: Corners
    cut_outs: list[NDArray[np.int32]]  # the outlines of whole things that could lie on a table


def read_photographs(annotations: Path, images: Path) -> list[Photograph]:
    document = json.loads(annotations.read_text(encoding="utf-8"))
    names = {category["id"]: category["name"] for category in document["categories"]}
    boxes: dict[int, list[list[float]]] = {image["id"]: [] for image in document["images"]}
    cut_outs: dict[int, list[NDArray[np.int32]]] = {image: [] for image in boxes}
    for entry in document["annotations"]:
        name, (x, y, width, height) = names[entry["category_id"]], entry["bbox"]
        if entry["iscrowd"] or name in _SURFACES:
            continue
        boxes[entry["image_id"]].append([x, y, x + width, y + height])
        large = width * height > _LEAST_CUT_OUT**2
        if name != "person" and len(entry["segmentation"]) == 1 and large:
            outline = np.reshape(entry["segmentation"][0], (-1, 2)).astype(np.int32)
            cut_outs[entry["image_id"]].append(outline)
    return [
        Photograph(
            images / image["file_name"],
            np.array(boxes[image["id"]], np.float32).reshape(-1, 4),
            cut_outs[image["id"]],
        )
        for image in document["images"]
    ]


def views_of(
    photograph: Photograph, others: Sequence[Photograph], random: np.random.Generator
) -> Iterator[tuple[Pixels, Corners]]:
    """Square pictures, each with its boxes in pixels."""
    pixels = read_image(photograph.path)
    size = np.array(pixels.shape[1::-1])
    yield _cropped(pixels, photograph.boxes, np.r_[0, 0, size])
    for pasted in (0, random.integers(3, 8)):
        extent = size * random.uniform(0.3, 0.7) * random.uniform(0.85, 1.15, 2)
        centre = size * random.random(2)
        if len(photograph.boxes) and not pasted:
            box = photograph.boxes[random.integers(len(photograph.boxes))]
            centre = (box[:2] + box[2:]) / 2 + extent * random.uniform(-0.3, 0.3, 2)
        start = (centre - extent / 2).clip(0, size - extent)
        view, boxes = _cropped(pixels, photograph.boxes, np.r_[start, start + extent].astype(int))
        for _ in range(pasted):
            boxes = _paste(view, boxes, others[int(random.integers(len(others)))], random)
        yield view, boxes


def _area(boxes: Corners) -> NDArray[np.float32]:
    return np.asarray((boxes[..., 2:] - boxes[..., :2]).clip(0).prod(axis=-1))


def _inside(boxes: Corners, window: NDArray[np.int64]) -> Corners:
    return boxes.clip(np.tile(window[:2], 2), np.tile(window[2:], 2)).astype(np.float32)


def _cropped(pixels: Pixels, boxes: Corners, window: NDArray[np.int64]) -> tuple[Pixels, Corners]:
    left, top, right, bottom = window
    view = cv2.resize(pixels[top:bottom, left:right], (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    visible = _inside(boxes, window)
    kept = visible[_area(visible) > _LEAST_VISIBLE * _area(boxes)] - np.tile(window[:2], 2)
    scaled = kept * np.tile(SIDE / (window[2:] - window[:2]), 2)
    return np.asarray(view, np.uint8), scaled.astype(np.float32)


def _paste(
    view: Pixels, boxes: Corners, source: Photograph, random: np.random.Generator
) -> Corners:
    outline = source.cut_outs[random.integers(len(source.cut_outs))]
    x, y, width, height = cv2.boundingRect(outline)
    pixels = read_image(source.path)[y : y + height, x : x + width]
    cover = cv2.fillPoly(np.zeros(pixels.shape[:2], np.uint8), [outline - (x, y)], [255])
    scale = SIDE * np.exp(random.uniform(np.log(0.1), np.log(0.45))) / max(width, height)
    size = np.maximum(np.array([0.8 * width, height]) * scale, 4).astype(int)
    layers = cv2.resize(np.dstack([pixels, cover]), size.tolist(), interpolation=cv2.INTER_AREA)
    start = random.integers(0, SIDE - size)
    window = np.r_[start, start + size]
    under = view[window[1] : window[3], window[0] : window[2]]
    under[:] = under + layers[..., 3:] / 255 * (layers[..., :3].astype(np.float32) - under)
    seen = _area(_inside(boxes, window)) < (1 - _LEAST_VISIBLE) * _area(boxes)
    return np.vstack([boxes[seen], window]).astype(np.float32)
