"""Rounds a layer's weights to int8, with one scale for each output channel."""

import math
from collections.abc import Iterable

import numpy as np

from pvc.ir import Array, Shape, Tensor, ops

_MAX_FILTER = 2400  # the covariance of a filter's inputs grows with the square of this
_ROWS_PER_INPUT = 24
_MOST_PATCH_VALUES = 1 << 23
_DAMPING = 0.02


def choose_scales(op: ops.Weighted, weights: Tensor, floors: Array) -> tuple[Array, bool]:
    """The scales, and whether they are all the model's own."""
    assert weights.data is not None
    peaks = np.abs(op.filters(weights.data)).max(axis=1).astype(np.float64)
    fresh = np.maximum(peaks / 127, floors)
    own = weights.quantization
    if not own or (len(own.scales) > 1 and own.axis != op.channel_axis):
        return fresh, False
    scales = np.array(own.scales)
    # With a zero point, a channel keeps its steps only if they fit around zero.
    fits = (peaks < scales * (127.5 if any(own.zero_points) else 128.5)) & (scales >= floors / 256)
    return (scales, True) if fits.all() else (np.where(fits, scales, fresh), False)


def _patches(
    op: ops.Weighted, shape: Shape, values: Array, count: int, rng: np.random.Generator
) -> Array:
    """Some of the vectors that the filters meet, as (groups, count, filter size)."""
    if isinstance(op, ops.Convolution):
        view = op.windows(values, shape)
    else:
        view = values.reshape(-1, 1, 1, 1, 1, shape[-1])
    places = math.prod(view.shape[:3])
    chosen = rng.choice(places, min(count, places), replace=False)
    patches = view[np.unravel_index(chosen, view.shape[:3])]
    depth = 1 if isinstance(op, ops.DepthwiseConv2D) else shape[-1]
    grouped = patches.reshape(len(chosen), -1, values.shape[-1] // depth, depth)
    return np.asarray(grouped.transpose(2, 0, 1, 3).reshape(grouped.shape[2], len(chosen), -1))


def covariance(
    op: ops.Weighted, weights: Tensor, batches: Iterable[Array], count: int
) -> Array | None:
    """Of each group's inputs, from `count` batches. It is damped where they are few."""
    size = weights.size // op.channels(weights)
    if isinstance(op, ops.TransposeConv) or not 1 < size <= _MAX_FILTER:
        return None
    rng = np.random.default_rng(0)
    rows = min(max(_ROWS_PER_INPUT * size, 2048), _MOST_PATCH_VALUES // size)
    parts = [_patches(op, weights.shape, batch, -(-rows // count), rng) for batch in batches]
    patches = np.concatenate(parts, axis=1)
    patches -= patches.mean(axis=1, keepdims=True)  # the bias is corrected for the mean
    products = (patches.transpose(0, 2, 1) @ patches).astype(np.float64)
    diagonal = np.einsum("gii->gi", products)
    level = diagonal.mean(axis=1, keepdims=True)
    diagonal += (_DAMPING + 0.1 * size / patches.shape[1]) * (diagonal + level) / 2 + (level == 0)
    return np.asarray(products)


def round_filters(steps: Array, products: Array | None) -> Array:
    """Round (channels, filter size) real steps. Given the inputs' covariance, each weight's
    rounding error is made up for by the weights after it, so that less of it reaches the output.

    This is Babai's nearest-plane rounding, as GPTQ (Frantar and others, 2022) uses it.
    """
    if products is None:
        return np.asarray(np.clip(np.rint(steps), -128, 127), np.int8)
    groups, size, _ = products.shape
    order = np.argsort(np.einsum("gii->i", products), kind="stable")
    factor = np.linalg.cholesky(products[:, order[:, None], order])
    shares = (
        (factor / np.einsum("gii->gi", factor)[:, None])
        .transpose(0, 2, 1)
        .astype(np.float32, order="C")
    )
    wanted = (
        steps.reshape(groups, -1, size).transpose(0, 2, 1)[:, order].astype(np.float32, order="C")
    )
    rounded, errors = np.zeros_like(wanted), np.zeros_like(wanted)
    for n in reversed(range(size)):  # the loudest inputs first
        made_up = (shares[:, n, None, n + 1 :] @ errors[:, n + 1 :])[:, 0]
        rounded[:, n] = np.clip(np.rint(wanted[:, n] + made_up), -127, 127)
        errors[:, n] = wanted[:, n] - rounded[:, n]
    return np.asarray(
        rounded[:, np.argsort(order)].transpose(0, 2, 1).reshape(steps.shape), np.int8
    )
