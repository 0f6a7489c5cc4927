"""A build before it is written: what either runtime hands to the pipeline."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version

from pvc.build.budgets import AvailableMemory
from pvc.build.request import Request
from pvc.project.boards import RecordedBoard
from pvc.project.report import Flash, Ram, Report
from pvc.project.settings import Settings
from pvc.runtime.app import App


@dataclass(frozen=True)
class Draft:
    report: Report
    available: AvailableMemory
    files: Mapping[str, str | bytes] = field(default_factory=dict)  # none if it is over budget
    user_files: Mapping[str, str] = field(default_factory=dict)
    # The same model under other budgets. It is None where no figure depends on them.
    replan: "Callable[[Settings], Draft] | None" = None


def new_report(
    request: Request,
    app: App,
    *,
    source_format: str,
    build_id: str,
    macs: int,
    ram: Ram,
    flash: Flash,
) -> Report:
    """With the figures that every runtime has."""
    settings, board = request.settings, request.board
    return Report(
        **vars(app),
        target=board.target,
        board=board.name,
        core=board.core,
        hardware=RecordedBoard.model_validate(board.model_dump(mode="json")),
        runtime=settings.runtime,
        optimize=settings.optimize,
        source_format=source_format,
        pvc_version=version("pvc-compiler"),
        build_id=build_id,
        macs=macs,
        ram=ram,
        flash=flash,
        latency=None,
        checks=tuple(
            key for key in ("data", "accuracy", "error", "baseline") if getattr(settings.check, key)
        ),
        made_from={},
    )
