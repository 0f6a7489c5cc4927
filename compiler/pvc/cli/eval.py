"""`pvc eval`."""

from __future__ import annotations

import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pvc.cli.output import json_option, print_json
from pvc.errors import CheckFailed, Refusal

if TYPE_CHECKING:
    from pvc.evaluate.figures import Case
    from pvc.evaluate.findings import Document
    from pvc.project.folder import Build


@click.command("eval")
@click.argument("folder", metavar="BUILD", type=Path)
@click.argument("data", type=Path)
@click.option("--labels", type=Path, metavar="FILE", help="The labels of a drive, or of a .npy.")
@click.option("--fps", type=click.FloatRange(0.1, 1000), help="A drive's frames a second.")
@click.option("--emulate", is_flag=True, help="Run the chip's code in an emulator.")
@click.option("--video", type=Path, metavar="FILE", help="Write an annotated .mp4 or .avi.")
@click.option(
    "--picture",
    type=Path,
    metavar="FILE.png",
    help="Where the worst cases are drawn.  [default: BUILD/worst-cases.png]",
)
@json_option
def command(
    folder: Path,
    data: Path,
    labels: Path | None,
    fps: float | None,
    emulate: bool,
    video: Path | None,
    picture: Path | None,
    as_json: bool,
) -> None:
    """Score a build, and its float model, on labelled images or arrays.

    For a classifier, DATA is a folder with one subfolder for each class, or a drive: a video or a
    folder of frames, with a CSV of labels. For a drive, a smoother window is recommended. Other
    tasks take Pascal VOC, YOLO or COCO annotations, a values.csv, or masks. Arrays come as a .npz
    with x and y. On DATA with no labels, the build is compared with its float model.
    """
    from pvc.evaluate.arrays import is_array
    from pvc.evaluate.labelled_arrays import holds_labelled_arrays
    from pvc.evaluate.own_code import run_own_code
    from pvc.project.folder import open_build
    from pvc.tasks.metric import metric_of

    if picture and picture.suffix.lower() != ".png":
        raise Refusal(f"{picture}: the name for --picture must end in .png")
    build = open_build(folder)
    if not data.exists():
        raise Refusal(f"{data}: no such folder or file")
    own_code = run_own_code(build, data)
    if own_code and own_code.result == "failed":
        raise CheckFailed(f"{folder}: the self-test failed, so no score holds: {own_code.detail}")
    about, arrays = build.report, holds_labelled_arrays(data, labels)
    images = bool(about.preprocessing) and not (arrays or is_array(data))
    if about.task.kind == "classify" and images:
        document, worst = _scored(build, data, labels, fps, emulate, video)
    elif video or (labels and not arrays):
        raise Refusal("--video is for a classifier's images, and --labels for a drive or a .npy")
    elif arrays or (images and metric_of(about.task)):
        document, worst = _by_its_metric(build, data, labels, emulate)
    else:
        document, worst = _without_labels(build, data, emulate), []
    document["picture"] = _drawn(worst, picture, build)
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


def _drawn(worst: list[Case], path: Path | None, build: Build) -> str | None:
    from pvc.evaluate.worst_cases import FILE_NAME, draw_worst_cases

    usual, cases = build.folder / FILE_NAME, [case for case in worst if case.is_image]
    if path and path.exists() and any(path.samefile(case.source) for case in cases):
        raise Refusal(f"{path}: this is an input, and would be lost: give another name")
    if not path and not os.access(build.folder, os.W_OK):
        return None
    if not path:
        usual.unlink(missing_ok=True)
    if cases:
        draw_worst_cases(cases, path or usual)
    return str(path or usual) if cases else None


def _without_labels(build: Build, data: Path, emulate: bool, cause: str = "") -> Document:
    from pvc.evaluate.findings import of_outputs
    from pvc.evaluate.layers import against_float

    if comparison := None if emulate else against_float(build, data):
        return of_outputs(comparison) | {"notes": [f"{cause}."] if cause else []}
    raise Refusal(
        cause
        or f"{build.folder}: there is nothing to score: that takes labelled images or arrays or, "
        "without --emulate, a float model that pvc has quantised. `pvc run` shows the outputs"
    )


def _by_its_metric(
    build: Build, data: Path, labels: Path | None, emulate: bool
) -> tuple[Document, list[Case]]:
    from pvc.data.annotations.faults import Unlabelled
    from pvc.evaluate.engines import built_model, float_model
    from pvc.evaluate.figures import Exam
    from pvc.evaluate.findings import of_figures

    with built_model(build, emulate=emulate) as model:
        try:
            exam = Exam(model, data, labels)
        except Unlabelled as cause:
            return _without_labels(build, data, emulate, str(cause)), []
        figures = exam.score(model)
    graph = build.float_graph()
    in_float = exam.score(float_model(graph, build.report)) if graph else None
    return of_figures(figures, in_float), figures.worst


def _scored(
    build: Build,
    data: Path,
    labels: Path | None,
    fps: float | None,
    emulate: bool,
    video: Path | None,
) -> tuple[Document, list[Case]]:
    from pvc.evaluate import findings
    from pvc.evaluate.drive import evaluate_drive, labels_beside
    from pvc.evaluate.engines import built_model, float_model
    from pvc.evaluate.figures import WORST_CASES, Case
    from pvc.evaluate.folder import evaluate_folder
    from pvc.evaluate.layers import against_float
    from pvc.evaluate.recording import recording
    from pvc.tasks.classify.metric import mistaken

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
            return findings.of_drive(drive, build.report.window), []
        evaluation = evaluate_folder(model, data, float_model=source, record=record)
    worst = [
        Case(str(one.image), mistaken(one.truth, one.answer, one.confidence))
        for one in evaluation.mistakes[:WORST_CASES]
    ]
    return findings.of_folder(evaluation, against_float(build, data)), worst
