"""A graph as an ONNX model: in float, or in QDQ form if it is int8."""

import math
from dataclasses import replace
from functools import singledispatch

import numpy as np
import onnx
from onnx import helper

from pvc.errors import Refusal
from pvc.formats.onnx.graph_writer import TO_PLANAR, Writer
from pvc.ir import ops
from pvc.ir.graph import Array, Graph, Node, Tensor
from pvc.ir.quantization import is_integer

OPSET = 18
_IR_VERSION = 8

_PLAIN = {
    ops.Abs: "Abs",
    ops.Add: "Add",
    ops.AveragePool2D: "AveragePool",
    ops.Elu: "Elu",
    ops.Erf: "Erf",
    ops.Exp: "Exp",
    ops.HardSwish: "HardSwish",
    ops.Log: "Log",
    ops.Logistic: "Sigmoid",
    ops.MaxPool2D: "MaxPool",
    ops.Maximum: "Max",
    ops.Mean: "ReduceMean",
    ops.Minimum: "Min",
    ops.Mish: "Mish",
    ops.Mul: "Mul",
    ops.Divide: "Div",
    ops.PRelu: "PRelu",
    ops.ReduceMax: "ReduceMax",
    ops.ReduceMin: "ReduceMin",
    ops.Relu: "Relu",
    ops.Requantize: "Identity",
    ops.Softplus: "Softplus",
    ops.Sub: "Sub",
    ops.Sum: "ReduceSum",
    ops.Tanh: "Tanh",
}

_RELATIONS = {
    "==": "Equal",
    "!=": "Equal",
    "<": "Less",
    "<=": "LessOrEqual",
    ">": "Greater",
    ">=": "GreaterOrEqual",
}
_Written = tuple[str, bool]  # the result's name, and whether it is planar


def export_onnx(graph: Graph) -> onnx.ModelProto:
    """Its inputs and outputs are float32, with the graph's own names and shapes."""
    w = Writer(graph)
    for tensor, name in zip(graph.inputs, w.input_names, strict=True):
        w.stem = name
        w.put(tensor, name, planar=False)
    for node in graph.nodes:
        w.stem = node.name
        name, planar = _write(node.op, w, node)
        activation = getattr(node.op, "activation", ops.Activation.NONE)
        if not is_integer(node.output):
            name = _clip(w, name, *activation.value)
        elif activation.bounds(node.output) != (-128, 127):
            # Rounding first gives the same bytes, and lets the layer itself run in integers.
            name = _clip(w, w.rounded(name, node.output), *activation.value)
        copies_bytes = is_integer(node.output) and node.op.keeps_scale
        w.put(node.output, name, planar, like=node.inputs[0] if copies_bytes else None)
    for tensor, name in zip(graph.outputs, w.output_names, strict=True):
        w.nodes.append(helper.make_node("Identity", [w.get(tensor)], [name], name))

    def declared(tensors: tuple[Tensor, ...], names: list[str]) -> list[onnx.ValueInfoProto]:
        pairs = zip(names, tensors, strict=True)
        return [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, t.shape) for n, t in pairs]

    ends = declared(graph.inputs, w.input_names), declared(graph.outputs, w.output_names)
    return helper.make_model(
        helper.make_graph(w.nodes, "model", *ends, w.initializers),
        producer_name="pvc",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )


def _float(value: float) -> Array:
    return np.array(value, np.float32)


def _longs(values: object) -> Array:
    return np.array(values, np.int64)


def _clip(w: Writer, x: str, low: float, high: float) -> str:
    if (low, high) == ops.Activation.NONE.value:
        return x
    if (low, high) == ops.Activation.RELU.value:
        return w.node("Relu", x)
    return w.node("Clip", x, *(_float(b) if math.isfinite(b) else None for b in (low, high)))


def _pads(padding: ops.Padding) -> list[int]:
    top, bottom, left, right = padding
    return [top, left, bottom, right]


def _axis_order(w: Writer, node: Node) -> tuple[bool, tuple[int, ...]]:
    """For an operator that works in either layout: the one to use, and its order of axes."""
    rank = max(len(tensor.shape) for tensor in node.inputs)
    planar = rank == 4 and any(map(w.is_planar, node.inputs))
    return planar, TO_PLANAR if planar else tuple(range(rank))


@singledispatch
def _write(op: ops.Operator, w: Writer, node: Node) -> _Written:
    raise Refusal(f"{op.kind} {node.name!r} has no ONNX form")


@_write.register
def _convolution(op: ops.Convolution, w: Writer, node: Node) -> _Written:
    x, weights, bias = node.inputs
    order = (3, 0, 1, 2) if isinstance(op, ops.DepthwiseConv2D) else TO_PLANAR
    return w.node(
        "Conv",
        w.get(x, planar=True),
        w.weights(weights, order),
        w.weights(bias),
        kernel_shape=weights.shape[1:3],
        strides=op.stride,
        dilations=op.dilation,
        pads=_pads(op.padding),
        group=x.shape[3] // weights.shape[order[1]],
    ), True


