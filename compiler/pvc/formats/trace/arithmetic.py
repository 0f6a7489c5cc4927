"""Arithmetic and reductions. On constants they are NumPy's, so that shapes stay whole numbers."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from pvc.formats.fake_quant import Grid
from pvc.formats.trace.constants import scales_of, with_scales
from pvc.formats.trace.strided_view import StridedView, inverse
from pvc.formats.trace.tracer import Tracer, Value, broadcast_shape, known, order_of, scalar
from pvc.ir import compose, ops
from pvc.ir.graph import Array, Shape
from pvc.ir.ops.base import require
from pvc.ir.ops.pairwise import RELATIONS, Relation

Binary = Callable[[Tracer, Value, Value], Value]


def number(value: float) -> Array:
    return np.array(value, np.float32)


def fold(t: Tracer, function: Callable[..., Any], *values: Value) -> Array:
    """A NumPy function that pvc has for constants alone."""
    arrays = [np.asarray(known(value, "input")) for value in values]
    t.reserve(broadcast_shape(*(array.shape for array in arrays)))
    return np.asarray(function(*arrays))


def cast(t: Tracer, x: Value, dtype: str) -> Value:
    """Floats of every width are float32."""
    if "float" in dtype or dtype in ("half", "double"):
        is_float = isinstance(x, StridedView) or x.dtype == np.float32
        return x if is_float else fold(t, lambda values: values.astype(np.float32), x)
    require(not isinstance(x, StridedView), f"pvc cannot cast a tensor to {dtype}")
    require(re.fullmatch("bool|u?int(8|16|32|64)", dtype), f"pvc lacks the type {dtype}")
    return fold(t, lambda values: values.astype(dtype), x)


def product(t: Tracer, x: Value, axes: Sequence[int] | None, keep_dims: bool) -> Array:
    """Of a constant, such as a shape."""
    chosen = None if axes is None else tuple({compose.axis_of(axis, x.ndim) for axis in axes})
    return np.asarray(np.asarray(known(x, "input")).prod(chosen, keepdims=bool(keep_dims)))


def binary(t: Tracer, op: ops.Binary, a: Value, b: Value) -> Value:
    shape = broadcast_shape(a.shape, b.shape)
    # The operator broadcasts by itself, so `x * gate.expand_as(x)` need not store the expansion.
    if a.shape == shape and isinstance(b, StridedView):
        b = t.unexpanded.get(b, b)
    if b.shape == shape and isinstance(a, StridedView) and not isinstance(op, ops.PRelu):
        a = t.unexpanded.get(a, a)
    a, b = (t.reshape(v, (1,) * (len(shape) - v.ndim) + v.shape) for v in (a, b))
    order = order_of(a, b)
    a, b = t.transpose(a, order), t.transpose(b, order)
    arranged = tuple(shape[axis] for axis in order)
    # Working in the shape that a layer stored lets a bias or a scale fold into that layer.
    stored = [v.stored.shape for v in (a, b) if isinstance(v, StridedView) and v.is_contiguous]
    frame = next((s for s in stored if _long(s) == _long(arranged)), arranged)
    operands = [t.tensor(v, shape=_within(v, arranged, frame)) for v in (a, b)]
    result = t.reshape(t.result(t.add(op, *operands)), arranged)
    if isinstance(result, StridedView):
        result = replace(result, hint=tuple(range(len(shape))))
    return t.transpose(result, inverse(order))


def _long(shape: Shape) -> list[int]:
    return [size for size in shape if size > 1]


def _within(value: Value, full: Shape, frame: Shape) -> Shape:
    """The value's shape, where `full` has gained or lost axes of size 1 to become `frame`."""
    sizes = iter(size for size, whole in zip(value.shape, full, strict=True) if whole > 1)
    shape = [next(sizes) if whole > 1 else 1 for whole in frame]
    while not isinstance(value, StridedView) and len(shape) > 1 and shape[0] == 1:
        del shape[0]
    return tuple(shape)


def _with_constant(t: Tracer, op: ops.Binary, a: Value, b: Value, neutral: float) -> Value:
    """For an operator whose operands may change places."""
    if not isinstance(a, StridedView):
        a, b = b, a
    if not isinstance(b, StridedView) and broadcast_shape(a.shape, b.shape) == a.shape:
        if (b == neutral).all():
            return a
        if b.size == 1:
            constant = t.tensor(b, shape=(1,))
            return t.map(a, lambda x: t.add(op, t.builder.reshape(x, x.shape or (1,)), constant))
    return binary(t, op, a, b)


def _are_constant(*values: Value) -> bool:
    return not any(isinstance(value, StridedView) for value in values)


