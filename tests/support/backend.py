"""Runs the back end's code on any core, beside TFLite Micro."""

from dataclasses import replace

import numpy as np

from pvc.backend import compile_graph
from pvc.compiled import CompiledModel, Goal, Machine
from pvc.device.code import ModelCode
from pvc.device.execute import execute
from pvc.emit.model import emit_model
from pvc.ir import Graph
from pvc.schedule.lower import lower
from pvc.schedule.planning import make_plans
from pvc.schedule.search import Schedule
from support.graphs import random_inputs
from support.oracle import Oracle

MACHINES = {
    "esp32": Machine("xtensa", 32768, 450, 190_000, 110_000),
    "cortex-m7": Machine("armv7em"),
    "cortex-a72": Machine("aarch64"),
    "cortex-a76": Machine("aarch64"),
    "host": Machine("host"),
    "sanitized": Machine("host"),
}
STRICT = ("-Wall", "-Wextra", "-Werror")


def samples_for(graph: Graph) -> list[list[np.ndarray]]:
    """Noise, and the two extremes."""
    extremes = [
        [np.full(t.shape, getattr(np.iinfo(t.dtype), end), t.dtype) for t in graph.inputs]
        for end in ("min", "max")
    ]
    return [random_inputs(graph, 0), random_inputs(graph, 1), *extremes]


def wrong_outputs(model: CompiledModel, graph: Graph, core: str, reference=None) -> list[int]:
    """The outputs that differ in some byte, for some sample."""
    reference, samples = reference or Oracle(graph), samples_for(graph)
    code = ModelCode.of(replace(model, cflags=(*model.cflags, *STRICT)), graph)
    execution = execute(code, core, samples)
    assert execution.stack <= model.stack
    return sorted(
        {
            index
            for sample, outputs in zip(samples, execution.outputs, strict=True)
            for index, (ours, theirs) in enumerate(zip(outputs, reference(sample), strict=True))
            if ours.tobytes() != theirs.tobytes()
        }
    )


def assert_exact(graph: Graph, core: str, goal=None, machine=None) -> CompiledModel:
    model = compile_graph(graph, "net", machine or MACHINES[core], goal or Goal())
    wrong = wrong_outputs(model, graph, core)
    assert not wrong, [(layer.operators, layer.kernel, layer.shape) for layer in model.layers]
    return model


def wrong_kernels(graph: Graph, core: str, choose) -> list[str]:
    """Runs, side by side, each kernel that `choose` takes from those of each output's layer."""
    machine = replace(MACHINES[core], internal_ram=None, largest_block=None)
    network, oracle = lower(graph, machine.isa), Oracle(graph)
    assert tuple(layer.output for layer in network.layers) == network.outputs
    trials = [
        (index, replace(layer, output=replace(layer.output)), kernel)
        for index, layer in enumerate(network.layers)
        for kernel in choose(layer.computation.kernels)
    ]
    indices, layers, kernels = zip(*trials, strict=True)
    network = replace(network, layers=layers, outputs=tuple(layer.output for layer in layers))
    groups = tuple(range(index, index + 1) for index in range(len(layers)))
    plan = next(make_plans(network, Schedule(0, 0, groups, kernels), machine))
    plan.check()

    def reference(sample):
        outputs = oracle(sample)
        return [outputs[index] for index in indices]

    widened = replace(graph, outputs=tuple(graph.outputs[index] for index in indices))
    wrong = wrong_outputs(emit_model(plan, "net", 0), widened, core, reference)
    return [f"output {indices[index]}: {kernels[index].name}" for index in wrong]
