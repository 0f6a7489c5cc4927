"""What goals and boards do to the plan."""

from dataclasses import replace
from functools import cache

import pytest

from pvc.backend.compile import compile_graph, plans
from pvc.backend.compiled import Objective
from pvc.backend.memory.replay import OverlapError
from pvc.backend.schedule.order import with_early_frees
from pvc.device.code import ModelCode
from pvc.evaluate.profile import profile
from pvc.ir import ops
from support.backend import MACHINES, assert_exact
from support.grower import Grower
from support.networks import conv, dense, network, residual

ESP32 = MACHINES["esp32"]
PLAIN = network("plain", 48, 4, 16, channels=1)


@cache
def compiled(graph=PLAIN, machine=ESP32, **objective):
    return compile_graph(graph, "net", machine, Objective(**objective))


def test_the_three_goals_are_in_order():
    small, balanced, fast = (
        compiled(optimize=objective) for objective in ("ram", "balanced", "speed")
    )
    assert small.ram < balanced.ram < fast.ram
    assert small.cycles > balanced.cycles > fast.cycles


def test_each_larger_budget_is_met_and_is_no_slower():
    low, high = compiled(optimize="ram").ram, compiled(optimize="speed").ram
    budgets = [low + (high - low) * step**2 // 25 for step in range(6)]
    models = [compiled(ram=budget, spend_ram=True) for budget in budgets]
    assert all(model.ram <= budget for model, budget in zip(models, budgets, strict=True))
    cycles = [model.cycles for model in models]
    assert cycles == sorted(cycles, reverse=True) and len(set(cycles)) >= 5


@pytest.mark.parametrize("family", ["plain", "inverted_residual", "unet"])
def test_the_nearest_plan_names_the_smallest_budget_that_fits(family):
    graph = network(family, 32, 3, 8)
    smallest = compiled(graph, ram=1, spend_ram=True).ram
    assert compiled(graph, ram=smallest, spend_ram=True).ram == smallest
    assert compiled(graph, ram=smallest - 1, spend_ram=True).ram == smallest


def test_a_flash_budget_takes_back_what_was_spent_on_speed():
    graph = network("separable", 32, 3, 16)
    smallest = compiled(graph, flash=1).flash
    assert smallest < compiled(graph).flash
    assert compiled(graph, flash=smallest).flash <= smallest


def test_a_latency_budget_spends_ram():
    cycles = (compiled().cycles + compiled(optimize="speed").cycles) // 2
    assert compiled(cycles=cycles).cycles <= cycles


def test_a_slow_flash_is_read_less_often():
    def passes(miss_cycles):
        plan = next(plans(graph, replace(ESP32, miss_cycles=miss_cycles), Objective()))
        return sum(
            s.kernel.constants * s.kernel.sweeps * s.layer.calls(s.kernel)
            for s in plan.steps
            if s.kernel.constants > 32768
        )

    graph = network("5x5", 32, 3, 24)
    assert passes(3000) < passes(1)


def test_blocks_are_no_larger_than_the_heap_has():
    machine = replace(ESP32, regions=(6000,) * 8)
    model = assert_exact(PLAIN, "esp32", Objective("speed"), machine)
    assert len(model.blocks) > 1 and max(block.size for block in model.blocks) <= 6000


@pytest.mark.parametrize(("internal", "kept_inside"), [(14_000, True), (900, False)])
def test_what_does_not_fit_goes_outside_and_only_c_stores_there(internal, kept_inside):
    graph, machine = (
        network("unet", 64, 2, 8),
        replace(ESP32, internal_ram=internal, regions=(9000, 9000)),
    )
    model = assert_exact(graph, "esp32", Objective(ram=4_000_000), machine)
    inside = sum(block.size for block in model.blocks if not block.external)
    assert model.blocks[-1].external and model.external_cycles > 0
    assert (0 < inside <= internal - model.stack) == kept_inside
    assert ("net_kernels.S" in model.files) == kept_inside

    plan = next(plans(graph, machine, Objective(ram=4_000_000)))
    for step in plan.steps if kept_inside else ():
        block, _ = plan.places[plan.live_ranges[step.layer.output]]
        assert not plan.blocks[block].external or step.kernel.name == "copy"


def test_a_wide_dense_layer_never_holds_its_input():
    g = Grower(0)
    x = conv(g, g.input((1, 24, 24, 1)), 16)
    graph = g.finish(dense(g, g.add(ops.Reshape((1, x.size)), x), 10))
    for core in ("esp32", "cortex-m7"):
        assert assert_exact(graph, core).arena < x.size / 3


def test_a_gated_tensor_is_computed_twice_and_never_held():
    graph = network("se", 64, 3, 8, channels=1)
    gated = max(node.output.size for node in graph.nodes)
    assert assert_exact(graph, "esp32", Objective("ram")).arena < gated
    assert not any("again" in layer.name for layer in compiled(graph, optimize="speed").layers)


def test_the_default_never_takes_more_ram_than_an_interpreter():
    g = Grower(0)
    x = g.input((1, 8, 8, 64))
    graph = g.finish(y := conv(g, x, 64, 5))
    assert compiled(graph).arena <= x.size + y.size + 768 < compiled(graph, optimize="speed").arena


def test_a_shortcut_runs_as_soon_as_it_frees_its_input():
    g = Grower(0)
    graph = g.finish(residual(g, g.input((1, 8, 8, 8)), 16, down=True))
    ordered = with_early_frees(graph)
    assert ordered.peak_live_values <= graph.peak_live_values
    assert [node.inputs[0] for node in ordered.nodes[:2]] == [graph.inputs[0]] * 2


def test_the_smallest_plan_keeps_outside_only_what_it_must():
    graph = network("separable", 96, 4, 16)
    machine = replace(MACHINES["cortex-m7"], internal_ram=20_000, regions=(20_000,))
    outside = compiled(graph, machine, ram=1, spend_ram=True).blocks[-1]
    assert outside.external and outside.size == graph.inputs[0].size


def test_the_check_catches_a_ring_that_is_one_row_short():
    plan = next(plans(PLAIN, ESP32, Objective("ram")))
    ring = next(
        s.layer for s in plan.steps if plan.capacities[s.layer.output] < s.layer.output.size
    )
    short = {**plan.capacities, ring.output: plan.capacities[ring.output] - ring.row_bytes}
    with pytest.raises(OverlapError, match="overwritten"):
        replace(plan, capacities=short).check()


@pytest.mark.parametrize("core", ["esp32", "cortex-m7"])
@pytest.mark.parametrize("family", ["valid", "se", "cbam"])
def test_the_cost_model_is_within_a_tenth_on_networks_that_it_was_not_fitted_to(core, family):
    graph = network(family, (37, 29), 3, 10, seed=7)
    model = compiled(graph, MACHINES[core])
    total, _ = profile(ModelCode.of(model, graph), model.layers, core)
    assert model.instructions == pytest.approx(total.instructions, rel=0.1)
