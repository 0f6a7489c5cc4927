"""Makes a schedule concrete: its calls, the buffers that they need, and where those lie."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from pvc.backend.compiled import Block, Machine
from pvc.backend.kernels.kernel_set import menu
from pvc.backend.kernels.layer import Buffer, Kernel, Layer, Operation, round_up
from pvc.backend.kernels.movement import Copy, Move
from pvc.backend.memory.arena import Layout, LiveRange, live_bytes, place, place_within
from pvc.backend.schedule.cost import Cost, eviction, external_cycles
from pvc.backend.schedule.lifetimes import Lifetimes
from pvc.backend.schedule.lower import Network
from pvc.backend.schedule.plan import Plan, Step
from pvc.backend.schedule.search import Schedule
from pvc.backend.schedule.stream import Progress, Stage, call_order, ring_sizes

_WORTH_MOVING = 1.01  # times the least that the buffers could take
Members = list[tuple[Layer, Kernel]]  # of a group


def make_plans(
    network: Network,
    schedule: Schedule,
    machine: Machine,
    external: float = math.inf,
    useless: int | None = None,
) -> Iterator[Plan]:
    """A plan, and then a smaller one if moving some tensors gives that.

    There is none if the buffers fit no blocks. Whole tensors of `external` bytes or more go
    outside. One quick trial gives up on a schedule whose blocks would take `useless` bytes or more.
    """
    groups = [
        [(network.layers[index], schedule.kernels[index]) for index in group]
        for group in schedule.groups
    ]
    if machine.core.only_c_stores_externally:
        groups = _with_exports(groups, Lifetimes(network), machine, external)
    draft = _Draft(network, groups, machine, external)
    regions = machine.regions and tuple(size - machine.core.overread for size in machine.regions)
    if useless and not place_within(draft.inside, regions, True, useless):
        return
    if not (still := place(draft.inside, regions)):
        return
    yield draft.placed(still)
    if sum(still.blocks) > max(live_bytes(draft.inside)) * _WORTH_MOVING:
        moving = place(draft.inside, regions, may_move=True)
        if moving and sum(moving.blocks) < sum(still.blocks):
            yield draft.placed(moving)


def _copying(layer: Layer, operation: Operation, machine: Machine) -> tuple[Layer, Cost]:
    """A layer that fills another's output by a copy or a move, and its fastest kernel."""
    kernels = menu(operation, machine.core)
    name = type(operation).__name__
    copying = replace(layer, operators=(name,), macs=0, operation=operation, kernels=kernels)
    costs = (Cost.of(copying, kernel, machine) for kernel in kernels)
    return copying, min(costs, key=Cost.score)


