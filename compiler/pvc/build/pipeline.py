"""From a model file to a build folder."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pvc.build.budgets import AvailableMemory, board_needs, hold_to_budgets
from pvc.build.c_runtime import build_for_c
from pvc.build.onnx_runtime import build_for_onnx
from pvc.build.request import find_request
from pvc.common.diagnostics import Diagnostics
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
    request, diagnostics = (
        find_request(None if model is None else Path(model), **keys),
        Diagnostics(),
    )
    folder = request.folder
    require_folder(folder)
    make = build_for_onnx if request.settings.runtime == "onnx" else build_for_c
    draft = make(request, diagnostics)

    def replan(settings: Settings) -> tuple[Report, AvailableMemory]:
        again = draft.replan(settings) if draft.replan else draft
        return again.report, again.available

    inputs = origin.inputs_of(request.settings, request.settings_file)
    report = replace(draft.report, made_from=origin.fingerprints(inputs))
    hold_to_budgets(report, draft.available, request.settings, replan)
    warnings = (*diagnostics.warnings, *board_needs(report, draft.available))
    report = replace(report, notes=tuple(diagnostics.notes), warnings=warnings)
    files = {**draft.files, FILE_NAME: report.as_text(), PAGE: report_page(report)}
    changes = write_folder(folder, files, draft.user_files)
    origin.remember(folder, inputs)
    return Built(folder, report, changes, request.notes)
