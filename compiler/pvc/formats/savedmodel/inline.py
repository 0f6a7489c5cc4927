"""Writes a SavedModel's nested functions out as one list of nodes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pvc.formats.limits import MAX_LAYERS, MAX_NESTING
from pvc.formats.validate import Count, checked, in_order, named
from pvc.ir.ops.base import require

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
Output = tuple["FlatNode", int]


@dataclass(frozen=True, eq=False)
class FlatNode:
    node: Any  # the NodeDef
    inputs: tuple[Output, ...]


class FlatGraph:
    def __init__(self, graph: Any) -> None:
        self._functions = {function.signature.name: function for function in graph.library.function}
        self.steps: list[FlatNode] = []
        self._calls = 0
        self._top = self._expand(graph.node, {}, 0)

    def output(self, reference: str) -> Output:
        """What a name such as `node:1` stands for in the main graph."""
        return _find(self._top, reference)

    def _expand(self, nodes: Sequence[Any], scope: dict[str, Any], depth: int) -> dict[str, Any]:
        """Give each node's name its step, or the outputs of the function that it calls."""
        require(depth <= MAX_NESTING, f"its functions nest more than {MAX_NESTING} deep")
        by_name = {node.name: node for node in nodes}
        reads = {
            # A loop of TensorFlow 1 goes back through this operator, which is refused later.
            node.name: [] if node.op == "NextIteration" else [r for r in node.input if r[:1] != "^"]
            for node in nodes
        }
        needs = {name: [r.partition(":")[0] for r in found] for name, found in reads.items()}
        for name in in_order(needs):
            node = by_name[name]
            self._calls += 1
            require(self._calls <= 10 * MAX_LAYERS, f"it has more than {10 * MAX_LAYERS:,} nodes")
            inputs = tuple(_find(scope, reference) for reference in reads[name])
            callee = node.attr["f"].func.name if node.op in _CALLS else node.op
            if function := self._functions.get(callee):
                names = [argument.name for argument in function.signature.input_arg]
                require(len(names) == len(inputs), f"{name!r} has {len(inputs)} inputs")
                given = {name: [value] for name, value in zip(names, inputs, strict=True)}
                inner = self._expand(function.node_def, given, depth + 1)
                results = function.signature.output_arg
                scope[name] = [
                    _find(inner, named(function.ret, result.name, "result")) for result in results
                ]
            else:
                scope[name] = FlatNode(node, inputs)
                self.steps.append(scope[name])
        return scope

    def leading_to(self, outputs: Sequence[Output]) -> list[FlatNode]:
        needed = {step for step, _ in outputs}
        for step in reversed(self.steps):
            if step in needed:
                needed.update(source for source, _ in step.inputs)
        return [step for step in self.steps if step in needed]

    def updates(self, inputs: Sequence[Output], needed: Sequence[FlatNode]) -> Iterator[FlatNode]:
        """The steps that store something of the inputs in a variable that is needed."""
        fed, variables = {step for step, _ in inputs}, set(needed)
        for step in self.steps:
            if any(source in fed for source, _ in step.inputs):
                fed.add(step)
                if step.node.op.startswith("Assign") and step.inputs[0][0] in variables:
                    yield step

    def restored(self) -> Iterator[tuple[FlatNode, FlatNode, int]]:
        """Each variable that is restored, the constant that lists the keys, and its place."""
        for step in self.steps:
            if step.node.op in ("AssignVariableOp", "Assign") and len(step.inputs) == 2:
                source, place = _through_copies(step.inputs[1])
                if source.node.op == "RestoreV2" and source.inputs[1:]:
                    yield _through_copies(step.inputs[0])[0], source.inputs[1][0], place


def _through_copies(output: Output) -> Output:
    while output[0].node.op == "Identity" and output[0].inputs:
        output = output[0].inputs[0]
    return output


def _find(scope: dict[str, Any], reference: str) -> Output:
    """A graph says `node:1`, and a function `node:argument:1`."""
    name, *rest = reference.split(":")
    found, index = named(scope, name, "node"), checked(rest[-1], Count, "output") if rest else 0
    if not isinstance(found, FlatNode):
        require(index < len(found), f"{name!r} has no output {index}")
        output: Output = found[index]
        return output
    is_statistic = found.node.op.startswith("FusedBatchNorm") and rest[:-1] not in ([], ["y"])
    return found, index + is_statistic
