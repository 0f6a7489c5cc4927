"""From an int8 graph to its C: every output byte stays as TFLite Micro computes it."""

import math
from collections.abc import Iterator
from dataclasses import replace

from pvc.backend.codegen import emit_model
from pvc.backend.compiled import CompiledModel, Goal, Machine
from pvc.backend.schedule.choose import best_plan, external_plan
from pvc.backend.schedule.lower import lower
from pvc.backend.schedule.plan import Plan
from pvc.backend.schedule.prune import prune
from pvc.backend.schedule.recompute import recomputing
from pvc.backend.schedule.tables import join_branches
from pvc.ir.graph import Graph

_SPARE_FLASH = 32 * 1024  # less than TFLite Micro's interpreter takes


def plans(graph: Graph, machine: Machine, goal: Goal) -> Iterator[Plan]:
    """The best plan, and then the best of those that spend less and less flash on speed."""
    pruned = prune(join_branches(graph))
    networks = [
        replace(lower(variant, machine.isa), spare_flash=flash)
        for variant, flash in ((pruned, 0), *recomputing(pruned))
    ]
    hurried = goal.optimize == "speed" or goal.cycles is not None
    spare_flash = math.inf if hurried else _SPARE_FLASH
    while plan := best_plan(networks, machine, goal, spare_flash):
        yield plan
        spent = plan.network.spare_flash + sum(step.kernel.spare_flash for step in plan.steps)
        if not spent:
            return
        spare_flash = spent // 4 if spent > _SPARE_FLASH // 4 else 0
    yield external_plan(lower(pruned, "host"), machine, goal)


def compile_graph(graph: Graph, name: str, machine: Machine, goal: Goal) -> CompiledModel:
    """Where no plan meets the goal's budgets, this is the nearest."""
    macs = sum(node.op.macs(node) for node in graph.nodes)
    for plan in plans(graph, machine, goal):
        model = emit_model(plan, name, macs)
        if goal.flash is None or model.flash <= goal.flash:
            break
    plan.check()
    return model
