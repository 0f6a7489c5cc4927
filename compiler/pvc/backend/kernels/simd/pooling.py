"""Pools, and means over a whole image, a vector of channels at a time."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.layer import Kernel, ceil_divide, even_parts
from pvc.backend.kernels.packing import WORD_BYTES
from pvc.backend.kernels.pooling import Pool, Reduction, combine_of
from pvc.backend.kernels.simd.library import SCALES_BYTES, VECTOR_BYTES, uniform_scales, use_simd
from pvc.ir import ops
from pvc.ir.graph import Array

_POINTER_BYTES = 8
_MOST_AVERAGED = 1 << 21  # bytes whose sum, with its guard bits, fits a word
_MOST_TAPS = 1024  # since each count of them has scales of its own


def _dividing_by(count: int) -> Array:
    """With two more bits to shift out, the first rounding cannot carry a quotient past a half."""
    return uniform_scales(ops.Multiplier.of(1 / (4 * count)), left=2)


def _taps_inside(op: ops.Pool, axis: int, source: int, outputs: int) -> int:
    starts = np.arange(outputs) * op.stride[axis] - op.padding[2 * axis]
    return int(((starts + op.window[axis]).clip(0, source) - starts.clip(0, source)).sum())


def pools(operation: Pool) -> Iterator[Kernel]:
    node, op = operation.node, operation.op
    _, height, width, channels = node.output.shape
    _, in_height, in_width, _ = node.inputs[0].shape
    name = "average" if combine_of(node) == "add" else "max"
    counts = range(1, math.prod(op.window) + 1 if name == "average" else 1)
    if channels < VECTOR_BYTES or len(counts) > _MOST_TAPS:
        return
    low, high = op.activation.bounds(node.output)

    def write(band: int, context: Context) -> str:
        use_simd(context, "simd_runs", "simd_pool")
        fields = {
            "height": height,
            "band": band,
            "width": width,
            "channels": channels,
            "in_height": in_height,
            "in_width": in_width,
            "tall": op.window[0],
            "wide": op.window[1],
            "row_step": op.stride[0],
            "column_step": op.stride[1],
            "top": op.padding[0],
            "left": op.padding[2],
            "scales": context.constant(b"".join(_dividing_by(n).tobytes() for n in counts)),
            "low": low,
            "high": high,
        }
        return context.call(f"simd_{name}_pool", "SimdPool", fields)

    vectors = ceil_divide(channels, VECTOR_BYTES)
    rows, columns = _taps_inside(op, 0, in_height, height), _taps_inside(op, 1, in_width, width)
    work = {
        "pool.pixel": height * width,
        "pool.run": rows * width * vectors,
        f"pool.{name}": height * width * vectors,
        f"pool.{name}.tap": rows * columns * vectors,
    }
    for band in even_parts(height):
        yield Kernel(
            "pool",
            partial(write, band),
            {"pool.call": ceil_divide(height, band), "pool.row": rows},
            work,
            band=band,
            scratch=_POINTER_BYTES * op.window[0],
            constants=SCALES_BYTES * len(counts),
        )


def means(operation: Reduction) -> Iterator[Kernel]:
    """For sums that keep only the channels."""
    node, op, rows, source = (
        operation.node,
        operation.node.op,
        operation.rows,
        operation.node.inputs[0],
    )
    channels = source.shape[-1]
    count, last = source.size // channels, len(source.shape) - 1
    by_channel = node.output.size == channels >= VECTOR_BYTES and last not in operation.axes
    if not (by_channel and operation.accumulates and combine_of(node) == "add"):
        return
    if isinstance(op, ops.Summation):
        rescaling = op.parameters(node)
        scales = uniform_scales(rescaling.multiplier, -source.zero_point * count)
        zero_point, low, high = rescaling.zero_point, rescaling.low, rescaling.high
    elif isinstance(op, ops.Pool) and count <= _MOST_AVERAGED:
        scales, zero_point, (low, high) = _dividing_by(count), 0, op.activation.bounds(node.output)
    else:
        return

    def write(band: int, context: Context) -> str:
        use_simd(context, "simd_runs", "simd_pool")
        fields = {
            "sums": context.state,
            "height": rows,
            "band": band,
            "channels": channels,
            "scales": context.constant(scales.tobytes()),
            "zero_point": zero_point,
            "low": low,
            "high": high,
        }
        return context.call("simd_mean", "SimdMean", fields)

    vectors = ceil_divide(channels, VECTOR_BYTES)
    for band in even_parts(rows):
        calls = ceil_divide(rows, band)
        yield Kernel(
            "mean",
            partial(write, band),
            {"mean.call": calls},
            {"mean.pass": calls * vectors, "mean.row": rows * vectors, "mean": count * vectors},
            band=band,
            state=WORD_BYTES * VECTOR_BYTES * vectors if calls > 1 else 0,
            constants=SCALES_BYTES,
        )
