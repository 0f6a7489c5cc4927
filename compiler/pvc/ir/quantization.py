"""Between real values and the integers that stand for them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pvc.ir.graph import Array, Quantization, Tensor

_SMALLEST_SCALE = 1e-12


def quantization_of(scales: ArrayLike, zero_points: ArrayLike = 0, axis: int = 0) -> Quantization:
    """From numbers or arrays. The scales are rounded to float32, as a file would hold them."""
    rounded = np.asarray(scales, np.float32).ravel()
    points = np.broadcast_to(np.asarray(zero_points, np.int64).ravel(), rounded.shape)
    return Quantization(
        tuple(rounded.tolist()), tuple(points.tolist()), axis if len(rounded) > 1 else 0
    )


def for_range(low: float, high: float) -> Quantization:
    """The int8 quantisation of a range, widened to hold zero exactly."""
    low, high = min(float(low), 0.0), max(float(high), 0.0)
    scale = max((high - low) / 255, _SMALLEST_SCALE) if high > low else 1 / 255
    return quantization_of(scale, round(-128 - low / scale))


def _along(quantization: Quantization, rank: int) -> tuple[Any, Any]:
    if len(quantization.scales) == 1:
        return np.float32(quantization.scales[0]), np.float32(quantization.zero_points[0])
    shape = (-1, *(1,) * (rank - 1 - quantization.axis))
    return (
        np.array(quantization.scales, np.float32).reshape(shape),
        np.array(quantization.zero_points, np.float32).reshape(shape),
    )


def quantize(values: Array, quantization: Quantization, dtype: DTypeLike = np.int8) -> Array:
    """The nearest int8 or uint8 values, saturating. Halves go to the even step."""
    scale, zero_point = _along(quantization, values.ndim)
    limits = np.iinfo(np.dtype(dtype).name)
    steps = np.rint(values / scale) + zero_point
    return np.asarray(np.clip(steps, limits.min, limits.max), dtype)


def dequantize(values: Array, quantization: Quantization) -> Array:
    scale, zero_point = _along(quantization, values.ndim)
    return np.asarray((values.astype(np.float32) - zero_point) * scale)


def is_integer(tensor: Tensor) -> bool:
    """Whether a tensor holds quantised integers, and not floats or plain indices."""
    return tensor.quantization is not None and tensor.dtype.kind != "f"


def to_tensor(values: Array, tensor: Tensor) -> Array:
    """Real values as `tensor` holds them."""
    if tensor.quantization and is_integer(tensor):
        return quantize(values, tensor.quantization, tensor.dtype)
    return values.astype(tensor.dtype, copy=False)


def to_real(values: Array, tensor: Tensor) -> Array:
    """The real values that the contents of `tensor` stand for."""
    if tensor.quantization and is_integer(tensor):
        return dequantize(values, tensor.quantization)
    return values
