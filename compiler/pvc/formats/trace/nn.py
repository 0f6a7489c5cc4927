"""Convolutions, pools, dense layers and resizing, for values with their channels last.

A value with three axes is a sequence, which becomes an image of one row.
"""

import math
import re
from collections.abc import Sequence

import numpy as np

from pvc.errors import Refusal
from pvc.formats.trace import arithmetic, arrange
from pvc.formats.trace.constants import rearranged
from pvc.formats.trace.strided_view import StridedView
from pvc.formats.trace.tracer import Tracer, Value, known, order_of, require_length
from pvc.ir import compose, ops
from pvc.ir.builder import GraphBuilder
from pvc.ir.graph import Array, Tensor
from pvc.ir.ops.base import require

Sizes = Sequence[int]  # one for each axis that a window moves along
Widths = Sequence[Sequence[int]]  # before and after, likewise


def require_geometry(x: Value, *sizes: Sizes) -> None:
    """`x` is an image or a sequence, and each of `sizes` has one for each axis of it."""
    require(x.ndim in (3, 4), f"it works in {x.ndim - 2} dimensions, and pvc in one or two")
    require(x.size, "its input is empty")
    for each in sizes:
        require_length(each, x.ndim - 2, "window, stride or dilation")
        require(min(each) > 0, "window, stride and dilation must be positive")


def same_widths(x: Value, window: Sizes, stride: Sizes, dilation: Sizes | None = None) -> Widths:
    """TensorFlow's SAME padding."""
    require_geometry(x, window, stride)
    sizes = _pair(x.shape[1:-1]), _pair(window), _pair(stride), _pair(dilation or [1])
    top, bottom, left, right = ops.same_padding(*sizes)
    return [(top, bottom), (left, right)][2 - len(window) :]


def crop_to(
    x: Value, sizes: Sizes, window: Sizes, stride: Sizes, dilation: Sizes, *, centred: bool
) -> Widths:
    """What TensorFlow cuts off a transposed convolution's full result, to leave `sizes`."""
    require_geometry(x, window, stride, dilation)
    require_length(sizes, x.ndim - 2, "output shape")
    crop = []
    for axis, size in enumerate(sizes):
        full = (x.shape[1 + axis] - 1) * stride[axis] + (window[axis] - 1) * dilation[axis] + 1
        before = max(full - size, 0) // 2 if centred else 0
        crop.append((before, full - size - before))
    return crop


def _pair(sizes: Sizes) -> ops.Pair:
    require(len(sizes) in (1, 2), f"it works in {len(sizes)} dimensions, and pvc in one or two")
    return int(sizes[0]) if len(sizes) == 2 else 1, int(sizes[-1])


def _padding(widths: Widths) -> ops.Padding:
    (top, bottom), (left, right) = [(0, 0), (0, 0), *widths][-2:]
    return int(top), int(bottom), int(left), int(right)


def _image(t: Tracer, x: Value) -> Tensor:
    require_geometry(x)
    return t.tensor(x, shape=(x.shape[0], *_pair(x.shape[1:-1]), x.shape[-1]))


def _like(t: Tracer, image: Tensor, x: Value) -> Value:
    result = t.result(image)
    return result if x.ndim == 4 else arrange.squeeze(t, result, [1])


