"""Sums of two tensors of one shape, as residual networks have."""

from collections.abc import Iterator

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.elementwise import Binary, linear_sum
from pvc.backend.kernels.layer import Kernel
from pvc.ir import ops


def add_kernels(operation: Binary) -> Iterator[Kernel]:
    node, (loop, *outer) = operation.node, operation.loops
    if not isinstance(node.op, ops.Additive) or outer or set(loop.strides) != {1}:
        return
    saturates = node.op.activation.bounds(node.output) == (-128, 127)
    if not saturates or not (linear := linear_sum(node.op, node)):
        return

    def write(context: Context) -> str:
        routine = context.assembly("add", "Add", **linear._asdict())
        context.uses("add")
        return context.step("add", routine=routine, size=loop.turns)

    yield Kernel("linear", write, {"add.call": operation.rows}, {"add": node.output.size})