@_write.register
def _transposed(op: ops.TransposeConv, w: Writer, node: Node) -> _Written:
    x, weights, bias = node.inputs
    assert weights.data is not None
    # A negative crop is a kernel that ends in zeros.
    extra = [(0, 0), (0, max(-op.padding[1], 0)), (0, max(-op.padding[3], 0)), (0, 0)]
    data = np.pad(weights.data, extra)
    return w.node(
        "ConvTranspose",
        w.get(x, planar=True),
        w.weights(replace(weights, shape=data.shape, data=data), (3, 0, 1, 2)),
        w.weights(bias),
        strides=op.stride,
        pads=[max(width, 0) for width in _pads(op.padding)],
    ), True


@_write.register
def _dense(op: ops.FullyConnected, w: Writer, node: Node) -> _Written:
    x, weights, bias = node.inputs
    is_matrix = len(x.shape) == 2
    rows = w.get(x) if is_matrix else w.reshaped(w.get(x), (-1, x.shape[-1]), x)
    product = w.node("Gemm", rows, w.weights(weights), w.weights(bias), transB=1)
    if is_matrix:
        return product, False
    return w.node("Reshape", w.rounded(product, node.output), _longs(node.output.shape)), False


@_write.register
def _pool(op: ops.Pool, w: Writer, node: Node) -> _Written:
    widths = zip(_pads(op.padding), op.window * 2, strict=True)
    return w.node(
        _PLAIN[type(op)],
        w.get(node.inputs[0], planar=True),
        kernel_shape=op.window,
        strides=op.stride,
        pads=[min(width, size - 1) for width, size in widths],  # no window reaches further
    ), True


