"""A plan: every call in order, and every buffer in its place."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from pvc.backend.compiled import Block, Machine
from pvc.backend.kernels.layer import Buffer, Kernel, Layer
from pvc.backend.memory.arena import LiveRange
from pvc.backend.memory.replay import Access, Event, replay
from pvc.backend.schedule.lower import Network


@dataclass(frozen=True, eq=False)
class Step:
    layer: Layer
    kernel: Kernel
    group: int
    scratch: LiveRange | None
    state: LiveRange | None
    cycles: float
    share: float = 1  # of its calls that are made, as a strided reader may leave the last rows


@dataclass(frozen=True)
class Plan:
    machine: Machine
    network: Network
    steps: tuple[Step, ...]
    calls: tuple[tuple[int, int], ...]  # each as its step and its number
    live_ranges: Mapping[Buffer, LiveRange]
    capacities: Mapping[Buffer, int]
    blocks: tuple[Block, ...]
    places: Mapping[LiveRange, tuple[int, int]]
    external_cycles: float
    input_block: int | None = None  # where the first step can take the first input by rows instead

    @cached_property
    def ram(self) -> int:
        return sum(block.size for block in self.blocks) + self.machine.core.stack

    @property
    def internal_ram(self) -> int:
        return self.ram - sum(block.size for block in self.blocks if block.external)

    @cached_property
    def cycles(self) -> int:
        return round(sum(step.cycles for step in self.steps) + self.external_cycles)

    def check(self) -> None:
        replay([block.size for block in self.blocks], self._events())

    def _access(self, buffer: Buffer, start: int, end: int) -> Access:
        return Access(
            buffer, *self.places[self.live_ranges[buffer]], self.capacities[buffer], start, end
        )

    def _whole(self, live: LiveRange | None) -> list[Access]:
        return [Access(live, *self.places[live], live.size, 0, live.size)] if live else []

    def _events(self) -> Iterator[Event]:
        inputs, outputs = (
            [self._access(buffer, 0, buffer.size) for buffer in buffers]
            for buffers in (self.network.inputs, self.network.outputs)
        )
        yield Event("the start", writes=inputs)
        for index, number in self.calls:
            step = self.steps[index]
            layer, total = step.layer, step.layer.operation.rows
            top = number * step.kernel.band
            rows = range(top, min(top + step.kernel.band, total))
            reads = [
                self._access(read.buffer, first * read.row_bytes, end * read.row_bytes)
                for read in layer.reads
                for first, end in zip(
                    read.first[rows].tolist(), read.end[rows].tolist(), strict=True
                )
                if read.buffer.data is None and first < end
            ]
            if number:
                yield Event(layer.name, reads=self._whole(step.state))
            if step.kernel.reads_first:
                yield Event(layer.name, reads, self._whole(step.scratch))
                reads = []
            if layer.operation.accumulates:
                rows = range(1 if rows.stop == total else 0)
            output = self._access(
                layer.output, rows.start * layer.row_bytes, rows.stop * layer.row_bytes
            )
            yield Event(
                layer.name, reads, [output, *self._whole(step.scratch), *self._whole(step.state)]
            )
        yield Event("the end", reads=outputs)
