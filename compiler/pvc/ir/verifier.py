"""What a legal graph is, written down as code."""

import inspect
import math
from collections.abc import Iterator

import numpy as np

from pvc.errors import Refusal
from pvc.ir.graph import Graph, Node, Tensor
from pvc.ir.ops import Requantize, Reshape, Weighted
from pvc.ir.ops.base import Constraint
from pvc.ir.quantization import is_integer

_LISTED = 20


def uniform_types(node: Node) -> str | None:
    """Operands are all float32 or all int8. Only a Requantize or a Reshape takes uint8."""
    operands = node.inputs[:1] if isinstance(node.op, Weighted) else node.inputs
    types = {tensor.dtype.name for tensor in (*operands, node.output)}
    if types == {"float32"}:
        types = {tensor.dtype.name for tensor in node.inputs}
    legal = [{"float32"}, {"int8"}]
    if isinstance(node.op, Requantize | Reshape):
        legal += [{"uint8"}, {"int8", "uint8"}] if isinstance(node.op, Requantize) else [{"uint8"}]
    return None if types in legal else "they are " + " and ".join(sorted(types))


def sound_quantization(node: Node) -> str | None:
    """Every int8 tensor has positive scales and zero points in range; only weights have several."""
    weights = node.inputs[1] if isinstance(node.op, Weighted) else None
    for tensor in (*node.inputs, node.output):
        if tensor.dtype.itemsize == 1 and (problem := unsound(tensor, tensor is weights)):
            return f"{tensor.name!r} has {problem}"
    return None


def unsound(tensor: Tensor, may_have_several: bool) -> str | None:
    if not tensor.quantization:
        return "no scale"
    scales, zero_points = tensor.quantization.scales, tensor.quantization.zero_points
    axis = tensor.quantization.axis
    if len(scales) != 1 and not (may_have_several and tensor.shape[axis:][:1] == (len(scales),)):
        return f"{len(scales)} scales"
    # Converters give a scale of zero to a channel whose weights are all zero.
    if not all(0 < s < math.inf or (s == 0 and may_have_several) for s in scales):
        return "a scale that is not a positive number"
    limits = np.iinfo(tensor.dtype)
    if not limits.min <= min(zero_points) <= max(zero_points) <= limits.max:
        return f"the zero point {max(zero_points, key=abs)}"
    return None


def finite_constants(node: Node) -> str | None:
    """No weight is infinite or NaN."""
    for tensor in node.inputs:
        if tensor.data is not None and not np.isfinite(tensor.data).all():
            return f"{tensor.name!r} holds such a value"
    return None


GENERAL_CONSTRAINTS = (uniform_types, sound_quantization, finite_constants)


def rule(constraint: Constraint) -> str:
    return " ".join((inspect.getdoc(constraint) or "").split())


def violation(node: Node) -> str | None:
    """The first constraint that a node breaks, in words."""
    constraints = (*GENERAL_CONSTRAINTS, *node.op.constraints)
    if is_integer(node.output):
        constraints += node.op.integer_constraints
    for constraint in constraints:
        if found := constraint(node):
            return f"{rule(constraint)} Here, {found}."
    return None


def problems(graph: Graph) -> Iterator[str]:
    known = set(graph.inputs)
    for node in graph.nodes:
        place = f"{node.op.kind} {node.name!r}"
        if any(tensor.data is None and tensor not in known for tensor in node.inputs):
            yield f"{place} reads a tensor that nothing before it writes."
        elif node.output in known or node.output.data is not None:
            yield f"{place} writes a tensor that already has a value."
        elif node.op.output_shape(*node.inputs) != node.output.shape:
            yield f"{place} does not give its output's shape, {list(node.output.shape)}."
        elif found := violation(node):
            yield f"{place}: {found}"
        known.add(node.output)
    if not (graph.inputs and graph.outputs):
        yield "The model needs at least one input and one output."
    for tensor in graph.outputs:
        if tensor not in known:
            yield f"The output {tensor.name!r} does not depend on any input."


def check_graph(graph: Graph) -> Graph:
    """Return the graph, or refuse it with every problem at once."""
    refuse_all(list(problems(graph)))
    return graph


def refuse_all(found: list[str]) -> None:
    if found:
        more = [f"and {len(found) - _LISTED} more"] if len(found) > _LISTED else []
        raise Refusal("\n  ".join(["pvc cannot compile this model:", *found[:_LISTED], *more]))
