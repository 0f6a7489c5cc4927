"""`pvc robot`."""

from collections import Counter
from contextlib import ExitStack, closing, suppress
from itertools import count, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pvc.cli.output import json_option, print_json
from pvc.common.resources import require_extra
from pvc.common.units import parse_time
from pvc.errors import CheckFailed

if TYPE_CHECKING:
    from pvc_host.robot.connection import Connection
    from pvc_host.robot.protocol import StationAnswer

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_TIME: dict[str, Any] = {"type": parse_time, "metavar": "TIME", "show_default": True}
_CAMERA_FPS = 10


@click.command()
@click.argument("source")
@click.option("--settings", type=_FILE, help="The file that `pvc station add-robot` wrote.")
@click.option("--id", "robot_id", help="Without settings. Default: robot, robot-2 and so on.")
@click.option("--broker", metavar="URL", help="Default: the settings', or this machine's.")
@click.option("--callbacks", type=_FILE, help="A script with on_action, position and sensors.")
@click.option("--model", type=Path, metavar="BUILD", help="Send only frames that it is unsure of.")
@click.option("--fps", type=click.FloatRange(0.001), help="At most. Default: 10 for a camera.")
@click.option("--frames", "most", type=click.IntRange(1), help="Stop after this many.")
@click.option("--max-age", default="3s", help="Drop an action for an older frame.", **_TIME)
@click.option("--silence", default="3s", help="Stop after so long with no action.", **_TIME)
@json_option
def robot(source: str, fps: float | None, most: int | None, as_json: bool, **given: Any) -> None:
    """Send a robot's frames to a station, and take its actions.

    SOURCE is picamera, usb, usb:N, a folder of images or a video.
    """
    require_extra("robot", "pvc robot", "paho")
    import pvc
    from pvc.data.frames import is_camera, read_frames
    from pvc_host.robot.client import Robot
    from pvc_host.robot.feed import Callbacks, drive

    fps = fps or (_CAMERA_FPS if is_camera(source) else None)
    counts, answers = Counter[str](), []
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        robot_id = given["robot_id"] or (None if given["settings"] else _free_id(stack))
        connection = _connection(given["settings"], robot_id, given["broker"])
        frames = stack.enter_context(closing(read_frames(source)))
        callbacks = Callbacks.load(given["callbacks"]) if given["callbacks"] else Callbacks()
        model = stack.enter_context(pvc.load(given["model"])) if given["model"] else None
        times = {key: given[key] / 1000 for key in ("max_age", "silence")}
        link = stack.enter_context(Robot(connection, callbacks.on_action, **times))
        for frame, answer in drive(link, islice(frames, most), callbacks, model, fps):
            counts[answer.status] += 1
            if as_json:
                answers.append({"image": frame.source, **answer.model_dump()})
            else:
                click.echo(f"{Path(frame.source).name} #{frame.index}: {_describe(answer)}")
    if as_json:
        print_json({"counts": counts, "frames": answers})
    if counts and not counts["ok"]:
        raise CheckFailed(f"no frame was answered: is a station using {connection.broker}?")


def _free_id(stack: ExitStack) -> str:
    """The first default ID that no other `pvc robot` on this machine has at the moment."""
    import filelock
    import platformdirs

    folder = platformdirs.user_cache_path("pvc") / "robots"
    for number in count(1):
        name = f"robot-{number}" if number > 1 else "robot"
        with suppress(filelock.Timeout):
            stack.enter_context(filelock.FileLock(folder / name, blocking=False))
            break
    return name


def _connection(settings: Path | None, robot_id: str | None, broker: str | None) -> "Connection":
    from pvc.tomlfile import load_toml
    from pvc_host.robot.connection import Connection

    connection = load_toml(settings, Connection) if settings else Connection(id="robot")
    flags = {"id": robot_id, "broker": broker}
    return connection.model_copy(update={key: flag for key, flag in flags.items() if flag})


def _describe(answer: "StationAnswer") -> str:
    if answer.action is None:
        return f"{answer.status}, {answer.reason}"
    labels = ", ".join(sighting.label or "(unknown)" for sighting in answer.objects)
    return f"{answer.action.name} [{labels}] {answer.reason or ''}".rstrip()
