"""Parts of the layouts in which kernels read their filters."""

import numpy as np

from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.layer import ceil_divide
from pvc.ir.graph import Array

WORD_BYTES = 4
LARGEST_SCRATCH = 1 << 17  # bytes
READ_AHEAD = 8  # bytes that a pipelined loop loads past its data


def as_bytes(values: Array, dtype: str) -> Array:
    """One row of bytes for each item along the first axis. Values wrap."""
    return np.ascontiguousarray(values.astype(dtype)).reshape(len(values), -1).view(np.uint8)


def padded_to(values: Array, multiple: int, axis: int = -1) -> Array:
    widths = [(0, 0)] * values.ndim
    widths[axis] = (0, -values.shape[axis] % multiple)
    return np.pad(values, widths)


def swap_lanes(values: Array) -> Array:
    """Widening a word gives its bytes in the order 0, 2, 1, 3. Doing this twice undoes it."""
    return values.reshape(*values.shape[:-1], -1, 2, 2).swapaxes(-1, -2).reshape(values.shape)


def overlapping_tiles(count: int, size: int) -> Array:
    """The channels of each tile. The last tile moves back to end with the last channel."""
    starts = np.minimum(np.arange(ceil_divide(count, size)) * size, count - size)
    return np.asarray(starts[:, None] + np.arange(size))


def reference_scales(conv: Conv, bias: Array, tiles: Array) -> Array:
    """For each tile, the bytes of its biases, mantissas, left shifts and right shifts."""
    mantissa, exponent = conv.multiplier
    columns = (bias, mantissa, exponent.clip(0, 31), (-exponent).clip(0, 31))
    return as_bytes(np.stack([column[tiles] for column in columns], axis=1), "<i4")
