"""Finds objects of any kind in a cluttered frame, from the features of the backbone's patches.

A small convolutional network gives four boxes for each patch, and a score for each box. It reads
how alike neighbouring patches are, which shows where an object ends whatever the backbone. From the
default backbone it also reads the features themselves. `pvc_models.finder` trains it.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pvc.tasks.detect.precision import overlaps
from pvc_host.station.segment import Box

Floats = NDArray[np.float32]
WEIGHTS = Path(__file__).with_name("finder.npz")
NEIGHBOURHOOD = 7  # patches along the side of the square that each patch is compared with
DILATIONS = (1, 2, 3)  # of the 3x3 layers
CELLS = 2  # boxes along the side of a patch
_LEAST_SCORE, _LEAST_SCORE_BY_LIKENESS = 0.17, 0.27
_LEAST_SHARE = 0.47  # of the best score, so that one clear subject is not joined by doubtful ones
_SAME_OBJECT = 0.45  # intersection over union
_PART_SHARE = 0.7  # a box inside another, with less than this share of its score, is a part of it
_VOTES = 0.6  # boxes that overlap the best one by this much are averaged into it


def _unit(rows: Floats) -> Floats:
    return np.asarray(rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + 1e-6))


def likeness(maps: Sequence[Floats]) -> Floats:
    """By patch, map, and the neighbour's row and column: their cosine, or 0 past the edge."""
    planes = []
    for features in maps:
        spread = features.std(axis=(0, 1)) + 1e-3
        units = _unit((features - features.mean(axis=(0, 1))) / spread)
        around = np.pad(units, [(NEIGHBOURHOOD // 2,) * 2] * 2 + [(0, 0)])
        windows = sliding_window_view(around, (NEIGHBOURHOOD,) * 2, axis=(0, 1))
        planes.append(np.einsum("yxc,yxcij->yxij", units, windows))
    return np.stack(planes, axis=2)


def directions(maps: Sequence[Floats]) -> Floats:
    """Each patch's features from all the maps, without their lengths."""
    return np.concatenate([_unit(features) for features in maps], axis=-1)


def cell_centres(grid: int) -> Floats:
    """As shares of the frame's width and height, by patch and then by cell."""
    y, x, down, across = np.indices((grid, grid, CELLS, CELLS)).reshape(4, -1)
    cells = np.stack([CELLS * x + across, CELLS * y + down], axis=-1)
    return np.asarray((cells + 0.5) / (CELLS * grid), np.float32)


@cache
def _weights() -> dict[str, Floats]:
    with np.load(WEIGHTS) as file:
        return {name: file[name].astype(np.float32) for name in file}


def _predict(maps: Sequence[Floats], with_features: bool) -> tuple[Floats, Floats]:
    """A score for each cell, and its box's corners as shares of the frame."""
    weights, grid = _weights(), len(maps[0])
    x = likeness(maps).reshape(grid, grid, -1) @ weights["likeness"] + weights["bias"]
    if with_features:
        x += (directions(maps) - weights["mean"]) @ weights["features"]
    x = np.maximum(x, 0)
    for layer, step in enumerate(DILATIONS):
        around = np.pad(x, [(step, step), (step, step), (0, 0)])
        taps = sliding_window_view(around, (2 * step + 1,) * 2, axis=(0, 1))[..., ::step, ::step]
        y = np.tensordot(taps, weights[f"kernel{layer}"], ([3, 4, 2], [0, 1, 2]))
        x = x + np.maximum(y + weights[f"bias{layer}"], 0)
    cells = (x @ weights["head"] + weights["head_bias"]).reshape(-1, 5)
    reach, centres = np.exp(cells[:, 1:].clip(-4, 4)) / grid, cell_centres(grid)
    corners = np.hstack([centres - reach[:, :2], centres + reach[:, 2:]]).clip(0, 1)
    return np.asarray((1 + np.tanh(cells[:, 0] / 2)) / 2), corners


def find_objects(
    maps: Sequence[Floats], width: int, height: int, *, with_features: bool
) -> list[Box]:
    """Boxes in the frame's pixels. Only the default backbone is `with_features`."""
    scores, corners = _predict(maps, with_features)
    least = _LEAST_SCORE if with_features else _LEAST_SCORE_BY_LIKENESS
    waiting, boxes = scores > max(least, _LEAST_SHARE * scores.max()), []
    while waiting.any():
        best = np.argmax(scores * waiting)
        [overlap], inside = overlaps(corners[best], corners), overlaps(corners, corners[best], True)
        voters = overlap > _VOTES
        average = np.average(corners[voters], axis=0, weights=scores[voters] ** 2)
        left, top, right, bottom = (
            np.round(average * [width, height, width, height]).astype(int).tolist()
        )
        if right > left and bottom > top:
            boxes.append((left, top, right - left, bottom - top))
        parts = (inside[:, 0] > 0.8) & (scores < _PART_SHARE * scores[best])
        waiting &= (overlap < _SAME_OBJECT) & ~parts
    return boxes
