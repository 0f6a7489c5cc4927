"""Converters for the operators that compute."""

import json
import struct
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from pvc.errors import Refusal
from pvc.formats.fake_quant import Grid
from pvc.formats.limits import check_shape
from pvc.formats.tflite.call import Call, Converter, NotExact
from pvc.formats.tflite.records import OWN_OPERATOR, RELATIONS, SAME, VALID
from pvc.formats.trace.tracer import broadcast_shape
from pvc.ir import Shape, Tensor, compose, ops
from pvc.ir.ops.base import require, require_image
from pvc.ir.ops.pairwise import Relation
from pvc.ir.quantization import dequantize, is_integer

_OPTIONS = struct.Struct("<3i")


def _stride(call: Call) -> ops.Pair:
    return call.option("StrideH"), call.option("StrideW")


def _padding(call: Call, size: Shape, window: Shape, dilation: ops.Pair = (1, 1)) -> ops.Padding:
    require(call.option("Padding") in (SAME, VALID), "its padding is neither SAME nor VALID")
    if call.option("Padding") == VALID:
        return ops.NO_PADDING
    require(len(size) == len(window) == 2, "its input and its weights must have four axes")
    return ops.same_padding(size, window, _stride(call), dilation)


def _weighted(call: Call, op: ops.Weighted, source: Tensor, bias: Tensor | None) -> Tensor:
    biases = [call.builder.reshape(bias, (bias.size,))] if bias else []
    return call.emit(op, source, call[1], *biases)


def _convolution(kind: type[ops.Convolution], call: Call) -> Tensor:
    dilation = call.option("DilationHFactor"), call.option("DilationWFactor")
    padding = _padding(call, call[0].shape[1:3], call[1].shape[1:3], dilation)
    op = kind(stride=_stride(call), dilation=dilation, padding=padding, activation=call.activation)
    result = _weighted(call, op, call[0], call.optional(2))
    stated = call.options.get("DepthMultiplier")  # which TFLite Micro goes by, and LiteRT does not
    if stated and is_integer(result) and stated * call[0].shape[3] != result.shape[3]:
        raise NotExact(f"the depth multiplier of {call.name!r} is not that of its weights")
    return result


def _transpose_conv(call: Call) -> Tensor:
    source, window, stride = call[2], call[1].shape[1:3], _stride(call)
    require_image(source)
    require_image(call[1])
    size = tuple(call.integers(0, 4)[1:3])
    top, _, left, _ = _padding(call, size, window)
    down, across = ((source.shape[n + 1] - 1) * stride[n] + window[n] - size[n] for n in (0, 1))
    padding = (top, down - top, left, across - left)
    op = ops.TransposeConv(stride=stride, padding=padding, activation=call.activation)
    return _weighted(call, op, source, call.optional(3))


