"""Flags that are keys of `pvc.toml`. They stay text here: `pvc.settings` parses flag and key."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from pvc.tasks import KINDS

Command = TypeVar("Command", bound=Callable[..., Any])


def keys(*flags: tuple[str, str, str]) -> Callable[[Command], Command]:
    """Options from their flag, their kind of value and their help."""

    def decorate(command: Command) -> Command:
        for flag, value, text in reversed(flags):
            command = click.option(flag, metavar=value, help=text)(command)
        return command

    return decorate


class _TargetOption(click.Option):
    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        from pvc.project.boards import known_targets  # only --help pays for the import

        self.metavar = "|".join(known_targets())
        return super().get_help_record(ctx)


def target_option(default: str) -> Callable[[Command], Command]:
    return click.option("--target", cls=_TargetOption, help=f"[default: {default}]")


INPUT_SIZE = ("--input-size", "HxW", "The input's height and width, if the model leaves them open.")

_model_keys = keys(
    ("--board", "NAME|FILE.toml", "A board from `pvc targets`, or your own."),
    ("--platform", "arduino|esp-idf", "The kind of project, for an ESP32.  [default: arduino]"),
    ("--name", "NAME", "The C prefix.  [default: the model file's stem]"),
    ("--calibration", "FOLDER|FILE.npy", "Real inputs, to quantise a float model with."),
    ("--labels", "FILE|FOLDER", "One label a line, in the outputs' order; or class folders."),
    ("--pixel-range", "LOW:HIGH", "What black and white were in training, such as 0:1."),
    ("--mean", "R,G,B", "Subtracted after --pixel-range."),
    ("--std", "R,G,B", "Divided by after --mean."),
    ("--channel-order", "rgb|bgr|yuv", "[default: rgb]"),
    ("--resize", "crop|stretch|letterbox", "How a frame is fitted.  [default: by the task]"),
    ("--padding", "LEVEL", "The grey of a letterbox's bars.  [default: 114]"),
    ("--region", "LEFT,TOP,RIGHT,BOTTOM", "The part of the frame to use, such as 0,0.5,1,1."),
    ("--binarize", "off|auto|dark|light", "Threshold the frame to a line.  [default: off]"),
    INPUT_SIZE,
    ("--start-at", "LAYER", "Build from this layer on, by its name in the file."),
    ("--stop-at", "LAYER", "Build up to this layer: its name, or its number in `pvc inspect`."),
    ("--input", "image|array", "What the model takes.  [default: by its shape]"),
    ("--task", "|".join(KINDS), "What its output means, if the file does not tell."),
    ("--head", "NAME", "How a detector's outputs hold its boxes, if the file does not tell."),
    ("--anchors", "W,H,...", "That head's anchors in the input's pixels, finest grid first."),
)


def model_options(command: Command) -> Command:
    return target_option("the board's, or the first of `pvc targets`")(_model_keys(command))


budget_options = keys(
    ("--ram", "SIZE", "The model's RAM budget, such as 48KiB."),
    ("--flash", "SIZE", "The model's flash budget, such as 1MB."),
    ("--latency", "TIME", "The budget for one inference, such as 200ms."),
)

build_options = keys(
    ("--out", "DIR", "The build folder.  [default: firmware-out/NAME-TARGET]"),
    ("--optimize", "balanced|speed|ram", "What the schedule favours.  [default: balanced]"),
    ("--kernels", "vector|scalar", "scalar leaves the S3's vector unit alone.  [default: vector]"),
    ("--runtime", "c|onnx", "onnx needs an operating system, and may stay in float.  [default: c]"),
    ("--window", "N", "Frames that an answer is smoothed over.  [default: 5]"),
    ("--threshold", "SHARE", "The least confidence that counts.  [default: 0.5; 0.25 for boxes]"),
    ("--overlap", "SHARE", "Boxes that overlap by more are one object.  [default: by the head]"),
    ("--most-boxes", "N", "The most objects in a frame.  [default: 32; 100 for large models]"),
)
