"""Pooling, and reductions over any axes."""

import math
from collections.abc import Sequence

import numpy as np

from pvc import ops
from pvc.backend.kernels.layer import Computation, Kernel, Read, Store
from pvc.backend.kernels.nest import nest, row_count, row_split, strides_of, turns_of
from pvc.backend.kernels.scaling import rescaled
from pvc.backend.kernels.site import Site
from pvc.ir.graph import Node, Shape

_MOST_LOCAL_TAPS = 16  # pointers that may lie on the stack
_POINTER_BYTES = 8
_STARTS = {"most": -128, "least": 127, "add": 0}


def pool(node: Node, source: Store) -> Computation:
    op = node.op
    assert isinstance(op, ops.Pool)
    shape = node.inputs[0].shape
    _, height, width, channels = node.output.shape
    combine = "most" if isinstance(op, ops.MaxPool2D) else "add"
    low, high = op.activation.bounds(node.output)
    taps = math.prod(op.window)
    if op.window == shape[1:3] and not any(op.padding):
        value = "sum" if combine == "most" else f"divide_away(sum, {taps})"
        return _reduction(source, shape, (1, 2), combine, f"clamp({value}, {low}, {high})")

    def write(site: Site) -> str:
        neutral = np.full(channels, _STARTS[combine], np.int8).tobytes()
        return site.step(
            "pool",
            op=op,
            source=shape[1:],
            width=width,
            combine=combine,
            neutral=site.constant(neutral) if any(op.padding) else None,
            local=taps <= _MOST_LOCAL_TAPS,
            low=low,
            high=high,
        )

    size, kind = node.output.size, "near" if taps <= _MOST_LOCAL_TAPS else "far"
    kernel = Kernel(
        "pool",
        write,
        {"pool.call": height},
        {
            "pool.pointer": height * width * taps,
            f"pool.{kind}": size * taps,
            f"pool.{combine}": size,
        },
        scratch=_POINTER_BYTES * taps * (taps > _MOST_LOCAL_TAPS),
    )
    first = np.arange(height) * op.stride[0] - op.padding[0]
    return Computation(height, (Read.of(source, shape[1], first, op.window[0]),), (kernel,))


def reduction(node: Node, source: Store) -> Computation:
    op, shape = node.op, node.inputs[0].shape
    assert isinstance(op, ops.Reduction)
    if not isinstance(op, ops.Summation):
        combine = "most" if isinstance(op, ops.ReduceMax) else "least"
        return _reduction(source, shape, op.axes, combine, "sum")
    count = op.count(node)
    centred = f"sum + {-node.inputs[0].zero_point * count}"
    result = rescaled(f"({centred})", op.parameters(node), 255 * count)
    return _reduction(source, shape, op.axes, "add", result)


def _reduction(
    source: Store, shape: Shape, axes: Sequence[int], combine: str, result: str
) -> Computation:
    split, rows = row_split(shape), row_count(shape)
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    reduced = tuple(size // left for size, left in zip(shape, kept, strict=True))
    outer = nest(kept[split:], strides_of(shape)[split:], strides_of(kept)[split:])
    accumulates = split - 1 in axes

    def kernel(band: int) -> Kernel:
        """Bands of a reduction over the rows carry their sums from one call to the next."""
        start = split if band == 1 else 0
        inner = nest(reduced[start:], strides_of(shape)[start:])
        carries, calls = accumulates and band == 1, rows // band
        values = {"outer": outer, "inner": inner, "combine": combine, "result": result}
        return Kernel(
            "accumulate" if carries else "reduce",
            lambda site: site.step(
                "reduce", start=_STARTS[combine], last=rows - 1 if carries else None, **values
            ),
            {"reduce.call": calls},
            {
                "reduce.output": math.prod(kept),
                "reduce.carry": calls * turns_of(outer) * carries,
                "reduce.run": source.size // inner[-1].turns,
                "reduce": source.size,
            },
            band=band,
            state=4 * math.prod(kept) * carries,
        )

    kernels = (kernel(1), kernel(rows)) if accumulates else (kernel(1),)
    return Computation(rows, (Read.of(source, rows, np.arange(rows)),), kernels, accumulates)
