"""The rarer operations, in C. Each is priced as the common kernel that it is most like."""

from functools import partial

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.layer import Kernel
from pvc.backend.kernels.rare import Pairwise, PickBest, VectorFunction
from pvc.ir import ops
from pvc.ir.graph import Node
from pvc.ir.ops.fixedpoint import bit_length
from pvc.ir.ops.pairwise import COMPARISON_LEFT_SHIFT, DIFFERENCE_LEFT_SHIFT

from .scaling import rescaled, scaled

_TABLE_BYTES = 2048  # the most that one of them keeps in flash


def pairwise(operation: Pairwise) -> Kernel:
    node, loops = operation.node, operation.loops
    divides = isinstance(node.op, ops.Divide)
    return Kernel(
        node.op.kind.lower(),
        lambda context: context.step("binary", loops=loops, expression=_expression(node, context)),
        {"binary.call": operation.rows},
        {"binary.sum": node.output.size * (2 if divides else 1)},
        constants=_TABLE_BYTES if divides else 0,
    )


def _expression(node: Node, context: Context) -> str:
    """The output in terms of the bytes `a` and `b`."""
    op = node.op
    a, b = (f"({name} - {t.zero_point})" for name, t in zip("ab", node.inputs, strict=True))

    def widened(value: str, multiplier: ops.Multiplier, shift: int) -> str:
        return scaled(f"{value} * {1 << shift}", multiplier, 255 << shift)

    if isinstance(op, ops.Compare):
        sides = zip((a, b), op.multipliers(node), strict=True)
        return f" {op.relation} ".join(widened(*side, COMPARISON_LEFT_SHIFT) for side in sides)
    context.uses("pairwise")
    if isinstance(op, ops.SquaredDifference):
        parameters = op.parameters(node)
        first = widened(a, parameters.first, DIFFERENCE_LEFT_SHIFT)
        second = widened(b, parameters.second, DIFFERENCE_LEFT_SHIFT)
        return rescaled(f"squared({first} - {second})", parameters.output, 1 << 30)
    assert isinstance(op, ops.Divide)
    rescaling = op.parameters(node)
    table = context.integers(np.stack([op.reciprocals(), bit_length(np.arange(256))], axis=1))
    mantissa, exponent = map(int, rescaling.multiplier)
    steps = f"quotient({a}, {b}, call->weights + {table}, {mantissa}, {exponent})"
    low, high = (bound - rescaling.zero_point for bound in (rescaling.low, rescaling.high))
    return f"clamp({steps}, {low}, {high}) + {rescaling.zero_point}"


def vector_function(operation: VectorFunction) -> Kernel:
    node = operation.node
    vectors = node.output.size // node.output.shape[-1]
    return Kernel(
        node.op.kind.lower(),
        partial(_write_vector_function, node),
        {"lookup.call": operation.rows},
        {"softmax.vector": 3 * vectors, "binary.sum": node.output.size},
        constants=_TABLE_BYTES if isinstance(node.op, ops.LogSoftmax) else 0,
    )


def _write_vector_function(node: Node, context: Context) -> str:
    op = node.op
    context.uses("softmax", "vector_functions")
    fields = {"depth": node.output.shape[-1], "in_zero_point": node.inputs[0].zero_point}
    function, multiplier = "normalize_vector", ops.Multiplier.of(0)
    if isinstance(op, ops.LogSoftmax):
        powers, differences, multiplier = op.tables(node)
        table = context.integers(np.stack([powers, differences], axis=1))
        function, fields = "log_softmax_vector", fields | {"table": table, "reach": len(powers)}
    elif isinstance(op, ops.CumSum):
        function, multiplier = "sum_vector", op.parameters(node).multiplier
        fields |= {"exclusive": int(op.exclusive), "zero_point": node.output.zero_point}
    fields |= {"mantissa": int(multiplier.mantissa), "right": -int(multiplier.shift)}
    return context.call("each_vector", "VectorLayer", fields, function)


def pick_best(operation: PickBest) -> Kernel:
    op, (scores, choices) = operation.node.op, operation.node.inputs
    assert isinstance(op, ops.PickBest)
    values = {"count": scores.shape[1], "width": choices.shape[1], "smallest": op.smallest}
    work = {"binary.call": operation.rows, "binary.extreme": scores.size}
    return Kernel("pick", lambda context: context.step("pick", **values), work)
