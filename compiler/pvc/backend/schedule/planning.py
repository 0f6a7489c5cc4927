"""Makes a schedule concrete: its calls, the buffers that they need, and where those lie."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby

from pvc.backend.compiled import Block, Machine
from pvc.backend.kernels.layer import Kernel, Layer, Store, round_up
from pvc.backend.kernels.movement import duplicate, move
from pvc.backend.memory.arena import Buffer, Layout, live_bytes, place, place_within
from pvc.backend.schedule.cost import Price, core_of, eviction, external_cycles
from pvc.backend.schedule.lower import Network
from pvc.backend.schedule.plan import Plan, Step
from pvc.backend.schedule.search import Lifetimes, Schedule
from pvc.backend.schedule.stream import Progress, Stage, call_order, ring_sizes

_WORTH_MOVING = 1.01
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


def make_plans(
    network: Network,
    schedule: Schedule,
    machine: Machine,
    external: float = math.inf,
    useless: int | None = None,
) -> Iterator[Plan]:
    """A plan, and then a smaller one if moving some tensors gives that.

    There is none if a buffer fits no block. Whole tensors of `external` bytes or more go outside.
    One quick trial gives up on a schedule whose blocks would take `useless` bytes or more.
    """
    groups = _with_exports(network, schedule, external)
    network = replace(network, layers=tuple(layer for pairs in groups for layer, _ in pairs))
    builder = _Builder(network, machine, external, [len(pairs) for pairs in groups])
    for pairs in groups:
        builder.add_group(pairs)
    if useless and not place_within(builder.inside, machine.regions, True, useless):
        return
    if not (still := place(builder.inside, machine.regions)):
        return
    yield builder.finish(still)
    if sum(still.blocks) > max(live_bytes(builder.inside)) * _WORTH_MOVING:
        moving = place(builder.inside, machine.regions, may_move=True)
        if moving and sum(moving.blocks) < sum(still.blocks):
            yield builder.finish(moving)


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
        self._calls: list[list[tuple[int, int]]] = []  # by group
        self._buffers: dict[Store, Buffer] = {}
        self._capacities: dict[Store, int] = {}
        self.inside: list[Buffer] = []
        self._outside: list[Buffer] = []
        for store in network.inputs:
            self._hold_whole(store, 0, {})

    def _buffer(self, name: str, size: int, first: int, last: int) -> Buffer:
        return Buffer(name, round_up(size, self._alignment), first, last)

    def _temporary(self, name: str, size: int, group: int) -> Buffer | None:
        self.inside += [self._buffer(name, size, group, group)] * (size > 0)
        return self.inside[-1] if size else None

    def _hold_whole(self, store: Store, group: int, leads: Mapping[Store, int]) -> None:
        buffer = self._buffer(
            store.name, store.size, group, self._group_of[self._lives.last[store]]
        )
        savings = {source: min(store.size - lead, source.size) for source, lead in leads.items()}
        source = max(savings, key=savings.__getitem__, default=None)
        if source and savings[source] > 0 and store.size < self._external:
            lead = round_up(leads[source], self._alignment)
            buffer = replace(buffer, trails=self._buffers[source], lead=lead)
        (self.inside if store.size < self._external else self._outside).append(buffer)
        self._buffers[store], self._capacities[store] = buffer, store.size

    def add_group(self, pairs: Pairs) -> None:
        start, end = len(self._steps), len(self._steps) + len(pairs)
        group, lives = self._group_of[start], self._lives
        stages = [Stage(layer, kernel.band) for layer, kernel in pairs]
        self._calls.append(call_order(stages))

        rings = [i for i, stage in enumerate(stages[:-1]) if lives.last[stage.layer.output] < end]
        for index, size in zip(rings, ring_sizes(stages, rings), strict=True):
            store = stages[index].layer.output
            self.inside.append(self._buffer(store.name, size, group, group))
            self._buffers[store], self._capacities[store] = self.inside[-1], size
        progress = Progress(stages[-1], pairs[-1][1].reads_first)
        for stage in reversed(stages[:-1]):
            progress.prepend(stage)
            if stage.layer.output not in self._buffers:
                self._hold_whole(stage.layer.output, group, {})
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
        made = Counter(index for index, _ in self._calls[-1])
        for index, ((layer, kernel), price) in enumerate(zip(pairs, prices, strict=True)):
            state = self._temporary(f"{layer.name} sums", kernel.state, group)
            cycles, share = price.cycles + evicted * price.refill_cycles, made[index] / price.calls
            self._steps.append(Step(layer, kernel, group, scratch, state, cycles * share, share))

    def finish(self, layout: Layout) -> Plan:
        blocks, places = [Block(size) for size in layout.blocks], dict(layout.places)
        if self._outside and (outside := place(self._outside)):
            places |= {buffer: (len(blocks), at) for buffer, (_, at) in outside.places.items()}
            blocks.append(Block(outside.blocks[0], external=True))
        buffers, capacities = dict(self._buffers), dict(self._capacities)
        steps: list[Step] = []
        calls: list[tuple[int, int]] = []
        for group, members in groupby(self._steps, lambda step: step.group):
            calls += [(len(steps) + index, number) for index, number in self._calls[group]]
            steps += members
            last = steps[-1]
            if (buffer := buffers[last.layer.output]) not in layout.origins:
                continue
            sunk = replace(last.layer.output)
            buffers[sunk], capacities[sunk] = replace(buffer, last=group), sunk.size
            buffers[last.layer.output] = replace(buffer, first=group + 1, trails=None)
            places[buffers[last.layer.output]] = places.pop(buffer)
            places[buffers[sunk]] = layout.origins[buffer]
            layer = replace(last.layer, operators=("Move",), macs=0, computation=move(sunk))
            price = Price.of(layer, layer.computation.kernels[0], self._machine)
            steps[-1] = replace(last, layer=replace(last.layer, output=sunk))
            calls.append((len(steps), 0))
            steps.append(Step(layer, price.kernel, group, None, None, price.cycles))
        return Plan(
            self._machine,
            self._network,
            tuple(steps),
            tuple(calls),
            buffers,
            capacities,
            tuple(blocks),
            places,
            external_cycles(self._machine, sum(buffer.size for buffer in self._outside)),
        )
