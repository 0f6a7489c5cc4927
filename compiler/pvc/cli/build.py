"""`pvc build`. Each flag is a key of `pvc.toml`, and `pvc.settings` checks both."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pvc.cli.options import budget_options, build_options, model_options
from pvc.cli.output import json_option, print_json, print_rows

if TYPE_CHECKING:
    from pvc.project.folder import Build


def _next_step(built: "Build") -> str:
    from pvc.calibration.pixel_scaling import image_shape
    from pvc.platforms.registry import platform_of, typed_board

    report, folder = built.report, shlex.quote(built.folder.as_posix())
    platform = platform_of(report.hardware)
    step = platform.next_step(report, folder)
    if inputs := platform.inputs_file(report, typed_board(report.hardware)):
        step = f"fill the model's inputs in {folder}/{inputs}"
    if image_shape(report.inputs) and not report.preprocessing:
        return f"for a camera, build again with --pixel-range; for arrays, {step}"
    return step


@click.command()
@click.argument("model", required=False, type=click.Path(path_type=Path))
@model_options
@build_options
@budget_options
@json_option
def command(model: Path | None, as_json: bool, **flags: Any) -> None:
    """Build firmware from a model.

    MODEL is a .tflite, .onnx, .keras or .h5 file, a SavedModel, or a pvc.toml or its folder.
    Without it, pvc reads pvc.toml here or, failing that, builds its own pipe-feature model.
    """
    from pvc.build.budgets import OverBudget
    from pvc.build.pipeline import build
    from pvc.errors import CheckFailed
    from pvc.project.folder import PAGE
    from pvc.project.summary import summary_rows

    try:
        built = build(model, **flags)
    except CheckFailed as failure:
        if as_json:
            nearest = failure.report.as_json() if isinstance(failure, OverBudget) else {}
            print_json({**nearest, "error": str(failure)})
        raise
    report, changes = built.report, built.changes
    if as_json:
        for line in (*built.notes, *report.warnings):
            click.echo(line, err=True)
        files = {"written": changes.written, "removed": changes.removed}
        print_json({**report.as_json(), "folder": str(built.folder), **files})
        return
    click.echo(f"Built {report.name} for the {report.hardware.title} in {built.folder}\n")
    print_rows(
        [
            *summary_rows(report),
            *(("Note", note) for note in built.notes),
            ("Files", f"{changes}; details are in {PAGE}"),
            ("Next", _next_step(built)),
        ]
    )
