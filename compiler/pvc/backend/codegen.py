"""Writes a plan as C and assembly, and says what that code takes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pvc.backend.compiled import CompiledModel, LayerCost, Placement
from pvc.backend.kernels.layer import Store
from pvc.backend.kernels.site import CONSTANT_ALIGNMENT, Parts, Place, Site
from pvc.backend.memory.arena import Buffer, live_bytes
from pvc.backend.schedule.cost import Core, core_of
from pvc.backend.schedule.plan import Plan, Step
from pvc.common.resources import TEMPLATES
from pvc.common.templating import render

_BYTES_PER_LINE = 32


@dataclass(frozen=True)
class _Written:
    step: Step
    symbol: str
    body: str
    flash: int


def emit_model(plan: Plan, name: str, macs: int) -> CompiledModel:
    core, parts = core_of(plan.machine.isa), Parts(name, plan.machine.isa)
    written = [_write(plan, step, f"{name}_step{i}", parts) for i, step in enumerate(plan.steps)]
    weights = bytes(parts.weights) + bytes(CONSTANT_ALIGNMENT)  # pipelined loops read ahead
    runs = list(_runs(plan))
    run_type = np.min_scalar_type(max(map(max, runs)))
    values = {
        "name": name,
        "macro": name.upper(),
        "isa": parts.isa,
        "blocks": plan.blocks,
        "two_cores": core.barrier_cycles is not None,
        "core_scratch": _core_scratch(plan),
        "weight_bytes": len(weights),
        "inputs": [_place(plan, store, store.size, parts) for store in plan.network.inputs],
        "outputs": [_place(plan, store, store.size, parts) for store in plan.network.outputs],
        "libraries": [_library(library) for library in ("common", *parts.libraries)],
        "routines": parts.routines.values(),
        "steps": written,
        "runs": runs,
        "run_type": f"{run_type}_t",
    }
    files = {
        f"{name}.h": render("model/model.h.j2", values),
        f"{name}.c": render("model/model.c.j2", values),
        f"{name}_weights.c": render("model/weights.c.j2", values, text=_literals(weights)),
    }
    if parts.routines:
        files[f"{name}_kernels.S"] = render("model/kernels.S.j2", values)

    shared = sum(core.code[library] for library in ("common", *parts.libraries))
    ends = plan.network.inputs + plan.network.outputs
    tables = 3 * len(runs) * run_type.itemsize + 24 * len(ends)
    layers = _layer_costs(plan, core, written)
    return CompiledModel(
        name=name,
        files=files,
        header=f"{name}.h",
        sources=tuple(file for file in files if not file.endswith(".h")),
        cflags=tuple(core.cflags),
        weights=weights,
        blocks=plan.blocks,
        stack=core.stack,
        second_core_scratch=_core_scratch(plan) if core.barrier_cycles is not None else 0,
        flash=sum(layer.flash for layer in layers) + shared + tables + 2 * CONSTANT_ALIGNMENT,
        macs=macs,
        instructions=sum(layer.instructions for layer in layers),
        cycles=plan.cycles,
        external_cycles=round(plan.external_cycles),
        two_core_cycles=_two_core_cycles(plan, core),
        layers=layers,
        placements=tuple(
            Placement(buffer.name, *place, buffer.size, buffer.first, buffer.last)
            for buffer, place in plan.places.items()
        ),
    )


def _library(name: str) -> str:
    return (TEMPLATES / "kernels" / "c" / f"{name}.c").read_text("utf-8")


def _core_scratch(plan: Plan) -> int:
    return max(step.kernel.scratch - step.kernel.shared_scratch for step in plan.steps)


def _place(plan: Plan, store: Store, row_bytes: int, parts: Parts) -> Place:
    if store.data is not None:
        return Place(None, parts.constant(store.data), store.size // row_bytes, row_bytes)
    rows = plan.capacities[store] // row_bytes
    return Place(*plan.places[plan.buffers[store]], rows, row_bytes)


def _write(plan: Plan, step: Step, symbol: str, parts: Parts) -> _Written:
    def temporary(buffer: Buffer | None) -> Place:
        return Place(*plan.places[buffer]) if buffer else Place(0, 0)

    core, layer = core_of(parts.isa), step.layer
    weights, routines = len(parts.weights), len(parts.routines)
    site = Site(
        parts,
        tuple(_place(plan, read.store, read.row_bytes, parts) for read in layer.reads),
        _place(plan, layer.output, layer.row_bytes, parts),
        temporary(step.scratch),
        temporary(step.state),
    )
    body = step.kernel.write(site)
    assembly = sum(routine.instructions + 4 for routine in list(parts.routines.values())[routines:])
    code = sum(core.code[f"step.{template}"] for template in site.templates) * len(layer.reads)
    flash = len(parts.weights) - weights + assembly * core.instruction_bytes + code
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


def _layer_costs(plan: Plan, core: Core, written: list[_Written]) -> tuple[LayerCost, ...]:
    live = live_bytes(list(plan.places))
    return tuple(
        LayerCost(
            name=(step := item.step).layer.name,
            operators="+".join(step.layer.operators),
            kernel=step.kernel.name,
            symbol=item.symbol,
            shape=step.layer.shape,
            group=step.group,
            macs=step.layer.macs,
            instructions=round(core.instructions(step.kernel) * step.share),
            cycles=round(step.cycles),
            ram=live[step.group],
            flash=item.flash,
        )
        for item in written
    )


def _two_core_cycles(plan: Plan, core: Core) -> int:
    """Both cores wait for the one flash chip, so only the work that they split is saved."""
    if core.barrier_cycles is None:
        return plan.cycles
    saved = sum(core.cycles(step.kernel.split_work) * step.share for step in plan.steps) / 2
    barriers = sum(step.layer.calls(step.kernel) * step.kernel.barriers for step in plan.steps)
    return round(plan.cycles - saved + core.barrier_cycles * barriers)
