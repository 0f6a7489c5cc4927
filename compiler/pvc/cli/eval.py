"""`pvc eval`."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pvc.cli.output import json_option, print_json
from pvc.errors import CheckFailed, Refusal

if TYPE_CHECKING:
    from pvc.evaluate.findings import Document
    from pvc.project.folder import Build


@click.command("eval")
@click.argument("folder", metavar="BUILD", type=Path)
@click.argument("data", type=Path)
@click.option("--labels", type=Path, metavar="CSV", help="A drive's labels, by frame or by time.")
@click.option("--fps", type=click.FloatRange(0.1, 1000), help="A drive's frames a second.")
@click.option("--emulate", is_flag=True, help="Run the chip's code in QEMU.")
@click.option("--video", type=Path, metavar="FILE", help="Write an annotated .mp4 or .avi.")
@json_option
def command(
    folder: Path,
    data: Path,
    labels: Path | None,
    fps: float | None,
    emulate: bool,
    video: Path | None,
    as_json: bool,
) -> None:
    """Score a build, and its float model, on labelled images.

    DATA is a folder with one subfolder for each class, or a drive: a video or a folder of frames,
    with a CSV of labels. For a drive, each smoother window is scored, and one is recommended.
    A model that is no classifier is compared with its float model, on images or a .npy.
    """
    from pvc.evaluate.arrays import is_array
    from pvc.evaluate.findings import of_outputs
    from pvc.evaluate.layers import against_float
    from pvc.evaluate.own_code import run_own_code
    from pvc.project.folder import open_build
    from pvc.tasks.metric import metric_of

    build = open_build(folder)
    if not data.exists():
        raise Refusal(f"{data}: no such folder or file")
    own_code = run_own_code(build, data)
    if own_code and own_code.result == "failed":
        raise CheckFailed(f"{folder}: the self-test failed, so no score holds: {own_code.detail}")
    about = build.report
    if about.task.kind == "classify" and about.preprocessing and not is_array(data):
        document = _scored(build, data, labels, fps, emulate, video)
    elif video or labels or emulate:
        raise Refusal("--labels, --video and --emulate are for scoring a classifier on its images")
    elif about.preprocessing and metric_of(about.task) and not is_array(data):
        document = _by_its_metric(build, data)
    elif comparison := against_float(build, data):
        document = of_outputs(comparison)
    else:
        raise Refusal(
            f"{folder}: there is nothing to score: that takes a classifier and its images, or a "
            "float model that pvc has quantised. `pvc run` shows the outputs"
        )
    is_own = emulate or build.runs_natively
    document |= {
        "scored": "built code" if is_own else "int8 model",
        "self_test": own_code and asdict(own_code),
    }
    if as_json:
        print_json(document)
    else:
        from pvc.cli.scores import print_findings

        print_findings(document)


def _by_its_metric(build: Build, data: Path) -> Document:
    from pvc.evaluate.engines import built_model, float_model
    from pvc.evaluate.figures import score
    from pvc.evaluate.findings import of_figures

    graph = build.float_graph()
    in_float = score(float_model(graph, build.report), data) if graph else None
    with built_model(build) as model:
        return of_figures(score(model, data), in_float)


def _scored(
    build: Build,
    data: Path,
    labels: Path | None,
    fps: float | None,
    emulate: bool,
    video: Path | None,
) -> Document:
    from pvc.evaluate import findings
    from pvc.evaluate.drive import evaluate_drive, labels_beside
    from pvc.evaluate.engines import built_model, float_model
    from pvc.evaluate.folder import evaluate_folder
    from pvc.evaluate.layers import against_float
    from pvc.evaluate.recording import recording

    labels = labels or labels_beside(data)
    if not labels and not data.is_dir():
        raise Refusal(
            f"{data}: give a folder with one subfolder for each class or, for a video, its labels "
            f"with --labels or in {data.stem}.csv"
        )
    with (
        recording(build.report, [str(data)], video, fps=fps) as record,
        built_model(build, emulate=emulate) as model,
    ):
        graph = build.float_graph()
        source = float_model(graph, build.report) if graph else None
        if labels:
            drive = evaluate_drive(model, data, labels, float_model=source, fps=fps, record=record)
            return findings.of_drive(drive, build.report.window)
        evaluation = evaluate_folder(model, data, float_model=source, record=record)
        return findings.of_folder(evaluation, against_float(build, data))
