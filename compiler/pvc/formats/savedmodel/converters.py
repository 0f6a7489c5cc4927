"""TensorFlow's operators. Each is given the tracer and the call, and gives one value or a list."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from pvc.formats import dilation
from pvc.formats.fake_quant import Grid
from pvc.formats.indexing import strided_key
from pvc.formats.trace import arithmetic, arrange, nn
from pvc.formats.trace.arithmetic import fold, number
from pvc.formats.trace.tracer import (
    Tracer,
    Value,
    integer,
    integers,
    known,
    require_axes,
    require_length,
    scalar,
)
from pvc.formats.validate import Attributes, Count, Integer, Positive
from pvc.ir import ops
from pvc.ir.graph import Tensor
from pvc.ir.ops.base import require
from pvc.ir.ops.pairwise import Relation

_FLAGS = [
    "adj_x",
    "adj_y",
    "align_corners",
    "half_pixel_centers",
    "is_training",
    "keep_dims",
    "narrow_range",
    "transpose_a",
    "transpose_b",
]
_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
ATTRIBUTE_TYPES: dict[str, Any] = {
    **dict.fromkeys(_FLAGS, bool),
    **dict.fromkeys((*_MASKS, "axis", "batch_dims", "block_size", "num_split"), Integer),
    **dict.fromkeys(("depth_radius", "num_bits"), Count),
    **dict.fromkeys(("alpha", "beta", "bias", "epsilon", "min", "max"), float),
    **dict.fromkeys(("DstT", "mode"), str),  # a type is its name, such as float32 or DT_FLOAT
    **dict.fromkeys(("strides", "dilations", "ksize", "ksizes", "rates"), list[Positive]),
    "data_format": Literal["NHWC", "NCHW"],
    "explicit_paddings": list[Count],
    "equation": str,
    "padding": Literal["SAME", "VALID", "EXPLICIT"],
    "squeeze_dims": list[Integer],
    "value": Any,
}


@dataclass(frozen=True)
class Call:
    """A file may leave out each attribute that has its default value."""

    inputs: Sequence[Value]
    attributes: Attributes

    def __getitem__(self, index: int) -> Value:
        require(-len(self.inputs) <= index < len(self.inputs), f"its input {index} is missing")
        return self.inputs[index]

    def values(self, count: int) -> Sequence[Value]:
        require(len(self.inputs) == count, f"it has {len(self.inputs)} inputs")
        return self.inputs

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def integers(self, index: int) -> list[int]:
        return integers(self[index], f"input {index}")

    def integer(self, index: int) -> int:
        return integer(self[index], f"input {index}")

    @property
    def channels_first(self) -> bool:
        return str(self.get("data_format", "")).startswith("NC")

    def spatial(self, name: str) -> list[int]:
        values = list(self.get(name) or [1, 1, 1, 1])
        require_length(values, 4, name)
        return values[2:] if self.channels_first else values[1:3]


Converter = Callable[[Tracer, Call], Any]


def _unary(op: ops.Unary) -> Converter:
    return lambda t, call: t.apply(op, call[0])


def _of_values(function: Callable[..., Value], count: int = 2) -> Converter:
    return lambda t, call: function(t, *call.values(count))


def _folded(function: np.ufunc) -> Converter:
    return lambda t, call: fold(t, function, *call.values(function.nin))


def _reduction(kind: type[ops.Reduction]) -> Converter:
    return lambda t, c: arithmetic.reduction(
        t, kind, c[0], c.integers(1), c.get("keep_dims", False)
    )


def _on_image(function: Callable[[Tracer, Call, Value], Value], index: int = 0) -> Converter:
    def convert(t: Tracer, call: Call) -> Value:
        require_axes(call[index], 4)
        if not call.channels_first:
            return function(t, call, call[index])
        result = function(t, call, arrange.move_axis(t, call[index], 1, -1))
        return arrange.move_axis(t, result, -1, 1)

    return convert


def _widths(call: Call, x: Value, window: Sequence[int]) -> nn.Widths:
    if call.get("padding") == "SAME":
        return nn.same_widths(x, window, call.spatial("strides"), call.spatial("dilations"))
    widths = call.get("explicit_paddings") or [0] * 8
    require_length(widths, 8, "padding")
    pairs = np.reshape(widths, (4, 2)).tolist()
    return list(pairs[2:] if call.channels_first else pairs[1:3])


def _convolution(t: Tracer, call: Call, x: Value, depthwise: bool = False) -> Value:
    kernel = t.reshape(call[1], (*call[1].shape[:2], 1, -1)) if depthwise else call[1]
    geometry = call.spatial("strides"), call.spatial("dilations")
    widths = _widths(call, x, kernel.shape[:2])
    return nn.convolve(t, x, arrange.move_axis(t, kernel, -1, 0), None, *geometry, widths)


def _transposed(t: Tracer, call: Call, x: Value) -> Value:
    require(call.get("padding") != "EXPLICIT", "pvc lacks its explicit padding")
    sizes = call.integers(0)[2:] if call.channels_first else call.integers(0)[1:3]
    geometry = call.spatial("strides"), call.spatial("dilations")
    centred = call.get("padding") == "SAME"
    crop = nn.crop_to(x, sizes, call[1].shape[:2], *geometry, centred=centred)
    kernel = arrange.move_axis(t, call[1], 2, 0)
    return nn.convolve_transposed(t, x, kernel, None, *geometry, crop)


def _pool(kind: type[ops.Pool]) -> Converter:
    def pool(t: Tracer, call: Call, x: Value) -> Value:
        window = call.spatial("ksize")
        require(
            math.prod(window) == math.prod(call.attributes["ksize"]), "it pools across channels"
        )
        return nn.pool(t, kind, x, window, call.spatial("strides"), _widths(call, x, window))

    return _on_image(pool)


def _resize(kind: type[ops.Resize]) -> Converter:
    def resize(t: Tracer, call: Call) -> Value:
        require_length(size := call.integers(1), 2, "size")
        height, width = size
        flags = call.get("align_corners", False), call.get("half_pixel_centers", False)
        return nn.resize(t, kind((height, width), *flags), call[0])

    return resize


def _in_blocks(function: Callable[..., Tensor]) -> Converter:
    return lambda t, c: t.result(
        function(t.builder, t.tensor(c[0]), c.integers(1), c.integers(2), t.name)
    )


def _batch_norm(t: Tracer, call: Call) -> Value:
    require(not call.get("is_training", True), "it was exported in training mode")
    axes = [1 if call.channels_first else -1]
    return arithmetic.batch_norm(t, call[0], axes, call.inputs[1:], call.get("epsilon", 1e-4))


def _matmul(t: Tracer, call: Call) -> Value:
    a, b = (
        arrange.move_axis(t, value, -1, -2) if any(map(call.get, flags)) else value
        for value, flags in (
            (call[0], ("transpose_a", "adj_x")),
            (call[1], ("transpose_b", "adj_y")),
        )
    )
    return nn.matmul(t, a, b)


def _cast(t: Tracer, call: Call) -> Value:
    return arithmetic.cast(t, call[0], call.attributes["DstT"].removeprefix("DT_").lower())


def _strided_slice(t: Tracer, call: Call) -> Value:
    masks = [call.get(name, 0) for name in _MASKS]
    key = strided_key(*map(call.integers, (1, 2, 3)), masks=masks)
    return arrange.index(t, call[0], key)


def _slice(t: Tracer, call: Call) -> Value:
    require(call[1].size == call[2].size, "its lists differ in length")
    parts = zip(call.integers(1), call.integers(2), strict=True)
    return arrange.index(t, call[0], [slice(a, None if n == -1 else a + n) for a, n in parts])


def _pad(t: Tracer, call: Call) -> Value:
    require_length(call.integers(1), 2 * call[0].ndim, "padding")
    widths = np.reshape(call.integers(1), (-1, 2)).tolist()
    fill = scalar(call[2], "value") if len(call.inputs) > 2 else 0.0
    return arrange.pad(t, call[0], widths, call.get("mode", "constant").lower(), fill)


def _gather(t: Tracer, call: Call) -> Value:
    require(not call.get("batch_dims"), "pvc lacks its batch_dims")
    return arrange.gather(t, call[0], call[1], call.integer(2))


def _clip(t: Tracer, call: Call) -> Value:
    return arithmetic.minimum(t, arithmetic.maximum(t, call[0], call[1]), call[2])


def _erfc(t: Tracer, call: Call) -> Value:
    return arithmetic.subtract(t, number(1), t.apply(ops.Erf(), call[0]))


def _bias_add(t: Tracer, call: Call) -> Value:
    return arithmetic.scale_and_shift(t, call[0], [1 if call.channels_first else -1], None, call[1])


def _product(t: Tracer, call: Call) -> Value:
    return arithmetic.product(t, call[0], call.integers(1), call.get("keep_dims", False))


def _fake_quantize(t: Tracer, call: Call) -> Value:
    low, high = call.get("min", -6.0), call.get("max", 6.0)
    if len(call.inputs) > 1:
        low, high = known(call[1], "range"), known(call[2], "range")
    grid = Grid.of(low, high, call.get("num_bits", 8), call.get("narrow_range", False))
    return arithmetic.fake_quantize(t, call[0], grid)


def _comparison(relation: Relation) -> Converter:
    return lambda t, call: arithmetic.compare(t, relation, *call.values(2))


def _patches(t: Tracer, call: Call, x: Value) -> Value:
    """As a vision transformer cuts them, side by side; or else by a convolution that copies."""
    window, stride, gaps = map(call.spatial, ("ksizes", "strides", "rates"))
    (images, height, width, depth), (tall, wide) = x.shape, window
    if window == stride and gaps == [1, 1] and height % tall == width % wide == 0:
        cells = t.reshape(x, (images, height // tall, tall, width // wide, wide, depth))
        cells = t.transpose(cells, (0, 1, 3, 2, 4, 5))
        return t.reshape(cells, (*cells.shape[:3], -1))
    t.reserve([tall * wide * depth] * 2)
    kernel = np.eye(tall * wide * depth, dtype=np.float32).reshape(-1, tall, wide, depth)
    widths = nn.same_widths(x, window, stride, gaps) if call.get("padding") == "SAME" else []
    return nn.convolve(t, x, kernel, None, stride, gaps, widths)


def _response_norm(t: Tracer, call: Call) -> Value:
    factors = call.get("bias", 1.0), call.get("alpha", 1.0), call.get("beta", 0.5)
    radius = call.get("depth_radius", 5)
    return nn.response_norm(t, call[0], (radius, radius), *factors)


_FAKE_QUANT = [f"FakeQuantWithMinMax{form}" for form in ("Args", "Vars", "VarsPerChannel")]
_PASSING = ("Identity", "StopGradient", "Snapshot", "EnsureShape", "CheckNumerics")
CONVERTERS: dict[str, Converter] = {
    **dict.fromkeys((*_PASSING, "PlaceholderWithDefault", "ReadVariableOp"), lambda t, c: c[0]),
    **dict.fromkeys(("Add", "AddV2"), _of_values(arithmetic.add)),
    **dict.fromkeys(("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"), _matmul),
    **dict.fromkeys(("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"), _batch_norm),
    **dict.fromkeys(("Pad", "PadV2", "MirrorPad"), _pad),
    **dict.fromkeys(_FAKE_QUANT, _fake_quantize),
    "Einsum": lambda t, call: nn.einsum(t, call.attributes["equation"], call.inputs),
    "ExtractImagePatches": _on_image(_patches),
    "LRN": _response_norm,
    "Equal": _comparison("=="),
    "NotEqual": _comparison("!="),
    "Less": _comparison("<"),
    "LessEqual": _comparison("<="),
    "Greater": _comparison(">"),
    "GreaterEqual": _comparison(">="),
    "SelectV2": _of_values(arithmetic.select, 3),
    "ResourceGather": lambda t, call: _gather(
        t, replace(call, inputs=[*call.values(2), number(0)])
    ),
    "IdentityN": lambda t, call: list(call.inputs),
    "Sub": _of_values(arithmetic.subtract),
    "Mul": _of_values(arithmetic.multiply),
    "RealDiv": _of_values(arithmetic.divide),
    "Maximum": _of_values(arithmetic.maximum),
    "Minimum": _of_values(arithmetic.minimum),
    "Pow": _of_values(arithmetic.power),
    "Neg": _of_values(arithmetic.negative, 1),
    "AddN": lambda t, call: arithmetic.combine(t, arithmetic.add, call.inputs),
    "SquaredDifference": lambda t, c: t.apply(ops.Power(2.0), arithmetic.subtract(t, c[0], c[1])),
    "BiasAdd": _bias_add,
    "ClipByValue": _clip,
    "Cast": _cast,
    "Relu": _unary(ops.Relu()),
    "Relu6": _unary(ops.Relu6()),
    "LeakyRelu": lambda t, call: t.apply(ops.LeakyRelu(call.get("alpha", 0.2)), call[0]),
    "Elu": _unary(ops.Elu()),
    "Selu": _unary(ops.ScaledElu()),
    "Sigmoid": _unary(ops.Logistic()),
    "Tanh": _unary(ops.Tanh()),
    "Softplus": _unary(ops.Softplus()),
    "Softsign": _of_values(arithmetic.softsign, 1),
    "Abs": _unary(ops.Abs()),
    "Exp": _unary(ops.Exp()),
    "Log": _unary(ops.Log()),
    "Erf": _unary(ops.Erf()),
    "Erfc": _erfc,
    "Sqrt": _unary(ops.Power(0.5)),
    "Rsqrt": _unary(ops.Power(-0.5)),
    "Square": _unary(ops.Power(2.0)),
    "Reciprocal": _unary(ops.Power(-1.0)),
    "Softmax": _of_values(arithmetic.softmax, 1),
    "LogSoftmax": _of_values(arithmetic.log_softmax, 1),
    "Mean": _reduction(ops.Mean),
    "Sum": _reduction(ops.Sum),
    "Max": _reduction(ops.ReduceMax),
    "Min": _reduction(ops.ReduceMin),
    "Conv2D": _on_image(_convolution),
    "DepthwiseConv2dNative": _on_image(lambda t, call, x: _convolution(t, call, x, True)),
    "Conv2DBackpropInput": _on_image(_transposed, 2),
    "MaxPool": _pool(ops.MaxPool2D),
    "AvgPool": _pool(ops.AveragePool2D),
    "ResizeNearestNeighbor": _resize(ops.ResizeNearest),
    "ResizeBilinear": _resize(ops.ResizeBilinear),
    "DepthToSpace": _on_image(
        lambda t, c, x: arrange.depth_to_space(t, x, c.attributes["block_size"])
    ),
    "SpaceToDepth": _on_image(
        lambda t, c, x: arrange.space_to_depth(t, x, c.attributes["block_size"])
    ),
    "SpaceToBatchND": _in_blocks(dilation.space_to_batch),
    "BatchToSpaceND": _in_blocks(dilation.batch_to_space),
    "Reshape": lambda t, call: t.reshape(call[0], call.integers(1)),
    "Transpose": lambda t, call: t.transpose(call[0], call.integers(1)),
    "Squeeze": lambda t, call: arrange.squeeze(t, call[0], call.get("squeeze_dims")),
    "ExpandDims": lambda t, call: arrange.expand_dims(t, call[0], call.integers(1)),
    "ConcatV2": lambda t, call: arrange.concatenate(t, call.inputs[:-1], call.integer(-1)),
    "Pack": lambda t, call: arrange.stack(t, call.inputs, call.get("axis", 0)),
    "Unpack": lambda t, call: arrange.unstack(t, call[0], call.get("axis", 0)),
    "Split": lambda t, call: arrange.split(
        t, call[1], call.attributes["num_split"], call.integer(0)
    ),
    "SplitV": lambda t, call: arrange.split(t, call[0], call.integers(1), call.integer(2)),
    "StridedSlice": _strided_slice,
    "Slice": _slice,
    "ReverseV2": lambda t, c: arrange.cut(t, c[0], dict.fromkeys(c.integers(1), np.s_[::-1])),
    "GatherV2": _gather,
    "Tile": lambda t, call: arrange.tile(t, call[0], call.integers(1)),
    "BroadcastTo": lambda t, call: arrange.broadcast(t, call[0], call.integers(1)),
    # Shape arithmetic.
    "Shape": lambda t, call: arrange.shape_of(call[0]),
    "Size": lambda t, call: np.array(call[0].size),
    "Rank": lambda t, call: np.array(call[0].ndim),
    "Fill": lambda t, call: arrange.filled(t, call.integers(0), known(call[1], "value")),
    "ZerosLike": lambda t, call: arrange.filled(t, call[0].shape, number(0)),
    "OnesLike": lambda t, call: arrange.filled(t, call[0].shape, number(1)),
    "Range": _of_values(arrange.arange, 3),
    "Prod": _product,
    "FloorDiv": _folded(np.floor_divide),
    "FloorMod": _folded(np.mod),
    "Floor": _folded(np.floor),
}
