"""A build with `--runtime onnx`, for a platform that has an operating system."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pvc.build.budgets import AvailableMemory, objective_of
from pvc.build.draft import Draft, new_report
from pvc.build.prepare import model_files, prepare
from pvc.build.request import Request
from pvc.build.semantics import Semantics
from pvc.build.shorten import Shortened, cut_for_task, read
from pvc.build.task import NO_FINDINGS, Findings
from pvc.common.diagnostics import Diagnostics
from pvc.errors import Refusal
from pvc.formats import LoadedModel
from pvc.formats.identify import identify
from pvc.formats.load import naming
from pvc.ir import Graph, Tensor
from pvc.platforms.base import Overhead
from pvc.platforms.registry import ONNX_TARGETS
from pvc.project.folder import ONNX_MODEL
from pvc.project.manifest import digest
from pvc.project.report import Flash, Ram

if TYPE_CHECKING:
    from pvc.build.onnx_model import Portable


def _check_request(request: Request) -> None:
    if not request.platform.runs_onnx:
        raise Refusal(
            f"--runtime onnx is for --target {' or '.join(ONNX_TARGETS)}; "
            f"the {request.board.title} runs only C"
        )
    if request.settings.latency is not None:
        raise Refusal(
            "--latency cannot be checked with --runtime onnx, whose time is not modelled; "
            "`pvc run` measures it"
        )


def _decoded_by_pvc(request: Request) -> Shortened | None:
    """An ONNX file keeps its own nodes, unless a task takes over its end."""
    try:
        loaded = read(request)
    except Refusal:
        return None
    shortened = cut_for_task(request, loaded)
    return shortened if shortened.findings.task or shortened.findings.picks_class else None


def _findings(request: Request, portable: "Portable") -> Findings:
    """Of a file whose layers pvc cannot read, only the outputs' shapes tell anything."""
    inputs, outputs = (
        tuple(Tensor(end.name, end.shape, np.dtype(end.dtype)) for end in side)
        for side in (portable.inputs, portable.outputs)
    )
    if any(-1 in tensor.shape for tensor in outputs):
        return NO_FINDINGS
    loaded = LoadedModel(
        Graph((), inputs, outputs),
        "onnx",
        "float",
        labels=portable.labels,
        metadata=portable.metadata,
    )
    return cut_for_task(request, loaded).findings


def build_for_onnx(request: Request, diagnostics: Diagnostics) -> Draft:
    from pvc.build import onnx_model

    _check_request(request)
    settings, path, board = request.settings, request.model, request.board
    with naming(path):
        source_format = identify(path)
    is_whole_onnx = source_format == "onnx" and settings.stop_at is settings.start_at is None
    shortened = _decoded_by_pvc(request) if is_whole_onnx else None
    own = (
        onnx_model.from_file(path, settings.input_size) if is_whole_onnx and not shortened else None
    )
    if own and not (settings.calibration and own.is_compilable):
        portable, fidelity, files = own, None, {}
        diagnostics.notes += portable.notes
        if settings.calibration:
            diagnostics.warnings.append("The model is not quantised, as `pvc inspect` explains.")
        specs = portable.inputs, portable.outputs
        findings = _findings(request, portable)
        app = Semantics(request, portable, *specs, portable.endings, findings, diagnostics).app(
            *specs
        )
    else:
        prepared = prepare(request, diagnostics, shortened)
        with naming(path):
            portable = onnx_model.from_graph(prepared.graph)
        app = replace(prepared.app, inputs=portable.inputs, outputs=portable.outputs)
        fidelity, files = prepared.fidelity, model_files(prepared)
    emitted, model = request.platform.emit_onnx(app), onnx_model.serialize(portable, app)
    objective = objective_of(settings, board, Overhead())
    report = new_report(
        request,
        app,
        source_format=source_format,
        build_id=digest(model)[:16],
        macs=portable.macs,
        ram=Ram(total=portable.ram_bytes, budget=objective.ram),
        flash=Flash(total=len(model), budget=objective.flash, weights=portable.weight_bytes),
    )
    return Draft(
        replace(report, fidelity=fidelity, layers=portable.layers),
        AvailableMemory.on(board, Overhead()),
        {**files, **emitted.files, ONNX_MODEL: model},
        emitted.user_files,
    )