def _with_exports(
    groups: list[Members], lives: Lifetimes, machine: Machine, external: float
) -> list[Members]:
    """A kernel whose output lies outside writes to a staging buffer, and C copies from that."""
    in_c = replace(machine, core=machine.core.for_external_stores)
    exporting, end = [], 0
    for group in groups:
        members: Members = []
        end += len(group)
        for layer, kernel in group:
            is_ring = lives.last[layer.output] < end
            if is_ring or layer.output.size < external:
                members.append((layer, kernel))
                continue
            staging = replace(layer.output)
            copy = Copy.of(staging, staging.size // layer.row_bytes, kernel.band)
            export, cost = _copying(layer, copy, in_c)
            members += [(replace(layer, output=staging), kernel), (export, cost.kernel)]
        exporting.append(members)
    return exporting


class _Draft:
    """A plan whose buffers have sizes and lifetimes, but no places yet. Time counts groups."""

    def __init__(
        self, network: Network, groups: list[Members], machine: Machine, external: float
    ) -> None:
        layers = tuple(layer for members in groups for layer, _ in members)
        self._network = replace(network, layers=layers)
        self._machine, self._external = machine, external
        self._lives = Lifetimes(self._network)
        self._group_of = [group for group, members in enumerate(groups) for _ in members]
        self._group_of.append(len(groups) - 1)  # outputs last one layer longer
        self._live_ranges: dict[Buffer, LiveRange] = {}
        self._capacities: dict[Buffer, int] = {}
        self.inside: list[LiveRange] = []
        self._outside: list[LiveRange] = []
        self._steps: list[list[Step]] = []  # by group, as are the calls
        self._calls: list[list[tuple[int, int]]] = []

        for buffer in network.inputs:
            self._hold_whole(buffer, 0, {})
        start = 0
        for group, members in enumerate(groups):
            stages = [Stage(layer, kernel.band) for layer, kernel in members]
            span = range(start, start + len(members))
            self._calls.append(call_order(stages))
            self._hold_outputs(group, span, stages, members[-1][1].reads_first)
            self._steps.append(self._priced_steps(group, members))
            start = span.stop

    def _aligned(self, size: int) -> int:
        return round_up(size, self._machine.core.alignment)

    def _temporary(self, name: str, size: int, group: int) -> LiveRange:
        self.inside.append(LiveRange(name, self._aligned(size), group, group))
        return self.inside[-1]

    def _hold_outputs(
        self, group: int, span: range, stages: list[Stage], reads_first: bool
    ) -> None:
        """What only the group reads passes through a ring. The rest is held whole."""
        lives, (*earlier, last) = self._lives, stages
        rings = [i for i, stage in enumerate(earlier) if lives.last[stage.layer.output] < span.stop]
        for index, size in zip(rings, ring_sizes(stages, rings), strict=True):
            buffer = stages[index].layer.output
            self._live_ranges[buffer] = self._temporary(buffer.name, size, group)
            self._capacities[buffer] = size

        progress = Progress(last, reads_first)
        for stage in reversed(earlier):
            progress.prepend(stage)
            if stage.layer.output not in self._live_ranges:
                self._hold_whole(stage.layer.output, group, {})
        dying_inputs = (
            source
            for stage in stages
            for source in stage.keeps
            if lives.made[source] < span.start and lives.last[source] < span.stop
        )
        leads = {one: progress.lead(one) for one in dying_inputs if one.size < self._external}
        self._hold_whole(last.layer.output, group, leads)

    def _hold_whole(self, buffer: Buffer, group: int, leads: Mapping[Buffer, int]) -> None:
        """It trails whichever source in `leads` it can overlap the most."""
        last_group = self._group_of[self._lives.last[buffer]]
        live = LiveRange(buffer.name, self._aligned(buffer.size), group, last_group)
        if buffer.size >= self._external:
            self._outside.append(live)
        else:
            overlaps = {one: min(buffer.size - lead, one.size) for one, lead in leads.items()}
            source = max(overlaps, key=overlaps.__getitem__, default=None)
            if source and overlaps[source] > 0:
                lead = self._aligned(leads[source])
                live = replace(live, trails=self._live_ranges[source], lead=lead)
            self.inside.append(live)
        self._live_ranges[buffer], self._capacities[buffer] = live, buffer.size

    def _priced_steps(self, group: int, members: Members) -> list[Step]:
        scratch_bytes = max(kernel.scratch for _, kernel in members)
        scratch = self._temporary("scratch", scratch_bytes, group) if scratch_bytes else None
        costs = [Cost.of(layer, kernel, self._machine) for layer, kernel in members]
        evicted = eviction(self._machine, sum(cost.cached_bytes for cost in costs))
        calls_made = Counter(index for index, _ in self._calls[group])
        steps = []
        for index, ((layer, kernel), cost) in enumerate(zip(members, costs, strict=True)):
            state = None
            if kernel.state:
                state = self._temporary(f"{layer.name} sums", kernel.state, group)
            share = calls_made[index] / cost.calls
            cycles = (cost.cycles + evicted * cost.refill_cycles) * share
            steps.append(Step(layer, kernel, group, scratch, state, cycles, share))
        return steps

    def placed(self, layout: Layout) -> Plan:
        overread = self._machine.core.overread
        blocks, places = [Block(size + overread) for size in layout.blocks], dict(layout.places)
        if self._outside and (outside := place(self._outside)):
            places |= {live: (len(blocks), at) for live, (_, at) in outside.places.items()}
            blocks.append(Block(outside.blocks[0] + overread, external=True))
        live_ranges, capacities = dict(self._live_ranges), dict(self._capacities)
        steps: list[Step] = []
        calls: list[tuple[int, int]] = []
        for group, members in enumerate(self._steps):
            calls += [(len(steps) + index, number) for index, number in self._calls[group]]
            steps += members
            output = members[-1].layer.output
            if (live := live_ranges[output]) in layout.origins:
                # The group writes where its output has sunk to, and a move then lifts it.
                sunk = replace(output)
                capacities[sunk] = sunk.size
                live_ranges[sunk] = replace(live, last=group)
                live_ranges[output] = replace(live, first=group + 1, trails=None)
                places[live_ranges[output]] = places.pop(live)
                places[live_ranges[sunk]] = layout.origins[live]
                steps[-1:] = self._through(sunk, steps[-1])
                calls.append((len(steps) - 1, 0))
        return Plan(
            self._machine,
            self._network,
            tuple(steps),
            tuple(calls),
            live_ranges,
            capacities,
            tuple(blocks),
            places,
            external_cycles(self._machine, sum(live.size for live in self._outside)),
        )

    def _through(self, sunk: Buffer, step: Step) -> list[Step]:
        """The step with its output in `sunk`, and a move from there."""
        move, cost = _copying(step.layer, Move.of(sunk), self._machine)
        return [
            replace(step, layer=replace(step.layer, output=sunk)),
            Step(move, cost.kernel, step.group, None, None, cost.cycles),
        ]
