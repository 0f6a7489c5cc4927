"""Functions that a model calls between its layers: `keras.ops`, and TensorFlow's in Keras 2."""

import inspect
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic import Base64Str

from pvc.formats.indexing import Index
from pvc.formats.keras import activations
from pvc.formats.keras.layer_converters import resize
from pvc.formats.keras.parse import KerasLayer
from pvc.formats.savedmodel.converters import ATTRIBUTE_TYPES, CONVERTERS, Call
from pvc.formats.trace import arithmetic, arrange, nn
from pvc.formats.trace.strided_view import StridedView
from pvc.formats.trace.tracer import (
    Tracer,
    Value,
    as_value,
    broadcast_shape,
    integer,
    integers,
    known,
    require_axes,
    scalar,
)
from pvc.formats.validate import Attributes, Integer, checked
from pvc.ir import ops
from pvc.ir.compose import axis_of
from pvc.ir.ops.base import require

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
# A parameter that is in neither of these holds whole numbers, such as axes or sizes.
_TENSOR_PARAMETERS = ("x", "y", "bias", "low", "high")
_PARAMETER_TYPES: dict[str, Any] = {
    **dict.fromkeys(("keepdims", "approximate", "conjugate"), bool | None),
    **dict.fromkeys(("initial", "max_value", "threshold", "constant_values"), float | None),
    **dict.fromkeys(("negative_slope", "epsilon"), float),
    **dict.fromkeys(("mode", "method"), str),
    **dict.fromkeys(("data_format", "fill_mode"), str | None),
    **dict.fromkeys(("key", "var", "out_type", "fill_value"), Any),
    **dict.fromkeys(("axis1", "axis2", "source", "target", "block_size"), Integer),
    "pad_width": Integer | list[Integer] | list[list[Integer]],
}
# Where a function means what its last name says. `tf.image.transpose` is no `tf.transpose`.
_NAMESPACES = re.compile(r"ops|tf(\.compat\.v1)?(\.(math|nn|linalg|__operators__))?")


def kind_of(layer: KerasLayer) -> str:
    """What a refusal calls the layer."""
    if layer.kind == "TensorFlowOpLayer":
        return f"tf.raw_ops.{layer.config['node_def'].get('op')}"
    return f"tf.{layer.config['function']}" if layer.kind in _WRAPPERS else layer.kind


def function_of(layer: KerasLayer) -> Function | None:
    """It takes the tracer, and the arguments of one call."""
    kind = kind_of(layer)
    namespace, _, name = kind.rpartition(".")
    if layer.kind == "TensorFlowOpLayer":
        return partial(_raw_op, layer, name) if name in CONVERTERS else None
    if kind in ("ops.Cast", "tf.cast"):
        return partial(_cast, layer)
    function = _BY_FULL_NAME.get(kind)
    if not function and _NAMESPACES.fullmatch(namespace):
        function = _FUNCTIONS.get(name.lower().replace("_", "").removeprefix("reduce"))
    return partial(_call, layer, function) if function else None


def _call(
    layer: KerasLayer, function: Function, t: Tracer, arguments: list[Any], keywords: dict[str, Any]
) -> Any:
    _, *parameters = inspect.signature(function).parameters.values()
    names = [parameter.name for parameter in parameters]
    require(len(arguments) <= len(names), f"it has {len(arguments)} arguments")
    given = dict(zip(names, arguments, strict=False))
    for key, value in {**layer.config.values, **keywords}.items():
        if _ALIASES.get(key, key) in names:
            given[_ALIASES.get(key, key)] = value
        elif key not in _NOT_ARGUMENTS:
            require(value is None or value is False, f"pvc lacks its {key}")
    for parameter in parameters:
        name = parameter.name
        require(name in given or parameter.default is not parameter.empty, f"its {name} is missing")
    return function(t, **{name: _argument(name, value) for name, value in given.items()})


def _argument(name: str, value: Any) -> Any:
    if name in _TENSOR_PARAMETERS:
        return as_value(value)
    if name == "xs":
        return [as_value(x) for x in checked(value, list[Any], "input")]
    kind = _PARAMETER_TYPES.get(name, Integer | list[Integer] | None)
    return value if kind is Any else checked(_spelt_out(value, name), kind, name)


def _spelt_out(value: Any, name: str) -> Any:
    """Sizes that were computed from a shape, as plain numbers."""
    if isinstance(value, list):
        return [_spelt_out(item, name) for item in value]
    return known(value, name).tolist() if isinstance(value, StridedView | np.ndarray) else value


