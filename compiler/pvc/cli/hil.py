"""`pvc hil`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pvc.cli.output import json_option, print_json, print_rows
from pvc.errors import CheckFailed, Refusal

if TYPE_CHECKING:
    from collections.abc import Iterator

    from pvc.hil.collect import Saved
    from pvc.hil.result import RigResult

_COUNT = click.IntRange(1)
_FRAMES = 20


@click.command("hil")
@click.argument("folder", metavar="BUILD", type=Path)
@click.option("--port", required=True, metavar="URL", help="A port, a pyserial URL or `emulator`.")
@click.option("--flash", is_flag=True, help="First upload the build, as `pvc flash` does.")
@click.option("--real-board", is_flag=True, help="A socket or pseudo-terminal leads to hardware.")
@click.option("--vectors", type=_COUNT, metavar="N", help="Default: 10, or all of --data.")
@click.option("--data", multiple=True, metavar="PATH", help="Images, a video or a .npy to send.")
@click.option("--soak", type=_COUNT, metavar="N", help="Then run N frames; a reset fails them.")
@click.option("--result", type=Path, metavar="FILE", help="Write the result, for `pvc check`.")
@click.option("--capture", type=Path, metavar="DIR", help="Instead, add camera frames to DIR.")
@click.option("--frames", type=_COUNT, metavar="N", help=f"To capture. Default: {_FRAMES}.")
@click.option("--interval", type=click.FloatRange(0, 86_400), metavar="S", help="Between frames.")
@click.option("--seen", type=Path, metavar="DIR", help="Also save each as the model sees it.")
@click.option("--baud", type=_COUNT, metavar="N", help="Of the serial port. Default: 115200.")
@click.option("--timeout", type=click.FloatRange(0.1, 86_400), metavar="S", help="Default: 10.")
@json_option
def command(folder: Path, port: str, capture: Path | None, as_json: bool, **options: Any) -> None:
    """Prove that a board computes what the desk did, or collect its camera's frames.

    It checks that the board runs this very build, sends vectors, compares every byte, and reads
    the board's own timing and free memory. The robot is paused meanwhile.
    """
    from pvc.common.files import write_atomically
    from pvc.hil.collect import collect
    from pvc.hil.connect import connect
    from pvc.hil.verification import verify
    from pvc.project.folder import open_build

    given = {key: value for key, value in options.items() if value}
    others = ("vectors", "data", "soak", "result") if capture else ("frames", "interval", "seen")
    for key in sorted(given.keys() & others):
        raise Refusal(f"--{key} {'does not go with' if capture else 'needs'} --capture")
    build, result_file = open_build(folder), given.get("result")
    if result_file and result_file.is_file():
        result_file.unlink()  # an earlier pass must not outlive this run, however it ends
    line = {key: given[key] for key in given.keys() & ("flash", "baud", "timeout", "real_board")}
    with connect(build, port, **line) as rig:
        if capture:
            count, interval = given.get("frames", _FRAMES), given.get("interval", 0)
            _show_frames(collect(rig, capture, count, interval, given.get("seen")), as_json)
            return
        result = verify(rig, given.get("vectors"), given.get("soak", 0), given.get("data", ()))
    if result_file:
        write_atomically(result_file, result.model_dump_json(indent=2) + "\n")
    if as_json:
        print_json(result.model_dump(mode="json"))
    else:
        doubt = " (emulated)" if rig.emulated else " (perhaps emulated)" if result.emulated else ""
        place = build.board.title + doubt
        click.echo(f"{result.name} on {place}: {'passed' if result.passed else 'FAILED'}")
        print_rows(_rows(result, rig.emulated))
    if not result.passed:
        raise CheckFailed("\n".join(result.failures))


def _show_frames(frames: Iterator[Saved], as_json: bool) -> None:
    if as_json:
        print_json({"frames": [{"path": str(f.path), "quality": f.quality} for f in frames]})
        return
    for path, quality in frames:
        click.echo(path if quality == "usable" else f"{path}  ({quality} frame)")


def _rows(result: RigResult, surely_emulated: bool) -> Iterator[tuple[str, str]]:
    from pvc.common.units import format_size, format_time

    yield "Build", result.build_id
    yield "Vectors", f"{result.vectors:,} with every byte equal"
    if result.soak_frames:
        yield "Soak", f"{result.soak_frames:,} frames with equal checksums"
    if time := result.latency:
        median, p95, worst = map(format_time, (time.median_ms, time.p95_ms, time.worst_ms))
        figures = f"median {median}, 95th percentile {p95}, worst {worst}"
        yield "Latency", f"{figures} (measured, {time.runs:,} runs)"
        if result.modelled_ms is not None:
            two = result.modelled_two_core_ms
            cores = f" on one core, and {format_time(two)} on two" if two else ""
            yield "Modelled", format_time(result.modelled_ms) + cores
    elif surely_emulated:
        yield "Latency", "not measured: an emulator's time means nothing"
    elif result.emulated:
        yield "Latency", "not measured: if this port leads to a board, give --real-board"
    for name, free in (("RAM", result.free_ram), ("Stack", result.free_stack)):
        if free is not None:
            yield name, f"{format_size(free)} free at the least"
    if result.repeats and not result.emulated:
        yield "Link", f"{result.repeats:,} packets were sent again"
    for reset in result.resets:
        yield "Warning", f"{reset}; the vector was run again"
