"""Tables, functions of two values and softmax, in C."""

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.elementwise import Binary, Lookup, linear_sum
from pvc.backend.kernels.layer import Kernel
from pvc.backend.kernels.softmax import Softmax
from pvc.ir import ops
from pvc.ir.graph import Node

from .scaling import rescaled, scaled


def lookup(operation: Lookup) -> Kernel:
    table, size = operation.table, operation.reads[0].buffer.size

    def write(context: Context) -> str:
        context.uses("lookup")
        return context.call("look_up", "Lookup", {"table": context.constant(table.tobytes())})

    work = {"lookup.call": operation.rows}
    return Kernel("table", write, work, {"lookup": size}, constants=table.nbytes)


def binary(operation: Binary) -> Kernel:
    loops, size = operation.loops, operation.node.output.size
    name, expression = _expression(operation.node)
    return Kernel(
        name,
        lambda context: context.step("binary", loops=loops, expression=expression),
        {"binary.call": operation.rows},
        {f"binary.{name}": size, "binary.run": size // loops[-1].turns},
    )


def _expression(node: Node) -> tuple[str, str]:
    """A name for the method, and the output in terms of the bytes `a` and `b`."""
    op = node.op
    a, b = (f"({name} - {t.zero_point})" for name, t in zip("ab", node.inputs, strict=True))
    if isinstance(op, ops.Additive):
        if linear := linear_sum(op, node):
            low, high = op.activation.bounds(node.output)
            total = f"a * {linear.first} + b * {linear.second} + opaque({linear.addend})"
            return "linear", f"clamp(({total}) >> {linear.shift}, {low}, {high})"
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


def softmax(operation: Softmax) -> Kernel:
    depth, powers, size = operation.depth, operation.powers, operation.reads[0].buffer.size

    def write(context: Context) -> str:
        context.uses("softmax")
        fields = {"depth": depth, "powers": context.integers(powers), "reach": len(powers)}
        return context.call("softmax", "Softmax", fields)

    return Kernel(
        "softmax",
        write,
        {"lookup.call": operation.rows},
        {"softmax.vector": size // depth, "softmax": size},
        constants=4 * len(powers),
    )
