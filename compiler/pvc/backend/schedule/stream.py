"""Rows flowing through a group of layers. The last layer pulls from the others what it needs."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from pvc.backend.kernels.layer import Buffer, Layer, ceil_divide, round_up
from pvc.ir.graph import Array

NOTHING = 1 << 40  # the first byte still needed, once none is


class Stage:
    """A layer that computes `band` rows in each call. Positions are bytes from a buffer's start."""

    def __init__(self, layer: Layer, band: int) -> None:
        rows = layer.operation.rows
        self.layer, self.band, self.calls = layer, band, ceil_divide(rows, band)
        starts = np.arange(0, rows, band)
        done = np.minimum(starts + band, rows)
        size = layer.output.size
        self.written = (
            (done == rows) * size if layer.operation.accumulates else done * layer.row_bytes
        )
        self.needs: dict[Buffer, Array] = {}  # by call: how much must have been written
        self.keeps: dict[Buffer, Array] = {}  # by calls made: the first byte that is still needed
        for read in layer.reads:
            if read.buffer.data is not None:
                continue
            some = read.first < read.end
            needs = np.maximum.accumulate(read.end * some * read.row_bytes)[done - 1]
            firsts = np.where(some, read.first * read.row_bytes, NOTHING)
            keeps = np.append(np.minimum.accumulate(firsts[::-1])[::-1][starts], NOTHING)
            self.needs[read.buffer] = np.maximum(needs, self.needs.get(read.buffer, 0))
            self.keeps[read.buffer] = np.minimum(keeps, self.keeps.get(read.buffer, NOTHING))
        self._pulls: dict[Stage, Array] = {}

    def pulls(self, producer: "Stage") -> Array:
        """By calls made: how many calls of the producer they took."""
        if producer not in self._pulls:
            needs = self.needs[producer.layer.output]
            calls = np.searchsorted(producer.written, needs) + (needs > 0)
            self._pulls[producer] = np.append(0, calls)
        return self._pulls[producer]


def call_order(stages: Sequence[Stage]) -> list[tuple[int, int]]:
    """Each call, as its stage and its number, as late as it can come."""
    makers = {stage.layer.output: index for index, stage in enumerate(stages)}
    producers = [
        sorted((makers[buffer] for buffer in stage.needs if buffer in makers), reverse=True)
        for stage in stages
    ]
    pulls = [
        [(index, stage.pulls(stages[index]).tolist()) for index in sources]
        for stage, sources in zip(stages, producers, strict=True)
    ]
    made, order = [0] * len(stages), []

    def call(index: int) -> None:
        number = made[index]
        for producer, counts in pulls[index]:
            while made[producer] < counts[number + 1]:
                call(producer)
        order.append((index, number))
        made[index] += 1

    for _ in range(stages[-1].calls):
        call(len(stages) - 1)
    return order


def ring_sizes(stages: Sequence[Stage], producers: Iterable[int]) -> list[int]:
    """The bytes that the output of each of some stages needs, when only the others read it."""
    order = np.array(call_order(stages))[:, 0]
    sizes = []
    for index in producers:
        producer, moments = stages[index], order == index
        buffer, kept = producer.layer.output, np.full(moments.sum(), NOTHING)
        # No band that is written, and no row that is read, may wrap round the ring's end.
        units = [producer.layer.row_bytes * producer.band]
        for other, stage in enumerate(stages):
            if buffer in stage.keeps:
                kept = np.minimum(kept, stage.keeps[buffer][np.cumsum(order == other)[moments]])
                units += [read.row_bytes for read in stage.layer.reads if read.buffer is buffer]
        span = int((producer.written[: len(kept)] - kept).max(initial=1))
        sizes.append(min(round_up(span, math.lcm(*units)), buffer.size))
    return sizes


class Progress:
    """How far the stages of a group are at each call of its last. It grows towards the first."""

    def __init__(self, last: Stage, reads_first: bool) -> None:
        self._last = last
        self._pulling: dict[Buffer, list[tuple[Stage, Array]]] = {}
        self._kept: dict[Buffer, Array] = {}
        calls = np.arange(last.calls)
        self._note(last, calls + 1, calls + reads_first)

    def prepend(self, stage: Stage) -> bool:
        """Returns whether the group pulls all of the stage's output."""
        readers = self._pulling[stage.layer.output]
        made, *others = (reader.pulls(stage)[started] for reader, started in readers)
        for other in others:
            made = np.maximum(made, other)
        self._note(stage, made, made)
        return bool(made[-1] == stage.calls)

    def _note(self, stage: Stage, started: Array, finished: Array) -> None:
        for buffer, keeps in stage.keeps.items():
            self._pulling.setdefault(buffer, []).append((stage, started))
            kept = keeps[finished]
            self._kept[buffer] = (
                np.minimum(self._kept[buffer], kept) if buffer in self._kept else kept
            )

    def lead(self, source: Buffer) -> int:
        """How far before `source` the output must start, to overwrite only what has been read."""
        return max(int((self._last.written - self._kept[source]).max()), 0)
