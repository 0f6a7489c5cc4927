"""Pools and reductions, in C."""

import math

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.layer import Kernel
from pvc.backend.kernels.nest import nest, row_split, strides_of, turns_of
from pvc.backend.kernels.pooling import Pool, Reduction, combine_of
from pvc.ir import ops
from pvc.ir.graph import Node

from .scaling import rescaled

_MOST_LOCAL_TAPS = 16  # pointers that may lie on the stack
_POINTER_BYTES = 8
_STARTS = {"most": -128, "least": 127, "add": 0}


def pool(operation: Pool) -> Kernel:
    node, op, combine = operation.node, operation.op, combine_of(operation.node)
    _, height, width, channels = node.output.shape
    low, high = op.activation.bounds(node.output)
    taps = math.prod(op.window)
    local = taps <= _MOST_LOCAL_TAPS

    def write(context: Context) -> str:
        neutral = np.full(channels, _STARTS[combine], np.int8).tobytes()
        return context.step(
            "pool",
            op=op,
            source=node.inputs[0].shape[1:],
            width=width,
            combine=combine,
            neutral=context.constant(neutral) if any(op.padding) else None,
            local=local,
            low=low,
            high=high,
        )

    return Kernel(
        "pool",
        write,
        {"pool.call": height},
        {
            "pool.pointer": height * width * taps,
            "pool.near" if local else "pool.far": node.output.size * taps,
            f"pool.{combine}": node.output.size,
        },
        scratch=0 if local else _POINTER_BYTES * taps,
    )


def reductions(operation: Reduction) -> list[Kernel]:
    """Row by row and, for a reduction over the rows, also all at once."""
    bands = (1, operation.rows) if operation.accumulates else (1,)
    return [_reduction(operation, band) for band in bands]


def _result(node: Node) -> str:
    """The output's byte, in terms of `sum`."""
    op = node.op
    if isinstance(op, ops.Pool):
        low, high = op.activation.bounds(node.output)
        mean = f"divide_away(sum, {math.prod(op.window)})"
        return f"clamp({mean if combine_of(node) == 'add' else 'sum'}, {low}, {high})"
    if isinstance(op, ops.Summation):
        count = op.count(node)
        centred = f"(sum + {-node.inputs[0].zero_point * count})"
        return rescaled(centred, op.parameters(node), 255 * count)
    return "sum"


def _reduction(operation: Reduction, band: int) -> Kernel:
    """Single rows of a reduction over the rows carry their sums from one call to the next."""
    node, rows, source = operation.node, operation.rows, operation.node.inputs[0]
    shape, split, combine = source.shape, row_split(source.shape), combine_of(node)
    kept = tuple(1 if axis in operation.axes else size for axis, size in enumerate(shape))
    reduced = tuple(size // left for size, left in zip(shape, kept, strict=True))
    outer = nest(kept[split:], strides_of(shape)[split:], strides_of(kept)[split:])
    first_inner_axis = split if band == 1 else 0
    inner = nest(reduced[first_inner_axis:], strides_of(shape)[first_inner_axis:])
    carries, calls = operation.accumulates and band == 1, rows // band

    def write(context: Context) -> str:
        return context.step(
            "reduce",
            outer=outer,
            inner=inner,
            combine=combine,
            start=_STARTS[combine],
            last=rows - 1 if carries else None,
            result=_result(node),
        )

    return Kernel(
        "accumulate" if carries else "reduce",
        write,
        {"reduce.call": calls},
        {
            "reduce.output": math.prod(kept),
            "reduce.carry": calls * turns_of(outer) if carries else 0,
            "reduce.run": source.size // inner[-1].turns,
            "reduce": source.size,
        },
        band=band,
        state=4 * math.prod(kept) if carries else 0,
    )