@_write.register
def _nearest(op: ops.ResizeNearest, w: Writer, node: Node) -> _Written:
    source, x = node.inputs[0], w.get(node.inputs[0], planar=True)
    factors = [new // old for new, old in zip(op.size, source.shape[1:3], strict=True)]
    picks = [op.sources(node, axis) for axis in (1, 2)]
    repeats = (np.arange(n).repeat(f) for n, f in zip(source.shape[1:3], factors, strict=True))
    if all(map(np.array_equal, picks, repeats)):
        scales = np.array([1, 1, *factors], np.float32)
        mode = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return w.node("Resize", x, None, scales, **mode), True
    return w.node("Gather", w.node("Gather", x, picks[0], axis=2), picks[1], axis=3), True


@_write.register
def _bilinear(op: ops.ResizeBilinear, w: Writer, node: Node) -> _Written:
    mode = "align_corners" if op.align_corners else "half_pixel" if op.half_pixel else "asymmetric"
    x, sizes = w.get(node.inputs[0], planar=True), _longs(node.output.shape)[list(TO_PLANAR)]
    options = {"mode": "linear", "coordinate_transformation_mode": mode}
    return w.node("Resize", x, None, None, sizes, **options), True


@_write.register
def _binary(op: ops.Binary, w: Writer, node: Node) -> _Written:
    planar, _ = _axis_order(w, node)
    a, b = (w.get(x, planar) for x in node.inputs)
    if isinstance(op, ops.SquaredDifference):
        return w.node("Pow", w.node("Sub", a, b), _float(2)), planar
    if isinstance(op, ops.Compare):
        mask = w.node(_RELATIONS[op.relation], a, b)
        mask = w.node("Not", mask) if op.relation == "!=" else mask
        return w.node("Cast", mask, to=onnx.TensorProto.FLOAT), planar
    return w.node(_PLAIN[type(op)], a, b), planar


@_write.register
def _matmul(op: ops.MatMul, w: Writer, node: Node) -> _Written:
    rows, columns = map(w.get, node.inputs)
    return w.node("MatMul", rows, w.node("Transpose", columns, perm=(0, 2, 1))), False


@_write.register
def _pick(op: ops.PickBest, w: Writer, node: Node) -> _Written:
    scores, choices = map(w.get, node.inputs)
    places = w.node("ArgMin" if op.smallest else "ArgMax", scores, axis=1, keepdims=0)
    return w.node("Gather", choices, places), False


@_write.register
def _vector_function(op: ops.VectorFunction, w: Writer, node: Node) -> _Written:
    x = w.get(node.inputs[0])
    if isinstance(op, ops.CumSum):
        return w.node("CumSum", x, _longs(-1), exclusive=int(op.exclusive)), False
    return w.node("LogSoftmax" if isinstance(op, ops.LogSoftmax) else "LpNormalization", x), False


@_write.register
def _reduction(op: ops.Reduction, w: Writer, node: Node) -> _Written:
    planar, order = _axis_order(w, node)
    if planar and isinstance(op, ops.Mean) and op.axes == (1, 2):
        mean = w.node("GlobalAveragePool", w.get(node.inputs[0], planar))
        return (
            (mean, True)
            if op.keep_dims
            else (w.node("Flatten", w.rounded(mean, node.output)), False)
        )
    if planar and not op.keep_dims:
        planar, order = False, (0, 1, 2, 3)
    x, axes = w.get(node.inputs[0], planar), _longs([order.index(axis) for axis in op.axes])
    return w.node(_PLAIN[type(op)], x, axes, keepdims=int(op.keep_dims)), planar


@_write.register
def _softmax(op: ops.Softmax, w: Writer, node: Node) -> _Written:
    x = w.get(node.inputs[0])
    return w.node("Softmax", x if op.beta == 1 else w.node("Mul", x, _float(op.beta))), False


@_write.register
def _reshape(op: ops.Reshape, w: Writer, node: Node) -> _Written:
    return w.node("Reshape", w.get(node.inputs[0]), _longs(op.shape)), False


@_write.register
def _transpose(op: ops.Transpose, w: Writer, node: Node) -> _Written:
    return w.node("Transpose", w.get(node.inputs[0]), perm=op.perm), False


@_write.register
def _slice(op: ops.Slice, w: Writer, node: Node) -> _Written:
    planar, order = _axis_order(w, node)
    ranges = [op.ranges[axis] for axis in order]
    starts, steps = [r.start for r in ranges], [r.step for r in ranges]
    ends = [r.stop if r.stop >= 0 else -(2**31) for r in ranges]
    bounds = map(_longs, (starts, ends, range(len(order)), steps))
    return w.node("Slice", w.get(node.inputs[0], planar), *bounds), planar


@_write.register
def _pad(op: ops.Pad, w: Writer, node: Node) -> _Written:
    planar, order = _axis_order(w, node)
    widths = _longs([op.widths[axis] for axis in order]).T.ravel()
    return w.node("Pad", w.get(node.inputs[0], planar), widths, _float(op.value)), planar


@_write.register
def _concat(op: ops.Concat, w: Writer, node: Node) -> _Written:
    planar, order = _axis_order(w, node)
    parts = (w.get(tensor, planar) for tensor in node.inputs)
    return w.node("Concat", *parts, axis=order.index(op.axis)), planar


@_write.register
def _unary(op: ops.Unary, w: Writer, node: Node) -> _Written:
    planar = w.is_planar(node.inputs[0])
    return _function(op, w, w.get(node.inputs[0], planar)), planar


def _function(op: ops.Unary, w: Writer, x: str) -> str:
    match op:
        case ops.Clip() | ops.Relu6():
            return _clip(w, x, *op.useful_range)
        case ops.LeakyRelu():
            return w.node("LeakyRelu", x, alpha=float(op.alpha))
        case ops.HardSigmoid():
            return w.node("HardSigmoid", x, alpha=float(op.alpha), beta=float(op.beta))
        case ops.ScaledElu():
            return w.node("Selu", x, alpha=float(op.alpha), gamma=float(op.scale))
        case ops.Swish():
            return w.node("Mul", x, w.node("Sigmoid", x))
        case ops.Power():
            return w.node("Pow", x, _float(op.exponent))
        case ops.Rsqrt():
            return w.node("Pow", x, _float(-0.5))
        case ops.Gelu():
            return _gelu(w, x, op.approximate)
        case ops.Curve():
            return _curve(op, w, x)
    return w.node(_PLAIN[type(op)], x)


def _gelu(w: Writer, x: str, approximate: bool) -> str:
    if approximate:
        cubic = w.node("Mul", w.node("Pow", x, _float(3)), _float(0.044715))
        gate = w.node("Tanh", w.node("Mul", w.node("Add", x, cubic), _float((2 / math.pi) ** 0.5)))
    else:
        gate = w.node("Erf", w.node("Div", x, _float(2**0.5)))
    return w.node("Mul", w.node("Mul", x, w.node("Add", gate, _float(1))), _float(0.5))


def _curve(op: ops.Curve, w: Writer, x: str) -> str:
    """Its points are evenly spaced, as it comes from a table."""
    knots, step = np.linspace(op.xs[0], op.xs[-1], len(op.xs), retstep=True)
    heights = op.function(knots).astype(np.float32)
    place = w.node("Div", w.node("Sub", x, _float(knots[0])), _float(float(step)))
    place = _clip(w, place, 0, len(knots) - 1)
    whole = w.node("Floor", place)
    index = w.node("Cast", whole, to=onnx.TensorProto.INT64)
    slope = w.node("Gather", np.diff(heights, append=heights[-1]), index)
    rise = w.node("Mul", slope, w.node("Sub", place, whole))
    return w.node("Add", w.node("Gather", heights, index), rise)
