"""How far an int8 graph's outputs are from its float graph's."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pvc import ops
from pvc.ir import Array, Graph, Tensor
from pvc.ir.quantization import to_real, to_tensor
from pvc.ir.run import batch_size, run_batch
from pvc.quantize.blame import LayerLoss, layer_losses
from pvc.quantize.samples import Batch, Sample, affordable_samples, batches

Run = tuple[Batch, Batch, Batch]  # the inputs, the float outputs and the int8 outputs

# Each is a share of the float output's own standard deviation.
_COLLAPSED = 0.5
_DOUBTFUL = 0.3
_LEAST_AGREEMENT = 0.6  # with a doubtful error, less than this is a collapse too


@dataclass(frozen=True)
class OutputError:
    name: str
    rms: float
    spread: float  # the standard deviation in float
    floor: float = 0.0  # what the fixed steps of a probability cost in any int8 model

    @property
    def relative(self) -> float:
        return self.rms / self.spread if self.rms > self.floor and self.spread else 0.0


@dataclass(frozen=True)
class Comparison:
    samples: int
    agreement: float | None  # the share of samples with the same top class, for a classifier
    outputs: tuple[OutputError, ...]
    parts: tuple[OutputError, ...]  # an output that joins several tensors is judged by each
    _graphs: tuple[Graph, Graph] = field(repr=False)
    _kept: list[Sample] = field(repr=False)

    @cached_property
    def _losses(self) -> list[LayerLoss]:
        return layer_losses(*self._graphs, next(batches(self._kept, len(self._kept))))

    def worst_layers(self, count: int = 5) -> list[LayerLoss]:
        return self._losses[:count]

    @property
    def collapse(self) -> str | None:
        """Why the int8 model is useless, if it is."""
        worst = max(self.parts, key=lambda part: part.relative)
        disagrees = self.agreement is not None and self.agreement < _LEAST_AGREEMENT
        if worst.relative < (_DOUBTFUL if disagrees else _COLLAPSED):
            return None
        text = f"The error of {worst.name!r} is {worst.relative:.0%} of its spread in float"
        if self.agreement is not None:
            text += f", and {self.agreement:.0%} of the samples keep their class"
        if max(part.spread for part in self.parts) > 20 * worst.spread:
            return (
                f"{text}. It shares one int8 scale with far larger values, as scores do with "
                "boxes: export them as separate outputs."
            )
        layers = "".join(f" The worst layer is {layer}." for layer in self.worst_layers(1))
        return f"{text}.{layers}"


def _origins(graph: Graph, output: Tensor) -> tuple[list[Tensor], Array]:
    """The tensors whose values are only moved into an output, and which one each value is from."""
    wanted, moves = {output: None}, []
    for node in reversed(graph.nodes):
        if (
            node.output in wanted
            and isinstance(node.op, ops.Movement)
            and not isinstance(node.op, ops.Pad)
        ):
            del wanted[node.output]
            wanted |= dict.fromkeys(node.inputs)
            moves.append(node)
    labels = {tensor: np.full((1, *tensor.shape), n) for n, tensor in enumerate(wanted)}
    for node in reversed(moves):
        labels[node.output] = node.op.run_float(node, *(labels[t] for t in node.inputs))
    return list(wanted), labels[output].ravel()


class _Tally:
    def __init__(self, graph: Graph, output: Tensor) -> None:
        self._graph, self._output = graph, output
        self._sums = np.zeros((3, output.size))  # of values, of their squares, of squared errors
        self._count = 0

    def add(self, wanted: Array, got: Array) -> None:
        wanted = wanted.reshape(len(wanted), -1).astype(np.float64)
        errors = got.reshape(wanted.shape) - wanted
        self._sums += wanted.sum(axis=0), (wanted**2).sum(axis=0), (errors**2).sum(axis=0)
        self._count += len(wanted)

    def _error(self, name: str, sums: Array, floor: float = 0.0) -> OutputError:
        mean, square, error = sums.mean(axis=1) / self._count
        spread = np.sqrt(max(square - mean**2, 0))
        # An output that hardly varies is judged against its size.
        return OutputError(name, float(np.sqrt(error)), float(max(spread, abs(mean) / 20)), floor)

    def whole(self) -> OutputError:
        return self._error(self._output.name, self._sums)

    def parts(self) -> Iterator[OutputError]:
        origins, labels = _origins(self._graph, self._output)
        for number in np.unique(labels):
            origin = origins[number]
            if origin.data is not None:
                continue
            node = self._graph.producer.get(origin)
            fixed = node and node.op.fixed_output
            name = origin.name if len(origins) > 1 else self._output.name
            yield self._error(
                name, self._sums[:, labels == number], fixed.scales[0] if fixed else 0
            )


def compare(float_graph: Graph, int8_graph: Graph, samples: Iterable[Sample]) -> Comparison:
    """Run both on real-valued samples. `float_graph` is the one that `to_int8` returned."""

    def runs() -> Iterator[Run]:
        for batch in batches(samples, batch_size(float_graph)):
            integers = run_batch(int8_graph, list(map(to_tensor, batch, int8_graph.inputs)))
            yield batch, run_batch(float_graph, batch), integers

    return compare_runs(float_graph, int8_graph, runs())


def compare_runs(float_graph: Graph, int8_graph: Graph, runs: Iterable[Run]) -> Comparison:
    tallies = [_Tally(float_graph, output) for output in float_graph.outputs]
    first = float_graph.outputs[0]
    is_classifier = len(tallies) == 1 and first.size > 1 and first.shape[-1] == first.size
    room = affordable_samples(float_graph)
    kept: list[Sample] = []
    count = agreed = 0
    for batch, wanted, integers in runs:
        got = list(map(to_real, integers, int8_graph.outputs))
        for tally, *pair in zip(tallies, wanted, got, strict=True):
            tally.add(*pair)
        if is_classifier:
            agreed += int((wanted[0].argmax(axis=-1) == got[0].argmax(axis=-1)).sum())
        kept += list(zip(*batch, strict=True))[: room - len(kept)]
        count += len(batch[0])
    return Comparison(
        count,
        agreed / count if is_classifier else None,
        tuple(tally.whole() for tally in tallies),
        tuple(part for tally in tallies for part in tally.parts()),
        (float_graph, int8_graph),
        kept,
    )