def add(t: Tracer, a: Value, b: Value) -> Value:
    return fold(t, np.add, a, b) if _are_constant(a, b) else _with_constant(t, ops.Add(), a, b, 0)


def multiply(t: Tracer, a: Value, b: Value) -> Value:
    if _are_constant(a, b):
        return fold(t, np.multiply, a, b)
    return _with_constant(t, ops.Mul(), a, b, 1)


def subtract(t: Tracer, a: Value, b: Value) -> Value:
    if _are_constant(a, b):
        return fold(t, lambda x, y: x - y * np.int8(1), a, b)  # NumPy cannot subtract booleans
    if not isinstance(b, StridedView) and scales_of(b) is None:
        return add(t, a, fold(t, lambda values: -values.astype(np.float32), b))
    return binary(t, ops.Sub(), a, b)


def divide(t: Tracer, a: Value, b: Value) -> Value:
    if _are_constant(a, b):
        return fold(t, np.divide, a, b)
    return multiply(t, a, power(t, b, number(-1)))


def power(t: Tracer, a: Value, b: Value) -> Value:
    if _are_constant(a, b):
        return fold(t, lambda x, y: np.float_power(x, y).astype(x.dtype), a, b)
    if not isinstance(a, StridedView):
        return t.apply(ops.Exp(), multiply(t, b, fold(t, np.log, a)))
    exponent = scalar(b, "exponent")
    return a if exponent == 1 else t.apply(ops.Power(exponent), a)


def negative(t: Tracer, x: Value) -> Value:
    return multiply(t, x, np.array(-1, np.int8))


def maximum(t: Tracer, a: Value, b: Value) -> Value:
    if _are_constant(a, b):
        return fold(t, np.maximum, a, b)
    if bounded := _bounded(a, b):
        return clip(t, bounded[0], low=bounded[1])
    return binary(t, ops.Maximum(), a, b)


def minimum(t: Tracer, a: Value, b: Value) -> Value:
    if _are_constant(a, b):
        return fold(t, np.minimum, a, b)
    if bounded := _bounded(a, b):
        return clip(t, bounded[0], high=bounded[1])
    return binary(t, ops.Minimum(), a, b)


def _bounded(a: Value, b: Value) -> tuple[Value, float] | None:
    for value, bound in ((a, b), (b, a)):
        if not isinstance(bound, StridedView) and bound.size == 1 and bound.ndim <= value.ndim:
            return value, float(bound.item())
    return None


def clip(t: Tracer, x: Value, low: float = -math.inf, high: float = math.inf) -> Value:
    if not isinstance(x, StridedView):
        return fold(t, lambda values: np.clip(values, low, high).astype(values.dtype), x)
    # Exporters write the largest float for "no bound".
    low, high = (b if abs(b) < 1e38 else math.copysign(math.inf, b) for b in (low, high))
    if (low, high) == ops.Activation.NONE.value:
        return x
    own = {ops.Activation.RELU.value: ops.Relu(), ops.Activation.RELU6.value: ops.Relu6()}
    return t.apply(own.get((low, high), ops.Clip(min(low, high), high)), x)


def compare(t: Tracer, relation: Relation, a: Value, b: Value) -> Value:
    """A computed mask holds 0 and 1."""
    if _are_constant(a, b):
        return fold(t, RELATIONS[relation], a, b)
    return binary(t, ops.Compare(relation), a, b)


def select(t: Tracer, mask: Value, a: Value, b: Value) -> Value:
    if _are_constant(mask, a, b):
        return fold(t, np.where, mask, a, b)
    mask = cast(t, mask, "float32")
    return add(t, multiply(t, mask, a), multiply(t, subtract(t, number(1), mask), b))


def fake_quantize(t: Tracer, x: Value, grid: Grid) -> Value:
    """The result keeps the grid as its scale, for the quantiser."""
    if isinstance(x, StridedView):
        return t.map(x, lambda tensor: grid.apply(t.builder, tensor, t.name))
    values, scales = fold(t, grid.rounded, x), grid.of_weights(x.ndim)
    return with_scales(values, scales) if scales else values


def combine(t: Tracer, function: Binary, values: Sequence[Value]) -> Value:
    require(values, "it has no input")
    return reduce(lambda a, b: function(t, a, b), values)


def average(t: Tracer, values: Sequence[Value]) -> Value:
    return multiply(t, combine(t, add, values), number(1 / len(values)))


def prelu(t: Tracer, x: Value, slope: Value) -> Value:
    if not isinstance(slope, StridedView) and slope.size == 1:
        return t.apply(ops.LeakyRelu(float(slope.item())), x)
    return binary(t, ops.PRelu(), x, slope)


