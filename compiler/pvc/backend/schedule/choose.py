"""Picks the plan that best meets an objective."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from pvc.backend.compiled import Block, Machine, Objective
from pvc.backend.memory.heap import regions_left
from pvc.backend.schedule.cost import external_cycles
from pvc.backend.schedule.lower import Network
from pvc.backend.schedule.plan import Plan
from pvc.backend.schedule.planning import make_plans
from pvc.backend.schedule.search import Schedule, Search

Rank = Callable[[int, float], tuple[float, ...]]  # of RAM and cycles; the lowest wins
_FRUGAL = 0.01  # even the fastest plan does not take twice the RAM to gain under a hundredth
_SCARCE = 0.6  # the weight of RAM on a core for which a lean plan is worth much time
_PLACEMENT_LUCK = 1.01  # the planner may fail at one size and succeed at a slightly smaller one
_EXTERNAL_PLANS = 4
_PENALTIES = (1, 1000)  # on the cycles of external RAM: for the fastest plans, and for the smallest
_EXTERNAL_SHARES = (1, 2, 4, 12)  # tensors go outside if a block holds fewer of them than this
_SECOND_CORE_BYTES = 12 * 1024  # its stack and its scratch, in most models
_MOST_SLOWDOWN = 1.2  # of a balanced plan, against the fastest
_LEAN_SHARE, _LEAN_SLOWDOWN = 0.5, 1.5  # or, if it then takes under half of an interpreter's RAM
_BOOKKEEPING = 768  # bytes of its arena that TFLite Micro takes for even the smallest model


def _ranking(objective: Objective, ram_weight: float, unfused: int, fastest: float) -> Rank:
    """Within both budgets, the objective's measure. Otherwise as near to each as can be, RAM first.

    Where RAM counts, a balanced plan also keeps within `unfused`, which an interpreter would take,
    then, where RAM is scarce, within half of that, and then near to the `fastest` plan's cycles.
    """
    spends = objective.spend_ram or objective.optimize == "speed"
    weight = _FRUGAL if spends else ram_weight

    def rank(ram: int, cycles: float) -> tuple[float, ...]:
        over_ram = 0 if objective.ram is None else max(ram - objective.ram, 0)
        over_time = 0 if objective.cycles is None else max(cycles - objective.cycles, 0)
        too_large = weight > _FRUGAL and ram > unfused
        if objective.optimize == "ram":
            return over_ram, over_time, too_large, ram, cycles
        too_slow = max(cycles - _MOST_SLOWDOWN * fastest, 0)
        is_lean = ram <= _LEAN_SHARE * unfused and cycles <= _LEAN_SLOWDOWN * fastest
        is_ample = weight >= _SCARCE and not is_lean
        return over_ram, over_time, too_large, is_ample, too_slow, cycles * ram**weight, cycles

    return rank


def best_plan(
    networks: Sequence[Network], machine: Machine, objective: Objective, spare_flash: float
) -> Plan | None:
    """Of networks that give the same bytes, of which the first is the fastest.

    None if no plan keeps the kernels' own buffers in internal RAM.
    """
    contest = _Contest(machine, objective, networks[0].unfused)
    for network in networks:
        if network.spare_flash <= spare_flash:
            contest.try_internal(network, spare_flash - network.spare_flash)
    if contest.best:
        if objective.spend_ram and (objective.ram or 0) > (machine.internal_ram or math.inf):
            contest.try_external(networks[0], spare_flash)
        return contest.best
    rooms = [machine]
    if objective.external_ram and machine.core.barrier_cycles is not None:
        rooms.insert(0, _without(machine, _SECOND_CORE_BYTES))
    for room in rooms:
        contest = _Contest(room, objective.grown(), networks[0].unfused)
        contest.try_external(networks[0], spare_flash)
        if contest.best:
            break
    return contest.best


def _without(machine: Machine, size: int) -> Machine:
    ram, regions = machine.internal_ram, machine.regions
    return replace(
        machine,
        internal_ram=ram and max(ram - size, 1),
        regions=regions and (regions_left(regions, [size]) or (0,)),
    )


class _Contest:
    """Keeps the best of the plans that it has tried."""

    def __init__(self, machine: Machine, objective: Objective, unfused: int) -> None:
        core = machine.core
        self._machine, self._objective, self._stack = machine, objective, core.stack
        interpreted = unfused + core.stack + _BOOKKEEPING
        self._ranking = partial(_ranking, objective, core.ram_weight, interpreted)
        self._rank = self._ranking(math.inf)
        self.best: Plan | None = None

    def try_internal(self, network: Network, spare_flash: float) -> None:
        schedules = Search(network, self._machine, spare_flash).frontier()
        if schedules and not self.best:
            self._rank = self._ranking(schedules[-1].cycles)
        # Placing buffers can only add to a schedule's RAM, so most schedules need not be placed.
        for schedule in sorted(schedules, key=lambda s: self._rank(s.ram + self._stack, s.cycles)):
            if self._loses(schedule.cycles, schedule.ram):
                break
            sizes = range(schedule.ram, 2 * schedule.ram)
            first = bisect_left(sizes, True, key=partial(self._loses, schedule.cycles))
            useless = round(sizes[first] * _PLACEMENT_LUCK) if first < len(sizes) else None
            self._enter(make_plans(network, schedule, self._machine, useless=useless))

    def try_external(self, network: Network, spare_flash: float) -> None:
        """Puts smaller and smaller tensors outside, for as long as that helps."""
        for external in _external_sizes(network, self._machine):
            earlier, placed = self.best, False
            for penalty in _PENALTIES:
                search = Search(network, self._machine, spare_flash, external, penalty)
                placed |= self._try_frontier(network, search.frontier(), external)
                if self._has_room():
                    break
            if placed and self.best is earlier and self._has_room():
                return

    def _has_room(self) -> bool:
        """Whether the best plan is within its RAM, so that only a faster one would be better."""
        budget = 0 if self._objective.optimize == "ram" else self._objective.ram
        return self.best is not None and (budget is None or self.best.ram <= budget)

    def _try_frontier(self, network: Network, schedules: list[Schedule], external: int) -> bool:
        """Bisects for the fastest that the heap holds, and returns whether there is one."""

        def fails(schedule: Schedule) -> bool:
            return not self._enter(make_plans(network, schedule, self._machine, external))

        held = schedules[: bisect_left(schedules, True, key=fails)]
        if not self._has_room():
            for schedule in held[:: len(held) // _EXTERNAL_PLANS + 1]:
                fails(schedule)
        return bool(held)

    def _loses(self, cycles: float, arena: int) -> bool:
        if self.best is None:
            return False
        return self._rank(arena + self._stack, cycles) >= self._rank(
            self.best.ram, self.best.cycles
        )

    def _enter(self, plans: Iterable[Plan]) -> bool:
        """Returns whether internal RAM holds any of them."""
        limit = self._machine.internal_ram
        fitting = [plan for plan in plans if limit is None or plan.internal_ram <= limit]
        for plan in fitting:
            if not self._loses(plan.cycles, plan.ram - self._stack):
                self.best = plan
        return bool(fitting)


def _external_sizes(network: Network, machine: Machine) -> Iterator[int]:
    """The sizes from which tensors might go to external RAM, so that as few do as will serve."""
    room = min(filter(None, (machine.largest_block, machine.internal_ram)), default=0)
    sizes = [
        buffer.size for buffer in (*network.inputs, *(layer.output for layer in network.layers))
    ]
    smallest = (
        min((size for size in sizes if size > room // part), default=0) for part in _EXTERNAL_SHARES
    )
    return filter(None, dict.fromkeys(smallest))


def external_plan(network: Network, machine: Machine, objective: Objective) -> Plan:
    """With every buffer in external RAM, for a network whose kernels may all store there."""
    unbounded = replace(machine, internal_ram=None, regions=None)
    plan = best_plan([network], unbounded, objective.grown(), 0)
    assert plan
    blocks = tuple(Block(block.size, external=True) for block in plan.blocks)
    traffic = sum(buffer.size for buffer in plan.live_ranges)
    return replace(plan, blocks=blocks, external_cycles=external_cycles(machine, traffic))
