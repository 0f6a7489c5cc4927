"""Writes a graph as a tflite file. An int8 one runs in TFLite Micro, with the graph's own bytes."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pvc.formats.tflite.expand import expand, padding_code
from pvc.formats.tflite.records import (
    ACTIVATIONS,
    OWN_OPERATOR,
    RELATIONS,
    File,
    FileOperator,
    FileTensor,
)
from pvc.formats.tflite.serialize import serialize
from pvc.ir import Graph, Node, Quantization, Tensor, ops
from pvc.ir.quantization import is_integer

_INT32 = 2  # a TensorType

# Each operator's code, and the table of its options.
CODES: dict[type[ops.Operator], tuple[str, str]] = {
    ops.Abs: ("ABS", "NONE"),
    ops.Add: ("ADD", "AddOptions"),
    ops.AveragePool2D: ("AVERAGE_POOL_2D", "Pool2DOptions"),
    ops.Compare: ("LESS, EQUAL and so on", "NONE"),
    ops.Concat: ("CONCATENATION", "ConcatenationOptions"),
    ops.Conv2D: ("CONV_2D", "Conv2DOptions"),
    ops.CumSum: ("CUMSUM", "CumsumOptions"),
    ops.DepthwiseConv2D: ("DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions"),
    ops.Divide: ("DIV", "DivOptions"),
    ops.Elu: ("ELU", "NONE"),
    ops.FullyConnected: ("FULLY_CONNECTED", "FullyConnectedOptions"),
    ops.HardSwish: ("HARD_SWISH", "NONE"),
    ops.L2Normalize: ("L2_NORMALIZATION", "L2NormOptions"),
    ops.LeakyRelu: ("LEAKY_RELU", "LeakyReluOptions"),
    ops.LogSoftmax: ("LOG_SOFTMAX", "NONE"),
    ops.Logistic: ("LOGISTIC", "NONE"),
    ops.MatMul: ("BATCH_MATMUL", "BatchMatMulOptions"),
    ops.MaxPool2D: ("MAX_POOL_2D", "Pool2DOptions"),
    ops.Maximum: ("MAXIMUM", "NONE"),
    ops.Mean: ("MEAN", "ReducerOptions"),
    ops.Minimum: ("MINIMUM", "NONE"),
    ops.Mul: ("MUL", "MulOptions"),
    ops.PRelu: ("PRELU", "NONE"),
    ops.Pad: ("PAD", "NONE"),
    ops.PickBest: ("ARG_MAX or ARG_MIN, GATHER", "NONE"),
    ops.ReduceMax: ("REDUCE_MAX", "ReducerOptions"),
    ops.ReduceMin: ("REDUCE_MIN", "ReducerOptions"),
    ops.Relu6: ("RELU6", "NONE"),
    ops.Relu: ("RELU", "NONE"),
    ops.Requantize: ("QUANTIZE", "NONE"),
    ops.Reshape: ("RESHAPE", "NONE"),
    ops.ResizeBilinear: ("RESIZE_BILINEAR", "ResizeBilinearOptions"),
    ops.ResizeNearest: ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighborOptions"),
    ops.Rsqrt: ("RSQRT", "NONE"),
    ops.Slice: ("STRIDED_SLICE", "StridedSliceOptions"),
    ops.Softmax: ("SOFTMAX", "SoftmaxOptions"),
    ops.SquaredDifference: ("SQUARED_DIFFERENCE", "NONE"),
    ops.Sub: ("SUB", "SubOptions"),
    ops.Sum: ("SUM", "ReducerOptions"),
    ops.Tanh: ("TANH", "NONE"),
    ops.Transpose: ("TRANSPOSE", "NONE"),
    ops.TransposeConv: ("TRANSPOSE_CONV", "TransposeConvOptions"),
}


def write_tflite(graph: Graph) -> bytes:
    return serialize(to_records(graph))


def to_records(graph: Graph) -> File:
    graph = expand(graph)
    tensors = {tensor: _record(tensor) for tensor in graph.consumers}
    operators = [
        operator
        for node in graph.nodes
        for operator in _operators(node, [tensors[t] for t in node.inputs], tensors[node.output])
    ]
    inputs, outputs = (tuple(tensors[t] for t in end) for end in (graph.inputs, graph.outputs))
    return File(tuple(operators), inputs, outputs)


def _record(tensor: Tensor) -> FileTensor:
    kind = tensor.dtype.name.upper()
    return FileTensor(tensor.name, tensor.shape, kind, tensor.quantization, tensor.data)


def _constant(
    values: ArrayLike, dtype: str = "int32", quantization: Quantization | None = None
) -> FileTensor:
    data = np.array(values, dtype)
    return FileTensor("", data.shape, dtype.upper(), quantization, data)


def _operators(node: Node, inputs: Sequence[FileTensor], output: FileTensor) -> list[FileOperator]:
    op = node.op
    if isinstance(op, ops.Tabulated):
        if is_integer(node.output):
            return _lookup(np.roll(op.table(node), 128), inputs[0], output)
        options = json.dumps(asdict(op)).encode()
        return [FileOperator(OWN_OPERATOR + op.kind, (inputs[0],), (output,), custom=options)]
    if isinstance(op, ops.Compare):
        code = next(code for code, relation in RELATIONS.items() if relation == op.relation)
        mask = FileTensor(f"{output.name}/mask", output.shape, "BOOL")
        return [
            FileOperator(code, tuple(inputs), (mask,)),
            FileOperator("CAST", (mask,), (output,)),
        ]
    if isinstance(op, ops.PickBest):
        places = FileTensor(f"{output.name}/place", output.shape[:1], "INT32")
        code, table = ("ARG_MIN", "ArgMinOptions") if op.smallest else ("ARG_MAX", "ArgMaxOptions")
        return [
            FileOperator(code, (inputs[0], _constant(1)), (places,), table, {"OutputType": _INT32}),
            FileOperator("GATHER", (inputs[1], places), (output,), "GatherOptions"),
        ]
    code, table = CODES[type(op)]
    operands = (*inputs, *_parameters(node))
    if isinstance(op, ops.TransposeConv):
        operands = (_constant(output.shape), inputs[1], inputs[0], inputs[2])
    elif isinstance(op, ops.Pad) and op.value:
        code = "PADV2"
    return [FileOperator(code, operands, (output,), table, _options(node))]


def _lookup(table: ArrayLike, source: FileTensor, output: FileTensor) -> list[FileOperator]:
    """GATHER takes only int32 indices, and none below zero."""
    wide, index = (FileTensor(f"{output.name}/{s}", source.shape, "INT32") for s in ("wide", "at"))
    values = _constant(table, "int8", output.quantization)
    return [
        FileOperator("CAST", (source,), (wide,)),
        FileOperator("ADD", (wide, _constant([128])), (index,), "AddOptions"),
        FileOperator("GATHER", (values, index), (output,), "GatherOptions"),
    ]


def _parameters(node: Node) -> list[FileTensor]:
    """The attributes that tflite holds as further inputs."""
    match op := node.op:
        case ops.Reshape():
            return [_constant(op.shape)]
        case ops.Transpose():
            return [_constant(op.perm)]
        case ops.Reduction():
            return [_constant(op.axes)]
        case ops.CumSum():
            return [_constant(len(node.output.shape) - 1)]
        case ops.Resize():
            return [_constant(op.size)]
        case ops.Slice():
            # A stop of -1 would count from the end; one before the start is held to the start.
            stops = [
                r[-1] + 1 if r.step > 0 else r[-1] - 1 - size
                for r, size in zip(op.ranges, node.inputs[0].shape, strict=True)
            ]
            steps = [r.step if len(r) > 1 else np.sign(r.step) for r in op.ranges]
            return [_constant([r.start for r in op.ranges]), _constant(stops), _constant(steps)]
        case ops.Pad() if op.value and is_integer(node.output):
            border = _constant(op.fill(node), "int8", node.output.quantization)
            return [_constant(op.widths), border]
        case ops.Pad():
            return [_constant(op.widths), *([_constant(op.value, "float32")] if op.value else [])]
    return []


def _options(node: Node) -> dict[str, Any]:
    op = node.op
    options: dict[str, Any] = {}
    if isinstance(op, ops.Weighted | ops.Pool | ops.Arithmetic | ops.Divide):
        options["FusedActivationFunction"] = ACTIVATIONS.index(op.activation)
    if isinstance(op, ops.Convolution | ops.TransposeConv | ops.Pool):
        options |= {"Padding": padding_code(node), "StrideH": op.stride[0], "StrideW": op.stride[1]}
    if isinstance(op, ops.Convolution):
        options |= {"DilationHFactor": op.dilation[0], "DilationWFactor": op.dilation[1]}
    match op:
        case ops.DepthwiseConv2D():
            options["DepthMultiplier"] = node.output.shape[3] // node.inputs[0].shape[3]
        case ops.FullyConnected():
            options["KeepNumDims"] = len(node.output.shape) != 2
        case ops.Pool():
            options |= {"FilterHeight": op.window[0], "FilterWidth": op.window[1]}
        case ops.MatMul():
            options["AdjY"] = True
        case ops.CumSum():
            options["Exclusive"] = op.exclusive
        case ops.Concat():
            options["Axis"] = op.axis
        case ops.LeakyRelu():
            options["Alpha"] = op.alpha
        case ops.Softmax():
            options["Beta"] = op.beta
        case ops.Reduction():
            options["KeepDims"] = op.keep_dims
        case ops.Resize():
            options |= {"AlignCorners": op.align_corners, "HalfPixelCenters": op.half_pixel}
    return options
