"""A build with `--runtime c`: the plan that meets the budgets, and the project round it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from pvc.backend.compiled import CompiledModel, Objective
from pvc.build.budgets import AvailableMemory, hold_to_budgets, objective_of
from pvc.build.draft import Draft, new_report
from pvc.build.frame_time import frame_time
from pvc.build.prepare import Prepared, model_files, prepare
from pvc.build.request import Request
from pvc.common.diagnostics import Diagnostics
from pvc.formats.load import naming
from pvc.ir.graph import Graph
from pvc.platforms.base import CompiledApp, Overhead
from pvc.platforms.selftest import self_test
from pvc.project.boards import Board
from pvc.project.report import Flash, Latency, Ram, Report
from pvc.project.settings import Settings
from pvc.runtime.app import App

_ROUGH = 1.05  # calibration changes which channels are dropped, and so the sizes


def _report(
    request: Request, prepared: Prepared, compiled: CompiledApp, overhead: Overhead
) -> Report:
    model, board = compiled.model, compiled.board
    objective = objective_of(request.settings, board, overhead).for_model(model)
    two_cores = request.platform.uses_two_cores and board.cores > 1
    ram = Ram(
        blocks=tuple(block.size for block in model.blocks),
        stack=model.stack,
        total=model.ram,
        budget=objective.ram,
        external_blocks=tuple(i for i, block in enumerate(model.blocks) if block.external),
        input_block=model.input_block,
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
    pairs = (model.ram, objective.for_model(model).ram), (model.flash, objective.flash)
    return all(budget is None or used <= budget for used, budget in pairs)


def _leaves_room(model: CompiledModel, board: Board, overhead: Overhead) -> bool:
    """Whether the blocks that are planned in internal RAM fit beside the rest of the firmware."""
    internal = sum(block.size for block in model.blocks if not block.external)
    ram = board.memory.ram
    return ram is None or not internal or internal + model.stack + overhead.ram <= ram


def _may_stream(request: Request, app: App) -> bool:
    """Binarising needs the whole picture, and the frame that gives the rows needs external RAM."""
    platform, board, image = request.platform, request.board, app.preprocessing
    has_frames = platform.streams_frames and platform.camera_frames(app, board) is not None
    if not (image and has_frames and board.memory.external_ram):
        return False
    return image.binarize == "off" and app.inputs[0].shape[-3:] == image.shape


def _compiled(request: Request, prepared: Prepared, overhead: Overhead) -> CompiledModel:
    from pvc.backend.compile import compile_graph

    machine = request.board.machine(overhead.ram, overhead.allocations)
    if request.settings.kernels == "scalar":
        machine = replace(machine, core=machine.core.without_vectors)
    objective = objective_of(request.settings, request.board, overhead)
    objective = replace(objective, may_stream=_may_stream(request, prepared.app))
    with naming(request.model):
        return compile_graph(prepared.graph, prepared.app.name, machine, objective)


def _surely_fits(graph: Graph, objective: Objective) -> bool:
    """With a byte for each value, no fusion, and ample room for the rest of the firmware."""
    weights = sum(tensor.size for tensor in graph.consumers if tensor.data is not None)
    pairs = (2 * graph.peak_live_values, objective.grown().ram), (1.3 * weights, objective.flash)
    return all(budget is None or used <= budget for used, budget in pairs)


def _refuse_if_too_large(
    request: Request, graph: Graph, estimate: Callable[[], Prepared | None]
) -> None:
    """Calibrating can take minutes, so a float model that may not fit is first planned roughly."""
    settings, board = request.settings.model_copy(update={"latency": None}), request.board
    if _surely_fits(graph, objective_of(settings, board, Overhead())) or not (rough := estimate()):
        return
    overhead = request.platform.overhead(rough.app, board)
    available = AvailableMemory.on(board, overhead)

    def plan(budgets: Settings) -> tuple[Report, AvailableMemory]:
        trial = replace(request, settings=budgets)
        compiled = CompiledApp(rough.app, board, _compiled(trial, rough, overhead), 0)
        return _report(trial, rough, compiled, overhead), available

    report, _ = plan(settings)
    parts = report.ram, report.flash
    if any(part.budget is not None and part.total > part.budget * _ROUGH for part in parts):
        hold_to_budgets(report, available, settings, plan, _ROUGH)


def build_for_c(request: Request, diagnostics: Diagnostics) -> Draft:
    prepared = prepare(request, diagnostics, screen=partial(_refuse_if_too_large, request))
    return _planned(request, prepared, self_test(prepared.graph).crc, diagnostics)


def _planned(
    request: Request, prepared: Prepared, self_test_crc: int, diagnostics: Diagnostics
) -> Draft:
    def replan(budgets: Settings) -> Draft:
        return _planned(replace(request, settings=budgets), prepared, self_test_crc, Diagnostics())

    settings, board, platform, app = request.settings, request.board, request.platform, prepared.app
    overhead = platform.overhead(app, board)
    while True:
        objective = objective_of(settings, board, overhead)
        model = _compiled(request, prepared, overhead)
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
        frame=frame_time(compiled, platform.camera_frames(app, board), emitted.cores),
    )
    files = {**emitted.files, **model_files(prepared)}
    return Draft(report, AvailableMemory.on(board, overhead), files, emitted.user_files, replan)
