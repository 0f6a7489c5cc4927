"""Tells new views of an object from those that a parked robot sends again and again.

Noise moves an object's box, and so its features. Frames are therefore compared too, in one place.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from pvc.data.images import Pixels
from pvc_host.station.recogniser import Features
from pvc_host.station.segment import Box

_SIDE = 40
_SAME_FEATURES = 0.985  # cosine
_ALIKE_FEATURES = 0.8
_SAME_PLACE = 0.95  # correlation


def sketch(frame: Pixels, box: Box) -> bytes:
    """The corners of an object's surroundings, and then the frame, on a coarse grid."""
    x, y, width, height = np.array(box) * _SIDE / np.tile(frame.shape[1::-1], 2)
    corners = np.array([x - 1, y - 1, x + width + 2, y + height + 2]).clip(0, _SIDE)
    small = cv2.resize(frame, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    return corners.astype(np.uint8).tobytes() + cv2.GaussianBlur(small, (3, 3), 0).tobytes()


def first_views(features: Features, sketches: Sequence[bytes], settled: int) -> NDArray[np.bool_]:
    """Which rows are no near-duplicate of an earlier one. The first `settled` are known to be."""
    packed = np.frombuffer(b"".join(sketches), np.uint8).reshape(len(sketches), -1)
    corners, frames = packed[:, :4], packed[:, 4:].reshape(-1, _SIDE, _SIDE, 3)
    first = np.ones(len(features), bool)
    for row, cosines in enumerate(features[settled:] @ features.T, start=settled):
        alike = np.flatnonzero(first[:row] & (cosines[:row] > _ALIKE_FEATURES))
        left, top, right, bottom = corners[row].tolist()
        around = np.pad(frames[row], [(1, 1), (1, 1), (0, 0)], "edge")
        # A camera shakes, so the place is tried a step to each side as well.
        shaken = [around[top + y : bottom + y, left + x : right + x] for y, x in np.ndindex(3, 3)]
        matches = _shapes(frames[alike, top:bottom, left:right]) @ _shapes(np.stack(shaken)).T
        first[row] = not ((cosines[alike] > _SAME_FEATURES).any() or (matches > _SAME_PLACE).any())
    return first


def _shapes(places: Pixels) -> NDArray[np.float32]:
    """Rows whose products are correlations."""
    levels = places.astype(np.float32).reshape(-1, places.shape[1] * places.shape[2], 3)
    shapes = (levels - levels.mean(axis=1, keepdims=True)).reshape(-1, 3 * levels.shape[1])
    return np.asarray(shapes / (np.linalg.norm(shapes, axis=1, keepdims=True) + 1e-6))
