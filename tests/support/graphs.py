"""Seeded random int8 graphs over every operator, with odd sizes and spread-out activations."""

from functools import partial

import numpy as np

from pvc.errors import Refusal
from pvc.ir import Graph, Node, Tensor, ops
from pvc.ir.ops import Activation
from pvc.ir.ops.base import require_sane
from pvc.ir.ops.pairwise import RELATIONS
from pvc.ir.quantization import for_range, quantization_of
from pvc.ir.verifier import check_graph, violation
from support.grower import Grower, random_bytes
from support.networks import FAMILIES, network

__all__ = ["FAMILIES", "network"]

_MAX_VALUES = 40_000


class _Unfit(Exception):
    """The step that was drawn does not suit the tensor."""


def _image(x):
    if len(x.shape) != 4 or x.shape[0] != 1:
        raise _Unfit
    return x


def _activation(g):
    return g.pick(Activation.NONE, Activation.NONE, Activation.RELU, Activation.RELU, *Activation)


def _channels(g):
    return g.pick(g.between(1, 9), g.between(1, 40), g.pick(4, 8, 16, 24, 32))


def _pair(g, *usual, most):
    return g.pick(*((n, n) for n in usual), (g.between(1, most), g.between(1, most)))


def _padding(g, x, window, stride, dilation=(1, 1), most=3):
    same = ops.same_padding(x.shape[1:3], window, stride, dilation)
    return g.pick(same, same, ops.NO_PADDING, tuple(g.between(0, most) for _ in range(4)))


def _weighted(g, op, x, shape):
    channels = shape[op.channel_axis]
    require_sane(op.output_shape(x, Tensor("", shape, x.dtype), Tensor("", (channels,), x.dtype)))
    return g.weighted(op, x, shape, per_channel=g.rng.random() < 0.8)