def _axes(axis: Any) -> list[int] | None:
    return None if axis is None else integers(axis, "axis")


def _unary(op: ops.Unary) -> Function:
    return lambda t, x: t.apply(op, x)


def _binary(function: arithmetic.Binary) -> Function:
    """With the names that Keras gives the operands."""

    def binary(t: Tracer, x: Value, y: Value) -> Value:
        return function(t, x, y)

    return binary


def _reduction(kind: type[ops.Reduction]) -> Function:
    def reduce(
        t: Tracer, x: Value, axis: Any = None, keepdims: bool = False, initial: None = None
    ) -> Value:
        require(initial is None, "pvc lacks its initial value")
        return arithmetic.reduction(t, kind, x, _axes(axis), bool(keepdims))

    return reduce


def _cast(layer: KerasLayer, t: Tracer, arguments: list[Any], keywords: dict[str, Any]) -> Value:
    x = as_value(next(iter(arguments), None))
    dtype = checked(keywords.get("dtype", layer.config.get("dtype")), str, "dtype")
    return arithmetic.cast(t, x, dtype)


def _get_item(t: Tracer, x: Value, key: Any, var: None = None) -> Value:
    def bound(item: Any) -> int | None:
        return None if item is None else int(checked(_spelt_out(item, "index"), Integer, "index"))

    def part(item: Any) -> Index:
        if isinstance(item, dict):
            return slice(*(bound(item.get(name)) for name in ("start", "stop", "step")))
        return ... if item is ... else bound(item)

    return arrange.index(t, x, [part(item) for item in (key if isinstance(key, list) else [key])])


def _split(t: Tracer, x: Value, pieces: Any, axis: int = 0, num: None = None) -> list[Value]:
    sizes = pieces if isinstance(pieces, int) else integers(pieces, "sizes")
    return arrange.split(t, x, sizes, integer(axis, "axis"))


def _split_at(t: Tracer, x: Value, indices_or_sections: Any, axis: int = 0) -> list[Value]:
    if not isinstance(indices_or_sections, list):
        return _split(t, x, indices_or_sections, axis)
    ends = pairwise([None, *integers(indices_or_sections, "indices"), None])
    return [arrange.cut(t, x, {integer(axis, "axis"): slice(*pair)}) for pair in ends]


def _pad(
    t: Tracer, x: Value, pad_width: Any, mode: str = "constant", constant_values: Any = None
) -> Value:
    given = known(as_value(pad_width, "padding"), "padding")
    widths = np.broadcast_to(given, broadcast_shape(given.shape, (x.ndim, 2))).tolist()
    return arrange.pad(t, x, widths, mode.lower(), float(constant_values or 0))


def _resize(
    t: Tracer,
    x: Value,
    size: Any,
    method: str = "bilinear",
    data_format: str | None = None,
    fill_mode: str | None = None,  # these two matter only with pad_to_aspect_ratio
    fill_value: float = 0.0,
) -> Value:
    require(data_format in (None, "channels_last"), "pvc has it for channels last only")
    return resize(t, x, integers(size, "size"), method)


def _concatenate(t: Tracer, xs: Sequence[Value], axis: int = 0) -> Value:
    return arrange.concatenate(t, xs, integer(axis, "axis"))


def _swap_axes(t: Tracer, x: Value, axis1: int, axis2: int) -> Value:
    first, second = axis_of(axis1, x.ndim), axis_of(axis2, x.ndim)
    order = list(range(x.ndim))
    order[first], order[second] = second, first
    return t.transpose(x, order)


def _transpose_image(t: Tracer, x: Value) -> Value:
    require_axes(x, 3, 4)
    return _swap_axes(t, x, -3, -2)


def _bias_add(t: Tracer, x: Value, bias: Value, data_format: str | None = None) -> Value:
    axis = 1 if (data_format or "").startswith("NC") else -1
    return arithmetic.scale_and_shift(t, x, [axis], None, bias)


def _depth_to_space(t: Tracer, x: Value, block_size: int, data_format: str = "NHWC") -> Value:
    require(data_format in ("NHWC", "channels_last"), "pvc has it for channels last only")
    return arrange.depth_to_space(t, x, block_size)


def _softmax(
    function: Callable[[Tracer, Value, int], Value], unnamed: list[int] | None
) -> Function:
    """`unnamed` is what `axis=None` means: the last axis to TensorFlow, and all to Keras."""
    return lambda t, x, axis=-1: arithmetic.over_axes(t, function, x, _axes(axis) or unnamed)


