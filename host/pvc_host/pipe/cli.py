"""The commands `pvc pipe calibrate`, `annotate`, `unwrap` and `measure`."""

import functools
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pvc.cli.output import json_option, print_json, print_rows, print_table
from pvc.errors import Refusal

if TYPE_CHECKING:
    from pvc_host.pipe.estimate import PoseEstimator
    from pvc_host.pipe.survey import Given

FOLDER = click.Path(file_okay=False, path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)


class Number(click.FloatRange):
    def convert(self, value: Any, param: Any, ctx: Any) -> float:
        number: float = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value!r} is not a number.", param, ctx)
        return number


class ManyMasks(click.Command):
    """Lets one `--mask` take all the names up to the next option, as a shell's `*.png` gives."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        for word in args:
            if spread[-2:-1] == ["--mask"] and not word.startswith("-"):
                spread.append("--mask")
            spread += word.split("=", 1) if word.startswith("--mask=") else [word]
        return super().parse_args(ctx, spread)


inputs_argument = click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=Path)
diameter_option = click.option("--diameter-mm", type=float, help="The pipe's inner diameter.")
mask_option = click.option(
    "--mask",
    "masks",
    multiple=True,
    type=Path,
    metavar="MASK...",
    help="Images or folders, white on the defect. The Nth mask goes with the Nth frame.",
)
model_option = click.option(
    "--model", type=Path, help="A model from `pvc train pipe-pose`, in place of the shipped one."
)


def frame_options(command: Callable[..., None]) -> Callable[..., None]:
    """The flags that say what was filmed, and how. They arrive as `given` and `estimator`."""

    @diameter_option
    @click.option("--fov-deg", type=float, help="The lens's horizontal field of view, in air.")
    @click.option(
        "--fov-error-deg", type=Number(0, 30), default=0.0, help="How far --fov-deg may be off."
    )
    @click.option("--calibration", type=FILE, help="The lens, from `pvc pipe calibrate` or OpenCV.")
    @click.option("--underwater/--in-air", default=None, help="Whether the pipe is full of water.")
    @click.option(
        "--roll-deg",
        type=Number(-360, 360),
        help="How far clockwise from the image's top the pipe's top lies.",
    )
    @model_option
    @functools.wraps(command)
    def with_frames(
        diameter_mm: float | None,
        fov_deg: float | None,
        fov_error_deg: float,
        calibration: Path | None,
        underwater: bool | None,
        roll_deg: float | None,
        model: Path | None,
        **others: Any,
    ) -> None:
        from pvc.data.cameras import opencv

        opencv()  # loads it with its own complaints turned off
        from pvc_host.pipe.estimate import PoseEstimator
        from pvc_host.pipe.lens import Lens, read_calibration
        from pvc_host.pipe.measure import COVERAGE
        from pvc_host.pipe.survey import Given

        if calibration and fov_deg is not None:
            raise Refusal("--fov-deg and --calibration both describe the lens: give one")
        if fov_error_deg and fov_deg is None:
            raise Refusal("--fov-error-deg goes with --fov-deg")
        lens = read_calibration(calibration) if calibration else None
        if fov_deg is not None:
            lens = Lens.from_fov(fov_deg, error_deg=fov_error_deg / COVERAGE)
        given = Given(diameter_mm, lens, roll_deg, underwater)
        command(given=given, estimator=PoseEstimator.load(model), **others)

    return with_frames


@click.command(cls=ManyMasks)
@inputs_argument
@frame_options
@mask_option
@click.option("--csv", "table", type=FILE, help="Write the table here.")
@click.option("--out", type=FOLDER, help="Write the report, the tables and the pictures here.")
@json_option
def measure(
    inputs: tuple[Path, ...],
    given: "Given",
    estimator: "PoseEstimator",
    masks: tuple[Path, ...],
    table: Path | None,
    out: Path | None,
    as_json: bool,
) -> None:
    """Give the area, length, width and clock position of each defect, in millimetres.

    INPUT is an image, a folder or a video. Defects come from --mask or else from the outlines
    drawn in `pvc pipe annotate`, whose files also hold the diameter and the lens.
    """
    from pvc_host.pipe.measuring import measure_files, write_csv

    if table and table.exists() and table.suffix.lower() != ".csv":
        raise Refusal(f"--csv would overwrite {table}, which is no .csv file")
    document = measure_files(inputs, masks, given, estimator, out)
    if table:
        write_csv(table, document)
    if as_json:
        print_json(document)
    else:
        _print_measurements(document)
        if out:
            click.echo(f"The report is {out / 'report.html'}, with the CSV and the JSON beside it.")
    if broken := [each["reason"] for each in document["skipped"] if each["state"] == "broken"]:
        raise Refusal("\n".join([*broken, "All other frames were measured."]))


def _print_measurements(document: dict[str, Any]) -> None:
    header = ("Frame", "Defect", "Flags", "Area, mm2", "Length, mm", "Width, mm", "Clock", "At, mm")
    print_table(header, (row for frame in document["frames"] for row in _rows(frame)), left=3)
    print_rows([("Left out", each["reason"]) for each in document["skipped"]])
    for run in document["runs"]:
        click.echo()
        print_rows([("Run", f"{run['source']}: {_travel(run)}")])
        rows = (
            [str(len(each["frames"])), *_row(number, each, "from_start_mm")]
            for number, each in enumerate(run["defects"], 1)
        )
        print_table(("Frames", *header[1:-1], "From the start, mm"), rows, left=3)
    ovals = [frame for frame in document["frames"] if frame["ovality_percent"] is not None]
    if worst := max(ovals, key=lambda frame: frame["ovality_percent"], default=None):
        most = f"{worst['ovality_percent']:.1f} +/- {worst['ovality_uncertainty_percent']:.1f}%"
        print_rows([("Ovality", f"up to {most}, in {_name(worst)}")])
    lens_is_counted = all(frame["focal_error"] is not None for frame in document["frames"])
    click.echo(
        "+/- is about 95%, as found on simulated frames. It leaves out any error in the diameter"
        + ("." if lens_is_counted else " and the lens.")
    )


def _name(frame: dict[str, Any]) -> str:
    return f"{frame['source']}" + (
        "" if frame["frame"] is None else f" at {frame['seconds']:.2f} s"
    )


def _rows(frame: dict[str, Any]) -> list[list[str]]:
    from pvc_host.pipe.texts import STATES

    name, state = _name(frame), frame["state"]
    rows = [
        [name, *_row(number, defect, "distance_mm")]
        for number, defect in enumerate(frame["defects"], 1)
    ]
    none = {"new": STATES[state], "draft": f"none marked, {STATES[state]}"}.get(
        state, "none marked"
    )
    return rows or [[name, none, (frame["problem"] or "").replace("_", " ")]]


def _row(number: int, defect: dict[str, Any], distance: str) -> list[str]:
    from pvc_host.pipe.texts import SIZES, flags_text, size_text

    return [
        f"{number} {defect['label']}".strip(),
        flags_text(defect),
        *(size_text(defect, name, "+/-") for name in SIZES),
        defect["clock"] or "-",
        "-" if defect[distance] is None else f"{defect[distance]:.0f}",
    ]


def _travel(run: dict[str, Any]) -> str:
    lost = "; the wall was lost on the way, so a part of that is a guess" if run["flags"] else ""
    return f"{run['travel_mm']:,.0f} +/- {run['travel_uncertainty_mm']:,.0f} mm of travel{lost}"


@click.command()
@inputs_argument
@frame_options
@click.option("--out", type=FOLDER, default="unwrapped", show_default=True)
@click.option("--mm-per-px", type=Number(1e-4, 1e3), help="The scale of the wall.")
@click.option("--from-mm", "near_mm", type=Number(-1e6, 1e6), help="Where the wall starts.")
@click.option("--to-mm", "far_mm", type=Number(-1e6, 1e6), help="Where it ends, from the camera.")
@click.option("--rulers/--no-rulers", default=True, help="Millimetres and clock positions.")
@click.option("--overlay", is_flag=True, help="Also draw the pose over each frame.")
@click.option("--every", type=click.IntRange(1), default=1, help="Take every Nth frame of a video.")
@click.option("--stills", is_flag=True, help="Write a video's frames as pictures.")
@json_option
def unwrap(
    inputs: tuple[Path, ...],
    given: "Given",
    estimator: "PoseEstimator",
    out: Path,
    as_json: bool,
    **style: Any,
) -> None:
    """Lay the pipe's wall flat at a true scale. INPUT is an image, a folder or a video."""
    from pvc_host.pipe.draw import PROBLEMS
    from pvc_host.pipe.unwrapping import Style, unwrap_files

    document = unwrap_files(inputs, given, estimator, out, Style(**style))
    if as_json:
        print_json(document)
        return
    for frame in document["frames"]:
        if frame["problem"]:
            print_rows([("Warning", f"{frame['source']}: {PROBLEMS[frame['problem']]}")])
        else:
            print_rows([("Wall", f"{frame['unwrapped']}, {frame['mm_per_px']:g} mm a pixel")])
    for video in document["videos"]:
        counts = f"{video['frames']:,} frames, {video['flagged']:,} with no pipe to see"
        place = video.get("unwrapped", out)
        print_rows([("Wall", f"{place}, {video['mm_per_px']:g} mm a pixel, {counts}")])
        if video["map"]:
            print_rows([("Map", f"{video['map']['picture']}, {_travel(video)}")])
    print_rows([("Poses", document["poses"])])


