"""From a model file to a build folder."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pvc.build.budgets import Room, board_needs, hold_to_budgets
from pvc.build.hosted import hosted_project
from pvc.build.native import native_project
from pvc.build.product import Product
from pvc.build.remarks import Remarks
from pvc.build.request import Request, find_request
from pvc.project import origin
from pvc.project.folder import PAGE, Build
from pvc.project.report import FILE_NAME, Report
from pvc.project.report_page import report_page
from pvc.project.settings import Settings
from pvc.project.writer import Changes, require_folder, write_folder


@dataclass(frozen=True)
class Built(Build):
    changes: Changes
    notes: tuple[str, ...]  # about the call; those about the build are in its report


def build(model: Path | str | None = None, **keys: Any) -> Built:
    """What `pvc build` does. `keys` are those of `pvc.toml`, and win over the file's.

    Raises `Refusal` for bad input, and `CheckFailed` for a collapse or, as `OverBudget`, a budget.
    In each case the earlier build stays as it was.
    """
    request, remarks = find_request(None if model is None else Path(model), **keys), Remarks()
    folder = request.folder
    require_folder(folder)
    make = hosted_project if request.settings.runtime == "onnx" else native_project
    product = make(request, remarks)
    inputs = origin.inputs_of(request.settings, request.settings_file)
    report = _report(request, product, inputs)
    room = Room.on(request.board, product.overhead)

    def replan(settings: Settings) -> tuple[Report, Room]:
        again = product.replan(settings) if product.replan else product
        return _report(request, again, inputs), Room.on(request.board, again.overhead)

    hold_to_budgets(report, room, request.settings, replan)
    warnings = (*remarks.warnings, *board_needs(report, room))
    report = report.model_copy(update={"notes": tuple(remarks.notes), "warnings": warnings})
    files = {**product.files, FILE_NAME: report.as_text(), PAGE: report_page(report)}
    changes = write_folder(folder, files, product.starters)
    origin.remember(folder, inputs)
    return Built(folder, report, changes, request.notes)


def _report(request: Request, product: Product, inputs: origin.Inputs) -> Report:
    settings, board, about = request.settings, request.board, product.description
    return Report(
        name=about.name,
        target=board.target,
        board=board.name,
        runtime=settings.runtime,
        optimize=settings.optimize,
        pvc_version=version("pvc-compiler"),
        inputs=about.inputs,
        outputs=about.outputs,
        task=about.task,
        labels=about.labels,
        preprocessing=about.preprocessing,
        window=about.window,
        camera=settings.camera,
        checks=tuple(
            key for key in ("data", "accuracy", "baseline") if getattr(settings.check, key)
        ),
        made_from=origin.fingerprints(inputs),
        hardware=board,
        **product.figures,
    )
