"""TensorFlow's operators. Each is given the tracer and the call, and gives one value or a list."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pvc import ops
from pvc.formats.trace import arithmetic, arrange, layers
from pvc.formats.trace.arithmetic import fold, number
from pvc.formats.trace.tracer import Tracer, Value, integers, known, scalar
from pvc.formats.trace.view import View
from pvc.ops.base import require


@dataclass(frozen=True)
class Call:
    """A file may leave out each attribute that has its default value."""

    inputs: Sequence[Value]
    attributes: Mapping[str, Any]  # a type is its name, such as float32 or DT_FLOAT

    def __getitem__(self, index: int) -> Value:
        return self.inputs[index]

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def integers(self, index: int) -> list[int]:
        return integers(self.inputs[index], f"input {index}")

    @property
    def channels_first(self) -> bool:
        return str(self.get("data_format", "")).startswith("NC")

    def spatial(self, name: str) -> list[int]:
        values = list(self.get(name) or [1, 1, 1, 1])
        return values[2:] if self.channels_first else values[1:3]


Kernel = Callable[[Tracer, Call], Any]


def _unary(op: ops.Unary) -> Kernel:
    return lambda t, call: t.apply(op, call[0])


def _of_values(function: Callable[..., Value]) -> Kernel:
    return lambda t, call: function(t, *call.inputs)


def _folded(function: Callable[..., Any]) -> Kernel:
    return lambda t, call: fold(t, function, *call.inputs)


def _reduction(kind: type[ops.Reduction]) -> Kernel:
    return lambda t, c: arithmetic.reduction(
        t, kind, c[0], c.integers(1), c.get("keep_dims", False)
    )


def _on_image(function: Callable[[Tracer, Call, Value], Value], index: int = 0) -> Kernel:
    def kernel(t: Tracer, call: Call) -> Value:
        if not call.channels_first:
            return function(t, call, call[index])
        result = function(t, call, arrange.move_axis(t, call[index], 1, -1))
        return arrange.move_axis(t, result, -1, 1)

    return kernel


def _widths(call: Call, x: Value, window: Sequence[int]) -> layers.Widths:
    if call.get("padding") == "SAME":
        return layers.same_widths(x, window, call.spatial("strides"), call.spatial("dilations"))
    pairs = np.reshape(call.get("explicit_paddings") or [0] * 8, (4, 2)).tolist()
    return list(pairs[2:] if call.channels_first else pairs[1:3])


def _convolution(t: Tracer, call: Call, x: Value, depthwise: bool = False) -> Value:
    kernel = t.reshape(call[1], (*call[1].shape[:2], 1, -1)) if depthwise else call[1]
    geometry = call.spatial("strides"), call.spatial("dilations")
    widths = _widths(call, x, kernel.shape[:2])
    return layers.convolve(t, x, arrange.move_axis(t, kernel, -1, 0), None, *geometry, widths)


def _transposed(t: Tracer, call: Call, x: Value) -> Value:
    require(call.get("padding") != "EXPLICIT", "pvc lacks its explicit padding")
    sizes = call.integers(0)[2:] if call.channels_first else call.integers(0)[1:3]
    geometry = call.spatial("strides"), call.spatial("dilations")
    centred = call.get("padding") == "SAME"
    crop = layers.crop_to(x, sizes, call[1].shape[:2], *geometry, centred=centred)
    kernel = arrange.move_axis(t, call[1], 2, 0)
    return layers.convolve_transposed(t, x, kernel, None, *geometry, crop)


def _pool(kind: type[ops.Pool]) -> Kernel:
    def pool(t: Tracer, call: Call, x: Value) -> Value:
        window = call.spatial("ksize")
        require(math.prod(window) == math.prod(call.get("ksize")), "it pools across channels")
        return layers.pool(t, kind, x, window, call.spatial("strides"), _widths(call, x, window))

    return _on_image(pool)


def _resize(kind: type[ops.Resize]) -> Kernel:
    def resize(t: Tracer, call: Call) -> Value:
        height, width = call.integers(1)
        flags = call.get("align_corners", False), call.get("half_pixel_centers", False)
        return layers.resize(t, kind((height, width), *flags), call[0])

    return resize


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
    return layers.matmul(t, a, b)


def _cast(t: Tracer, call: Call) -> Value:
    name = call.get("DstT").removeprefix("DT_").lower()
    if "float" in name or name in ("half", "double"):
        return call[0] if isinstance(call[0], View) else fold(t, np.float32, call[0])
    require(not isinstance(call[0], View), f"pvc cannot cast a tensor to {name}")
    return fold(t, lambda values: values.astype(name), call[0])


def _strided_slice(t: Tracer, call: Call) -> Value:
    def has(mask: str, bit: int) -> bool:
        return bool(call.get(f"{mask}_mask", 0) >> bit & 1)

    key: list[arrange.Index] = []
    for bit, (begin, end, step) in enumerate(zip(*map(call.integers, (1, 2, 3)), strict=True)):
        if has("ellipsis", bit):
            key.append(...)
        elif has("new_axis", bit):
            key.append(None)
        elif has("shrink_axis", bit):
            key.append(begin)
        else:
            key.append(
                slice(None if has("begin", bit) else begin, None if has("end", bit) else end, step)
            )
    return arrange.index(t, call[0], key)


def _slice(t: Tracer, call: Call) -> Value:
    parts = zip(call.integers(1), call.integers(2), strict=True)
    return arrange.index(t, call[0], [slice(a, None if n == -1 else a + n) for a, n in parts])


def _pad(t: Tracer, call: Call) -> Value:
    widths = np.reshape(call.integers(1), (-1, 2)).tolist()
    fill = scalar(call[2], "value") if len(call.inputs) > 2 else 0.0
    return arrange.pad(t, call[0], widths, call.get("mode", "constant").lower(), fill)


def _gather(t: Tracer, call: Call) -> Value:
    require(not call.get("batch_dims"), "pvc lacks its batch_dims")
    return arrange.gather(t, call[0], call[1], *call.integers(2))


def _clip(t: Tracer, call: Call) -> Value:
    return arithmetic.minimum(t, arithmetic.maximum(t, call[0], call[1]), call[2])


def _erfc(t: Tracer, call: Call) -> Value:
    return arithmetic.subtract(t, number(1), t.apply(ops.Erf(), call[0]))


def _bias_add(t: Tracer, call: Call) -> Value:
    return arithmetic.scale_and_shift(t, call[0], [1 if call.channels_first else -1], None, call[1])


def _product(t: Tracer, call: Call) -> Value:
    values = known(call[0], "input")
    return np.asarray(values.prod(tuple(call.integers(1)), keepdims=call.get("keep_dims", False)))


_PASSING = ("Identity", "StopGradient", "Snapshot", "EnsureShape", "CheckNumerics")
KERNELS: dict[str, Kernel] = {
    **dict.fromkeys((*_PASSING, "PlaceholderWithDefault", "ReadVariableOp"), lambda t, c: c[0]),
    **dict.fromkeys(("Add", "AddV2"), _of_values(arithmetic.add)),
    **dict.fromkeys(("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"), _matmul),
    **dict.fromkeys(("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"), _batch_norm),
    **dict.fromkeys(("Pad", "PadV2", "MirrorPad"), _pad),
    "IdentityN": lambda t, call: list(call.inputs),
    "Sub": _of_values(arithmetic.subtract),
    "Mul": _of_values(arithmetic.multiply),
    "RealDiv": _of_values(arithmetic.divide),
    "Maximum": _of_values(arithmetic.maximum),
    "Minimum": _of_values(arithmetic.minimum),
    "Pow": _of_values(arithmetic.power),
    "Neg": _of_values(arithmetic.negative),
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
    "Softsign": _of_values(arithmetic.softsign),
    "Abs": _unary(ops.Abs()),
    "Exp": _unary(ops.Exp()),
    "Log": _unary(ops.Log()),
    "Erf": _unary(ops.Erf()),
    "Erfc": _erfc,
    "Sqrt": _unary(ops.Power(0.5)),
    "Rsqrt": _unary(ops.Power(-0.5)),
    "Square": _unary(ops.Power(2.0)),
    "Reciprocal": _unary(ops.Power(-1.0)),
    "Softmax": _of_values(arithmetic.softmax),
    "LogSoftmax": _of_values(arithmetic.log_softmax),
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
    "DepthToSpace": _on_image(lambda t, c, x: arrange.depth_to_space(t, x, c.get("block_size"))),
    "SpaceToDepth": _on_image(lambda t, c, x: arrange.space_to_depth(t, x, c.get("block_size"))),
    "Reshape": lambda t, call: t.reshape(call[0], call.integers(1)),
    "Transpose": lambda t, call: t.transpose(call[0], call.integers(1)),
    "Squeeze": lambda t, call: arrange.squeeze(t, call[0], call.get("squeeze_dims")),
    "ExpandDims": lambda t, call: arrange.expand_dims(t, call[0], call.integers(1)),
    "ConcatV2": lambda t, call: arrange.concatenate(t, call.inputs[:-1], *call.integers(-1)),
    "Pack": lambda t, call: arrange.stack(t, call.inputs, call.get("axis", 0)),
    "Unpack": lambda t, call: arrange.unstack(t, call[0], call.get("axis", 0)),
    "Split": lambda t, call: arrange.split(t, call[1], call.get("num_split"), *call.integers(0)),
    "SplitV": lambda t, call: arrange.split(t, call[0], call.integers(1), *call.integers(2)),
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
    "Range": _of_values(arrange.arange),
    "Prod": _product,
    "FloorDiv": _folded(np.floor_divide),
    "FloorMod": _folded(np.mod),
    "Floor": _folded(np.floor),
    "Equal": _folded(np.equal),
    "Less": _folded(np.less),
    "Greater": _folded(np.greater),
    "GreaterEqual": _folded(np.greater_equal),
    "SelectV2": _folded(np.where),
}