@click.command(cls=ManyMasks)
@inputs_argument
@click.option("--checkerboard", metavar="9x6", help="The board's inner corners, across and down.")
@click.option("--fisheye", is_flag=True, help="Fit a fisheye lens to the checkerboard.")
@click.option("--marker-mm", type=Number(0.1, 1e4), help="The diameter of a round marker.")
@diameter_option
@mask_option
@click.option("--underwater/--in-air", default=None, help="Where the views were taken.")
@model_option
@click.option("--out", type=FILE, default="lens.yaml", show_default=True, help="YAML, XML or JSON.")
@click.option("--force", is_flag=True, help="Replace an earlier calibration.")
@json_option
def calibrate(
    inputs: tuple[Path, ...],
    checkerboard: str | None,
    fisheye: bool,
    marker_mm: float | None,
    diameter_mm: float | None,
    masks: tuple[Path, ...],
    underwater: bool | None,
    model: Path | None,
    out: Path,
    force: bool,
    as_json: bool,
) -> None:
    """Find the lens from views of a checkerboard, or of a round marker on the pipe's wall.

    INPUT is an image, a folder or a video. The marker is given by --mask, or outlined in
    `pvc pipe annotate`. The other commands take the result as --calibration.
    """
    from pvc.data.cameras import opencv

    opencv()  # loads it with its own complaints turned off
    from pvc_host.pipe.calibrate import from_checkerboard, from_marker
    from pvc_host.pipe.estimate import PoseEstimator
    from pvc_host.pipe.lens import fov_error_deg, write_calibration
    from pvc_host.pipe.measure import COVERAGE

    if out.exists() and not force:
        raise Refusal(f"{out} exists: choose another --out, or replace it with --force")
    if checkerboard and marker_mm is None:
        counts = re.fullmatch(
            r"\s*([0-9]{1,2})\s*[x*,\u00d7]\s*([0-9]{1,2})\s*", checkerboard, re.I
        )
        if not counts or min(map(int, counts.groups())) < 3:
            raise Refusal(f"--checkerboard takes two counts from 3, like 9x6, not {checkerboard!r}")
        found = from_checkerboard(
            inputs, (int(counts[1]), int(counts[2])), fisheye, bool(underwater)
        )
    elif marker_mm and not (checkerboard or fisheye):
        estimator = PoseEstimator.load(model)
        found = from_marker(inputs, masks, marker_mm, diameter_mm, estimator, underwater)
    else:
        raise Refusal("give either --checkerboard (with --fisheye, if it is one) or --marker-mm")
    write_calibration(out, found.camera, found.focal_error)
    fov = found.camera.in_air.fov_deg
    spread = COVERAGE * fov_error_deg(fov, found.focal_error)
    if as_json:
        views = {"views": found.views, "unused_views": found.unused, "misfit_px": found.misfit_px}
        print_json({"fov_deg": fov, "fov_uncertainty_deg": spread, **views, "out": str(out)})
        return
    misfit = "" if found.misfit_px is None else f"; corners fit within {found.misfit_px:.2f} pixels"
    print_rows(
        [
            ("Lens", f"{fov:.1f} +/- {spread:.1f} degrees across"),
            ("Views", f"{found.views} used, {found.unused} not{misfit}"),
            ("Saved", f"{out}; give it to the other commands as --calibration"),
        ]
    )


