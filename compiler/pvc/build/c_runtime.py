"""A build with `--runtime c`: the plan that meets the budgets, and the project round it."""

from dataclasses import replace

from pvc.backend.compiled import CompiledModel, Objective
from pvc.build.budgets import AvailableMemory, objective_of
from pvc.build.draft import Draft, new_report
from pvc.build.prepare import Prepared, model_files, prepare
from pvc.build.request import Request
from pvc.common.diagnostics import Diagnostics
from pvc.formats.load import naming
from pvc.platforms.base import CompiledApp, Overhead
from pvc.platforms.selftest import self_test
from pvc.project.boards import Board
from pvc.project.report import Flash, Latency, Ram, Report
from pvc.project.settings import Settings


def _report(
    request: Request, prepared: Prepared, compiled: CompiledApp, overhead: Overhead
) -> Report:
    model, board = compiled.model, compiled.board
    objective = objective_of(request.settings, board, overhead)
    two_cores = request.platform.uses_two_cores and board.cores > 1
    ram = Ram(
        blocks=tuple(block.size for block in model.blocks),
        stack=model.stack,
        total=model.ram,
        budget=objective.ram,
        external_blocks=tuple(i for i, block in enumerate(model.blocks) if block.external),
        lower_bound=model.peak.ram if model.layers else model.arena,
        peak_layer=model.peak.name if model.layers else None,
        second_core_scratch=model.second_core_scratch,
        firmware=overhead.ram,
    )
    flash = Flash(
        total=model.flash,
        budget=objective.flash,
        weights=len(model.weights),
        firmware=overhead.flash,
    )
    latency = Latency(
        ms=board.milliseconds(model.cycles),
        instructions=model.instructions,
        method="modelled",
        budget_ms=request.settings.latency,
        cycles=model.cycles,
        external_ms=board.milliseconds(model.external_cycles),
        two_core_ms=board.milliseconds(model.two_core_cycles) if two_cores else None,
    )
    report = new_report(
        request,
        compiled.app,
        source_format=prepared.source_format,
        build_id=compiled.build_id,
        macs=model.macs,
        ram=ram,
        flash=flash,
    )
    return replace(
        report,
        weights_crc=compiled.weights_crc,
        latency=latency,
        fidelity=prepared.fidelity,
        layers=model.layers,
        buffers=model.placements,
    )


def _fits(model: CompiledModel, objective: Objective) -> bool:
    pairs = (model.ram, objective.ram), (model.flash, objective.flash)
    return all(budget is None or used <= budget for used, budget in pairs)


def _leaves_room(model: CompiledModel, board: Board, overhead: Overhead) -> bool:
    """Whether the blocks that are planned in internal RAM fit beside the rest of the firmware."""
    internal = sum(block.size for block in model.blocks if not block.external)
    ram = board.memory.ram
    return ram is None or not internal or internal + model.stack + overhead.ram <= ram


def build_for_c(request: Request, diagnostics: Diagnostics) -> Draft:
    prepared = prepare(request, diagnostics)
    return _planned(request, prepared, self_test(prepared.graph).crc, diagnostics)


def _planned(
    request: Request, prepared: Prepared, self_test_crc: int, diagnostics: Diagnostics
) -> Draft:
    from pvc.backend.compile import compile_graph

    def replan(budgets: Settings) -> Draft:
        return _planned(replace(request, settings=budgets), prepared, self_test_crc, Diagnostics())

    settings, board, platform, app = request.settings, request.board, request.platform, prepared.app
    overhead = platform.overhead(app, board)
    while True:
        objective = objective_of(settings, board, overhead)
        machine = board.machine(overhead.ram, overhead.allocations)
        with naming(request.model):
            model = compile_graph(prepared.graph, app.name, machine, objective)
        compiled = CompiledApp(app, board, model, self_test_crc)
        if not _fits(model, objective):
            report = _report(request, prepared, compiled, overhead)
            return Draft(report, AvailableMemory.on(board, overhead), replan=replan)
        emitted = platform.emit(compiled)
        # Only the finished project knows all that it takes. If that leaves too little, plan again.
        overhead = overhead.at_least(emitted.overhead)
        within_budgets = _fits(model, objective_of(settings, board, overhead))
        if within_budgets and _leaves_room(model, board, overhead):
            break
    diagnostics.notes += emitted.notes
    report = replace(
        _report(request, prepared, compiled, overhead),
        header=f"{emitted.model_folder}/{model.header}",
        sources=tuple(f"{emitted.model_folder}/{source}" for source in model.sources),
        include_dirs=(emitted.model_folder,),
        cflags=model.cflags,
    )
    files = {**emitted.files, **model_files(prepared)}
    return Draft(report, AvailableMemory.on(board, overhead), files, emitted.user_files, replan)
