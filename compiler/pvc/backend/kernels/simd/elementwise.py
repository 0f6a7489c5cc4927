"""Tables, sums and products of tensors, a vector at a time."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.elementwise import Binary, Lookup, linear_sum
from pvc.backend.kernels.layer import Kernel, ceil_divide, even_parts
from pvc.backend.kernels.nest import Loop
from pvc.backend.kernels.simd.library import (
    SCALES_BYTES,
    VECTOR_BYTES,
    operands,
    uniform_scales,
    use_simd,
)
from pvc.ir import ops
from pvc.ir.graph import Array, Node

_WIDEST_LOOKUP = 32  # bytes


def lookups(operation: Lookup) -> Iterator[Kernel]:
    rows, row_bytes = operation.rows, operation.reads[0].row_bytes

    def write(band: int, context: Context) -> str:
        use_simd(context, "simd_runs", "simd_lookup")
        table = context.constant(operation.table.tobytes())
        return context.call(
            "simd_look_up", "SimdLookup", {"height": rows, "band": band, "table": table}
        )

    if row_bytes >= _WIDEST_LOOKUP:
        for band in even_parts(rows):
            yield Kernel(
                "table",
                partial(write, band),
                {"table.call": ceil_divide(rows, band), "table.row": rows},
                {"table.vector": rows * ceil_divide(row_bytes, VECTOR_BYTES)},
                band=band,
                constants=operation.table.nbytes,
            )


def _method(node: Node, op: ops.Additive | ops.Mul) -> tuple[str, dict[str, Any], Array]:
    """Its name, its fields of the C struct `SimdBinary`, and its scales."""
    first, second = (-tensor.zero_point for tensor in node.inputs)
    fields = {"zero_point": node.output.zero_point}
    if isinstance(op, ops.Mul):
        multiplier = op.parameters(node).multiplier
        scales = [uniform_scales(multiplier, bias) for bias in (0, first, second)]
        return "product", fields, np.vstack(scales)
    if linear := linear_sum(op, node):
        return "linear", linear._asdict(), np.empty(0, np.uint8)
    parameters = op.parameters(node)
    scales = [
        uniform_scales(parameters.output.multiplier),
        uniform_scales(parameters.first, first, ops.ADD_LEFT_SHIFT),
        uniform_scales(parameters.second, second, ops.ADD_LEFT_SHIFT),
    ]
    return "sum", fields | {"second": 1 if isinstance(op, ops.Add) else -1}, np.vstack(scales)


def binaries(operation: Binary) -> Iterator[Kernel]:
    node, op, rows, (*outer, inner) = (
        operation.node,
        operation.node.op,
        operation.rows,
        operation.loops,
    )
    in_order = len(outer) < 2 and inner.strides == (1, 1, 1) and inner.turns >= VECTOR_BYTES
    if not in_order or not isinstance(op, ops.Additive | ops.Mul):
        return
    runs = outer[0] if outer else Loop(1, (0, 0, 0))
    name, fields, scales = _method(node, op)
    low, high = op.activation.bounds(node.output)

    def write(band: int, context: Context) -> str:
        use_simd(context, "simd_runs", "simd_binary")
        first, second = operands(context)
        layer = {
            "in": first,
            "other": second,
            "height": rows,
            "band": band,
            "runs": runs.turns,
            "length": inner.turns,
            "in_step": runs.strides[0],
            "other_step": runs.strides[1],
            "scales": context.constant(scales.tobytes()),
            "low": low,
            "high": high,
        }
        return context.call(f"simd_{name}", "SimdBinary", layer | fields)

    vectors = rows * runs.turns * ceil_divide(inner.turns, VECTOR_BYTES)
    for band in even_parts(rows):
        yield Kernel(
            name,
            partial(write, band),
            {"binary.call": ceil_divide(rows, band), "binary.row": rows},
            {"binary.run": rows * runs.turns, f"binary.{name}": vectors},
            band=band,
            constants=3 * SCALES_BYTES,
        )
