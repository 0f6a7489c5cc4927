"""Holds out a fifth of each class, with no near-duplicate of it left in training."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import StratifiedGroupKFold

from pvc_models.type_aliases import Floats, Pixels

Indices: TypeAlias = NDArray[np.intp]
FOLDS = 5
THUMBNAIL = 16
NEAR = 0.1
"""The RMS difference of two thumbnails of unit contrast, below which they are near-duplicates."""
_LEAST_CONTRAST = 8.0  # grey levels; so that the noise on a blank frame does not count as content
_BLOCK = 256


@dataclass(frozen=True)
class Split:
    training: Indices
    held_out: Indices
    set_aside: int
    """Frames on neither side: they join the two in one unbroken run of similar frames."""


def folds(pictures: Pixels, classes: Indices, seed: int, most: int = FOLDS) -> Iterator[Split]:
    """Up to `most` splits whose held-out parts do not overlap. Training keeps every class."""
    thumbnails = _thumbnails(pictures)
    groups = _cut_long_runs(_near_duplicate_groups(thumbnails), classes, most)
    count = min(most, np.bincount(classes).max())
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # of a class with fewer images than folds
        parts = [held_out for _, held_out in splitter.split(classes, classes, groups)]
    # With small classes some folds lack one, and the first is the one that training uses.
    for held_out in sorted(parts, key=lambda part: -len(set(classes[part]))):
        yield _split_off(held_out, thumbnails, classes)


def _split_off(held_out: Indices, thumbnails: Floats, classes: Indices) -> Split:
    """A class that would have nothing left to train on is not held out."""
    while True:
        training = np.flatnonzero(~_near_any(thumbnails, held_out))
        if len(set(classes[training])) == len(set(classes)):
            return Split(training, held_out, len(classes) - len(training) - len(held_out))
        kept = np.isin(classes[held_out], classes[training])
        held_out = held_out[:0] if kept.all() else held_out[kept]


def _thumbnails(pictures: Pixels) -> Floats:
    """Small copies, free of exposure, scaled so that a distance is an RMS difference."""
    size = (THUMBNAIL, THUMBNAIL)
    small = [cv2.resize(picture, size, interpolation=cv2.INTER_AREA) for picture in pictures]
    rows = np.stack(small).reshape(len(pictures), -1).astype(np.float32)
    rows -= rows.mean(axis=1, keepdims=True)
    rows /= np.maximum(rows.std(axis=1, keepdims=True), _LEAST_CONTRAST) * rows.shape[1] ** 0.5
    return rows


def _near_blocks(thumbnails: Floats, rows: Indices) -> Iterator[tuple[Indices, NDArray[np.bool_]]]:
    """Some of `rows` at a time, with which frames each is near."""
    half_squares = (thumbnails**2).sum(axis=1) / 2
    for start in range(0, len(rows), _BLOCK):
        block = rows[start : start + _BLOCK]
        products = thumbnails[block] @ thumbnails.T - half_squares
        yield block, products > half_squares[block, None] - NEAR**2 / 2


def _near_duplicate_groups(thumbnails: Floats) -> Indices:
    count = len(thumbnails)
    groups = np.arange(count)
    for block, near in _near_blocks(thumbnails, np.arange(count)):
        rows, columns = np.nonzero(near)
        links = (np.ones(len(rows), bool), (groups[block[rows]], groups[columns]))
        _, merged = connected_components(coo_array(links, (count, count)), directed=False)
        groups = merged[groups]
    return groups


def _cut_long_runs(groups: Indices, classes: Indices, parts: int) -> Indices:
    """A slow video chains into one group. Cut such a group, in file order, into `parts`."""
    groups, unused = groups.copy(), len(groups)
    for label in np.unique(classes):
        members = np.flatnonzero(classes == label)
        longest = max(1, len(members) // parts)
        for group in np.flatnonzero(np.bincount(groups[members]) > longest):
            run = members[groups[members] == group]
            groups[run] = unused + np.arange(len(run)) // longest
            unused = groups[run[-1]] + 1
    return groups


def _near_any(thumbnails: Floats, rows: Indices) -> NDArray[np.bool_]:
    found = np.zeros(len(thumbnails), bool)
    for _, near in _near_blocks(thumbnails, rows):
        found |= near.any(axis=0)
    return found