def _weighted(
    t: Tracer, op: ops.Weighted, x: Tensor, weights: Tensor, bias: Value | None
) -> Tensor:
    require(weights.size, "its weights are empty")
    if x.data is not None:  # the layer is computed here and now
        t.reserve([x.size, weights.size // op.channels(weights)])
    if bias is None:
        return t.add(op, x, weights)
    return t.add(op, x, weights, t.tensor(np.asarray(known(bias, "bias")).ravel()))


def _unshuffled(x: Value, weights: Array) -> tuple[Value, Array]:
    """For weights whose last axis meets that of `x`."""
    found = isinstance(x, StridedView) and weights.shape[-1] == x.shape[-1] and x.unshuffled()
    if not found:
        return x, weights
    return found[0], rearranged(weights, lambda array: array.take(found[1], -1))


def convolve(
    t: Tracer,
    x: Value,
    kernel: Value,
    bias: Value | None,
    stride: Sizes,
    dilation: Sizes,
    widths: Widths,
) -> Value:
    """The kernel is (outputs, *window, inputs of a group)."""
    require(kernel.ndim == x.ndim, f"weights of {list(kernel.shape)} do not fit {list(x.shape)}")
    require_geometry(x, kernel.shape[1:-1], stride, dilation)
    x, weights = _unshuffled(x, known(kernel, "kernel"))
    shaped = t.reshape(weights, (len(weights), *_pair(weights.shape[1:-1]), weights.shape[-1]))
    kind: type[ops.Convolution] = ops.Conv2D
    if weights.shape[-1] == 1 < x.shape[-1]:
        kind, shaped = ops.DepthwiseConv2D, t.transpose(shaped, (3, 1, 2, 0))
    op = kind(stride=_pair(stride), dilation=_pair(dilation), padding=_padding(widths))
    return _like(t, _weighted(t, op, _image(t, x), t.tensor(shaped), bias), x)


def convolve_transposed(
    t: Tracer,
    x: Value,
    kernel: Value,
    bias: Value | None,
    stride: Sizes,
    dilation: Sizes,
    crop: Widths,
) -> Value:
    """The kernel is (outputs, *window, inputs of a group). A negative crop adds empty pixels."""
    weights = known(kernel, "kernel")
    require(weights.ndim == x.ndim, f"weights of {list(weights.shape)} do not fit {list(x.shape)}")
    require_geometry(x, weights.shape[1:-1], stride, dilation)
    groups = weights.size and x.shape[-1] // weights.shape[-1]
    require(groups and len(weights) % groups == 0, "its weights do not fit its input's channels")
    weights = _spread(t, weights, dilation, groups)
    if any(before < 0 for before, _ in crop):  # the same as a kernel that starts with zeros
        lead = [(0, 0), *((max(-before, 0), 0) for before, _ in crop), (0, 0)]
        weights = known(arrange.pad(t, weights, lead), "kernel")
    op = ops.TransposeConv(
        stride=_pair(stride), padding=_padding([(max(a, 0), b) for a, b in crop])
    )
    return _like(t, _weighted(t, op, _image(t, x), _image(t, weights), bias), x)


def _spread(t: Tracer, weights: Array, dilation: Sizes, groups: int) -> Array:
    """A dilated or grouped kernel as a plain one, with zeros where it has no weights."""
    if groups == 1 and set(dilation) == {1}:
        return weights
    outputs, *window, inputs = weights.shape
    extent = [(size - 1) * step + 1 for size, step in zip(window, dilation, strict=True)]
    plain = arrange.filled(t, (outputs, *extent, inputs * groups), arithmetic.number(0))
    taps = [slice(None, None, step) for step in dilation]
    blocks = zip(np.split(plain, groups), np.split(np.asarray(weights), groups), strict=True)
    for group, (target, block) in enumerate(blocks):
        target[:, *taps, group * inputs : (group + 1) * inputs] = block
    return plain


def pool(
    t: Tracer, kind: type[ops.Pool], x: Value, window: Sizes, stride: Sizes, widths: Widths
) -> Value:
    require_geometry(x, window, stride)
    if not isinstance(x, StridedView):
        t.reserve([x.size, *window])
    op = kind(window=_pair(window), stride=_pair(stride), padding=_padding(widths))
    return _like(t, t.add(op, _image(t, x)), x)


def dense(t: Tracer, x: Value, kernel: Value, bias: Value | None = None) -> Value:
    """Over the last axis. The kernel is (outputs, inputs)."""
    require(
        x.ndim and kernel.ndim == 2, f"weights of {list(kernel.shape)} do not fit {list(x.shape)}"
    )
    x, weights = _unshuffled(x, known(kernel, "kernel"))
    order = [*(axis for axis in order_of(x) if axis != x.ndim - 1), x.ndim - 1]
    source = t.tensor(x, order)
    return t.result(_weighted(t, ops.FullyConnected(), source, t.tensor(weights), bias), order)


def matmul(t: Tracer, a: Value, b: Value) -> Value:
    """NumPy's."""
    require(a.ndim and b.ndim, "it multiplies a single number")
    if b.ndim == 1:
        return arrange.squeeze(t, matmul(t, a, t.reshape(b, (-1, 1))), [-1])
    if a.ndim == 1:
        return arrange.squeeze(t, matmul(t, t.reshape(a, (1, -1)), b), [-2])
    require(a.shape[-1] == b.shape[-2], f"{list(a.shape)} and {list(b.shape)} do not multiply")
    if not isinstance(b, StridedView) and b.size == b.shape[-2] * b.shape[-1] and b.ndim <= a.ndim:
        return dense(t, a, t.transpose(t.reshape(b, b.shape[-2:])))
    if not isinstance(a, StridedView) and a.ndim == 2:
        return arrange.move_axis(t, dense(t, arrange.move_axis(t, b, -2, -1), a), -1, -2)
    columns = t.tensor(arrange.move_axis(t, b, -1, -2))
    return t.result(compose.multiply_rows(t.builder, t.tensor(a), columns, t.name))


def einsum(t: Tracer, equation: str, operands: Sequence[Value]) -> Value:
    """Of two operands, as one product of matrices."""
    plain = equation[:200].replace(" ", "")
    if "..." in plain and operands:  # digits name the axes that it stands for
        terms = zip(re.split(",|->", plain), operands, strict=False)
        count = max((x.ndim - len(term) + 3 for term, x in terms if "..." in term), default=0)
        plain = plain.replace("...", "0123456789"[:count])
    found = re.fullmatch(r"(\w+),(\w+)->(\w*)", plain)
    require(found and len(operands) == 2, f"pvc lacks the equation {equation[:60]!r}")
    assert found
    (first, second, result), (a, b) = found.groups(), operands
    sizes = dict(zip(first + second, a.shape + b.shape, strict=False))
    batch = [n for n in result if n in first and n in second]
    summed = [n for n in first if n not in result]
    rows, columns = ([n for n in result if n not in other] for other in (second, first))

    def matrices(x: Value, names: str, *groups: list[str]) -> Value:
        order = [name for group in groups for name in group]
        fits = sorted(order) == sorted(set(names)) and x.shape == tuple(sizes[n] for n in names)
        require(fits, f"pvc lacks the equation {equation[:60]!r} for these shapes")
        shape = [math.prod(sizes[name] for name in group) for group in groups]
        return t.reshape(t.transpose(x, [names.index(name) for name in order]), shape)

    a, b = matrices(a, first, batch, rows, summed), matrices(b, second, batch, summed, columns)
    order = [*batch, *rows, *columns]
    product = t.reshape(matmul(t, a, b), [sizes[name] for name in order])
    return t.transpose(product, [order.index(name) for name in result])


def response_norm(
    t: Tracer, x: Value, reach: tuple[int, int], bias: float, alpha: float, beta: float
) -> Value:
    """Local response normalisation, over the channels before and after each one."""
    require(x.ndim, "its input has no channels")
    weights = compose.channel_window(x.shape[-1], *reach) * np.float32(alpha)
    squares = arithmetic.power(t, x, arithmetic.number(2))
    sums = dense(t, squares, weights, np.full(x.shape[-1], bias, np.float32))
    return arithmetic.multiply(t, x, arithmetic.power(t, sums, arithmetic.number(-beta)))


def resize(t: Tracer, op: ops.Resize, x: Value) -> Value:
    return x if op.size == x.shape[1:3] else t.result(t.add(op, t.tensor(x)))


def resample(t: Tracer, kind: type[ops.Resize], x: Value, places: Sequence[Array]) -> Value:
    """Resize so that each output row and column lies at the given place in the input."""
    rows, columns = [np.zeros(1), *places][-2:]
    image = _image(t, x)
    for corners, half_pixel in ((False, False), (False, True), (True, False)):
        if all(
            np.allclose(_places(kind((len(wanted), 1), corners, half_pixel), size), wanted, 0, 1e-3)
            for wanted, size in zip((rows, columns), image.shape[1:3], strict=True)
        ):
            op = kind((len(rows), len(columns)), corners, half_pixel)
            return _like(t, t.add(op, image), x)
    if kind is not ops.ResizeNearest:
        raise Refusal(
            "it samples at places that TFLite Micro's bilinear resize does not. Export it with "
            "an output size, and not a scale that gives a fraction of a pixel"
        )
    for axis, wanted in enumerate(places, 1):
        x = arrange.gather(t, x, wanted.astype(np.int64), axis)
    return x


def _places(op: ops.Resize, size: int) -> Array:
    builder = GraphBuilder()
    ramp = builder.constant(np.arange(size, dtype=np.float32).reshape(1, size, 1, 1))
    return np.asarray(builder.add(op, ramp).data).ravel()
