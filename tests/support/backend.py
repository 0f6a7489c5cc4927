"""Runs the back end's code on any core, beside TFLite Micro."""

from dataclasses import replace
from itertools import groupby, product

import numpy as np

from pvc.backend.codegen import emit_model
from pvc.backend.compile import compile_graph, plans
from pvc.backend.compiled import CompiledModel, Machine, Objective
from pvc.backend.core import core_names, load_core
from pvc.backend.schedule.lower import Network, lower
from pvc.backend.schedule.plan import Plan
from pvc.backend.schedule.planning import make_plans
from pvc.backend.schedule.search import Schedule
from pvc.device.code import ModelCode
from pvc.evaluate.execute import execute
from pvc.ir import Graph
from support.graphs import random_inputs
from support.oracle import Oracle

MACHINES = {name: Machine(load_core(name)) for name in core_names()}
MACHINES["esp32"] = Machine(load_core("esp32"), 32768, 450, 190_000, (110_000, 77_232))
MACHINES["sanitized"] = MACHINES["host"]
_GRAPH_PARTS = ("nodes", "inputs", "outputs")
STRICT = ("-Wall", "-Wextra", "-Werror")


def samples_for(graph: Graph) -> list[list[np.ndarray]]:
    """Noise, and the two extremes."""
    extremes = [
        [np.full(t.shape, getattr(np.iinfo(t.dtype), end), t.dtype) for t in graph.inputs]
        for end in ("min", "max")
    ]
    return [random_inputs(graph, 0), random_inputs(graph, 1), *extremes]


def wrong_outputs(model: CompiledModel, graph: Graph, core: str, samples, wanted) -> list[int]:
    """The outputs that differ in some byte, for some sample."""
    code = ModelCode.of(replace(model, cflags=(*model.cflags, *STRICT)), graph)
    execution = execute(code, core, samples)
    assert execution.stack <= model.stack
    return sorted(
        {
            index
            for outputs in zip(execution.outputs, wanted, strict=True)
            for index, (ours, theirs) in enumerate(zip(*outputs, strict=True))
            if ours.tobytes() != theirs.tobytes()
        }
    )


def assert_exact(graph: Graph, core: str, objective=None, machine=None) -> CompiledModel:
    model = compile_graph(graph, "net", machine or MACHINES[core], objective or Objective())
    samples = samples_for(graph)
    wrong = wrong_outputs(model, graph, core, samples, list(map(Oracle(graph), samples)))
    assert not wrong, [(layer.operators, layer.kernel, layer.shape) for layer in model.layers]
    return model


def ends_of_each_method(kernels):
    """For each method: the least scratch, a middling amount, and the most."""
    for _, same in groupby(kernels, lambda kernel: kernel.name.rstrip("0123456789x")):
        ordered = sorted(same, key=lambda kernel: kernel.scratch)
        yield from dict.fromkeys([ordered[0], ordered[len(ordered) // 2], ordered[-1]])


def side_by_side(graph: Graph, machine: Machine, choose) -> tuple[Plan, Graph, list[int]]:
    """One plan with each kernel that `choose` takes from those of each output's layer.

    Also returns the graph with an output for each of its steps, and which output each repeats.
    """
    machine = replace(machine, internal_ram=None, regions=None)
    network = lower(graph, machine.core)
    assert tuple(layer.output for layer in network.layers) == network.outputs
    trials = [
        (index, replace(layer, output=replace(layer.output)), kernel)
        for index, layer in enumerate(network.layers)
        for kernel in choose(layer.kernels)
    ]
    indices, layers, kernels = zip(*trials, strict=True)
    network = replace(network, layers=layers, outputs=tuple(layer.output for layer in layers))
    groups = tuple(range(index, index + 1) for index in range(len(layers)))
    plan = next(make_plans(network, Schedule(0, 0, groups, kernels), machine))
    return plan, replace(graph, outputs=tuple(graph.outputs[i] for i in indices)), indices


def wrong_kernels(graph: Graph, core: str, choose, cflags=(), machine=None) -> list[str]:
    plan, widened, indices = side_by_side(graph, machine or MACHINES[core], choose)
    plan.check()
    samples = samples_for(graph)
    wanted = [[outputs[index] for index in indices] for outputs in map(Oracle(graph), samples)]
    model = emit_model(plan, "net", 0)
    model = replace(model, cflags=(*model.cflags, *cflags))
    wrong = wrong_outputs(model, widened, core, samples, wanted)
    return [f"output {indices[index]}: {plan.steps[index].kernel.name}" for index in wrong]


def joined_graphs(graphs) -> Graph:
    parts = ([item for graph in graphs for item in getattr(graph, name)] for name in _GRAPH_PARTS)
    return Graph(*map(tuple, parts))


def _joined_plans(separate: list[Plan]) -> Plan:
    """One program that runs each plan in its own blocks. It compiles far sooner than many."""
    steps, calls, blocks, places, buffers, capacities = [], [], [], {}, {}, {}
    for plan in separate:
        plan.check()
        calls += [(len(steps) + index, number) for index, number in plan.calls]
        places |= {key: (len(blocks) + block, at) for key, (block, at) in plan.places.items()}
        steps += plan.steps
        blocks += plan.blocks
        buffers |= plan.live_ranges
        capacities |= plan.capacities
    ends = (sum((getattr(p.network, end) for p in separate), ()) for end in ("inputs", "outputs"))
    network = Network((), *ends)
    return Plan(separate[0].machine, network, steps, calls, buffers, capacities, blocks, places, 0)


def wrong_graphs(graphs: list[Graph], trials) -> list[tuple[int, str, str]]:
    """For each core's objectives in `trials`. Returns the graph, core and objective of faults."""
    samples = [samples_for(graph) for graph in graphs]
    oracles = map(Oracle, graphs)
    wanted = [[oracle(x) for x in inputs] for oracle, inputs in zip(oracles, samples, strict=True)]
    faults = []
    for core, goals in trials.items():
        distinct = {}
        for (index, graph), objective in product(enumerate(graphs), goals):
            plan = next(plans(graph, MACHINES[core], Objective(objective)))
            shape = tuple((step.kernel.name, step.group) for step in plan.steps)
            distinct.setdefault((index, shape, plan.blocks), (index, objective, plan))
        indices, names, chosen = zip(*distinct.values(), strict=True)
        graph = joined_graphs([graphs[index] for index in indices])
        inputs, outputs = (
            [[x for index in indices for x in side[index][n]] for n in range(len(samples[0]))]
            for side in (samples, wanted)
        )
        owners = [
            (i, core, name)
            for i, name in zip(indices, names, strict=True)
            for _ in graphs[i].outputs
        ]
        model = emit_model(_joined_plans(chosen), "net", 0)
        faults += dict.fromkeys(
            owners[n] for n in wrong_outputs(model, graph, core, inputs, outputs)
        )
    return faults
