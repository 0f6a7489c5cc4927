"""The commands `pvc train`, `pvc sweep` and `pvc pipe simulate`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from pvc.cli.options import budget_options, target_option
from pvc.cli.output import json_option, print_json, print_table
from pvc.errors import CheckFailed

NEW_FOLDER = click.Path(file_okay=False, path_type=Path)
DATA = click.Path(exists=True, path_type=Path)
SWEPT = ("classifier", "detector", "regressor", "pipe-features", "line-follow")
seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**31 - 1), default=0, help="The same seed, the same result."
)


def _say(line: str) -> None:
    click.echo(line, err=True)


def _require_training() -> None:
    from pvc.common.resources import require_extra

    require_extra("train", "Training", "keras", "tensorflow", "matplotlib", "sklearn")


def _training_options(command: Callable[..., None]) -> Callable[..., None]:
    """The flags that `train` and `sweep` share. Each is a field of `Options`."""
    options = [
        click.argument("data", type=DATA, required=False),
        click.option("--epochs", type=click.IntRange(1, 100_000), help="Passes over the data."),
        click.option("--batch-size", type=click.IntRange(2, 4096), help="Images in a step."),
        click.option(
            "--learning-rate",
            type=click.FloatRange(0, 1, min_open=True),
            help="The schedule's peak.",
        ),
        click.option("--samples", type=click.IntRange(1), help="Frames to simulate, without DATA."),
        click.option("--validation", type=DATA, help="Hold out these, not a part of DATA."),
        click.option("--colour/--grey", default=None, help="The network's input."),
        click.option(
            "--mirror/--no-mirror",
            default=None,
            help="Also train on mirror images, which swap the classes named left and right.",
        ),
        click.option(
            "--resize",
            type=click.Choice(["crop", "stretch", "letterbox"], case_sensitive=False),
            help="Take a frame's centre, or all of it: stretched, or between bars.",
        ),
        click.option(
            "--binarize",
            type=click.Choice(["off", "auto", "dark", "light"], case_sensitive=False),
            help="Show the network only the line: a dark one, a light one or either.",
        ),
        seed_option,
        json_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@click.argument("recipe", type=click.Choice([*SWEPT, "pipe-pose"], case_sensitive=False))
@click.option("--out", type=NEW_FOLDER, help="Where the model goes.  [default: trained/RECIPE]")
@click.option(
    "--architecture",
    metavar="NAME",
    help="Such as compact, reference, conv4, separable5+se, mobilenet-v2-0.35+cbam; for a "
    "detector, pyramid-0.5; for pipe-pose, resnet18.",
)
@click.option("--size", type=click.IntRange(1), help="The longer side of the network's input.")
@click.option(
    "--from",
    "start",
    metavar="START",
    help="scratch, shipped, imagenet, or the folder of an earlier model.",
)
@_training_options
def train(recipe: str, out: Path | None, as_json: bool, **flags: Any) -> None:
    """Train a model that `pvc build` takes with no more flags.

    A classifier's DATA has a folder of images for each class. A detector's has images with Pascal
    VOC, YOLO or COCO annotations, and a regressor's has images and a values.csv. Without DATA, the
    recipes for pipes and lines train on simulated frames. After an interruption, the same command
    goes on from the last epoch.
    """
    _require_training()
    from pvc_models.training import run
    from pvc_models.training.job import Options

    out = out or Path("trained", recipe)
    summary = run.train(recipe, Options(**flags), out, _say)
    if as_json:
        print_json(summary | {"out": str(out)})
    else:
        for key, show in (
            ("confusion", _print_classes),
            ("ap50", _print_boxes),
            ("errors", _print_values),
        ):
            if summary.get(key):
                show(summary)
        click.echo(f"The model and its curves are in {out}. Run `pvc build` there.")
    if "advice" in summary:
        click.echo(summary["advice"], err=as_json)


def _print_boxes(summary: dict[str, Any]) -> None:
    rows = zip(
        *(summary[key] for key in ("labels", "training_boxes", "held_out_boxes", "ap50")),
        strict=True,
    )
    total = "all", sum(summary["training_boxes"]), sum(summary["held_out_boxes"]), summary["map50"]
    print_table(
        ("Class", "Boxes trained on", "Held out", "AP50 (float)"),
        ((*row, "-" if ap50 is None else f"{ap50:.3f}") for *row, ap50 in (*rows, total)),
    )


def _print_values(summary: dict[str, Any]) -> None:
    print_table(
        ("Value", "Held-out error (float)", "A constant guess's"),
        (
            (name, *(f"{error:.4g}" for error in row.values()))
            for name, row in summary["errors"].items()
        ),
    )


def _print_classes(summary: dict[str, Any]) -> None:
    rows = []
    for index, label in enumerate(summary["labels"]):
        answers = summary["confusion"][index]
        right = f"{answers[index] / sum(answers):.1%}" if sum(answers) else "-"
        rows.append((label, summary["training_images"][index], sum(answers), right))
    totals = sum(summary["training_images"]), sum(summary["held_out_images"])
    rows.append(("all", *totals, f"{summary['accuracy']:.1%}"))
    print_table(("Class", "Trained on", "Held out", "Right (float)"), rows)


@click.command()
@click.argument("recipe", type=click.Choice(SWEPT, case_sensitive=False))
@click.option("--out", type=NEW_FOLDER, help="Where the models go.  [default: sweeps/RECIPE]")
@click.option(
    "--family",
    "families",
    multiple=True,
    metavar="NAME",
    help="compact, depth, size, separable, attention or mobilenet; for a detector, pyramid, "
    "size or mobilenet.  [default: all]",
)
@click.option("--architecture", "architectures", multiple=True, metavar="NAME", help="As in train.")
@click.option("--size", "sizes", multiple=True, type=click.IntRange(1), help="An input's side.")
@click.option(
    "--from",
    "starts",
    multiple=True,
    type=click.Choice(["scratch", "imagenet"], case_sensitive=False),
    help="imagenet is for the MobileNets.  [default: scratch]",
)
@target_option("the recipe's")
@click.option("--board", metavar="NAME|FILE.toml", help="A board from `pvc targets`, or your own.")
@budget_options
@_training_options
def sweep(recipe: str, out: Path | None, as_json: bool, **flags: Any) -> None:
    """Train and compile a family of networks, and show the best that fits.

    --family, --architecture, --size and --from may each be repeated, and every combination is
    tried. Networks that an earlier call finished are not trained again.
    """
    _require_training()
    from pvc_models.sweep import sweeping
    from pvc_models.sweep.family import candidates
    from pvc_models.training.job import Options

    out = out or Path("sweeps", recipe)
    choices = [flags.pop(name) for name in ("families", "architectures", "sizes", "starts")]
    keys = {name: flags.pop(name) for name in ("target", "board", "ram", "flash", "latency")}
    family = candidates(recipe, *choices)
    table = sweeping.sweep(recipe, Options(**flags), family, keys, out, _say)
    if as_json:
        print_json(table | {"out": str(out)})
    else:
        _print_networks(table)
    if table["best"] is None:
        raise CheckFailed(f"no network fits. Of the fastest: {table['networks'][0]['problem']}")
    if not as_json:
        click.echo(f"The best that fits is {out / table['best']}. See {out / sweeping.PLOT_FILE}.")


def _print_networks(table: dict[str, Any]) -> None:
    from pvc.common.units import format_size, format_time

    def row(network: dict[str, Any]) -> tuple[str, ...]:
        name, figure = network["name"], table["figure"]
        if network[figure] is None:
            _say(f"{name}: {network['problem']}")
            return name, *"-----", "failed"
        verdict = "best" if name == table["best"] else "yes" if network["fits"] else "no"
        style = ".1%" if figure == "accuracy" else ".4g"
        scores = (format(network[key], style) for key in (f"float_{figure}", figure))
        sizes = (format_size(network[key]) for key in ("ram", "flash"))
        return name, *scores, format_time(network["latency_ms"]), *sizes, verdict

    header = ("Network", "Float", "Int8", "Latency (modelled)", "RAM", "Flash", "Fits")
    print_table(header, [row(network) for network in table["networks"]])
    board, figure, images = (table[key] for key in ("board", "figure", "held_out_images"))
    click.echo(f"Board: {board}. Figure: {figure}. Held-out images: {images:,}.")


@click.command()
@click.option("--out", type=NEW_FOLDER, default="simulated", help="A new or empty folder.")
@click.option("--count", type=click.IntRange(1, 1_000_000), default=1200, help="Frames to render.")
@click.option("--drive", is_flag=True, help="A drive through a network, for `pvc eval`.")
@click.option("--video", is_flag=True, help="A drive, as a video.")
@click.option("--poses", is_flag=True, help="Straight pipes with the camera's pose, for pipe-pose.")
@click.option("--held-out", is_flag=True, help="Materials and seeds that training never sees.")
@click.option("--width", type=click.IntRange(16, 4096), help="[default: 96; 640 with --poses]")
@click.option("--height", type=click.IntRange(16, 4096), help="[default: 96; 480 with --poses]")
@click.option("--colour", is_flag=True, help="Colour frames. The robot's own are grey.")
@seed_option
@json_option
def simulate(
    out: Path,
    count: int,
    drive: bool,
    video: bool,
    poses: bool,
    held_out: bool,
    width: int | None,
    height: int | None,
    colour: bool,
    seed: int,
    as_json: bool,
) -> None:
    """Render labelled pipe interiors: a folder of stills for each feature, or a drive."""
    from pvc_models.scenes.frame_folders import write_drive, write_stills
    from pvc_models.scenes.pipes import FrameFormat

    shape = FrameFormat(width or height or 96, height or width or 96, colour)
    if poses and (drive or video or held_out):
        raise click.UsageError("--poses goes with none of --drive, --video and --held-out")
    if poses:
        from pvc_models.training.pose.simulate import write_frames

        summary = write_frames(out, count, seed, size=(width or 640, height or 480))
    elif drive or video:
        summary = write_drive(out, count, seed, held_out, shape, video)
    else:
        summary = write_stills(out, count, seed, held_out, shape)
    if as_json:
        print_json(summary | {"out": str(out)})
        return
    if "classes" in summary:
        print_table(("Class", "Frames"), summary["classes"].items())
    click.echo(f"{count:,} simulated frames are in {out}.")