def _convolution(kind, g, x):
    depth = _image(x).shape[3]
    window, stride = _pair(g, 1, 3, 3, 5, most=7), _pair(g, 1, 1, 2, most=3)
    dilation = _pair(g, 1, 1, 1, 1, 2, most=3)
    padding = ops.NO_PADDING if window == (1, 1) else _padding(g, x, window, stride, dilation)
    op = kind(stride=stride, dilation=dilation, padding=padding, activation=_activation(g))
    if kind is ops.DepthwiseConv2D:
        return _weighted(g, op, x, (1, *window, depth * g.pick(1, 1, 1, 1, 2, 3)))
    groups = g.pick(1, 1, 1, 1, g.pick(*(n for n in range(1, depth + 1) if depth % n == 0)))
    return _weighted(g, op, x, (-(-_channels(g) // groups) * groups, *window, depth // groups))


def _transpose_conv(g, x):
    window, stride = _pair(g, 2, 3, 4, most=5), _pair(g, 2, 2, 1, most=3)
    size = [n * step for n, step in zip(_image(x).shape[1:3], stride, strict=True)]
    other = g.between(0, 2), g.between(-1, 2), g.between(0, 2), g.between(-1, 2)
    padding = g.pick(ops.NO_PADDING, ops.same_padding(size, window, stride), other)
    op = ops.TransposeConv(stride=stride, padding=padding, activation=_activation(g))
    return _weighted(g, op, x, (_channels(g), *window, x.shape[3]))


def _fully_connected(g, x):
    if g.rng.random() < 0.6 and x.size < 3000:
        x = g.add(ops.Reshape((1, x.size)), x)
    op = ops.FullyConnected(activation=_activation(g))
    return _weighted(g, op, x, (_channels(g), x.shape[-1]))


def _pool(kind, g, x):
    window = g.pick(_pair(g, 2, 2, 3, most=5), _pair(g, 2, 3, most=4), _image(x).shape[1:3])
    stride = g.pick(window, _pair(g, 1, 2, most=3))
    padding = _padding(g, x, window, stride, most=int(kind is ops.MaxPool2D))
    activation = g.pick(Activation.NONE, Activation.NONE, _activation(g))
    return g.add(kind(window=window, stride=stride, padding=padding, activation=activation), x)


def _some_axes(g, x):
    rank = len(x.shape)
    drawn = tuple(sorted({g.between(0, rank - 1) for _ in range(g.between(1, rank))}))
    return g.pick((1, 2), (1, 2), (3,), drawn) if rank == 4 else drawn


def _partner(g, x):
    """A tensor that broadcasts with x: an earlier one, a branch, a summary or a constant."""
    alike = [t for t in g.values if t.shape == x.shape and t is not x and t.dtype == np.int8]
    match g.pick("earlier", "earlier", "branch", "summary", "constant"):
        case "earlier" if alike:
            return g.pick(*alike)
        case "earlier" | "branch" if len(x.shape) == 4 and x.shape[0] == 1:
            op = ops.Conv2D(padding=(1, 1, 1, 1))
            return _weighted(g, op, x, (x.shape[3], 3, 3, x.shape[3]))
        case "summary":
            return g.add(ops.Mean(_some_axes(g, x), True), x)
    sparse = tuple(g.pick(1, size) for size in x.shape)
    return g.constant(g.rng.normal(0.3, 1, g.pick((1,), x.shape[-1:], x.shape[-1:], sparse)))


def _arithmetic(kind, g, x):
    other = g.pick(x, *[_partner(g, x)] * 9) if kind is not ops.Sub else _partner(g, x)
    return g.add(kind(activation=_activation(g)), *g.pick((x, other), (other, x)))


def _extreme(kind, g, x):
    other = _partner(g, x)
    if other.data is None:
        other = g.add(ops.Requantize(), other, quantization=x.quantization)
    else:
        other = g.constant(g.rng.choice(g.real(x).ravel(), other.shape), x.quantization)
    return g.add(kind(), x, other)


def _prelu(g, x):
    if len(x.shape) > 4:
        raise _Unfit
    shape = g.pick(x.shape[-1:], (1,), (1,) * (len(x.shape) - 2) + x.shape[-1:])
    return g.add(ops.PRelu(), x, g.constant(g.rng.normal(0.2, 0.3, shape)))


def _concat(g, x):
    axis = g.pick(len(x.shape) - 1, g.between(0, len(x.shape) - 1))
    parts = [x, g.add(ops.Abs(), x)]
    for _ in range(g.pick(0, 1, 1, 2, 11)):
        ranges = [range(size) for size in x.shape]
        ranges[axis] = range(g.between(1, min(3, x.shape[axis])))
        part = g.add(ops.Slice(tuple(ranges)), g.pick(*parts[:2]))
        parts.append(g.pick(part, part, g.constant(g.real(part)[0], x.quantization)))
    return g.concat(*parts, axis=axis)


def _slice(g, x):
    def part(size):
        start = g.between(0, size // 3)
        return range(start, g.between(start + 1 + (size - start) // 2, size + 1))

    ranges = (g.pick(range(n), range(n)[part(n).start : part(n).stop]) for n in x.shape)
    stepped = (taken[:: g.pick(1, 1, 1, 1, 2, 3, -1, -2)] for taken in ranges)
    return g.add(ops.Slice(tuple(stepped)), x)


def _pad(g, x):
    widths = [(g.between(0, 2), g.between(0, 2)) for _ in x.shape]
    if len(x.shape) == 4:
        widths[0], widths[3] = (0, 0), g.pick((0, 0), (0, 0), widths[3])
    return g.add(ops.Pad(tuple(widths), g.pick(0.0, 0.0, float(g.rng.normal()))), x)


def _reshape(g, x):
    shape, left = [], x.size
    for _ in range(g.pick(1, 2, 3, 3, 3, 4, 5)):
        shape.append(g.pick(*(n for n in range(1, 17) if left % n == 0)))
        left //= shape[-1]
    return g.add(ops.Reshape((1, *shape[1:], left * shape[0])), x)


def _transpose(g, x):
    first = int(len(x.shape) == 4)  # an image stays one image
    order = g.rng.permutation(range(first, len(x.shape))).tolist()
    return g.add(ops.Transpose((*range(first), *order)), x)


def _resize(kind, g, x):
    height, width = _image(x).shape[1:3]
    size = g.pick((2 * height, 2 * width), (g.between(1, 3 * height), g.between(1, 3 * width)))
    return g.add(kind(size, *g.pick((False, False), (False, True), (True, False))), x)


def _reduction(kind, g, x):
    axes = _some_axes(g, x)
    return g.add(kind(axes, len(axes) == len(x.shape) or g.pick(True, False)), x)


def _softmax(g, x):
    if not 1 < x.shape[-1] < 200:  # TFLite Micro aborts on a long, flat row
        raise _Unfit
    return g.add(ops.Softmax(g.pick(1.0, 1.0, 0.5, 2.0)), x)


def _positive_only(op, g, x):
    shifted = g.add(ops.Add(), g.add(ops.Abs(), x), g.constant([0.5]))
    return g.add(op, shifted)


def _matmul(g, x):
    depth = x.shape[-1]
    batch = g.pick(*(n for n in (1, 2, 3) if x.size // depth % n == 0))
    a = g.add(ops.Reshape((batch, x.size // depth // batch, depth)), x)
    columns = range(g.between(1, min(a.shape[1], 70)))
    b = g.add(ops.Slice((range(batch), columns, range(depth))), g.add(ops.Tanh(), a))
    b = g.pick(b, b, b, g.constant(g.rng.normal(0.3, 1, (batch, g.between(1, 40), depth))))
    return g.add(ops.MatMul(), *g.pick((a, b), (b, a)))


def _divide(g, x):
    """TFLite Micro fails on a divisor of zero."""
    if (other := _partner(g, x)).data is not None:
        raise _Unfit
    divisor = g.add(ops.Add(), g.add(ops.Abs(), other), g.constant([2.0]))
    divisor = g.pick(divisor, g.add(ops.Mul(), divisor, g.constant([-1.0])))
    return g.add(ops.Divide(activation=_activation(g)), x, divisor)


def _compare(g, x):
    """With a level between two steps, since each runtime rounds near ties in its own way."""
    level = g.constant([x.scale * (g.between(-9, 9) + 0.5)])
    mask = g.add(ops.Compare(g.pick(*RELATIONS)), *g.pick((x, level), (level, x)))
    return g.add(ops.Sub(), x, mask)


def _pick_best(g, x):
    scores = g.add(ops.Reshape((x.size // x.shape[-1], x.shape[-1])), x)
    own = g.add(ops.Transpose((1, 0)), scores)
    choices = g.pick(own, g.constant(g.rng.normal(size=(x.shape[-1], g.between(1, 20)))))
    op = ops.PickBest(g.pick(False, True))
    return g.add(op, scores, choices, quantization=choices.quantization)


def _running_sum(g, x):
    """TFLite Micro's starts from the byte 0, and wraps."""
    if x.shape[-1] > 30:
        raise _Unfit
    x = g.add(ops.Requantize(), x, quantization=quantization_of(x.scale, 0))
    return g.add(ops.CumSum(g.pick(False, True)), x)


def _curve(g, x):
    xs = np.linspace(-128 - x.zero_point, 127 - x.zero_point, 9) * x.scale
    return g.add(ops.Curve(tuple(xs.tolist()), tuple(g.rng.normal(size=9).tolist())), x)


def _exp(g, x):
    if g.real(x).max() > 4:
        x = g.add(ops.Tanh(), x)
    return g.add(ops.Exp(), x)


_PLAIN = (
    *(ops.Abs, ops.Elu, ops.HardSwish, ops.Logistic, ops.Relu, ops.Relu6, ops.Requantize, ops.Tanh),
    *(ops.Erf, ops.Gelu, ops.HardSigmoid, ops.Mish, ops.ScaledElu, ops.Softplus, ops.Swish),
)
_BY_FAMILY = {
    _convolution: (ops.Conv2D, ops.DepthwiseConv2D),
    _pool: (ops.MaxPool2D, ops.AveragePool2D),
    _arithmetic: (ops.Add, ops.Sub, ops.Mul),
    _extreme: (ops.Maximum, ops.Minimum),
    _resize: (ops.ResizeNearest, ops.ResizeBilinear),
    _reduction: (ops.Mean, ops.Sum, ops.ReduceMax, ops.ReduceMin),
    lambda kind, g, x: g.add(kind(), x): _PLAIN,
}
_STEPS = {kind: partial(step, kind) for step, kinds in _BY_FAMILY.items() for kind in kinds} | {
    ops.Clip: lambda g, x: g.add(ops.Clip(*np.percentile(g.real(x), [15, 90]).tolist()), x),
    ops.Compare: _compare,
    ops.Concat: _concat,
    ops.CumSum: _running_sum,
    ops.Divide: _divide,
    ops.L2Normalize: lambda g, x: g.add(ops.L2Normalize(), x),
    ops.LogSoftmax: lambda g, x: g.add(ops.LogSoftmax(), x),
    ops.MatMul: _matmul,
    ops.PickBest: _pick_best,
    ops.Rsqrt: partial(_positive_only, ops.Rsqrt()),
    ops.SquaredDifference: lambda g, x: g.add(ops.SquaredDifference(), x, _partner(g, x)),
    ops.Curve: _curve,
    ops.Exp: _exp,
    ops.FullyConnected: _fully_connected,
    ops.LeakyRelu: lambda g, x: g.add(ops.LeakyRelu(g.pick(0.125, 0.25, 0.1, 0.01, 1.5)), x),
    ops.Log: partial(_positive_only, ops.Log()),
    ops.PRelu: _prelu,
    ops.Pad: _pad,
    ops.Power: lambda g, x: _positive_only(ops.Power(g.pick(2.0, 0.5, -1.0)), g, x),
    ops.Reshape: _reshape,
    ops.Slice: _slice,
    ops.Softmax: _softmax,
    ops.Transpose: _transpose,
    ops.TransposeConv: _transpose_conv,
}
KINDS = tuple(_STEPS)
_COMMON = {
    ops.Conv2D: 16,
    ops.DepthwiseConv2D: 10,
    ops.Add: 6,
    ops.MaxPool2D: 5,
    ops.FullyConnected: 3,
    ops.AveragePool2D: 3,
    ops.Mul: 3,
    ops.Mean: 2,
    ops.Concat: 2,
    ops.Pad: 2,
}


def is_spread_out(values: np.ndarray) -> bool:
    """A saturated or constant output would agree with anything."""
    counts = np.unique(values, return_counts=True)[1]
    return len(counts) >= min(12, values.size // 2) and counts.max() <= 0.8 * values.size


def _grow(g: Grower, x: Tensor, kind) -> Tensor | None:
    before = set(g.values)
    try:
        y = _STEPS[kind](g, x)
    except (_Unfit, Refusal):
        y = None
    added: list[Node] = [g.builder.producer[t] for t in g.values if t not in before]
    if (
        y
        and y.size <= _MAX_VALUES
        and is_spread_out(g.values[y])
        and not any(map(violation, added))
    ):
        return y
    for node in added:
        del g.values[node.output]
    return None


def _image_input(g: Grower, size: int, dtype=np.int8) -> Tensor:
    channels = g.pick(1, 3, _channels(g), _channels(g))
    return g.input((1, g.between(1, size), g.between(1, size), channels), dtype)


def operator_graph(kind: type[ops.Operator], seed: int, size: int = 14) -> Graph:
    """A graph that ends in one operator of this class, with what little it needs before it."""
    g = Grower(seed)
    while True:
        g.builder, g.values = type(g.builder)(), {}
        x = _image_input(g, size)
        if g.rng.random() < 0.25:
            x = _reshape(g, x)
        if y := _grow(g, x, kind):
            return check_graph(g.finish(y))


def random_graph(seed: int, steps: int = 6, size: int = 20, kinds=KINDS) -> Graph:
    """Up to `steps` steps drawn from `kinds`, the common ones most often, on an image of at most
    `size` pixels a side. Some graphs have branches, two inputs, several outputs or uint8 ends."""
    g = Grower(seed)
    has_uint8_ends = ops.Requantize in kinds and g.rng.random() < 0.06
    x = _image_input(g, size, np.uint8 if has_uint8_ends else np.int8)
    if has_uint8_ends:
        signed = quantization_of(x.scale, x.zero_point - 128)
        x = g.add(ops.Requantize(), x, quantization=signed, dtype=np.int8)
    if ops.Add in kinds and g.rng.random() < 0.1:
        x = g.add(ops.Add(), x, g.input(g.pick(x.shape, (1, 1, 1, x.shape[3]))))
    odds = np.array([_COMMON.get(k, 0.3 if issubclass(k, ops.Unary) else 1) for k in kinds])
    chain, outputs = [x], []
    for _ in range(20 * steps):
        if y := _grow(g, chain[-1], kinds[g.rng.choice(len(kinds), p=odds / odds.sum())]):
            chain.append(y)
            if len(chain) > steps:
                break
            if g.rng.random() < 0.08:  # a head of its own: the graph goes on from further back
                outputs.append(y)
                chain[-1] = g.pick(*chain)
    if chain[-1] not in g.builder.producer:
        chain.append(g.add(ops.Requantize(), x, quantization=for_range(-1, 2)))
    outputs = list(dict.fromkeys((*outputs, chain[-1])))
    if has_uint8_ends:
        last = outputs.pop()
        unsigned = quantization_of(last.scale, last.zero_point + 128)
        outputs.append(g.add(ops.Requantize(), last, quantization=unsigned, dtype=np.uint8))
    return check_graph(g.finish(*outputs))


def random_inputs(graph: Graph, seed: int = 0) -> list[np.ndarray]:
    """One array for each input, like those that the graph's scales were chosen on."""
    rng = np.random.default_rng(seed)
    return [random_bytes(rng, tensor, 1)[0] for tensor in graph.inputs]