_BY_FULL_NAME: dict[str, Function] = {
    "ops.Gelu": lambda t, x, approximate=True: t.apply(ops.Gelu(approximate), x),
    "ops.LogSoftmax": _softmax(arithmetic.log_softmax, None),
    "ops.Resize": _resize,
    "ops.Softmax": _softmax(arithmetic.softmax, None),
    "ops.Split": _split_at,
    "tf.image.resize": _resize,
    "tf.image.transpose": _transpose_image,
}
_FUNCTIONS: dict[str, Function] = {
    **{name.replace("_", ""): _unary(op) for name, op in activations.UNARY.items()},
    **dict.fromkeys(("abs", "absolute"), _unary(ops.Abs())),
    **dict.fromkeys(("divide", "truediv", "truedivide"), _binary(arithmetic.divide)),
    **dict.fromkeys(("pow", "power"), _binary(arithmetic.power)),
    **dict.fromkeys(("max", "amax"), _reduction(ops.ReduceMax)),
    **dict.fromkeys(("min", "amin"), _reduction(ops.ReduceMin)),
    **dict.fromkeys(("concat", "concatenate"), _concatenate),
    **dict.fromkeys(("identity", "stopgradient", "copy"), lambda t, x: x),
    **dict.fromkeys(
        ("clip", "clipbyvalue"),
        lambda t, x, low, high: arithmetic.clip(t, x, scalar(low, "bound"), scalar(high, "bound")),
    ),
    "add": _binary(arithmetic.add),
    "subtract": _binary(arithmetic.subtract),
    "multiply": _binary(arithmetic.multiply),
    "maximum": _binary(arithmetic.maximum),
    "minimum": _binary(arithmetic.minimum),
    "matmul": _binary(nn.matmul),
    "floordiv": lambda t, x, y: arithmetic.fold(t, np.floor_divide, x, y),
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
    "softmax": _softmax(arithmetic.softmax, [-1]),
    "logsoftmax": _softmax(arithmetic.log_softmax, [-1]),
    "l2normalize": lambda t, x, axis=None, epsilon=1e-12: arithmetic.l2_normalize(
        t, x, _axes(axis), epsilon
    ),
    "mean": _reduction(ops.Mean),
    "sum": _reduction(ops.Sum),
    "biasadd": _bias_add,
    "shape": lambda t, x, out_type=None: arrange.shape_of(x),
    "reshape": lambda t, x, shape: t.reshape(x, integers(shape, "shape")),
    "transpose": lambda t, x, axes=None, conjugate=False: t.transpose(x, _axes(axes)),
    "swapaxes": _swap_axes,
    "moveaxis": arrange.move_axis,
    "squeeze": lambda t, x, axis=None: arrange.squeeze(t, x, _axes(axis)),
    "expanddims": lambda t, x, axis: arrange.expand_dims(t, x, integers(axis, "axis")),
    "getitem": _get_item,
    "split": _split,
    "stack": lambda t, xs, axis=0: arrange.stack(t, xs, integer(axis, "axis")),
    "unstack": lambda t, x, num=None, axis=0: arrange.unstack(t, x, integer(axis, "axis")),
    "tile": lambda t, x, repeats: arrange.tile(t, x, integers(repeats, "repeats")),
    "repeat": lambda t, x, repeats, axis: arrange.repeat(
        t, x, integer(repeats, "count"), integer(axis, "axis")
    ),
    "pad": _pad,
    "depthtospace": _depth_to_space,
}


def _raw_op(
    layer: KerasLayer, op: str, t: Tracer, arguments: list[Any], keywords: dict[str, Any]
) -> Any:
    """TensorFlow 2.0 to 2.3 stored such a call as a graph node, with its constants apart."""
    inputs = [
        as_value(x) for item in arguments for x in (item if isinstance(item, list) else [item])
    ]
    for place, value in sorted(layer.config["constants"].items()):
        inputs.insert(place, as_value(value, "constant"))
    tables = checked(layer.config["node_def"].get("attr", {}), dict[str, Any], "attributes")
    attributes = {name: _attribute(table) for name, table in tables.items()}
    return CONVERTERS[op](t, Call(inputs, Attributes(attributes, ATTRIBUTE_TYPES)))


def _attribute(table: object) -> Any:
    match table:
        case {"s": text}:
            return checked(text, Base64Str, "attribute")
        case {"list": dict(items)}:
            return items.get("i", [])
        case {"i": value} | {"f": value} | {"b": value} | {"type": value}:
            return value
    return None
