"""Feeds a camera, a folder or a video to the station, one frame at a time."""

import runpy
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pvc.data.frames import Frame, is_camera
from pvc.errors import Refusal
from pvc_host.robot.client import Robot
from pvc_host.robot.protocol import Action, Fleet, StationAnswer

if TYPE_CHECKING:
    from pvc.runtime.model import Model


@dataclass(frozen=True)
class Callbacks:
    on_action: Callable[[Action], object] = lambda action: None
    position: Callable[[], Mapping[str, float]] = dict
    sensors: Callable[[], Mapping[str, float]] = dict
    on_fleet: Callable[[Fleet], object] | None = None

    @classmethod
    def load(cls, script: Path) -> Self:
        """Run the user's script, and take the functions of these names from it."""
        sys.path.insert(0, str(script.resolve().parent))  # as Python does for a script
        defined = runpy.run_path(str(script))
        if not callable(defined.get("on_action")):
            raise Refusal(
                f"{script}: define on_action(action), and position() and sensors() at will"
            )
        return cls(
            **{field.name: defined[field.name] for field in fields(cls) if field.name in defined}
        )


def drive(
    robot: Robot,
    frames: Iterable[Frame],
    callbacks: Callbacks,
    model: "Model | None" = None,
    fps: float | None = None,
) -> Iterator[tuple[Frame, StationAnswer]]:
    """Each frame is taken after the last one's answer, so none waits behind another.

    Where an on-board classifier is sure, its label is sent in place of the image.
    """
    if model and model.description.task.kind != "classify":
        raise Refusal("the on-board model must be a classifier: build it with --labels")
    needs_image = None  # a label that the station's rules could not judge without its image
    for frame in frames:
        start = time.monotonic()
        guess = model and model.predict(frame.pixels, camera=is_camera(frame.source))
        label = guess.label if guess and guess.trusted else None
        if label != needs_image:
            needs_image = None
        seen = [label] if label and not needs_image else []
        answer = robot.send(
            None if seen else frame.pixels,
            position=callbacks.position(),
            sensors=callbacks.sensors(),
            seen=seen,
            fleet=callbacks.on_fleet is not None,
        ).result()
        if answer.fleet and callbacks.on_fleet:
            callbacks.on_fleet(answer.fleet)
        if seen and answer.action and answer.reason:
            needs_image = label
        yield frame, answer
        if fps:
            time.sleep(max(0, start + 1 / fps - time.monotonic()))
