"""Writes a plan as C and assembly, and says what that code takes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pvc.backend.compiled import CompiledModel, LayerCost, Placement
from pvc.backend.core import PORTABLE
from pvc.backend.kernels.context import CONSTANT_ALIGNMENT, Address, Context, Module
from pvc.backend.kernels.kernel_set import Prices, prices_of
from pvc.backend.kernels.layer import Buffer
from pvc.backend.memory.arena import LiveRange, live_bytes
from pvc.backend.schedule.plan import Plan, Step
from pvc.common.templating import render

_BYTES_PER_LINE = 32
_QUARTERS = 2
_RUN_ROWS_BYTES = 600  # of code
_LEAST_THREADED_CYCLES = 500_000  # in a run
_LEAST_SHARED_CYCLES = 3000  # in a call; handing out its parts takes some hundreds


@dataclass(frozen=True)
class _Written:
    step: Step
    symbol: str
    body: str
    flash: int


def emit_model(plan: Plan, name: str, macs: int) -> CompiledModel:
    core, module = plan.machine.core, Module(name, plan.machine.core)
    module.include("common", PORTABLE)
    written = [_write(plan, step, f"{name}_step{i}", module) for i, step in enumerate(plan.steps)]
    weights = bytes(module.weights) + bytes(CONSTANT_ALIGNMENT)  # pipelined loops read ahead
    runs = list(_runs(plan))
    run_type = np.min_scalar_type(max(map(max, runs)))
    feed = plan.steps[0].layer
    values = {
        "name": name,
        "macro": name.upper(),
        "core": core,
        "blocks": plan.blocks,
        "external_blocks": sum(block.external << i for i, block in enumerate(plan.blocks)),
        "input_block": plan.input_block,
        "fed": _address(plan, feed.output, feed.row_bytes, module),
        "two_cores": core.barrier_cycles is not None,
        "splits": [_split(step) for step in plan.steps] if core.threads else None,
        "useful_threads": 1 << _QUARTERS if plan.cycles >= _LEAST_THREADED_CYCLES else 1,
        "core_scratch": _core_scratch(plan),
        "weight_bytes": len(weights),
        "inputs": [_address(plan, buffer, buffer.size, module) for buffer in plan.network.inputs],
        "outputs": [_address(plan, buffer, buffer.size, module) for buffer in plan.network.outputs],
        "libraries": [path.read_text("utf-8") for path in module.libraries],
        "routines": module.routines.values(),
        "steps": written,
        "runs": runs,
        "run_type": f"{run_type}_t",
    }
    files = {
        f"{name}.h": render("backend/templates/model.h.j2", values),
        f"{name}.c": render("backend/templates/model.c.j2", values),
        f"{name}_weights.c": render(
            "backend/templates/weights.c.j2", values, text=_literals(weights)
        ),
    }
    if module.routines:
        files[f"{name}_kernels.S"] = render("backend/templates/kernels.S.j2", values)

    shared = sum(module.libraries.values())
    ends = plan.network.inputs + plan.network.outputs
    tables = 3 * len(runs) * run_type.itemsize + 24 * len(ends)
    tables += 0 if plan.input_block is None else _RUN_ROWS_BYTES
    layers = _layer_costs(plan, written)
    return CompiledModel(
        name=name,
        files=files,
        header=f"{name}.h",
        sources=tuple(file for file in files if not file.endswith(".h")),
        cflags=core.cflags,
        weights=weights,
        blocks=plan.blocks,
        stack=core.stack,
        second_core_scratch=_core_scratch(plan) if core.barrier_cycles is not None else 0,
        flash=sum(layer.flash for layer in layers) + shared + tables + 2 * CONSTANT_ALIGNMENT,
        macs=macs,
        instructions=sum(layer.instructions for layer in layers),
        cycles=plan.cycles,
        external_cycles=round(plan.external_cycles),
        two_core_cycles=_two_core_cycles(plan),
        layers=layers,
        has_vector_kernels=any(step.kernel.kernel_set in core.vector_sets for step in plan.steps),
        input_block=plan.input_block,
        placements=tuple(
            Placement(live.name, *place, live.size, live.first, live.last)
            for live, place in plan.places.items()
        ),
    )


def _prices(plan: Plan, step: Step) -> Prices:
    return prices_of(step.kernel.kernel_set, plan.machine.core)


def _core_scratch(plan: Plan) -> int:
    return max(step.kernel.scratch - step.kernel.shared_scratch for step in plan.steps)


def _split(step: Step) -> int:
    """Threads share each call in 2 to the power of this many parts, if they need not meet in it."""
    calls, kernel = step.layer.calls(step.kernel), step.kernel
    worthwhile = kernel.split_work and step.cycles / calls >= _LEAST_SHARED_CYCLES
    return _QUARTERS if worthwhile and not kernel.shared_scratch else 0


def _address(plan: Plan, buffer: Buffer, row_bytes: int, module: Module) -> Address:
    if buffer.data is not None:
        return Address(None, module.constant(buffer.data), buffer.size // row_bytes, row_bytes)
    rows = plan.capacities[buffer] // row_bytes
    return Address(*plan.places[plan.live_ranges[buffer]], rows, row_bytes)


def _write(plan: Plan, step: Step, symbol: str, module: Module) -> _Written:
    def temporary(live: LiveRange | None) -> Address:
        return Address(*plan.places[live]) if live else Address(0, 0)

    core, layer = module.core, step.layer
    weights, routines = len(module.weights), len(module.routines)
    context = Context(
        module,
        step.kernel.kernel_set,
        tuple(_address(plan, read.buffer, read.row_bytes, module) for read in layer.reads),
        _address(plan, layer.output, layer.row_bytes, module),
        temporary(step.scratch),
        temporary(step.state),
    )
    body = step.kernel.write(context)
    assembly = sum(
        routine.instructions + 4 for routine in list(module.routines.values())[routines:]
    )
    sizes = _prices(plan, step).code
    code = sum(sizes[f"step.{template}"] for template in context.templates) * len(layer.reads)
    flash = len(module.weights) - weights + assembly * core.instruction_bytes + code
    return _Written(step, symbol, body, flash)


def _runs(plan: Plan) -> Iterator[tuple[int, int, int]]:
    """Calls of one step that follow each other, as the step and the range of their numbers."""
    step, first, end = plan.calls[0][0], 0, 0
    for index, number in plan.calls:
        if index != step:
            yield step, first, end
            step, first = index, number
        end = number + 1
    yield step, first, end


def _literals(data: bytes) -> str:
    """As strings, which compilers read many times faster than lists of numbers."""
    values = np.frombuffer(data.ljust(len(data) + -len(data) % _BYTES_PER_LINE, b"\0"), np.uint8)
    escapes = np.array([f"\\{value:03o}" for value in range(256)], "S4")[values]
    lines = escapes.view(f"S{4 * _BYTES_PER_LINE}").tolist()
    lines[-1] = lines[-1][: 4 * (len(data) % _BYTES_PER_LINE) or None]
    return (b'    "' + b'"\n    "'.join(lines) + b'"').decode()


def _layer_costs(plan: Plan, written: list[_Written]) -> tuple[LayerCost, ...]:
    live = live_bytes([one for one, (block, _) in plan.places.items() if block != plan.input_block])
    return tuple(
        LayerCost(
            name=(step := item.step).layer.name,
            operators="+".join(step.layer.operators),
            kernel=step.kernel.name,
            symbol=item.symbol,
            shape=step.layer.shape,
            group=step.group,
            macs=step.layer.macs,
            instructions=round(_prices(plan, step).instructions(step.kernel) * step.share),
            cycles=round(step.cycles),
            ram=live[step.group],
            flash=item.flash,
        )
        for item in written
    )


def _two_core_cycles(plan: Plan) -> int:
    """Both cores wait for the one flash chip, so only the work that they split is saved."""
    if (barrier_cycles := plan.machine.core.barrier_cycles) is None:
        return plan.cycles
    split = (_prices(plan, step).cycles(step.kernel.split_work) * step.share for step in plan.steps)
    saved = sum(split) / 2
    barriers = sum(step.layer.calls(step.kernel) * step.kernel.barriers for step in plan.steps)
    return round(plan.cycles - saved + barrier_cycles * barriers)
