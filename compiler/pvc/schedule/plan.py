"""A schedule made concrete: every call in order, and every buffer in its place."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from pvc.compiled import Block, Machine
from pvc.kernels.layer import Kernel, Layer, Store, round_up
from pvc.kernels.movement import duplicate
from pvc.memory.arena import Buffer, place
from pvc.memory.replay import Access, Event, replay
from pvc.schedule.cost import Price, core_of, eviction, external_cycles
from pvc.schedule.lower import Network
from pvc.schedule.search import Lifetimes, Schedule
from pvc.schedule.stream import Progress, Stage, call_order, ring_sizes


@dataclass(frozen=True, eq=False)
class Step:
    layer: Layer
    kernel: Kernel
    group: int
    scratch: Buffer | None
    state: Buffer | None
    cycles: float


@dataclass(frozen=True)
class Plan:
    machine: Machine
    network: Network
    steps: tuple[Step, ...]
    calls: tuple[tuple[int, int], ...]  # each as its step and its number
    buffers: Mapping[Store, Buffer]
    capacities: Mapping[Store, int]
    blocks: tuple[Block, ...]
    places: Mapping[Buffer, tuple[int, int]]
    external_cycles: float

    @cached_property
    def ram(self) -> int:
        return sum(block.size for block in self.blocks) + core_of(self.machine.isa).stack

    @property
    def internal_ram(self) -> int:
        return self.ram - sum(block.size for block in self.blocks if block.external)

    @cached_property
    def cycles(self) -> int:
        return round(sum(step.cycles for step in self.steps) + self.external_cycles)

    def check(self) -> None:
        replay([block.size for block in self.blocks], self._events())

    def _access(self, store: Store, start: int, end: int) -> Access:
        return Access(store, *self.places[self.buffers[store]], self.capacities[store], start, end)

    def _whole(self, buffer: Buffer | None) -> list[Access]:
        return [Access(buffer, *self.places[buffer], buffer.size, 0, buffer.size)] if buffer else []

    def _events(self) -> Iterator[Event]:
        inputs, outputs = (
            [self._access(store, 0, store.size) for store in stores]
            for stores in (self.network.inputs, self.network.outputs)
        )
        yield Event("the start", writes=inputs)
        for index, number in self.calls:
            step = self.steps[index]
            layer, total = step.layer, step.layer.computation.rows
            top = number * step.kernel.band
            rows = range(top, min(top + step.kernel.band, total))
            reads = [
                self._access(read.store, first * read.row_bytes, end * read.row_bytes)
                for read in layer.reads
                for first, end in zip(
                    read.first[rows].tolist(), read.end[rows].tolist(), strict=True
                )
                if read.store.data is None and first < end
            ]
            if number:
                yield Event(layer.name, reads=self._whole(step.state))
            if layer.computation.accumulates:
                rows = range(rows.stop == total)
            output = self._access(
                layer.output, rows.start * layer.row_bytes, rows.stop * layer.row_bytes
            )
            yield Event(
                layer.name, reads, [output, *self._whole(step.scratch), *self._whole(step.state)]
            )
        yield Event("the end", reads=outputs)


Pairs = list[tuple[Layer, Kernel]]


def _with_exports(network: Network, schedule: Schedule, external: float) -> list[Pairs]:
    """Only C may store to external RAM, so a copy follows each kernel whose output lies there."""
    last, groups = Lifetimes(network).last, []
    for group in schedule.groups:
        pairs: Pairs = []
        for index in group:
            layer, kernel = network.layers[index], schedule.kernels[index]
            if layer.output.size < external or last[layer.output] < group.stop:
                pairs.append((layer, kernel))
                continue
            staging = replace(layer.output)
            copy = duplicate(staging, layer.output.size // layer.row_bytes, kernel.band)
            export = replace(layer, operators=("Copy",), macs=0, computation=copy)
            pairs += [(replace(layer, output=staging), kernel), (export, copy.kernels[0])]
        groups.append(pairs)
    return groups


def make_plan(
    network: Network, schedule: Schedule, machine: Machine, external: float = math.inf
) -> Plan | None:
    """None if a buffer fits no block. Whole tensors of `external` bytes or more go outside."""
    groups = _with_exports(network, schedule, external)
    network = replace(network, layers=tuple(layer for pairs in groups for layer, _ in pairs))
    builder = _Builder(network, machine, external, [len(pairs) for pairs in groups])
    for pairs in groups:
        builder.add_group(pairs)
    return builder.finish()


class _Builder:
    def __init__(
        self, network: Network, machine: Machine, external: float, sizes: list[int]
    ) -> None:
        self._network, self._machine, self._external = network, machine, external
        self._alignment = core_of(machine.isa).alignment
        self._lives = Lifetimes(network)
        self._group_of = [group for group, size in enumerate(sizes) for _ in range(size)]
        self._group_of.append(len(sizes) - 1)
        self._steps: list[Step] = []
        self._calls: list[tuple[int, int]] = []
        self._buffers: dict[Store, Buffer] = {}
        self._capacities: dict[Store, int] = {}
        self._inside: list[Buffer] = []
        self._outside: list[Buffer] = []
        for store in network.inputs:
            self._hold_whole(store, 0)

    def _buffer(self, name: str, size: int, first: int, last: int) -> Buffer:
        return Buffer(name, round_up(size, self._alignment), first, last)

    def _temporary(self, name: str, size: int, group: int) -> Buffer | None:
        self._inside += [self._buffer(name, size, group, group)] * (size > 0)
        return self._inside[-1] if size else None

    def _hold_whole(self, store: Store, group: int, leads: Mapping[Store, int] = {}) -> None:
        buffer = self._buffer(
            store.name, store.size, group, self._group_of[self._lives.last[store]]
        )
        savings = {source: min(store.size - lead, source.size) for source, lead in leads.items()}
        source = max(savings, key=savings.__getitem__, default=None)
        if source and savings[source] > 0 and store.size < self._external:
            lead = round_up(leads[source], self._alignment)
            buffer = replace(buffer, trails=self._buffers[source], lead=lead)
        (self._inside if store.size < self._external else self._outside).append(buffer)
        self._buffers[store], self._capacities[store] = buffer, store.size

    def add_group(self, pairs: Pairs) -> None:
        start, end = len(self._steps), len(self._steps) + len(pairs)
        group, lives = self._group_of[start], self._lives
        stages = [Stage(layer, kernel.band) for layer, kernel in pairs]
        self._calls += [(start + index, number) for index, number in call_order(stages)]

        rings = [i for i, stage in enumerate(stages[:-1]) if lives.last[stage.layer.output] < end]
        for index, size in zip(rings, ring_sizes(stages, rings), strict=True):
            store = stages[index].layer.output
            self._inside.append(self._buffer(store.name, size, group, group))
            self._buffers[store], self._capacities[store] = self._inside[-1], size
        progress = Progress(stages[-1])
        for stage in reversed(stages[:-1]):
            progress.prepend(stage)
            if stage.layer.output not in self._buffers:
                self._hold_whole(stage.layer.output, group)
        leads = {
            source: progress.lead(source)
            for stage in stages
            for source in stage.keeps
            if lives.made[source] < start
            and lives.last[source] < end
            and source.size < self._external
        }
        self._hold_whole(stages[-1].layer.output, group, leads)

        scratch = self._temporary("scratch", max(kernel.scratch for _, kernel in pairs), group)
        prices = [Price.of(layer, kernel, self._machine) for layer, kernel in pairs]
        evicted = eviction(self._machine, sum(price.cached_bytes for price in prices))
        for (layer, kernel), price in zip(pairs, prices, strict=True):
            state = self._temporary(f"{layer.name} sums", kernel.state, group)
            cycles = price.cycles + evicted * price.refill_cycles
            self._steps.append(Step(layer, kernel, group, scratch, state, cycles))

    def finish(self) -> Plan | None:
        layout = place(self._inside, self._machine.largest_block)
        if layout is None:
            return None
        blocks, places = [Block(size) for size in layout.blocks], dict(layout.places)
        if self._outside and (outside := place(self._outside)):
            places |= {buffer: (len(blocks), at) for buffer, (_, at) in outside.places.items()}
            blocks.append(Block(outside.blocks[0], external=True))
        return Plan(
            self._machine,
            self._network,
            tuple(self._steps),
            tuple(self._calls),
            self._buffers,
            self._capacities,
            tuple(blocks),
            places,
            external_cycles(self._machine, sum(buffer.size for buffer in self._outside)),
        )
