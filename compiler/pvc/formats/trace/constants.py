"""Constants that a file holds as integers, which keep their scales while they are rearranged."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pvc.ir.graph import Array, Quantization
from pvc.ir.quantization import quantization_of


class _Dequantized(np.ndarray[Any, Any]):
    quantization: Quantization | None = None  # lost, as it should be, by all arithmetic
    channels: Array  # for each element, the index of its scale


def with_scales(values: Array, quantization: Quantization) -> Array:
    """`values`, marked as whole steps of `quantization`."""
    count = len(quantization.scales)
    shape = (count, *[1] * (values.ndim - 1 - quantization.axis)) if count > 1 else ()
    channels = np.arange(count, dtype=np.int32).reshape(shape)
    return _marked(values, quantization, np.broadcast_to(channels, values.shape))


def rearranged(values: Array, move: Callable[[Array], Array]) -> Array:
    """`move(values)`, for a function that only picks elements."""
    moved = np.asarray(move(np.asarray(values)))
    if isinstance(values, _Dequantized) and values.quantization:
        return _marked(moved, values.quantization, np.asarray(move(values.channels)))
    return moved


def scales_of(values: Array) -> Quantization | None:
    """The constant's quantisation, if it has one scale, or one for each index of one axis."""
    if not isinstance(values, _Dequantized) or values.quantization is None:
        return None
    scales, points = np.array(values.quantization.scales), np.array(values.quantization.zero_points)
    if len(scales) == 1:
        return values.quantization
    for axis, size in enumerate(values.shape):
        columns = np.moveaxis(values.channels, axis, -1).reshape(-1, size)
        if (columns == columns[0]).all():
            return quantization_of(scales[columns[0]], points[columns[0]], axis)
    return None


def _marked(values: Array, quantization: Quantization, channels: Array) -> Array:
    marked = np.asarray(values).view(_Dequantized)
    marked.quantization, marked.channels = quantization, channels
    return marked
