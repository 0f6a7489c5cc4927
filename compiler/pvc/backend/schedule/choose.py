"""Picks the plan that best meets an objective."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from pvc.backend.compiled import Block, Machine, Objective
from pvc.backend.schedule.cost import external_cycles
from pvc.backend.schedule.lower import Network
from pvc.backend.schedule.plan import Plan
from pvc.backend.schedule.planning import make_plans
from pvc.backend.schedule.search import Search

Rank = Callable[[int, float], tuple[float, ...]]  # of RAM and cycles; the lowest wins
_FRUGAL = 0.01  # even the fastest plan does not take twice the RAM to gain under a hundredth
_PLACEMENT_LUCK = 1.01  # the planner may fail at one size and succeed at a slightly smaller one
_EXTERNAL_PLANS = 4
_PENALTIES = (1, 1000)  # on the cycles of external RAM: for the fastest plans, and for the smallest
_BOOKKEEPING = 768  # bytes of its arena that TFLite Micro takes for even the smallest model


def _ranking(objective: Objective, ram_weight: float, unfused: int) -> Rank:
    """Within both budgets, the objective's measure. Otherwise as near to each as can be, RAM first.

    Where RAM counts, a balanced plan also keeps within `unfused`, which an interpreter would take.
    """
    spends = objective.spend_ram or objective.optimize == "speed"
    weight = _FRUGAL if spends else ram_weight

    def rank(ram: int, cycles: float) -> tuple[float, ...]:
        over_ram = 0 if objective.ram is None else max(ram - objective.ram, 0)
        over_time = 0 if objective.cycles is None else max(cycles - objective.cycles, 0)
        measure = ram if objective.optimize == "ram" else cycles * ram**weight
        return over_ram, over_time, weight > _FRUGAL and ram > unfused, measure, cycles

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
    for external in _external_sizes(networks[0], machine):
        best = contest.best
        if best and (not best.external_cycles or best.ram <= (objective.ram or math.inf)):
            break
        contest.try_external(networks[0], spare_flash, external)
    return contest.best


class _Contest:
    """Keeps the best of the plans that it has tried."""

    def __init__(self, machine: Machine, objective: Objective, unfused: int) -> None:
        core = machine.core
        self._machine, self._stack = machine, core.stack
        self._rank = _ranking(objective, core.ram_weight, unfused + core.stack + _BOOKKEEPING)
        self.best: Plan | None = None

    def try_internal(self, network: Network, spare_flash: float) -> None:
        schedules = Search(network, self._machine, spare_flash).frontier()
        # Placing buffers can only add to a schedule's RAM, so most schedules need not be placed.
        for schedule in sorted(schedules, key=lambda s: self._rank(s.ram + self._stack, s.cycles)):
            if self._loses(schedule.cycles, schedule.ram):
                break
            sizes = range(schedule.ram, 2 * schedule.ram)
            first = bisect_left(sizes, True, key=partial(self._loses, schedule.cycles))
            useless = round(sizes[first] * _PLACEMENT_LUCK) if first < len(sizes) else None
            self._enter(make_plans(network, schedule, self._machine, useless=useless))

    def try_external(self, network: Network, spare_flash: float, external: int) -> None:
        for penalty in _PENALTIES:
            schedules = Search(network, self._machine, spare_flash, external, penalty).frontier()
            stride = len(schedules) // _EXTERNAL_PLANS + 1
            for schedule in schedules[::-stride] + schedules[:1]:
                self._enter(make_plans(network, schedule, self._machine, external))

    def _loses(self, cycles: float, arena: int) -> bool:
        if self.best is None:
            return False
        return self._rank(arena + self._stack, cycles) >= self._rank(
            self.best.ram, self.best.cycles
        )

    def _enter(self, plans: Iterable[Plan]) -> None:
        limit = self._machine.internal_ram
        for plan in plans:
            fits = limit is None or plan.internal_ram <= limit
            if fits and not self._loses(plan.cycles, plan.ram - self._stack):
                self.best = plan


def _external_sizes(network: Network, machine: Machine) -> Iterator[int]:
    """The sizes from which tensors might go to external RAM, so that as few do as will serve."""
    room = min(filter(None, (machine.largest_block, machine.internal_ram)), default=0)
    sizes = [
        buffer.size for buffer in (*network.inputs, *(layer.output for layer in network.layers))
    ]
    smallest = (
        min((size for size in sizes if size > room // part), default=0) for part in (1, 3, 12)
    )
    return filter(None, dict.fromkeys(smallest))


def external_plan(network: Network, machine: Machine, objective: Objective) -> Plan:
    """With every buffer in external RAM, for a network whose kernels may all store there."""
    unbounded = replace(machine, internal_ram=None, regions=None)
    plan = best_plan([network], unbounded, objective, 0)
    assert plan
    blocks = tuple(Block(block.size, external=True) for block in plan.blocks)
    traffic = sum(buffer.size for buffer in plan.live_ranges)
    return replace(plan, blocks=blocks, external_cycles=external_cycles(machine, traffic))
