"""Functions of one value, as tables, and of two values, which broadcast."""

from itertools import product

import numpy as np

from pvc import ops
from pvc.backend.kernels.layer import Computation, Kernel, Read, Store
from pvc.backend.kernels.nest import nest, row_count, row_split, strides_of
from pvc.backend.kernels.scaling import rescaled, scaled
from pvc.backend.kernels.site import Site
from pvc.ir.graph import Array, Node, Shape

BYTES = np.arange(256, dtype=np.uint8).view(np.int8)
"""Every value, in the order of a table."""


def lookup(table: Array, source: Store, shape: Shape) -> Computation:
    rows = row_count(shape)

    def write(site: Site) -> str:
        site.uses("lookup")
        return site.call("look_up", "Lookup", {"table": site.constant(table.tobytes())})

    kernel = Kernel("table", write, {"lookup.call": rows}, {"lookup": source.size}, constants=256)
    return Computation(rows, (Read.of(source, rows, np.arange(rows)),), (kernel,))


def binary(node: Node, *sources: Store) -> Computation:
    shape = node.output.shape
    split, rows = row_split(shape), row_count(shape)
    reads, strides = [], []
    for tensor, source in zip(node.inputs, sources, strict=True):
        own = (1,) * (len(shape) - len(tensor.shape)) + tensor.shape
        own_rows = rows if own[:split] == shape[:split] else 1
        reads.append(Read.of(source, own_rows, np.arange(rows) % own_rows))
        steps = (step * (size > 1) for size, step in zip(own, strides_of(own), strict=True))
        strides.append(tuple(steps)[split:])
    loops = nest(shape[split:], *strides, strides_of(shape)[split:])
    name, expression = _expression(node)
    size = node.output.size
    kernel = Kernel(
        name,
        lambda site: site.step("binary", loops=loops, expression=expression),
        {"binary.call": rows},
        {f"binary.{name}": size, "binary.run": size // loops[-1].turns},
    )
    return Computation(rows, tuple(reads), (kernel,))


def _expression(node: Node) -> tuple[str, str]:
    """A name for the method, and the output in terms of the bytes `a` and `b`."""
    op = node.op
    a, b = (f"({name} - {t.zero_point})" for name, t in zip("ab", node.inputs, strict=True))
    if isinstance(op, ops.Additive):
        if linear := _linear_form(op, node):
            return "linear", linear
        parameters, one = op.parameters(node), 1 << ops.ADD_LEFT_SHIFT
        first = scaled(f"{a} * {one}", parameters.first, 255 * one)
        second = scaled(f"{b} * {one}", parameters.second, 255 * one)
        total = f"{first} {'+' if isinstance(op, ops.Add) else '-'} {second}"
        return "sum", rescaled(total, parameters.output, 255 * one + 1)
    if isinstance(op, ops.Mul):
        return "product", rescaled(f"{a} * {b}", op.parameters(node), 255 * 255)
    if isinstance(op, ops.PRelu):
        positive, negative = op.parameters(node)
        above, below = rescaled(a, positive, 255), rescaled(f"{a} * {b}", negative, 255 * 255)
        return "slope", f"{a} >= 0 ? {above} : {below}"
    return "extreme", "most(a, b)" if isinstance(op, ops.Maximum) else "least(a, b)"


def _linear_form(op: ops.Additive, node: Node) -> str | None:
    """Two multiplies and a shift, if some such form gives the same byte for all 65,536 pairs."""
    low, high = op.activation.bounds(node.output)
    wanted = op.integer_function(node, BYTES[:, None], BYTES).astype(np.int64)
    ratios = np.array([tensor.scale for tensor in node.inputs]) / node.output.scale
    ratios[1] *= 1 if isinstance(op, ops.Add) else -1
    shift = 31 - int(256 * np.abs(ratios).sum() + 130).bit_length()
    if shift < 1:
        return None
    floors = np.where(wanted > low, wanted << shift, -(1 << 40))
    ceilings = np.where(wanted < high, (wanted + 1) << shift, 1 << 40)
    nearest = np.rint(ratios * 2**shift).astype(np.int64)
    for errors in product((0, 1, -1), repeat=2):
        first, second = nearest + errors
        sums = first * BYTES.astype(np.int64)[:, None] + second * BYTES.astype(np.int64)
        addend = (floors - sums).max()
        if addend < (ceilings - sums).min() and np.abs(sums + addend).max() < 1 << 31:
            return (
                f"clamp((a * {first} + b * {second} + opaque({addend})) >> {shift}, {low}, {high})"
            )
    return None
