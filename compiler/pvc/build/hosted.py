"""The ONNX runtime's half of a build, for a Raspberry Pi or a computer."""

from dataclasses import replace
from typing import Any

from pvc.build.budgets import goal_of
from pvc.build.meaning import Meaning
from pvc.build.prepare import model_files, prepare
from pvc.build.product import Product
from pvc.build.remarks import Remarks
from pvc.build.request import Request
from pvc.common.files import as_bytes
from pvc.emit.project import Overhead
from pvc.errors import Refusal
from pvc.formats.identify import identify
from pvc.formats.load import naming
from pvc.project.manifest import digest
from pvc.project.report import Flash, Ram


def _require_host(request: Request) -> None:
    if request.board.target not in ("pi", "host"):
        raise Refusal(
            f"--runtime onnx is for --target pi or host; the {request.board.title} runs only C"
        )
    if request.settings.latency is not None:
        raise Refusal(
            "--latency cannot be checked with --runtime onnx, whose time is not modelled; "
            "`pvc run` measures it"
        )


def hosted_project(request: Request, remarks: Remarks) -> Product:
    from pvc.emit import onnx, pi

    _require_host(request)
    settings, path = request.settings, request.model
    files: dict[str, str | bytes] = {}
    with naming(path):
        figures: dict[str, Any] = {"source_format": identify(path)}
    is_whole_onnx = figures["source_format"] == "onnx" and settings.stop_at is None
    own = onnx.from_file(path, settings.input_size) if is_whole_onnx else None
    if own and not (settings.calibration and own.is_compilable):
        portable = own
        remarks.notes += portable.notes
        if settings.calibration:
            remarks.warnings.append("The model is not quantised, as `pvc inspect` explains.")
        ends = portable.inputs, portable.outputs
        about = Meaning(request, portable, *ends, portable.ending, remarks).describe(*ends)
    else:
        prepared = prepare(request, remarks)
        with naming(path):
            portable = onnx.from_graph(prepared.graph)
        about = replace(prepared.description, inputs=portable.inputs, outputs=portable.outputs)
        figures["fidelity"] = prepared.fidelity
        files |= model_files(prepared)
    package, starters = pi.onnx_package(about, settings.uart, request.board.target)
    files |= package | onnx.emit(portable, about)
    model = as_bytes(files["model.onnx"])
    goal = goal_of(settings, request.board, Overhead())
    figures |= {
        "build_id": digest(model)[:16],
        "macs": portable.macs,
        "ram": Ram(total=portable.ram_bytes, budget=goal.ram),
        "flash": Flash(total=len(model), budget=goal.flash, weights=portable.weight_bytes),
        "latency": None,
    }
    return Product(about, figures, files=files, starters=starters)
