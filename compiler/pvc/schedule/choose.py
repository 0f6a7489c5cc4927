"""Picks the plan that best meets a goal."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from pvc.compiled import Block, Goal, Machine
from pvc.schedule.cost import core_of, external_cycles
from pvc.schedule.lower import Network
from pvc.schedule.plan import Plan
from pvc.schedule.planning import make_plans
from pvc.schedule.search import Schedule, Search

Rank = Callable[[int, float], tuple[float, ...]]  # of RAM and cycles; the lowest wins
_FRUGAL = 0.01  # even the fastest plan does not take twice the RAM to gain under a hundredth
_PLACEMENT_LUCK = 1.01  # the planner may fail at one size and succeed at a slightly smaller one
_EXTERNAL_PLANS = 4
_AVERSIONS = (1, 1000)  # to external RAM: for the fastest plans, and for the smallest
_BOOKKEEPING = 768  # bytes of its arena that TFLite Micro takes for even the smallest model


def _ranking(goal: Goal, ram_weight: float, unfused: int) -> Rank:
    """Within both budgets, the goal's measure. Otherwise as near to each as can be, RAM first.

    A balanced plan also keeps within `unfused`, the RAM that an interpreter would take.
    """
    spends = goal.spend_ram or goal.optimize == "speed"
    weight = _FRUGAL if spends else ram_weight

    def rank(ram: int, cycles: float) -> tuple[float, ...]:
        over_ram = 0 if goal.ram is None else max(ram - goal.ram, 0)
        over_time = 0 if goal.cycles is None else max(cycles - goal.cycles, 0)
        measure = ram if goal.optimize == "ram" else cycles * ram**weight
        return over_ram, over_time, not spends and ram > unfused, measure, cycles

    return rank


def best_plan(
    networks: Sequence[Network], machine: Machine, goal: Goal, spare_flash: float
) -> Plan | None:
    """Of networks that give the same bytes, of which the first is the fastest.

    None if no plan keeps the kernels' own buffers in internal RAM.
    """
    core = core_of(machine.isa)
    rank = _ranking(goal, core.ram_weight, networks[0].unfused + core.stack + _BOOKKEEPING)
    limit = math.inf if machine.internal_ram is None else machine.internal_ram

    def frontier(network: Network, *external: float) -> list[Schedule]:
        left = spare_flash - network.spare_flash
        return Search(network, machine, left, *external).frontier() if left >= 0 else []

    def planned(
        network: Network, schedule: Schedule, external: float = math.inf, useless: int | None = None
    ) -> list[Plan]:
        plans = make_plans(network, schedule, machine, external, useless)
        return [plan for plan in plans if plan.internal_ram <= limit]

    def best_of(plans: Iterable[Plan]) -> Plan | None:
        return min(plans, key=lambda plan: rank(plan.ram, plan.cycles), default=None)

    def bound(schedule: Schedule) -> tuple[float, ...]:
        return rank(schedule.ram + core.stack, schedule.cycles)

    def useless_from(schedule: Schedule, rival: Plan) -> int | None:
        sizes = range(schedule.ram, 2 * schedule.ram)
        beaten = bisect_left(
            sizes,
            rank(rival.ram, rival.cycles),
            key=lambda size: rank(size + core.stack, schedule.cycles),
        )
        return round(sizes[beaten] * _PLACEMENT_LUCK) if beaten < len(sizes) else None

    best: Plan | None = None
    for network in networks:
        # Placing buffers can only add to a schedule's RAM, so most schedules need not be placed.
        for schedule in sorted(frontier(network), key=bound):
            if best and bound(schedule) >= rank(best.ram, best.cycles):
                break
            useless = useless_from(schedule, best) if best else None
            best = best_of(filter(None, [best, *planned(network, schedule, useless=useless)]))

    network = networks[0]
    for external in _external_sizes(network, machine):
        if best and not (best.external_cycles and best.ram > (goal.ram or math.inf)):
            break
        fronts = [frontier(network, external, aversion) for aversion in _AVERSIONS]
        some = [s for front in fronts for s in front[:: -(len(front) // _EXTERNAL_PLANS + 1)]]
        some += [front[0] for front in fronts if front]
        found = (plan for schedule in some for plan in planned(network, schedule, external))
        best = best_of(filter(None, [best, *found]))
    return best


def _external_sizes(network: Network, machine: Machine) -> Iterator[int]:
    """The sizes from which tensors might go to external RAM, so that as few do as will serve."""
    room = min(filter(None, (machine.largest_block, machine.internal_ram)), default=0)
    sizes = [store.size for store in (*network.inputs, *(layer.output for layer in network.layers))]
    smallest = (
        min((size for size in sizes if size > room // part), default=0) for part in (1, 3, 12)
    )
    return filter(None, dict.fromkeys(smallest))


def external_plan(network: Network, machine: Machine, goal: Goal) -> Plan:
    """With every buffer in external RAM, for a network whose kernels are all C."""
    unbounded = replace(machine, internal_ram=None, largest_block=None)
    plan = best_plan([network], unbounded, goal, 0)
    assert plan
    blocks = tuple(Block(block.size, external=True) for block in plan.blocks)
    traffic = sum(store.size for store in plan.buffers)
    return replace(plan, blocks=blocks, external_cycles=external_cycles(machine, traffic))
