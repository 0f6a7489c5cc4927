"""Picks the plan that best meets a goal."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from pvc.compiled import Block, Goal, Machine
from pvc.schedule.cost import core_of, external_cycles
from pvc.schedule.lower import Network
from pvc.schedule.plan import Plan
from pvc.schedule.planning import make_plans
from pvc.schedule.search import Schedule, Search

Rank = Callable[[int, float], tuple[float, ...]]  # of RAM and cycles; the lowest wins
_FRUGAL = 0.01  # even the fastest plan does not take twice the RAM to gain under a hundredth
_EXTERNAL_PLANS = 6


def _ranking(goal: Goal, ram_weight: float) -> Rank:
    """Within both budgets, the goal's measure. Otherwise as near to each as can be, RAM first."""
    weight = _FRUGAL if goal.spend_ram or goal.optimize == "speed" else ram_weight

    def rank(ram: int, cycles: float) -> tuple[float, ...]:
        over_ram = 0 if goal.ram is None else max(ram - goal.ram, 0)
        over_time = 0 if goal.cycles is None else max(cycles - goal.cycles, 0)
        return over_ram, over_time, ram if goal.optimize == "ram" else cycles * ram**weight, cycles

    return rank


def best_plan(network: Network, machine: Machine, goal: Goal, spare_flash: float) -> Plan | None:
    """None if no plan keeps the kernels' own buffers in internal RAM."""
    core = core_of(machine.isa)
    rank = _ranking(goal, core.ram_weight)

    limit = math.inf if machine.internal_ram is None else machine.internal_ram

    def planned(schedule: Schedule, external: float = math.inf) -> list[Plan]:
        plans = make_plans(network, schedule, machine, external)
        return [plan for plan in plans if plan.internal_ram <= limit]

    def best_of(plans: Iterable[Plan]) -> Plan | None:
        return min(plans, key=lambda plan: rank(plan.ram, plan.cycles), default=None)

    def bound(schedule: Schedule) -> tuple[float, ...]:
        return rank(schedule.ram + core.stack, schedule.cycles)

    # Placing buffers can only add to a schedule's RAM, so most schedules need not be placed.
    best: Plan | None = None
    for schedule in sorted(Search(network, machine, spare_flash).frontier(), key=bound):
        if best and bound(schedule) >= rank(best.ram, best.cycles):
            break
        best = best_of(filter(None, [best, *planned(schedule)]))

    for external in _external_sizes(network, machine):
        if best:
            break
        schedules = Search(network, machine, spare_flash, external).frontier()
        some = schedules[:: len(schedules) // _EXTERNAL_PLANS + 1]
        best = best_of(plan for schedule in some for plan in planned(schedule, external))
    return best


def _external_sizes(network: Network, machine: Machine) -> Iterator[int]:
    """The sizes from which tensors might go to external RAM, so that as few do as will serve."""
    room = machine.largest_block or machine.internal_ram or 0
    sizes = [store.size for store in (*network.inputs, *(layer.output for layer in network.layers))]
    smallest = (
        min((size for size in sizes if size > room // part), default=0) for part in (1, 3, 12)
    )
    return filter(None, dict.fromkeys(smallest))


def external_plan(network: Network, machine: Machine, goal: Goal) -> Plan:
    """With every buffer in external RAM, for a network whose kernels are all C."""
    unbounded = replace(machine, internal_ram=None, largest_block=None)
    plan = best_plan(network, unbounded, goal, 0)
    assert plan
    blocks = tuple(Block(block.size, external=True) for block in plan.blocks)
    traffic = sum(store.size for store in plan.buffers)
    return replace(plan, blocks=blocks, external_cycles=external_cycles(machine, traffic))
