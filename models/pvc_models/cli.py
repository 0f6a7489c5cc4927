"""The commands `pvc train`, `pvc sweep` and `pvc pipe simulate`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from pvc.cli.output import json_option, print_json, print_table

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
NEW_FOLDER = click.Path(file_okay=False, path_type=Path)
CLASSIFIERS = ("classifier", "pipe-features", "line-follow")
seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**31 - 1), default=0, help="The same seed, the same result."
)


def _say(line: str) -> None:
    click.echo(line, err=True)


def _training_options(command: Callable[..., None]) -> Callable[..., None]:
    """The flags that `train` and `sweep` share. Each is a field of `Options`."""
    options = [
        click.argument("data", type=FOLDER, required=False),
        click.option("--epochs", type=click.IntRange(1, 100_000), help="Passes over the data."),
        click.option("--batch-size", type=click.IntRange(2, 4096), help="Images in a step."),
        click.option(
            "--learning-rate",
            type=click.FloatRange(0, 1, min_open=True),
            help="The schedule's peak.",
        ),
        click.option("--samples", type=click.IntRange(1), help="Frames to simulate, without DATA."),
        click.option("--validation", type=FOLDER, help="Hold out these, not a fifth of DATA."),
        click.option("--colour/--grey", default=None, help="The network's input."),
        click.option(
            "--mirror/--no-mirror",
            default=None,
            help="Also train on mirror images, which swap the classes named left and right.",
        ),
        click.option(
            "--resize",
            type=click.Choice(["crop", "stretch"], case_sensitive=False),
            help="Take a frame's centre square, or all of it.",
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
@click.argument("recipe", type=click.Choice([*CLASSIFIERS, "pipe-pose"], case_sensitive=False))
@click.option("--out", type=NEW_FOLDER, help="Where the model goes.  [default: trained/RECIPE]")
@click.option(
    "--architecture",
    metavar="NAME",
    help="Such as compact, reference, conv4, separable5+se, mobilenet-v2-0.35+cbam or, for "
    "pipe-pose, resnet18.",
)
@click.option("--size", type=click.IntRange(1), help="The side of the network's input, in pixels.")
@click.option(
    "--from",
    "start",
    metavar="START",
    help="scratch, shipped, imagenet, or the folder of an earlier model.",
)
@_training_options
def train(recipe: str, out: Path | None, as_json: bool, **flags: Any) -> None:
    """Train a model that `pvc build` takes with no more flags.

    DATA has a folder of images for each class. Without it, the recipes for pipes and lines train
    on simulated frames. After an interruption, the same command goes on from the last epoch.
    """
    from pvc_models.training import run
    from pvc_models.training.job import Options

    out = out or Path("trained", recipe)
    summary = run.train(recipe, Options(**flags), out, _say)
    if as_json:
        print_json(summary | {"out": str(out)})
        return
    if "confusion" in summary:
        _print_classes(summary)
    click.echo(f"The model and its curves are in {out}. Run `pvc build` there.")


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
def sweep() -> None:
    """Train and compile a family of networks, and show the best that fits."""


@click.command()
def simulate() -> None:
    """Render labelled pipe interiors, as stills or as a drive."""
