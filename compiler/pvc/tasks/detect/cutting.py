"""Ends a detector's graph at its last convolutions, and readies their outputs for int8."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from pvc.ir import Array, Graph, Node, Tensor, ops
from pvc.ir.builder import GraphBuilder
from pvc.ir.quantization import for_range, is_integer
from pvc.tasks.detect import Field, Level
from pvc.tasks.detect.terms import Ending

# Past these a sigmoid is within 1/3000 of its ends. Calibration may show no object at all, or
# logits of -200, and neither should decide what a score can be.
_LOGITS = for_range(-8, 8)


def _ended(graph: Graph, outputs: Sequence[Tensor], more: Iterable[Node] = ()) -> Graph:
    builder = GraphBuilder(graph.inputs)
    for node in (*graph.nodes, *more):
        builder.append(node)
    return builder.finish(outputs)


def _scores(level: Level) -> list[Field]:
    return [field for field in (level.objectness, level.scores) if field]


def _mapped(level: Level, box: Callable[[Field], Field], score: Callable[[Field], Field]) -> Level:
    return level._replace(
        box=tuple(map(box, level.box)),
        objectness=level.objectness and score(level.objectness),
        scores=score(level.scores),
    )


def _channels(level: Level, field: Field) -> Array:
    """(anchors, values): those that the field reads in a cell."""
    anchors = np.arange(level.anchors)[:, None] * field.anchor_step
    return np.asarray(field.first + anchors + np.arange(field.length) * field.step)


def _is_divisible(node: Node | None) -> bool:
    """A convolution with no scale of its own to keep."""
    return node is not None and isinstance(node.op, ops.Conv2D) and not node.output.quantization


def _part_of(node: Node, channels: Array, role: str) -> Node:
    def taken(tensor: Tensor) -> Tensor:
        assert tensor.data is not None
        data, own = tensor.data[channels], tensor.quantization
        if own and len(own.scales) > 1:
            scales, points = (
                tuple(np.take(each, channels).tolist()) for each in (own.scales, own.zero_points)
            )
            own = replace(own, scales=scales, zero_points=points)
        return replace(tensor, shape=data.shape, data=data, quantization=own)

    source, *constants = node.inputs
    name = f"{node.name}/{role}"
    output = replace(node.output, name=name, shape=(*node.output.shape[:3], len(channels)))
    return Node(node.op, (source, *map(taken, constants)), output, name)


class _Parts:
    """Gives boxes and scores a convolution each, so that they do not share a scale."""

    def __init__(self, ending: Ending) -> None:
        self._graph, self.tensors = ending.graph, list(ending.sources)
        self.nodes: list[Node] = []

    def divided(self, level: Level) -> Level:
        box, score = (
            self._role(level, level.box, "boxes"),
            self._role(level, _scores(level), "scores"),
        )
        return _mapped(level, box.__getitem__, score.__getitem__)

    def _role(self, level: Level, fields: Sequence[Field], role: str) -> dict[Field, Field]:
        new = {field: field for field in fields}
        for number in sorted({field.output for field in fields}):
            node = self._graph.producer.get(self.tensors[number])
            own = {field: _channels(level, field) for field in fields if field.output == number}
            kept = np.unique(np.concatenate([channels.ravel() for channels in own.values()]))
            if not (node and _is_divisible(node)) or not _is_part(node, level, kept):
                continue
            moved = {
                field: self._moved(field, np.searchsorted(kept, own[field]), len(kept))
                for field in own
            }
            if all(
                np.array_equal(kept[_channels(level, moved[f]).clip(0, len(kept) - 1)], own[f])
                for f in own
            ):
                self.nodes.append(_part_of(node, kept, role))
                self.tensors.append(self.nodes[-1].output)
                new |= moved
        return new

    def _moved(self, field: Field, places: Array, channels: int) -> Field:
        first = int(places[0, 0])
        return field._replace(
            output=len(self.tensors),
            first=first,
            cell_step=channels,
            anchor_step=int(places[:2, 0][-1]) - first,
            step=int(places[0, :2][-1]) - first or 1,
        )


def _is_part(node: Node, level: Level, channels: Array) -> bool:
    _, rows, columns, all_channels = node.output.shape
    is_plain = node.inputs[1].shape[-1] == node.inputs[0].shape[-1]  # not in groups
    is_its_grid = (rows, columns) == (level.rows, level.columns) and channels[-1] < all_channels
    return is_plain and is_its_grid and len(channels) < all_channels


def cut(ending: Ending, levels: Sequence[Level]) -> tuple[Graph, tuple[Level, ...]]:
    """The graph whose outputs are what the levels read, and the levels with those outputs."""
    parts, graph = _Parts(ending), ending.graph
    levels = list(map(parts.divided, levels))
    read = (field.output for level in levels for field in (*_scores(level), *level.box))
    outputs = tuple(dict.fromkeys(parts.tensors[number] for number in read))
    if set(outputs) <= set(graph.outputs) and (
        len(outputs) == len(graph.outputs) or not graph.nodes
    ):
        outputs = graph.outputs

    def renumbered(field: Field) -> Field:
        return field._replace(output=outputs.index(parts.tensors[field.output]))

    return _ended(graph, outputs, parts.nodes), tuple(
        _mapped(v, renumbered, renumbered) for v in levels
    )


def with_sigmoids(graph: Graph, levels: Sequence[Level]) -> Graph:
    """For the quantiser, which must judge logits by their scores. `without_sigmoids` undoes it."""
    plain = {f.output for v in levels for f in _scores(v) if f[-3:] == ("sigmoid", 1, 0)}
    plain -= {
        f.output for v in levels for f in (*v.box, *_scores(v)) if f[-3:] != ("sigmoid", 1, 0)
    }
    builder, outputs = GraphBuilder(graph.inputs), list(graph.outputs)
    logits = {
        tensor: replace(tensor, quantization=tensor.quantization or _LOGITS)
        for tensor in (outputs[number] for number in sorted(plain))
        if not is_integer(tensor)
    }
    for node in graph.nodes:
        inputs = tuple(logits.get(tensor, tensor) for tensor in node.inputs)
        builder.append(replace(node, inputs=inputs, output=logits.get(node.output, node.output)))
    for old, new in logits.items():
        outputs[outputs.index(old)] = builder.add(ops.Logistic(), new, name=f"{old.name}/score")
    return builder.finish(outputs)


def without_sigmoids(graph: Graph) -> Graph:
    def before(output: Tensor) -> Tensor:
        node = graph.producer[output]
        return node.inputs[0] if isinstance(node.op, ops.Logistic) else output

    return _ended(graph, list(map(before, graph.outputs)))


def as_first_frame(graph: Graph) -> Graph:
    """A recurrent detector, with zeros for each input that it also gives back as its next state."""
    given = {tensor.shape for tensor in graph.outputs}
    states = [t for t in graph.inputs if t.shape in given and t.shape[-1] > 3]
    if len(states) + 1 != len(graph.inputs) or not states:
        return graph
    new = {
        t: replace(t, data=np.full(t.shape, t.zero_point if is_integer(t) else 0, t.dtype))
        for t in states
    }
    builder = GraphBuilder([tensor for tensor in graph.inputs if tensor not in new])
    for node in graph.nodes:
        inputs = tuple(new.get(tensor, tensor) for tensor in node.inputs)
        new[node.output] = builder.append(replace(node, inputs=inputs))
    return builder.finish([new.get(tensor, tensor) for tensor in graph.outputs])
