"""What a built model is: all that it takes to put frames in, and to act on the answers."""

import json
import math
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

import numpy as np

from pvc.data.cameras import Sensor
from pvc.tasks import task_from
from pvc.tasks.raw import Raw
from pvc.tasks.task import Task
from pvc.vision import Encoding, Orientation, Preprocessing


@dataclass(frozen=True)
class TensorSpec:
    """An input or an output. An image is (1, height, width, channels)."""

    name: str
    shape: tuple[int, ...]  # -1 where an ONNX model leaves a size open
    dtype: str
    scale: float = 1.0
    zero_point: int = 0

    @classmethod
    def of(cls, tensor: Any) -> Self:
        """From a graph's tensor, or from an input or output in a report."""
        return cls(tensor.name, tuple(tensor.shape), **asdict(Encoding.of(tensor)))

    @property
    def encoding(self) -> Encoding:
        return Encoding(self.dtype, self.scale, self.zero_point)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class CameraConfig:
    """The `[camera]` table of `pvc.toml`."""

    mirror: bool = False
    flip: bool = False
    rotation: int = 0
    exposure: int | None = None
    warm_up_frames: int = 10
    lamp: int = 0
    frame_size: str | None = None


@dataclass(frozen=True)
class Uart:
    """The wire to a motor controller."""

    port: int
    pin: int | None
    baud: int
    commands: str  # a letter for each label


@dataclass(frozen=True)
class App:
    name: str
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    labels: tuple[str, ...] = ()  # one for each class
    preprocessing: Preprocessing | None = None  # None unless its one input is an image
    task: Task = field(default_factory=Raw)
    window: int = 5
    camera: CameraConfig = field(default_factory=CameraConfig)
    uart: Uart | None = None

    @property
    def orientation(self) -> Orientation:
        """That of the camera's frames. Files are taken to be upright."""
        return Orientation(self.camera.rotation, self.camera.mirror, self.camera.flip)

    @property
    def sensor(self) -> Sensor:
        return Sensor(self.camera.warm_up_frames, self.camera.exposure)

    def to_json(self) -> str:
        own = {key.name: getattr(self, key.name) for key in fields(App)}
        return json.dumps(own, indent=2, default=asdict) + "\n"

    @staticmethod
    def from_json(text: str) -> "App":
        def with_tuples(table: dict[str, Any]) -> dict[str, Any]:
            return {k: tuple(v) if isinstance(v, list) else v for k, v in table.items()}

        keys = json.loads(text, object_hook=with_tuples)
        if "camera" not in keys:  # a model.onnx of release 0.1.0 has it in two parts
            keys["camera"] = keys.pop("orientation") | keys.pop("sensor")
        for side in ("inputs", "outputs"):
            keys[side] = tuple(TensorSpec(**spec) for spec in keys[side])
        parts = {"preprocessing": Preprocessing, "camera": CameraConfig, "uart": Uart}
        for key, part in parts.items():
            keys[key] = keys.get(key) and part(**keys[key])
        keys["task"] = task_from(keys["task"])
        return App(**keys)
