"""Functions that a model calls between its layers: `keras.ops`, and TensorFlow's in Keras 2."""

import base64
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pvc import ops
from pvc.formats.keras import activations
from pvc.formats.keras.file import Layer
from pvc.formats.keras.layers import resize
from pvc.formats.savedmodel.kernels import KERNELS, Call
from pvc.formats.trace import arithmetic, arrange, layers
from pvc.formats.trace.tracer import Tracer, Value, integers, scalar
from pvc.formats.trace.view import View
from pvc.ops.base import require

Function = Callable[..., Any]
_WRAPPERS = ("TFOpLambda", "SlicingOpLambda", "TensorFlowOpLayer")
_NOT_ARGUMENTS = ("name", "trainable", "dtype", "function")
# Keras and TensorFlow have several names for one parameter.
_ALIASES = {
    "x2": "y",
    "b": "y",
    "perm": "axes",
    "newshape": "shape",
    "multiples": "repeats",
    "destination": "target",
    "num_or_size_splits": "pieces",
    "paddings": "pad_width",
    "x_min": "low",
    "x_max": "high",
    "clip_value_min": "low",
    "clip_value_max": "high",
    "interpolation": "method",
    "alpha": "negative_slope",
    "slice_spec": "key",
}


def kind_of(layer: Layer) -> str:
    """What a refusal calls the layer."""
    if layer.kind == "TensorFlowOpLayer":
        return f"tf.raw_ops.{layer.config['node_def']['op']}"
    return f"tf.{layer.config['function']}" if layer.kind in _WRAPPERS else layer.kind


def function_of(layer: Layer) -> Function | None:
    """It takes the tracer, and the arguments of one call."""
    kind = kind_of(layer)
    name = kind.rpartition(".")[2]
    if layer.kind == "TensorFlowOpLayer":
        return partial(_raw_op, layer) if name in KERNELS else None
    name = name.lower().replace("_", "").removeprefix("reduce")
    if not kind.startswith(("ops.", "tf.")) or name not in _FUNCTIONS:
        return None
    function = _FUNCTIONS[name]
    if kind == "ops.Split":
        function = _split_at

    def call(t: Tracer, *arguments: Any, **keywords: Any) -> Any:
        given = {**layer.config, **keywords}
        named = {_ALIASES.get(k, k): v for k, v in given.items() if k not in _NOT_ARGUMENTS}
        return function(t, *arguments, **named)

    return _cast(layer) if name == "cast" else call


def _value(x: Any) -> Value:
    return x if isinstance(x, View) else np.asarray(x)


def _axes(axis: Any) -> list[int] | None:
    return None if axis is None else integers(axis, "axis")


def _unary(op: ops.Unary) -> Function:
    return lambda t, x: t.apply(op, x)


def _binary(function: arithmetic.Binary) -> Function:
    return lambda t, x, y: function(t, _value(x), _value(y))


def _reduction(kind: type[ops.Reduction]) -> Function:
    def reduce(
        t: Tracer, x: Value, axis: Any = None, keepdims: bool = False, initial: None = None
    ) -> Value:
        require(initial is None, "pvc lacks its initial value")
        return arithmetic.reduction(t, kind, _value(x), _axes(axis), keepdims)

    return reduce


def _cast(layer: Layer) -> Function:
    def cast(t: Tracer, x: Value, dtype: str = layer.config["dtype"], name: str = "") -> Value:
        require("float" in dtype or not isinstance(x, View), f"pvc cannot cast a tensor to {dtype}")
        return x if isinstance(x, View) else np.asarray(x).astype(dtype)

    return cast


def _get_item(t: Tracer, x: Value, key: Any, var: None = None) -> Value:
    def part(item: Any) -> Any:
        if isinstance(item, dict):
            return slice(item["start"], item["stop"], item["step"])
        return item.item() if isinstance(item, np.ndarray) else item

    return arrange.index(t, x, [part(item) for item in (key if isinstance(key, list) else [key])])


def _split(t: Tracer, x: Value, pieces: Any, axis: int = 0, num: None = None) -> list[Value]:
    return arrange.split(t, x, pieces, axis)


def _split_at(t: Tracer, x: Value, indices_or_sections: Any, axis: int = 0) -> list[Value]:
    if isinstance(pieces := indices_or_sections, list):
        pieces = np.diff([0, *pieces, x.shape[axis]]).tolist()
    return arrange.split(t, x, pieces, axis)


def _pad(
    t: Tracer, x: Value, pad_width: Any, mode: str = "constant", constant_values: Any = None
) -> Value:
    widths = np.broadcast_to(pad_width, (x.ndim, 2)).tolist()
    return arrange.pad(t, x, widths, mode.lower(), float(constant_values or 0))


def _resize(t: Tracer, x: Value, size: Any, method: str = "bilinear", **options: Any) -> Value:
    usual = {"data_format": "channels_last", "fill_mode": "constant"}
    unusual = [key for key, value in options.items() if value and value != usual.get(key)]
    require(not unusual, f"pvc lacks its {', '.join(unusual)}")
    return resize(t, x, integers(size, "size"), method)


def _concatenate(t: Tracer, xs: Sequence[Any], axis: int = 0) -> Value:
    return arrange.concatenate(t, [_value(x) for x in xs], axis)