def _fully_connected(call: Call) -> Tensor:
    require(not call.options.get("WeightsFormat"), "its weights are shuffled for another runtime")
    require(len(call[1].shape) == 2 and call[1].size, "its weights are no matrix")
    source, width = call[0], call[1].shape[-1]
    if not (call.options.get("KeepNumDims") and source.shape[-1:] == (width,)):
        source = call.builder.reshape(source, (source.size // width, width), f"{call.name}/flat")
    if call[1].data is None:  # how converters write the product of two computed matrices
        return _dense_product(call, source)
    op = ops.FullyConnected(activation=call.activation)
    return _weighted(call, op, source, call.optional(2))


def _dense_product(call: Call, source: Tensor) -> Tensor:
    b, scale, bias = call.builder, call.declared[0].quantization, call.optional(2)
    rows = b.reshape(source, (source.size // source.shape[-1], source.shape[-1]), call.name)
    if bias and (bias.data is None or bias.data.any()):
        call.require_real()
        product = compose.multiply_rows(b, rows, call[1], f"{call.name}/product")
        return call.emit(ops.Add(activation=call.activation), product, bias)
    product = compose.multiply_rows(b, rows, call[1], call.name, scale)
    if call.activation is ops.Activation.NONE:
        return product
    return call.emit(ops.Clip(*call.activation.value), product)


def _batch_matmul(call: Call) -> Tensor:
    b, source, other = call.builder, call[0], call[1]
    require(min(len(source.shape), len(other.shape)) >= 2, "its inputs are no matrices")
    if call.options.get("AdjX"):
        source = compose.swap_last(b, source, f"{call.name}/transpose")
    is_offset = other.quantization and any(other.quantization.zero_points)
    if other.data is None or other.size > other.shape[-1] * other.shape[-2] or is_offset:
        if not call.options.get("AdjY"):
            other = compose.swap_last(b, other, f"{call.name}/transpose")
        return compose.multiply_rows(b, source, other, call.name, call.declared[0].quantization)
    matrix = other.data.reshape(other.shape[-2:])
    matrix = matrix if call.options.get("AdjY") else matrix.T
    quantization = other.quantization and replace(other.quantization, axis=0)
    return call.emit(ops.FullyConnected(), source, b.constant(matrix, other.name, quantization))


def _l2_pool(call: Call) -> Tensor:
    call.require_real()
    squares = replace(call, inputs=(call.step(ops.Power(2.0), call[0]),))
    require(call.activation in (ops.Activation.NONE, ops.Activation.RELU), "it has an upper limit")
    return call.emit(ops.Power(0.5), _pool(ops.AveragePool2D, squares))


def _response_norm(call: Call) -> Tensor:
    call.require_real()
    require_image(call[0])
    b, size, radius = call.builder, call[0].shape[-1], call.option("Radius")
    weights = b.constant(compose.channel_window(size, radius, radius) * call.option("Alpha"))
    bias = b.constant(np.full(size, call.option("Bias")))
    sums = call.step(ops.FullyConnected(), call.step(ops.Power(2.0), call[0]), weights, bias)
    return call.emit(ops.Mul(), call[0], call.step(ops.Power(-call.option("Beta")), sums))


def _pool(kind: type[ops.Pool], call: Call) -> Tensor:
    window = call.option("FilterHeight"), call.option("FilterWidth")
    padding = _padding(call, call[0].shape[1:3], window)
    op = kind(window=window, stride=_stride(call), padding=padding, activation=call.activation)
    return call.emit(op, call[0])


def _reduction(kind: type[ops.Reduction], call: Call) -> Tensor:
    axes = sorted({compose.axis_of(axis, len(call[0].shape)) for axis in call.integers(1)})
    if not axes:
        return call[0]
    return call.emit(kind(tuple(axes), bool(call.options.get("KeepDims"))), call[0])


def _resize(kind: type[ops.Resize], call: Call) -> Tensor:
    height, width = call.integers(1, 2)
    corners, centres = (bool(call.options.get(n)) for n in ("AlignCorners", "HalfPixelCenters"))
    return call.emit(kind((height, width), corners, centres), call[0])


def _arithmetic(kind: type[ops.Arithmetic], call: Call) -> Tensor:
    return call.emit(kind(activation=call.activation), call[0], call[1])


def _binary(op: ops.Binary, call: Call) -> Tensor:
    return call.emit(op, call[0], call[1])


def _unary(op: ops.Operator, call: Call) -> Tensor:
    return call.emit(op, call[0])


def _divide(call: Call) -> Tensor:
    if is_integer(call[0]):
        return call.emit(ops.Divide(activation=call.activation), call[0], call[1])
    if call[0].dtype.kind == "i":
        a, b = call.constant(0), call.constant(1)
        check_shape(broadcast_shape(a.shape, b.shape))
        return call.builder.constant(np.fix(a / b).astype(int))
    inverse = call.step(ops.Power(-1.0), call[1])
    return call.emit(ops.Mul(activation=call.activation), call[0], inverse)


def _squared_difference(call: Call) -> Tensor:
    if call.keeps_form:
        return call.emit(ops.SquaredDifference(), call[0], call[1])
    return call.emit(ops.Power(2.0), call.step(ops.Sub(), call[0], call[1]))


def _add_n(call: Call) -> Tensor:
    """In int8, TFLite Micro adds as it does in a running sum, and in the first input's scale."""
    if not is_integer(call[0]):
        return reduce(partial(call.step, ops.Add()), call.operands)
    b, column, count = call.builder, ops.Reshape((call[0].size, 1)), len(call.inputs)
    parts = [
        b.add(column, x, name=x.name, quantization=call[0].quantization) for x in call.operands
    ]
    sums = call.emit(ops.CumSum(), compose.join(b, parts, 1, f"{call.name}/join"))
    return compose.take(b, sums, 1, range(count - 1, count), call.name)


def _running_sum(call: Call) -> Tensor:
    b, x, name = call.builder, call[0], call.name
    axis = compose.axis_of(call.integers(1, 1)[0], len(x.shape))
    order = [*(other for other in range(len(x.shape)) if other != axis), axis]
    taken = range(x.shape[axis])[:: -1 if call.options.get("Reverse") else 1]
    x = compose.take(b, compose.transpose(b, x, order, name), -1, taken, name)
    sums = call.emit(ops.CumSum(bool(call.options.get("Exclusive"))), x)
    return compose.transpose(
        b, compose.take(b, sums, -1, taken, name), np.argsort(order).tolist(), name
    )


def _compare(relation: Relation, call: Call) -> Tensor:
    if call[0].dtype.kind == "i" and not is_integer(call[0]):  # of shapes
        return call.mask(ops.Compare(relation).function(call.constant(0), call.constant(1)))
    return call.emit(ops.Compare(relation), call[0], call[1])


def _select(call: Call) -> Tensor:
    """In int8 it takes bytes, whatever their scales."""
    mask, b, scale = call[0], call.builder, call.declared[0].quantization
    if call.record.code == "SELECT" and len(mask.shape) == 1:  # it picks along the first axis
        mask = b.reshape(mask, (mask.size, *[1] * (len(call[1].shape) - 1)), call.name)
    if all(tensor.data is not None for tensor in call.operands):
        check_shape(broadcast_shape(*(tensor.shape for tensor in (mask, call[1], call[2]))))
        chosen = np.where(call.constant(0).reshape(mask.shape), call.constant(1), call.constant(2))
        return b.constant(chosen, call.name, scale)
    if not is_integer(call[1]):
        masks = mask, call.step(ops.Curve((0.0, 1.0), (1.0, 0.0)), mask)
        return call.emit(ops.Add(), *map(partial(call.step, ops.Mul()), masks, call.operands[1:]))
    assert scale
    ends = tuple(dequantize(np.array([-128, 127]), scale).tolist())
    kept = []
    for x, limits in zip(call.operands[1:], (ends, ends[::-1]), strict=True):
        limit = b.add(ops.Curve((0.0, 1.0), limits), mask, name=call.name, quantization=scale)
        relabelled = b.add(ops.Reshape(x.shape), x, name=call.name, quantization=scale)
        kept.append(call.step(ops.Minimum(), relabelled, limit))
    return call.emit(ops.Maximum(), *kept)


def _negate(call: Call) -> Tensor:
    call.require_real()
    return call.emit(ops.Mul(), call[0], call.builder.constant(np.array(-1, call[0].dtype)))


def _power(call: Call) -> Tensor:
    exponents = np.unique(call.constant(1))
    call.require_real()
    require(len(exponents) == 1, "its exponent must be one number")
    return call.emit(ops.Power(float(exponents[0])), call[0])


def _reciprocal_root(call: Call) -> Tensor:
    return call.emit(ops.Rsqrt() if call.keeps_form else ops.Power(-0.5), call[0])


def _log_softmax(call: Call) -> Tensor:
    if call.keeps_form:
        return call.emit(ops.LogSoftmax(), call[0])
    return compose.log_softmax(call.builder, call[0], name=call.name)


def _l2_normalize(call: Call) -> Tensor:
    require(call.activation is ops.Activation.NONE, "it has a fused activation")
    if call.keeps_form:
        return call.emit(ops.L2Normalize(), call[0])
    return compose.l2_normalize(call.builder, call[0], name=call.name)


def _convert(call: Call) -> Tensor:
    """QUANTIZE and DEQUANTIZE, where they neither enter nor leave the integers."""
    source, declared = call[0], call.declared[0]
    if source.data is not None and not (declared.quantization and is_integer(source)):
        return replace(source, name=call.name)
    if not (is_integer(source) or declared.quantization):
        return source
    return call.emit(ops.Requantize(), source)


def _fake_quantize(call: Call) -> Tensor:
    call.require_real()
    narrow = bool(call.options.get("NarrowRange"))
    grid = Grid.of(call.option("Min"), call.option("Max"), call.option("NumBits"), narrow)
    if (data := call[0].data) is not None:
        return call.builder.constant(grid.rounded(data), call.name, grid.of_weights(data.ndim))
    return grid.apply(call.builder, call[0], call.name)


def _media_pipe_transpose_conv(call: Call) -> Tensor:
    """Its options are three integers: the padding (1 is SAME, 2 is VALID), and two strides."""
    raw, source, window = call.record.custom or b"", call[0], call[1].shape[1:3]
    require(len(raw) >= _OPTIONS.size and not any(raw[_OPTIONS.size :]), "pvc lacks its options")
    mode, across, down = _OPTIONS.unpack_from(raw)
    require(mode in (1, 2) and len(window) == 2, "its options are damaged")
    require_image(source)
    stride, padding = (down, across), ops.NO_PADDING
    if mode == 1:
        require(min(stride) > 0, f"the stride {list(stride)} must be positive")
        spare = [max(0, window[n] - (source.shape[n + 1] - 1) % stride[n] - 1) for n in (0, 1)]
        padding = (spare[0] // 2, spare[0] - spare[0] // 2, spare[1] // 2, spare[1] - spare[1] // 2)
    op = ops.TransposeConv(stride=stride, padding=padding)
    return _weighted(call, op, source, call.optional(2))


def _own_function(kind: type[ops.Tabulated], call: Call) -> Tensor:
    try:
        fields = json.loads(call.record.custom or b"").items()
        op = kind(**{k: tuple(map(float, v)) if kind is ops.Curve else float(v) for k, v in fields})
        op.function(np.zeros(1))
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise Refusal("its options are damaged") from None
    return call.emit(op, call[0])


# Those whose output, at each place, depends only on their inputs at that place.
ELEMENTWISE: dict[str, Converter] = {
    "ABS": partial(_unary, ops.Abs()),
    "ADD": partial(_arithmetic, ops.Add),
    "ADD_N": _add_n,
    "DIV": _divide,
    "ELU": partial(_unary, ops.Elu()),
    "EXP": partial(_unary, ops.Exp()),
    "GELU": lambda call: _unary(ops.Gelu(bool(call.options.get("Approximate"))), call),
    "HARD_SWISH": partial(_unary, ops.HardSwish()),
    "LEAKY_RELU": lambda call: _unary(ops.LeakyRelu(call.options.get("Alpha", 0.0)), call),
    "LOG": partial(_unary, ops.Log()),
    "LOGISTIC": partial(_unary, ops.Logistic()),
    "MAXIMUM": partial(_binary, ops.Maximum()),
    "MINIMUM": partial(_binary, ops.Minimum()),
    "MUL": partial(_arithmetic, ops.Mul),
    "NEG": _negate,
    "POW": _power,
    "PRELU": partial(_binary, ops.PRelu()),
    "RELU": partial(_unary, ops.Relu()),
    "RELU6": partial(_unary, ops.Relu6()),
    "RELU_0_TO_1": partial(_unary, ops.Clip(0.0, 1.0)),
    "RELU_N1_TO_1": partial(_unary, ops.Clip(-1.0, 1.0)),
    "RSQRT": _reciprocal_root,
    "SQRT": partial(_unary, ops.Power(0.5)),
    "SQUARE": partial(_unary, ops.Power(2.0)),
    "SQUARED_DIFFERENCE": _squared_difference,
    "SUB": partial(_arithmetic, ops.Sub),
    "TANH": partial(_unary, ops.Tanh()),
}

CONVERTERS: dict[str, Converter] = ELEMENTWISE | {
    "AVERAGE_POOL_2D": partial(_pool, ops.AveragePool2D),
    "BATCH_MATMUL": _batch_matmul,
    "CONV_2D": partial(_convolution, ops.Conv2D),
    **{code: partial(_compare, relation) for code, relation in RELATIONS.items()},
    "CUMSUM": _running_sum,
    "L2_POOL_2D": _l2_pool,
    "LOCAL_RESPONSE_NORMALIZATION": _response_norm,
    "LOGICAL_AND": partial(_binary, ops.Minimum()),
    "LOGICAL_NOT": partial(_unary, ops.Curve((0.0, 1.0), (1.0, 0.0))),
    "LOGICAL_OR": partial(_binary, ops.Maximum()),
    "SELECT": _select,
    "SELECT_V2": _select,
    "DEPTHWISE_CONV_2D": partial(_convolution, ops.DepthwiseConv2D),
    "DEQUANTIZE": _convert,
    "FAKE_QUANT": _fake_quantize,
    "FULLY_CONNECTED": _fully_connected,
    "L2_NORMALIZATION": _l2_normalize,
    "LOG_SOFTMAX": _log_softmax,
    "MAX_POOL_2D": partial(_pool, ops.MaxPool2D),
    "MEAN": partial(_reduction, ops.Mean),
    "QUANTIZE": _convert,
    "REDUCE_MAX": partial(_reduction, ops.ReduceMax),
    "REDUCE_MIN": partial(_reduction, ops.ReduceMin),
    "RESIZE_BILINEAR": partial(_resize, ops.ResizeBilinear),
    "RESIZE_NEAREST_NEIGHBOR": partial(_resize, ops.ResizeNearest),
    "SOFTMAX": lambda call: _unary(ops.Softmax(call.option("Beta")), call),
    "SUM": partial(_reduction, ops.Sum),
    "TRANSPOSE_CONV": _transpose_conv,
}

CUSTOM_CONVERTERS: dict[str, Converter] = {
    OWN_OPERATOR + kind.__name__: partial(_own_function, kind)
    for kind in ops.Tabulated.__subclasses__()
} | {"Convolution2DTransposeBias": _media_pipe_transpose_conv}
