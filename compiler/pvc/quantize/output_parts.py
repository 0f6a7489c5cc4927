"""The parts of a graph's outputs that are judged apart, so that small values cannot hide."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pvc.ir import Array, Graph, Node, Tensor, ops
from pvc.ir.quantization import is_integer

NARROW = 20  # a channel is narrow if another's range is this many times its own
_UNUSED = 1e5  # and at this many times it holds only what training left of zero
_FEW_CHANNELS = 16  # each of so few has its own meaning
_NARROW_SHARE = 0.25  # of many channels, fewer narrow ones than this are only quiet features
_COARSEST_SCORE_STEP = 1 / 8


@dataclass(frozen=True)
class OutputPart:
    name: str
    places: Array  # in the flattened output
    is_score: bool = False
    is_channel: bool = False  # one or more narrow channels of another part


def _only_moves(node: Node) -> bool:
    if isinstance(node.op, ops.Requantize):
        return True
    # In int8, the same bytes under another scale are a multiplication.
    rescales = is_integer(node.output) and node.output.quantization != node.inputs[0].quantization
    return isinstance(node.op, ops.Movement) and not isinstance(node.op, ops.Pad) and not rescales


def _scores(graph: Graph) -> set[Tensor]:
    """What a sigmoid or a softmax gives, moved or multiplied by other scores."""
    scores: set[Tensor] = set()
    for node in graph.nodes:
        passes = _only_moves(node) or isinstance(node.op, ops.Mul)
        if isinstance(node.op, ops.Logistic | ops.Softmax) or (
            passes and scores.issuperset(node.inputs)
        ):
            scores.add(node.output)
    return scores


def _joined_tensors(graph: Graph, output: Tensor) -> Iterator[tuple[Tensor, Array, Array]]:
    """Each computed tensor that is only moved into an output, with its values' places in both."""
    joined, moves = {output: None}, []
    for node in reversed(graph.nodes):
        if node.output in joined and _only_moves(node):
            del joined[node.output]
            joined |= dict.fromkeys(node.inputs)
            moves.append(node)
    starts = dict(zip(joined, np.cumsum([0, *(t.size for t in joined)]), strict=False))
    numbers = {t: start + np.arange(t.size).reshape(1, *t.shape) for t, start in starts.items()}
    for node in reversed(moves):
        operands = [numbers[tensor] for tensor in node.inputs]
        is_move = isinstance(node.op, ops.Movement)
        numbers[node.output] = node.op.run_float(node, *operands) if is_move else operands[0]
    for tensor, start in starts.items():
        sources = numbers[output].ravel() - start
        places = np.flatnonzero((sources >= 0) & (sources < tensor.size))
        if tensor.data is None and len(places):
            yield tensor, sources[places], places


def _is_rectified(node: Node | None) -> bool:
    """Features after a ReLU or a pool, among which a silent channel is usual."""
    return node is not None and (
        isinstance(node.op, ops.Unary | ops.Pool | ops.Reduction)
        or getattr(node.op, "activation", ops.Activation.NONE) is not ops.Activation.NONE
    )


def _narrow_channels(name: str, channels: Array, places: Array, peaks: Array) -> list[OutputPart]:
    """`channels` and `peaks` hold the channel and the largest magnitude of each of `places`."""
    ranges = np.zeros(channels.max() + 1)
    np.maximum.at(ranges, channels, peaks)
    narrow = np.flatnonzero((ranges * NARROW < ranges.max()) & (ranges * _UNUSED > ranges.max()))
    if len(ranges) <= _FEW_CHANNELS:
        groups = {f"channel {n}": [n] for n in narrow}
    elif len(narrow) >= _NARROW_SHARE * len(ranges):
        groups = {f"{len(narrow)} channels": list(narrow)}
    else:
        groups = {}
    return [
        OutputPart(f"{which} of {name}", places[np.isin(channels, group)], is_channel=True)
        for which, group in groups.items()
    ]


def output_parts(graph: Graph, output: Tensor, peaks: Array) -> Iterator[OutputPart]:
    """Each tensor that the output joins, and its narrow channels, by each value's peak."""
    joined, scores = list(_joined_tensors(graph, output)), _scores(graph)
    for tensor, sources, places in joined:
        name = repr(tensor.name if len(joined) > 1 else output.name)
        yield OutputPart(name, places, tensor in scores)
        if tensor in scores or _is_rectified(graph.producer.get(tensor)):
            continue
        shape = tensor.shape or (1,)
        indices = np.unravel_index(sources, shape)
        yield from _narrow_channels(name, indices[-1], places, peaks[places])
        if len(shape) == 3 and shape[1] < shape[2]:  # channels first, as YOLO's rows are
            yield from _narrow_channels(name, indices[1], places, peaks[places])


def coarse_scores(graph: Graph) -> str | None:
    """Names scores that are joined to an output in steps too coarse for them. It needs no data."""
    scores = _scores(graph)
    steps = dict.fromkeys(graph.outputs, 0.0)  # the coarsest of a join on the way to an output
    for node in reversed(graph.nodes):
        if node.output not in steps or not _only_moves(node):
            continue
        step = steps[node.output]
        if isinstance(node.op, ops.Concat) and node.output.quantization:
            step = max(step, node.output.scale)
        for tensor in node.inputs:
            steps[tensor] = max(step, steps.get(tensor, 0.0))
    for tensor, step in reversed(steps.items()):
        if tensor in scores and step > _COARSEST_SCORE_STEP:
            return f"The scores {tensor.name!r} lie between 0 and 1, and get a step of {step:.2g}"
    return None
