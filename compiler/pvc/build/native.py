"""The C runtime's half of a build: the plan that meets the budgets, and the project round it."""

from dataclasses import replace
from importlib import import_module
from typing import Any

from pvc.backend.compiled import CompiledModel, Goal
from pvc.build.budgets import goal_of
from pvc.build.prepare import Prepared, model_files, prepare
from pvc.build.product import Product
from pvc.build.remarks import Remarks
from pvc.build.request import Request
from pvc.emit.project import Design, Overhead, Project
from pvc.formats.load import naming
from pvc.project.boards import Board, Target
from pvc.project.report import Flash, Latency, Ram
from pvc.project.settings import Settings

_EMITTERS: dict[Target, str] = {"esp32": "esp32", "openmv-h7": "openmv", "pi": "pi", "host": "host"}
_SOURCE_KEYS = ("header", "sources", "include_dirs", "cflags")


def _figures(project: Project, overhead: Overhead) -> dict[str, Any]:
    model, settings, board = project.model, project.design.settings, project.design.board
    goal = goal_of(settings, board, overhead)
    two_cores = board.target == "esp32" and board.cores > 1
    return {
        "build_id": project.build_id,
        "weights_crc": project.weights_crc,
        "macs": model.macs,
        "ram": Ram(
            blocks=tuple(block.size for block in model.blocks),
            stack=model.stack,
            total=model.ram,
            budget=goal.ram,
            external_blocks=tuple(i for i, block in enumerate(model.blocks) if block.external),
            lower_bound=model.peak.ram if model.layers else model.arena,
            peak_layer=model.peak.name if model.layers else None,
            second_core_scratch=model.second_core_scratch,
            firmware=overhead.ram,
        ),
        "flash": Flash(
            total=model.flash,
            budget=goal.flash,
            weights=len(model.weights),
            firmware=overhead.flash,
        ),
        "latency": Latency(
            ms=board.milliseconds(model.cycles),
            instructions=model.instructions,
            method="modelled",
            budget_ms=settings.latency,
            cycles=model.cycles,
            external_ms=board.milliseconds(model.external_cycles),
            two_core_ms=board.milliseconds(model.two_core_cycles) if two_cores else None,
        ),
        "layers": model.layers,
        "buffers": model.placements,
    }


def _fits(model: CompiledModel, goal: Goal) -> bool:
    pairs = (model.ram, goal.ram), (model.flash, goal.flash)
    return all(budget is None or used <= budget for used, budget in pairs)


def _leaves_room(model: CompiledModel, board: Board, overhead: Overhead) -> bool:
    """Whether the blocks that are planned in internal RAM fit beside the rest of the firmware."""
    internal = sum(block.size for block in model.blocks if not block.external)
    ram = board.memory.ram
    return ram is None or not internal or internal + model.stack + overhead.ram <= ram


def native_project(request: Request, remarks: Remarks) -> Product:
    return _planned(request, prepare(request, remarks), remarks)


def _planned(request: Request, prepared: Prepared, remarks: Remarks) -> Product:
    from pvc.backend.compile import compile_graph

    def replan(budgets: Settings) -> Product:
        return _planned(replace(request, settings=budgets), prepared, Remarks())

    settings, board = request.settings, request.board
    about, graph = prepared.description, prepared.graph
    design = Design(
        about.name, settings, board, graph, about.labels, about.preprocessing, about.task
    )
    source = {"source_format": prepared.source_format, "fidelity": prepared.fidelity}
    emitter = import_module(f"pvc.emit.{_EMITTERS[board.target]}")
    overhead = emitter.overhead(design)
    while True:
        goal = goal_of(settings, board, overhead)
        machine = board.machine(overhead.ram, overhead.allocations)
        with naming(request.model):
            model = compile_graph(graph, about.name, machine, goal)
        project = Project(design, model)
        if not _fits(model, goal):
            return Product(about, source | _figures(project, overhead), overhead, replan=replan)
        emitted = emitter.emit(project)
        # Only the finished project knows all that it takes. If that leaves too little, plan again.
        overhead = overhead.at_least(emitted.overhead)
        within_budgets = _fits(model, goal_of(settings, board, overhead))
        if within_budgets and _leaves_room(model, board, overhead):
            break
    remarks.notes += emitted.notes
    paths = {key: getattr(emitted, key) for key in _SOURCE_KEYS}
    files = {**emitted.files, **model_files(prepared)}
    figures = source | _figures(project, overhead) | paths
    return Product(about, figures, overhead, files, emitted.user_files, replan)
