"""ONNX's arithmetic, activations, reductions and normalisations."""

import math
from collections.abc import Callable

import numpy as np

from pvc.formats.onnx.call import Call, Converter
from pvc.formats.onnx.shaping import flatten
from pvc.formats.trace import arithmetic, arrange, nn
from pvc.formats.trace.arithmetic import fold, number
from pvc.formats.trace.strided_view import StridedView
from pvc.formats.trace.tracer import Tracer, Value, integer, known
from pvc.ir import ops
from pvc.ir.compose import axis_of
from pvc.ir.ops.base import require
from pvc.ir.ops.pairwise import Relation


def _unary(op: ops.Unary) -> Converter:
    return lambda t, call: t.apply(op, call[0])


def _over_all(function: arithmetic.Binary) -> Converter:
    return lambda t, call: arithmetic.combine(t, function, call.values())


def _divide(t: Tracer, call: Call) -> Value:
    a, b = call.values(2)
    if isinstance(a, StridedView) or a.dtype.kind == "f":
        return arithmetic.divide(t, a, b)
    return fold(t, lambda x, y: (x - np.fmod(x, y)) // y, a, b)  # towards zero


def _absolute(t: Tracer, call: Call) -> Value:
    return (
        t.apply(ops.Abs(), call[0])
        if isinstance(call[0], StridedView)
        else fold(t, np.abs, call[0])
    )


def _clip(t: Tracer, call: Call) -> Value:
    bounds = call.number("min", 1, -math.inf), call.number("max", 2, math.inf)
    return arithmetic.clip(t, call[0], *bounds)


def _selu(t: Tracer, call: Call) -> Value:
    usual = ops.ScaledElu()
    op = ops.ScaledElu(call.get("alpha", usual.alpha), call.get("gamma", usual.scale))
    return t.apply(op, call[0])


def _celu(t: Tracer, call: Call) -> Value:
    alpha = number(call.get("alpha", 1.0))
    return arithmetic.multiply(t, arithmetic.elu(t, arithmetic.divide(t, call[0], alpha)), alpha)


def _swish(t: Tracer, call: Call) -> Value:
    gate = t.apply(ops.Logistic(), arithmetic.multiply(t, call[0], number(call.get("alpha", 1))))
    return arithmetic.multiply(t, call[0], gate)


def _softmax(function: Callable[[Tracer, Value, int], Value]) -> Converter:
    def convert(t: Tracer, call: Call) -> Value:
        x = call[0]
        if call.get("opset", call.opset) >= 13:
            return function(t, x, call.get("axis", -1))
        # Until then, all the axes from this one on counted as one.
        axis = axis_of(call.get("axis", 1), x.ndim)
        if math.prod(x.shape[axis + 1 :]) == 1:
            return function(t, x, axis)
        return t.reshape(function(t, flatten(t, x, axis), 1), x.shape)

    return convert


def _reduction(
    kind: type[ops.Reduction], before: ops.Unary | None = None, after: ops.Unary | None = None
) -> Converter:
    def convert(t: Tracer, call: Call) -> Value:
        x, axes = t.apply(before, call[0]) if before else call[0], call.integers("axes", 1)
        if axes or not call.get("noop_with_empty_axes"):
            x = arithmetic.reduction(t, kind, x, axes or None, bool(call.get("keepdims", 1)))
        return t.apply(after, x) if after else x

    return convert


def _gemm(t: Tracer, call: Call) -> Value:
    require(call[0].ndim == call[1].ndim == 2, "its inputs are no matrices")
    a = arrange.move_axis(t, call[0], -1, -2) if call.get("transA") else call[0]
    b = t.transpose(call[1]) if call.get("transB") else call[1]
    alpha, shift = call.get("alpha", 1.0), call.optional(2)
    if shift is not None:
        shift = arithmetic.multiply(t, shift, number(call.get("beta", 1.0)))
    is_bias = isinstance(shift, np.ndarray) and shift.shape in (b.shape[1:], (1, *b.shape[1:]))
    if is_bias and alpha == 1 and not isinstance(b, StridedView):
        return nn.dense(t, a, t.transpose(b), shift)
    product = arithmetic.multiply(t, nn.matmul(t, a, b), number(alpha))
    return product if shift is None else arithmetic.add(t, product, shift)


def _batch_norm(t: Tracer, call: Call) -> Value:
    require(
        not call.get("training_mode") and call.outputs == 1,
        "it was exported in training. Call model.eval() first",
    )
    axes = [1] if call.get("spatial", 1) else range(1, call[0].ndim)
    return arithmetic.batch_norm(
        t, call[0], axes if call[1].ndim > 1 else [1], call.inputs[1:], call.get("epsilon", 1e-5)
    )


def _instance_norm(t: Tracer, call: Call) -> Value:
    x = arithmetic.standardize(t, call[0], range(2, call[0].ndim), call.get("epsilon", 1e-5))
    return arithmetic.scale_and_shift(t, x, [1], call[1], call[2])


def _layer_norm(t: Tracer, call: Call) -> Value:
    axes = range(axis_of(call.get("axis", -1), call[0].ndim), call[0].ndim)
    x = arithmetic.standardize(t, call[0], axes, call.get("epsilon", 1e-5))
    x = arithmetic.multiply(t, x, call[1])
    return x if call.optional(2) is None else arithmetic.add(t, x, call[2])


def _group_norm(t: Tracer, call: Call) -> Value:
    shape = call[0].shape
    require(len(shape) > 1, "its input has no channels")
    groups = t.reshape(call[0], (shape[0], call.attributes["num_groups"], -1, math.prod(shape[2:])))
    x = arithmetic.standardize(t, groups, (2, 3), call.get("epsilon", 1e-5))
    if call[1].size != shape[1]:  # before opset 21, a scale was a whole group's
        return t.reshape(arithmetic.scale_and_shift(t, x, [1], call[1], call[2]), shape)
    return arithmetic.scale_and_shift(t, t.reshape(x, shape), [1], call[1], call[2])


def _lp_norm(t: Tracer, call: Call) -> Value:
    require(call.get("p", 2) == 2, "pvc has it for p = 2 only")
    return arithmetic.l2_normalize(t, call[0], [call.get("axis", -1)])


def _rms_norm(t: Tracer, call: Call) -> Value:
    x = call[0]
    axes = range(axis_of(call.get("axis", -1), x.ndim), x.ndim)
    mean = arithmetic.reduction(t, ops.Mean, arithmetic.power(t, x, number(2)), axes, True)
    mean = arithmetic.add(t, mean, number(call.get("epsilon", 1e-5)))
    x = arithmetic.multiply(t, x, arithmetic.power(t, mean, number(-0.5)))
    return arithmetic.multiply(t, x, call[1])


def _best_place(smallest: bool) -> Converter:
    def convert(t: Tracer, call: Call) -> Value:
        require(not call.get("select_last_index"), "pvc takes the first of equal values")
        places = arrange.best_place(t, call[0], call.get("axis", 0), smallest)
        kept = [axis_of(call.get("axis", 0), call[0].ndim)] if call.get("keepdims", 1) else []
        return arrange.expand_dims(t, places, kept)

    return convert


def _not(t: Tracer, call: Call) -> Value:
    if isinstance(call[0], StridedView):
        return t.apply(ops.Curve((0.0, 1.0), (1.0, 0.0)), call[0])
    return fold(t, np.logical_not, call[0])


def _comparison(relation: Relation) -> Converter:
    return lambda t, call: arithmetic.compare(t, relation, *call.values(2))


def _running_sum(t: Tracer, call: Call) -> Value:
    """As a dense layer, since TFLite Micro's own is off by the input's zero point."""
    x, axis = call[0], integer(call[1], "axis")
    size, gap = x.shape[axis_of(axis, x.ndim)], call.get("exclusive", 0)
    t.reserve((size, size))
    weights = np.tri(size, k=-gap, dtype=np.float32)
    weights = weights.T if call.get("reverse") else weights
    sums = arrange.move_axis(t, nn.dense(t, arrange.move_axis(t, x, axis, -1), weights), -1, axis)
    return sums if isinstance(sums, StridedView) else sums.astype(known(x, "input").dtype)


CONVERTERS: dict[str, Converter] = {
    "Equal": _comparison("=="),
    "Less": _comparison("<"),
    "LessOrEqual": _comparison("<="),
    "Greater": _comparison(">"),
    "GreaterOrEqual": _comparison(">="),
    "Not": _not,
    "And": _over_all(arithmetic.minimum),
    "Or": _over_all(arithmetic.maximum),
    "ArgMax": _best_place(smallest=False),
    "ArgMin": _best_place(smallest=True),
    "Where": lambda t, call: arithmetic.select(t, *call.values(3)),
    "CumSum": _running_sum,
    "Einsum": lambda t, call: nn.einsum(t, call.attributes["equation"], call.values()),
    "RMSNormalization": _rms_norm,
    "Add": _over_all(arithmetic.add),
    "Sum": _over_all(arithmetic.add),
    "Sub": _over_all(arithmetic.subtract),
    "Mul": _over_all(arithmetic.multiply),
    "Pow": _over_all(arithmetic.power),
    "Max": _over_all(arithmetic.maximum),
    "Min": _over_all(arithmetic.minimum),
    "PRelu": _over_all(arithmetic.prelu),
    "MatMul": _over_all(nn.matmul),
    "Mean": lambda t, call: arithmetic.average(t, call.values()),
    "Div": _divide,
    "Neg": lambda t, call: arithmetic.negative(t, call[0]),
    "Abs": _absolute,
    "Exp": _unary(ops.Exp()),
    "Log": _unary(ops.Log()),
    "Erf": _unary(ops.Erf()),
    "Sqrt": _unary(ops.Power(0.5)),
    "Reciprocal": _unary(ops.Power(-1.0)),
    "Gemm": _gemm,
    "Clip": _clip,
    "Relu": _unary(ops.Relu()),
    "LeakyRelu": lambda t, call: t.apply(ops.LeakyRelu(call.get("alpha", 0.01)), call[0]),
    "Elu": lambda t, call: arithmetic.elu(t, call[0], call.get("alpha", 1.0)),
    "Selu": _selu,
    "Celu": _celu,
    "Sigmoid": _unary(ops.Logistic()),
    "Tanh": _unary(ops.Tanh()),
    "HardSigmoid": lambda t, c: t.apply(
        ops.HardSigmoid(c.get("alpha", 0.2), c.get("beta", 0.5)), c[0]
    ),
    "HardSwish": _unary(ops.HardSwish()),
    "Swish": _swish,
    "Gelu": lambda t, call: t.apply(ops.Gelu(call.get("approximate") == "tanh"), call[0]),
    "Mish": _unary(ops.Mish()),
    "Softplus": _unary(ops.Softplus()),
    "Softsign": lambda t, call: arithmetic.softsign(t, call[0]),
    "Softmax": _softmax(arithmetic.softmax),
    "LogSoftmax": _softmax(arithmetic.log_softmax),
    "ReduceMean": _reduction(ops.Mean),
    "ReduceSum": _reduction(ops.Sum),
    "ReduceMax": _reduction(ops.ReduceMax),
    "ReduceMin": _reduction(ops.ReduceMin),
    "ReduceL1": _reduction(ops.Sum, ops.Abs()),
    "ReduceL2": _reduction(ops.Sum, ops.Power(2.0), ops.Power(0.5)),
    "ReduceSumSquare": _reduction(ops.Sum, ops.Power(2.0)),
    "BatchNormalization": _batch_norm,
    "InstanceNormalization": _instance_norm,
    "LayerNormalization": _layer_norm,
    "GroupNormalization": _group_norm,
    "LpNormalization": _lp_norm,
}
