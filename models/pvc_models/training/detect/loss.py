"""The detector's loss, with task-aligned assignment (Feng et al., "TOOD", 2021)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pvc_models.keras_setup import tensorflow as tf
from pvc_models.networks.detectors import STRIDES
from pvc_models.type_aliases import Floats

CELLS_PER_OBJECT = 10
_LEAST_REACH = 8.0  # pixels from an object's centre, so that the smallest one has a cell
_OVERLAP_WEIGHT, _DISTANCE_WEIGHT = 2.5, 0.25
_OUTWARDS = np.array([-1, -1, 1, 1], np.float32)
_TINY = 1e-9


class DetectionLoss:
    """Each object teaches the cells that already find it best, and a score learns the overlap.

    The truth has a row for each object of the batch: its image, its class and its corners.
    """

    def __init__(self, height: int, width: int) -> None:
        self.centres, self.strides = _cells(height, width)

    def decode(self, outputs: Sequence[Any]) -> tuple[Any, Any]:
        """Every cell's logits, and the corners of its box in the input's pixels."""
        logits, distances = (
            tf.concat([tf.reshape(o, (tf.shape(o)[0], -1, o.shape[-1])) for o in part], axis=1)
            for part in (outputs[0::2], outputs[1::2])
        )
        return logits, np.tile(self.centres, 2) + distances * (self.strides * _OUTWARDS)

    def __call__(self, truth: Any, outputs: Sequence[Any]) -> Any:
        logits, boxes = self.decode(outputs)
        images, classes = tf.cast(truth[:, 0], tf.int32), tf.cast(truth[:, 1], tf.int32)
        objects, cells, weights, quality = self._assign(
            images, classes, truth[:, 2:], tf.stop_gradient(logits), tf.stop_gradient(boxes)
        )
        places = tf.stack([tf.gather(images, objects), cells, tf.gather(classes, objects)], axis=1)
        wanted = tf.scatter_nd(places, quality, tf.shape(logits))
        score_loss = tf.nn.sigmoid_cross_entropy_with_logits(wanted, logits)

        found, true = tf.gather_nd(boxes, places[:, :2]), tf.gather(truth[:, 2:], objects)
        overlap = _overlap(tf.unstack(found, axis=1), tf.unstack(true, axis=1))
        distance = tf.reduce_mean(tf.abs(found - true) / tf.gather(self.strides, cells), axis=1)
        box_loss = weights * (_OVERLAP_WEIGHT * (1 - overlap) + _DISTANCE_WEIGHT * distance)
        return sum(
            tf.reduce_sum(loss) / tf.maximum(tf.reduce_sum(shares), 1.0)
            for loss, shares in ((score_loss, quality), (box_loss, weights))
        )

    def _assign(self, images: Any, classes: Any, true: Any, logits: Any, boxes: Any) -> Any:
        """Pairs of an object and a cell, with the weight of each and the score that it teaches."""
        left, top, right, bottom = corners = tf.unstack(true[:, :, None], axis=1)
        across, down = self.centres.T
        near = (
            tf.abs(across - (left + right) / 2) < tf.maximum((right - left) / 2, _LEAST_REACH)
        ) & (tf.abs(down - (top + bottom) / 2) < tf.maximum((bottom - top) / 2, _LEAST_REACH))
        found = [tf.gather(side, images) for side in tf.unstack(boxes, axis=2)]
        overlap = tf.where(near, _overlap(found, corners) + 1e-3, 0.0)
        by_class = tf.transpose(tf.sigmoid(logits), (0, 2, 1))
        scores = tf.gather_nd(by_class, tf.stack([images, classes], axis=1))
        fit = tf.sqrt(scores) * tf.square(tf.square(overlap))  # mostly the box, as in YOLOv8
        fit, cells = tf.math.top_k(fit, CELLS_PER_OBJECT)
        overlap = tf.gather(overlap, cells, batch_dims=1)

        # A cell that several objects chose goes to the one that its box overlaps most.
        keys = images[:, None] * len(self.centres) + cells
        best = tf.math.unsorted_segment_max(overlap, keys, tf.size(logits[..., 0]))
        kept = (overlap > 0) & (overlap >= tf.gather(best, keys))
        fit, overlap = tf.where(kept, fit, 0.0), tf.where(kept, overlap, 0.0)
        weights = tf.math.divide_no_nan(fit, tf.reduce_max(fit, 1, True))
        quality = weights * tf.reduce_max(overlap, 1, True)
        pairs = tf.where(kept)
        return pairs[:, 0], *(tf.gather_nd(part, pairs) for part in (cells, weights, quality))


def _cells(height: int, width: int) -> tuple[Floats, Floats]:
    """Each cell's centre and stride, in the order of the network's outputs."""
    rows = [
        ((column + 0.5) * stride, (row + 0.5) * stride, stride)
        for stride in STRIDES
        for row, column in np.ndindex(height // stride, width // stride)
    ]
    table = np.array(rows, np.float32)
    return table[:, :2], table[:, 2:]


def _overlap(first: Sequence[Any], second: Sequence[Any]) -> Any:
    """Intersection over union. A box is its left, top, right and bottom."""

    def area(left: Any, top: Any, right: Any, bottom: Any) -> Any:
        return tf.nn.relu(right - left) * tf.nn.relu(bottom - top)

    shared = area(*map(tf.maximum, first[:2], second[:2]), *map(tf.minimum, first[2:], second[2:]))
    return shared / (area(*first) + area(*second) - shared + _TINY)