def elu(t: Tracer, x: Value, alpha: float = 1.0) -> Value:
    return t.apply(ops.Elu() if alpha == 1 else ops.ScaledElu(float(alpha), 1.0), x)


def softsign(t: Tracer, x: Value) -> Value:
    return divide(t, x, add(t, t.apply(ops.Abs(), x), number(1)))


def reduction(
    t: Tracer,
    kind: type[ops.Reduction],
    x: Value,
    axes: Sequence[int] | None = None,
    keep_dims: bool = False,
) -> Value:
    """Over all axes, if `axes` is None."""
    reduced = {compose.axis_of(a, x.ndim) for a in (range(x.ndim) if axes is None else axes)}
    if not isinstance(x, StridedView) and kind is not ops.Mean:
        require(x.size, "its input is empty")
        t.reserve(x.shape)
        return np.asarray(kind.ufunc.reduce(np.asarray(x), tuple(reduced), keepdims=keep_dims))
    order = order_of(x)
    kept = [axis for axis in range(x.ndim) if axis not in reduced]
    places = tuple(sorted(order.index(axis) for axis in reduced))
    if all(x.shape[axis] == 1 for axis in reduced):
        return x if keep_dims else t.reshape(x, [x.shape[axis] for axis in kept])
    result = t.add(kind(places, keep_dims), t.tensor(x, order))
    return t.result(result, order if keep_dims else [kept.index(a) for a in order if a in kept])


def softmax(t: Tracer, x: Value, axis: int = -1) -> Value:
    axis = compose.axis_of(axis, x.ndim)
    order = [*(other for other in order_of(x) if other != axis), axis]
    return t.result(t.add(ops.Softmax(), t.tensor(x, order)), order)


def over_axes(
    t: Tracer, function: Callable[[Tracer, Value, int], Value], x: Value, axes: Sequence[int] | None
) -> Value:
    """A softmax or its like, over several axes as if they were one. None is all of them."""
    chosen = {compose.axis_of(axis, x.ndim) for axis in (range(x.ndim) if axes is None else axes)}
    if len(chosen) == 1:
        return function(t, x, chosen.pop())
    order = sorted(order_of(x), key=lambda axis: axis in chosen)
    moved = t.transpose(x, order)
    rows = t.reshape(moved, (-1, math.prod(x.shape[axis] for axis in chosen)))
    return t.transpose(t.reshape(function(t, rows, 1), moved.shape), inverse(order))


def log_softmax(t: Tracer, x: Value, axis: int = -1) -> Value:
    order = order_of(x)
    place = order.index(compose.axis_of(axis, x.ndim))
    return t.result(compose.log_softmax(t.builder, t.tensor(x, order), place, t.name), order)


def l2_normalize(t: Tracer, x: Value, axes: Sequence[int] | None, epsilon: float = 1e-12) -> Value:
    total = reduction(t, ops.Sum, power(t, x, number(2)), axes, True)
    return multiply(t, x, power(t, clip(t, total, low=epsilon), number(-0.5)))


def standardize(t: Tracer, x: Value, axes: Sequence[int], epsilon: float) -> Value:
    """Zero mean and unit variance over `axes`, as in layer, group and instance normalisation."""
    centred = subtract(t, x, reduction(t, ops.Mean, x, axes, True))
    variance = reduction(t, ops.Mean, power(t, centred, number(2)), axes, True)
    return multiply(t, centred, power(t, add(t, variance, number(epsilon)), number(-0.5)))


def along(t: Tracer, values: Value, axes: Sequence[int], x: Value) -> Value:
    """`values`, shaped so that they run along these axes of `x`."""
    wanted = {compose.axis_of(axis, x.ndim) for axis in axes}
    return t.reshape(values, [size if a in wanted else 1 for a, size in enumerate(x.shape)])


def scale_and_shift(
    t: Tracer, x: Value, axes: Sequence[int], scale: Value | None, shift: Value | None
) -> Value:
    if scale is not None:
        x = multiply(t, x, along(t, scale, axes, x))
    return x if shift is None else add(t, x, along(t, shift, axes, x))


def batch_norm(
    t: Tracer, x: Value, axes: Sequence[int], statistics: Sequence[Value | None], epsilon: float
) -> Value:
    """The statistics are the scale, the shift, the mean and the variance."""
    require(len(statistics) == 4, f"it has {len(statistics)} statistics, where 4 belong")
    gamma, beta, mean, variance = (known(value, "statistic").ravel() for value in statistics)
    require(gamma.size == beta.size == mean.size == variance.size, "its statistics differ in size")
    scale = gamma / np.sqrt(variance.astype(np.float64) + epsilon)
    return scale_and_shift(t, x, axes, scale, beta - mean * scale)
