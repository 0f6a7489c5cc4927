"""From an int8 graph to its C: every output byte stays as TFLite Micro computes it."""

import math
from collections.abc import Iterator
from dataclasses import replace

from pvc.backend.codegen import emit_model
from pvc.backend.compiled import CompiledModel, Machine, Objective
from pvc.backend.schedule.choose import best_plan, external_plan
from pvc.backend.schedule.feed import fed_by_rows, must_stream, with_input_block, without_input
from pvc.backend.schedule.lower import lower
from pvc.backend.schedule.order import with_early_frees
from pvc.backend.schedule.plan import Plan
from pvc.backend.schedule.prune import prune
from pvc.backend.schedule.recompute import recomputing
from pvc.backend.schedule.tables import join_branches
from pvc.ir.graph import Graph

_SPARE_FLASH = 32 * 1024  # less than TFLite Micro's interpreter takes


def plans(graph: Graph, machine: Machine, objective: Objective) -> Iterator[Plan]:
    """The best plan, and then the best of those that spend less and less flash on speed."""
    pruned = prune(with_early_frees(join_branches(graph)), machine.core.channel_multiple)
    networks = [
        replace(lower(variant, machine.core), spare_flash=flash)
        for variant, flash in ((pruned, 0), *recomputing(pruned))
    ]
    image, budgets = None, objective
    if objective.may_stream and must_stream(graph.inputs[0], machine):
        image, budgets = graph.inputs[0], without_input(objective, graph.inputs[0])
        networks = [fed_by_rows(network, image, machine) for network in networks]
    prefer_speed = objective.optimize == "speed" or objective.cycles is not None
    spare_flash = math.inf if prefer_speed else _SPARE_FLASH
    while plan := best_plan(networks, machine, budgets, spare_flash):
        yield with_input_block(plan, image) if image else plan
        spent = plan.network.spare_flash + sum(step.kernel.spare_flash for step in plan.steps)
        if not spent:
            return
        spare_flash = spent // 4 if spent > _SPARE_FLASH // 4 else 0
    yield external_plan(lower(pruned, machine.core.for_external_stores), machine, objective)


def compile_graph(graph: Graph, name: str, machine: Machine, objective: Objective) -> CompiledModel:
    """Where no plan meets the objective's budgets, this is the nearest."""
    macs = sum(node.op.macs(node) for node in graph.nodes)
    for plan in plans(graph, machine, objective):
        model = emit_model(plan, name, macs)
        if objective.flash is None or model.flash <= objective.flash:
            break
    plan.check()
    return model
