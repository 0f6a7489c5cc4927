"""ONNX's quantised operators, as float ones between tensors that keep the file's scales."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from pvc.formats.onnx import numeric, shaping, spatial
from pvc.formats.onnx.call import Call, Converter, attributes, dtype_of
from pvc.formats.trace import arithmetic
from pvc.formats.trace.arithmetic import fold, number
from pvc.formats.trace.constants import with_scales
from pvc.formats.trace.strided_view import StridedView
from pvc.formats.trace.tracer import Tracer, Value, known, scalar
from pvc.ir import ops
from pvc.ir.compose import axis_of
from pvc.ir.graph import Array
from pvc.ir.ops.base import require
from pvc.ir.quantization import quantization_of


@dataclass(frozen=True)
class QuantizedValue:
    """A computed tensor of integers, held as the real values that they stand for."""

    real: Value
    scale: float
    zero_point: int
    dtype: np.dtype[Any]

    def as_numbers(self, t: Tracer) -> Value:
        steps = arithmetic.multiply(t, self.real, number(1 / self.scale))
        return arithmetic.add(t, steps, number(self.zero_point))


Stored = Value | QuantizedValue


def rounded(
    t: Tracer, x: Value, scale: float, zero_point: int, dtype: np.dtype[Any]
) -> QuantizedValue:
    require(0 < scale < np.inf, f"its scale is {scale}")
    limits = np.iinfo(dtype)
    if dtype.itemsize > 1:  # finer than int8, so the quantiser chooses anew
        bounds = ((limit - zero_point) * scale for limit in (limits.min, limits.max))
        return QuantizedValue(arithmetic.clip(t, x, *bounds), scale, zero_point, dtype)
    steps = quantization_of(scale, zero_point - 128 - limits.min)
    real = t.map(x, lambda v: t.builder.add(ops.Requantize(), v, name=t.name, quantization=steps))
    return QuantizedValue(real, scale, zero_point, dtype)


def _along(values: Array, x: Value, axis: int, block: int = 0) -> Array:
    if values.size == 1:
        return values.reshape(())
    axis = axis_of(axis, x.ndim)
    if block:
        require(
            values.ndim == x.ndim and values.shape[axis] * block >= x.shape[axis],
            "its blocks do not fit its input",
        )
        return values.take(np.arange(x.shape[axis]) // block, axis)
    require(
        values.size == x.shape[axis], f"it has {values.size} scales for {x.shape[axis]} channels"
    )
    return values.reshape(-1, *[1] * (x.ndim - 1 - axis))


def _quantize(t: Tracer, call: Call) -> Stored:
    x, scale = call[0], known(call[1], "scale")
    require(not isinstance(x, QuantizedValue), "its input is quantised already")
    dtype = dtype_of(call.get("output_dtype") or onnx.TensorProto.UINT8)
    point = np.zeros((), dtype) if call.optional(2) is None else known(call[2], "zero point")
    require(point.dtype.kind in "iu", "pvc takes integers of 8 or 16 bits only")
    if isinstance(x, StridedView):
        return rounded(t, x, scalar(scale, "scale"), int(scalar(point, "zero point")), point.dtype)
    limits = np.iinfo(point.dtype)
    spread = (_along(v, x, call.get("axis", 1), call.get("block_size", 0)) for v in (scale, point))
    steps = fold(t, lambda v, s, z: np.rint(v / s) + z, x, *spread)
    return np.clip(steps, limits.min, limits.max).astype(point.dtype)


def dequantized(
    t: Tracer, x: Stored, scale: Value, point: Value | None, axis: int = 1, block: int = 0
) -> Value:
    scales = known(scale, "scale")
    points = np.zeros((), np.int8) if point is None else known(point, "zero point")
    if isinstance(x, QuantizedValue):
        if (scales == x.scale).all() and (points == x.zero_point).all():
            return x.real
        x = x.as_numbers(t)
    spread = [_along(values, x, axis, block) for values in (scales, points)]
    if isinstance(x, StridedView):
        return arithmetic.multiply(t, arithmetic.subtract(t, x, spread[1]), spread[0])
    real = fold(t, lambda v, s, z: (v.astype(np.float32) - z.astype(np.float32)) * s, x, *spread)
    if x.dtype not in (np.int8, np.uint8) or block or not (scales > 0).all():
        return real
    int8_points = points.astype(np.int64) - 128 - np.iinfo(x.dtype).min
    pairs = np.broadcast_arrays(scales.ravel(), int8_points.ravel())
    axis = axis_of(axis, x.ndim) if pairs[0].size > 1 else 0
    return with_scales(real, quantization_of(pairs[0], pairs[1], axis))


def _dequantize(t: Tracer, call: Call) -> Value:
    layout = call.get("axis", 1), call.get("block_size", 0)
    return dequantized(t, call[0], call[1], call.optional(2), *layout)


def _operand(t: Tracer, call: Call, first: int, axis: int = 1) -> Value:
    """QLinear operators take each operand as three inputs: integers, scale and zero point."""
    return dequantized(t, call[first], call[first + 1], call.optional(first + 2), axis)


def _result(t: Tracer, call: Call, real: Value, first: int) -> Stored:
    return _quantize(
        t, Call([real, call[first], call.optional(first + 1)], attributes({}), call.opset)
    )


def _bias(t: Tracer, call: Call, index: int) -> Value | None:
    if call.optional(index) is None:
        return None
    scales = arithmetic.multiply(t, known(call[1], "scale"), known(call[4], "scale"))
    return arithmetic.multiply(t, fold(t, np.float32, call[index]), scales)


def _qlinear(converter: Converter, axes: Sequence[int] = (1,)) -> Converter:
    def quantized(t: Tracer, call: Call) -> Stored:
        inputs = [_operand(t, call, 3 * index, axis) for index, axis in enumerate(axes)]
        return _result(t, call, converter(t, replace(call, inputs=inputs)), 3 * len(axes))

    return quantized


def _convolution(t: Tracer, call: Call) -> Stored:
    inputs = [_operand(t, call, 0), _operand(t, call, 3, 0), _bias(t, call, 8)]
    return _result(t, call, spatial.CONVERTERS["Conv"](t, replace(call, inputs=inputs)), 6)


def _gemm(t: Tracer, call: Call) -> Stored:
    weights = _operand(t, call, 3, 0 if call.get("transB") else 1)
    inputs = [_operand(t, call, 0), weights, _bias(t, call, 6)]
    scaled = attributes({**call.attributes.values, "beta": call.get("alpha", 1.0)})
    real = numeric.CONVERTERS["Gemm"](t, replace(call, inputs=inputs, attributes=scaled))
    return real if call.optional(7) is None else _result(t, call, real, 7)


def _concat(t: Tracer, call: Call) -> Stored:
    parts = [_operand(t, call, first) for first in range(2, len(call.inputs), 3)]
    return _result(t, call, shaping.CONVERTERS["Concat"](t, replace(call, inputs=parts)), 0)


def _integer(converter: Converter, axis: int) -> Converter:
    """Dynamic quantisation multiplies integers, and scales the sums afterwards."""

    def product(t: Tracer, call: Call) -> Value:
        inputs = [
            np.asarray(x) if isinstance(x, np.ndarray) else x
            for x in (
                dequantized(t, call[i], number(1), call.optional(i + 2), axis) for i in (0, 1)
            )
        ]
        result: Value = converter(t, replace(call, inputs=inputs))
        return result

    return product


def _unrounded(t: Tracer, call: Call) -> list[Value]:
    """A scale that is found at run time is left out: the tensor stays in float."""
    return [call[0], number(1), np.zeros((), np.uint8)]


CONVERTERS: dict[str, Converter] = {
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    "QLinearConv": _convolution,
    "QLinearMatMul": _qlinear(numeric.CONVERTERS["MatMul"], (-2, -1)),
    "DynamicQuantizeLinear": _unrounded,
    "ConvInteger": _integer(spatial.CONVERTERS["Conv"], 0),
    "MatMulInteger": _integer(numeric.CONVERTERS["MatMul"], -1),
}
CONVERTERS |= {
    f"com.microsoft.{name}": kernel
    for name, kernel in {
        "QuantizeLinear": _quantize,
        "DequantizeLinear": _dequantize,
        "QGemm": _gemm,
        "QLinearConcat": _concat,
        "QLinearAdd": _qlinear(numeric.CONVERTERS["Add"], (1, 1)),
        "QLinearMul": _qlinear(numeric.CONVERTERS["Mul"], (1, 1)),
        "QLinearLeakyRelu": _qlinear(numeric.CONVERTERS["LeakyRelu"]),
        "QLinearSigmoid": _qlinear(numeric.CONVERTERS["Sigmoid"]),
        "QLinearSoftmax": _qlinear(numeric.CONVERTERS["Softmax"]),
        "QLinearAveragePool": _qlinear(spatial.CONVERTERS["AveragePool"]),
        "QLinearGlobalAveragePool": _qlinear(spatial.CONVERTERS["GlobalAveragePool"]),
    }.items()
}