@click.command()
@click.argument("data", type=Path)
@frame_options
@click.option(
    "--frames", type=click.IntRange(1, 2000), default=60, help="Sharp frames to offer of a video."
)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="[default: any free one]")
@click.option("--browser/--no-browser", default=True, help="Open the page.")
def annotate(
    data: Path, given: "Given", estimator: "PoseEstimator", frames: int, port: int, browser: bool
) -> None:
    """Set poses and outline defects in a web page. DATA is a folder, an image or a video.

    Each change is saved at once beside the frame, where `measure` and training find it. A
    diameter, lens or roll that is given here also corrects the frames that were saved before.
    """
    import threading
    import webbrowser
    from contextlib import suppress

    from pvc.common.resources import require_extra

    require_extra("pipe", "The annotation page", "flask", "cheroot")
    from pvc_host.pipe.annotate.album import open_album
    from pvc_host.pipe.annotate.corrections import correct_annotations
    from pvc_host.pipe.annotate.routes import create_page
    from pvc_host.web import serving

    with open_album(data, given, frames) as album, suppress(KeyboardInterrupt):
        print_rows([("Saved", line) for line in correct_annotations(album, given, estimator)])
        with serving(create_page(album, given, estimator), port=port) as url:
            click.echo(f"Annotating {len(album.entries):,} frames at {url} (Ctrl-C ends it)")
            if browser:
                webbrowser.open(url)
            while not threading.Event().wait(1):  # Windows sees Ctrl-C only between waits
                pass
