"""Int8 networks of the usual families, with random weights, at any size and depth."""

from functools import partial

from pvc.ir import Graph, ops
from pvc.ir.ops import Activation
from support.grower import Grower

RELU, RELU6, LINEAR = Activation.RELU, Activation.RELU6, Activation.NONE


def conv(g, x, channels, size=3, stride=1, activation=RELU, valid=False):
    """With no `channels`, a depthwise one."""
    fits = valid and min(x.shape[1:3]) >= size
    padding = ops.NO_PADDING if fits else ops.same_padding(x.shape[1:3], (size,) * 2, (stride,) * 2)
    kind = ops.Conv2D if channels else ops.DepthwiseConv2D
    op = kind(stride=(stride, stride), padding=padding, activation=activation)
    return g.weighted(op, x, (channels or 1, size, size, x.shape[3]))


def dense(g, x, channels, activation=LINEAR):
    return g.weighted(ops.FullyConnected(activation=activation), x, (channels, x.shape[-1]))


def pool(g, x):
    halved = ops.MaxPool2D(window=(2, 2), stride=(2, 2))
    return g.add(halved, x) if min(x.shape[1:3]) > 1 else x


def plain(g, x, channels, down, size=3, valid=False):
    x = conv(g, x, channels, size, valid=valid)
    return pool(g, x) if down else x


def separable(g, x, channels, down):
    return conv(g, conv(g, x, None, 3, 1 + down, RELU6), channels, 1, activation=RELU6)


def residual(g, x, channels, down, attention=None):
    y = conv(g, conv(g, x, channels, 3, 1 + down), channels, activation=LINEAR)
    y = attention(g, y) if attention else y
    skip = x if x.shape == y.shape else conv(g, x, channels, 1, 1 + down, LINEAR)
    return g.add(ops.Add(activation=RELU), skip, y)


def inverted_residual(g, x, channels, down):
    y = conv(g, conv(g, x, 6 * x.shape[3], 1, activation=RELU6), None, 3, 1 + down, RELU6)
    y = conv(g, y, channels, 1, activation=LINEAR)
    return g.add(ops.Add(), x, y) if x.shape == y.shape else y


def _bottleneck(g, x):
    channels = x.shape[3]
    return conv(g, conv(g, x, max(2, channels // 4), 1), channels, 1, activation=LINEAR)


def _gate(g, x):
    return g.add(
        ops.Mul(), x, g.add(ops.HardSigmoid(), _bottleneck(g, g.add(ops.Mean((1, 2), True), x)))
    )


def squeeze_excite(g, x, channels, down):
    """MobileNetV3's block."""
    y = g.add(ops.HardSwish(), conv(g, x, 4 * x.shape[3], 1, activation=LINEAR))
    y = g.add(ops.HardSwish(), conv(g, y, None, 5, 1 + down, LINEAR))
    y = conv(g, _gate(g, y), channels, 1, activation=LINEAR)
    return g.add(ops.Add(), x, y) if x.shape == y.shape else y


def _cbam(g, x):
    kinds = ops.Mean, ops.ReduceMax
    gates = [_bottleneck(g, g.add(kind((1, 2), True), x)) for kind in kinds]
    x = g.add(ops.Mul(), x, g.add(ops.Logistic(), g.add(ops.Add(), *gates)))
    maps = g.concat(*(g.add(kind((3,), True), x) for kind in reversed(kinds)))
    return g.add(ops.Mul(), x, g.add(ops.Logistic(), conv(g, maps, 1, 7, activation=LINEAR)))


def shuffle(g, x, channels, down):
    """ShuffleNetV2's block."""
    if down or x.shape[3] != channels:
        kept = separable(g, x, channels // 2, down)
    else:
        *rest, depth = map(range, x.shape)
        halves = depth[: channels // 2], depth[channels // 2 :]
        kept, x = (g.add(ops.Slice((*rest, half)), x) for half in halves)
    y = g.concat(kept, separable(g, conv(g, x, channels // 2, 1), channels // 2, down))
    groups = g.add(ops.Reshape((*y.shape[:3], 2, channels // 2)), y)
    return g.add(ops.Reshape(y.shape), g.add(ops.Transpose((0, 1, 2, 4, 3)), groups))


BLOCKS = {
    "plain": plain,
    "valid": partial(plain, valid=True),
    "5x5": partial(plain, size=5),
    "separable": separable,
    "residual": residual,
    "inverted_residual": inverted_residual,
    "se": squeeze_excite,
    "residual_se": partial(residual, attention=_gate),
    "cbam": partial(residual, attention=_cbam),
    "shuffle": shuffle,
}
FAMILIES = (*BLOCKS, "unet")
_WITHOUT_STEM = ("plain", "valid", "5x5")


def _unet(g, x, channels, depth):
    x = conv(g, conv(g, x, channels), channels)
    if not depth or x.shape[1] % 2 or x.shape[2] % 2:
        return x
    inner = _unet(g, pool(g, x), 2 * channels, depth - 1)
    if depth % 2:
        op = ops.TransposeConv(stride=(2, 2), activation=RELU)
        inner = g.weighted(op, inner, (channels, 2, 2, inner.shape[3]))
    else:
        inner = g.add(ops.ResizeNearest(x.shape[1:3], half_pixel=True), inner)
    return conv(g, conv(g, g.concat(x, inner), channels), channels)


def network(family, size=32, depth=4, width=8, channels=3, classes=10, seed=0) -> Graph:
    """`depth` blocks in up to four stages. Each stage halves the image and doubles `width`."""
    g = Grower(seed)
    x = g.input((1, *((size, size) if isinstance(size, int) else size), channels))
    if family == "unet":
        x = conv(g, _unet(g, x, width, depth), 1, 1, activation=LINEAR)
        return g.finish(g.add(ops.Logistic(), x))
    if family not in _WITHOUT_STEM:
        x = conv(g, x, width, 3, 2)
    per_stage = 1 if family in _WITHOUT_STEM else 2
    per_stage = max(per_stage, -(-depth // 4))
    for index in range(depth):
        stage, place = divmod(index + (family not in _WITHOUT_STEM and per_stage > 1), per_stage)
        x = BLOCKS[family](g, x, width << min(stage, 3), place == 0)
    if family in _WITHOUT_STEM:
        x = dense(g, g.add(ops.Reshape((1, x.size)), x), 4 * width, RELU)
    else:
        x = g.add(ops.Mean((1, 2)), x)
    return g.finish(g.add(ops.Softmax(), dense(g, x, classes)))
