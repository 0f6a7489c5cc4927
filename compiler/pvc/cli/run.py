"""`pvc run`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pvc.cli.output import json_option, print_json

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from pvc.evaluate.inputs import Result
    from pvc.project.folder import Build
    from pvc.runtime.model import Model

_MOST_VALUES_IN_JSON = 4096
_MOST_PIXELS_IN_JSON = 128 * 128


@click.command("run")
@click.argument("folder", metavar="BUILD", type=Path)
@click.argument("sources", metavar="INPUT...", nargs=-1, required=True)
@click.option(
    "--emulate", is_flag=True, help="Run the chip's code in an emulator, and count instructions."
)
@click.option("--threshold", metavar="SHARE", help="The least confidence, in place of the build's.")
@click.option("--video", type=Path, metavar="FILE", help="Write an annotated .mp4 or .avi.")
@click.option("--outputs", type=Path, metavar="FILE", help="Save raw outputs as .npy or .npz.")
@click.option("--frames", type=click.IntRange(1), metavar="N", help="Stop after this many.")
@click.option("--fps", type=click.FloatRange(0.1, 1000), help="The annotated video's frame rate.")
@json_option
def command(
    folder: Path,
    sources: tuple[str, ...],
    emulate: bool,
    threshold: str | None,
    video: Path | None,
    outputs: Path | None,
    frames: int | None,
    fps: float | None,
    as_json: bool,
) -> None:
    """Put images, a folder, a video, a camera or a .npy through a build.

    A camera is `usb`, `usb:1` or `picamera`; Ctrl-C ends it. A .npy holds samples, batch first:
    the model's own integers, real numbers to quantise, or uint8 frames of any size.
    """
    from contextlib import ExitStack, closing
    from itertools import islice

    from pvc.common.progress import progress
    from pvc.data.frames import is_camera
    from pvc.evaluate.engines import built_model
    from pvc.evaluate.inputs import count_results, run_sources
    from pvc.evaluate.recording import recording
    from pvc.project.folder import open_build
    from pvc.project.settings import Settings
    from pvc.tomlfile import parse_flags

    build = open_build(folder)
    given = parse_flags(Settings, {"threshold": threshold})
    records: list[dict[str, Any]] = []
    times: list[float] = []
    with ExitStack() as stack:
        record = stack.enter_context(recording(build.report, sources, video, outputs, fps))
        model = stack.enter_context(built_model(build, emulate=emulate))
        if given:
            model.decode_with(**given)
        results: Iterable[Result]
        results = islice(stack.enter_context(closing(run_sources(model, sources))), frames)
        if any(map(is_camera, sources)):
            results = _until_interrupted(results)
        if as_json:
            results = progress(results, "Running", frames or count_results(sources))
        for result in results:
            record(result)
            times.append(result.prediction.milliseconds)
            if as_json:
                records.append(_as_json(result))
            else:
                click.echo(f"{result.place}  {_answer(result, model)}")
    summary = _summary(build, times, emulate)
    if as_json:
        print_json(summary | {"frames": records})
    else:
        _print_summary(summary, len(times), [path for path in (video, outputs) if path])


def _until_interrupted(results: Iterable[Result]) -> Iterator[Result]:
    """Ctrl-C is how a camera ends, so it takes effect between frames, and the files are kept."""
    import signal

    stopped: list[int] = []
    earlier = signal.signal(signal.SIGINT, lambda number, _: stopped.append(number))
    try:
        for result in results:
            yield result
            if stopped:
                return
    finally:
        signal.signal(signal.SIGINT, earlier)


def _as_json(result: Result) -> dict[str, Any]:
    import numpy as np

    prediction = result.prediction
    place = {"source": result.source, "index": result.index, "seconds": result.seconds}
    fields: dict[str, Any] = {key: value for key, value in place.items() if value is not None}
    fields |= prediction.as_json()
    if (
        mask := getattr(prediction, "mask", None)
    ) is not None and mask.size <= _MOST_PIXELS_IN_JSON:
        fields["mask"] = mask.tolist()
    if sum(output.size for output in prediction.outputs) <= _MOST_VALUES_IN_JSON:
        finite = (np.where(np.isfinite(output), output, None) for output in prediction.outputs)  # type: ignore[call-overload]
        fields["outputs"] = [output.ravel().tolist() for output in finite]
    return fields


def _answer(result: Result, model: Model) -> str:
    prediction, app = result.prediction, model.description
    words = list(app.task.describe(prediction, app.outputs))
    if prediction.quality != "usable":
        words.append(f"({prediction.quality} frame)")
    if prediction.command:
        words.append(f"command: {prediction.command}")
    if prediction.instructions is not None:
        words.append(f"{prediction.instructions:,} instructions")
    return "  ".join(words)


def _summary(build: Build, times: list[float], emulate: bool) -> dict[str, Any]:
    from statistics import median

    report = build.report
    return {
        "name": report.name,
        "target": report.target,
        "runtime": report.runtime,
        "ran_on": f"the {build.board.title}" if emulate else "this computer",
        "latency": {"ms": round(median(times), 3), "method": "emulated" if emulate else "measured"},
    }


def _print_summary(summary: dict[str, Any], count: int, written: list[Path]) -> None:
    from pvc.common.units import counted, format_time

    latency = summary["latency"]
    method = {"emulated": "emulated: instructions counted, cycles modelled"}
    click.echo(
        f"{counted(count, 'frame')}; a median of {format_time(latency['ms'])} on "
        f"{summary['ran_on']} ({method.get(latency['method'], latency['method'])}).",
        err=True,
    )
    for path in written:
        click.echo(f"Wrote {path}", err=True)