def _swap_axes(t: Tracer, x: Value, axis1: int, axis2: int) -> Value:
    order = list(range(x.ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return t.transpose(x, order)


def _bias_add(t: Tracer, x: Value, bias: Any, data_format: str | None = None) -> Value:
    axis = 1 if data_format == "NCHW" else -1
    return arithmetic.scale_and_shift(t, x, [axis], None, _value(bias))


def _depth_to_space(t: Tracer, x: Value, block_size: int, data_format: str = "NHWC") -> Value:
    require(data_format in ("NHWC", "channels_last"), "pvc has it for channels last only")
    return arrange.depth_to_space(t, x, block_size)


_FUNCTIONS: dict[str, Function] = {
    **{name.replace("_", ""): _unary(op) for name, op in activations.UNARY.items()},
    **dict.fromkeys(("abs", "absolute"), _unary(ops.Abs())),
    **dict.fromkeys(("divide", "truediv", "truedivide"), _binary(arithmetic.divide)),
    **dict.fromkeys(("pow", "power"), _binary(arithmetic.power)),
    **dict.fromkeys(("max", "amax"), _reduction(ops.ReduceMax)),
    **dict.fromkeys(("min", "amin"), _reduction(ops.ReduceMin)),
    **dict.fromkeys(("concat", "concatenate"), _concatenate),
    **dict.fromkeys(("identity", "stopgradient", "copy", "cast"), lambda t, x: x),
    **dict.fromkeys(
        ("clip", "clipbyvalue"),
        lambda t, x, low, high: arithmetic.clip(
            t, x, scalar(_value(low), "bound"), scalar(_value(high), "bound")
        ),
    ),
    "add": _binary(arithmetic.add),
    "subtract": _binary(arithmetic.subtract),
    "multiply": _binary(arithmetic.multiply),
    "maximum": _binary(arithmetic.maximum),
    "minimum": _binary(arithmetic.minimum),
    "matmul": _binary(layers.matmul),
    "floordiv": lambda t, x, y: arithmetic.fold(t, np.floor_divide, _value(x), _value(y)),
    "negative": arithmetic.negative,
    "exp": _unary(ops.Exp()),
    "log": _unary(ops.Log()),
    "erf": _unary(ops.Erf()),
    "sqrt": _unary(ops.Power(0.5)),
    "rsqrt": _unary(ops.Power(-0.5)),
    "square": _unary(ops.Power(2.0)),
    "reciprocal": _unary(ops.Power(-1.0)),
    "relu": activations.relu,
    "leakyrelu": lambda t, x, negative_slope=0.2: activations.relu(t, x, negative_slope),
    "elu": lambda t, x, negative_slope=1.0: arithmetic.elu(t, x, negative_slope),
    "gelu": lambda t, x, approximate=False: t.apply(ops.Gelu(approximate), x),
    "softsign": arithmetic.softsign,
    "softmax": lambda t, x, axis=None: arithmetic.softmax(t, x, -1 if axis is None else axis),
    "logsoftmax": arithmetic.log_softmax,
    "l2normalize": lambda t, x, axis=None: arithmetic.l2_normalize(t, x, _axes(axis)),
    "mean": _reduction(ops.Mean),
    "sum": _reduction(ops.Sum),
    "biasadd": _bias_add,
    "shape": lambda t, x, out_type=None: arrange.shape_of(x),
    "reshape": lambda t, x, shape: t.reshape(x, integers(shape, "shape")),
    "transpose": lambda t, x, axes=None, conjugate=False: t.transpose(x, axes),
    "swapaxes": _swap_axes,
    "moveaxis": arrange.move_axis,
    "squeeze": lambda t, x, axis=None: arrange.squeeze(t, x, _axes(axis)),
    "expanddims": lambda t, x, axis: arrange.expand_dims(t, x, integers(axis, "axis")),
    "getitem": _get_item,
    "split": _split,
    "stack": lambda t, xs, axis=0: arrange.stack(t, [_value(x) for x in xs], axis),
    "unstack": lambda t, x, num=None, axis=0: arrange.unstack(t, x, axis),
    "tile": lambda t, x, repeats: arrange.tile(t, x, integers(repeats, "repeats")),
    "repeat": arrange.repeat,
    "pad": _pad,
    "resize": _resize,
    "depthtospace": _depth_to_space,
}


def _raw_op(layer: Layer, t: Tracer, tensors: Value | list[Value]) -> Any:
    """TensorFlow 2.0 to 2.3 stored such a call as a graph node, with its constants apart."""
    inputs = list(tensors) if isinstance(tensors, list) else [tensors]
    for place, value in sorted((int(k), v) for k, v in layer.config["constants"].items()):
        inputs.insert(place, np.asarray(value))
    node = layer.config["node_def"]
    attributes = {name: _attribute(value) for name, value in node.get("attr", {}).items()}
    return KERNELS[node["op"]](t, Call(inputs, attributes))


def _attribute(table: dict[str, Any]) -> Any:
    match table:
        case {"i": number}:
            return int(number)
        case {"s": text}:
            return base64.b64decode(text).decode()
        case {"list": items}:
            return [int(number) for number in items.get("i", [])]
    return next(iter(table.values()))
