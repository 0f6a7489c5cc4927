"""The geometry of a window that slides over an image."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pvc.ir import Array, Shape
from pvc.ir.ops.base import require, require_sane

Pair = tuple[int, int]  # height, width
Padding = tuple[int, int, int, int]  # top, bottom, left, right
NO_PADDING: Padding = (0, 0, 0, 0)


def extent(window: Shape, dilation: Pair) -> Pair:
    return (window[0] - 1) * dilation[0] + 1, (window[1] - 1) * dilation[1] + 1


def same_padding(size: Shape, window: Shape, stride: Pair, dilation: Pair = (1, 1)) -> Padding:
    """TensorFlow's SAME for an image of `size` (height, width): the odd pixel goes at the end."""
    require(min(stride) > 0, f"the stride {list(stride)} must be positive")
    down, across = (
        max(0, (length - 1) // step * step + span - length)
        for length, span, step in zip(size, extent(window, dilation), stride, strict=True)
    )
    return down // 2, down - down // 2, across // 2, across - across // 2


def positions(shape: Shape, window: Shape, stride: Pair, dilation: Pair, padding: Padding) -> Pair:
    """How many times the window fits down and across an NHWC image."""
    require(min(*window, *stride, *dilation) > 0, "window, stride and dilation must be positive")
    require(min(padding) >= 0, f"the padding {list(padding)} is negative")
    height, width = shape[1] + sum(padding[:2]), shape[2] + sum(padding[2:])
    require_sane((shape[0], height, width, shape[3]))
    tall, wide = extent(window, dilation)
    require(
        tall <= height and wide <= width,
        f"a {tall}x{wide} window does not fit its {height}x{width} input",
    )
    return (height - tall) // stride[0] + 1, (width - wide) // stride[1] + 1


def holds_input(shape: Shape, window: Shape, stride: Pair, padding: Padding) -> bool:
    """Whether each position of a window covers at least one pixel that is not padding."""
    size = positions(shape, window, stride, (1, 1), padding)
    return all(
        before < window[axis] and (size[axis] - 1) * stride[axis] - before < shape[axis + 1]
        for axis, before in enumerate(padding[::2])
    )


def image_widths(padding: Padding) -> tuple[Pair, ...]:
    """The padding for each axis of an NHWC image."""
    return (0, 0), padding[:2], padding[2:], (0, 0)


def padded(images: Array, padding: Padding, fill: Any = 0) -> Array:
    """Pad the height and width of (..., H, W, C)."""
    if not any(padding):
        return images
    top, bottom, left, right = padding
    *leading, height, width, channels = images.shape
    shape = (*leading, top + height + bottom, left + width + right, channels)
    result = np.full(shape, fill, images.dtype)
    result[..., top : top + height, left : left + width, :] = images
    return result


def windows(images: Array, window: Shape, stride: Pair, dilation: Pair = (1, 1)) -> Array:
    """A view of (..., H, W, C) as (..., rows, columns, window height, window width, C)."""
    view = sliding_window_view(images, extent(window, dilation), axis=(-3, -2))
    view = view[..., :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]]
    return np.moveaxis(view, -3, -1)
