"""All that must be known about a model to put frames in and take answers out."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from pvc.data.cameras import Sensor
from pvc.vision import Encoding, Orientation, Preprocessing, Task


@dataclass(frozen=True)
class End:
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


@dataclass(frozen=True)
class Description:
    name: str
    inputs: tuple[End, ...]
    outputs: tuple[End, ...]
    labels: tuple[str, ...] = ()
    preprocessing: Preprocessing | None = None  # None for a model that takes no image
    task: Task = field(default_factory=Task)
    window: int = 5
    orientation: Orientation = field(default_factory=Orientation)  # of cameras, not of files
    sensor: Sensor = field(default_factory=Sensor)

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2) + "\n"

    @classmethod
    def from_json(cls, text: str) -> Self:
        def with_tuples(table: dict[str, Any]) -> dict[str, Any]:
            return {k: tuple(v) if isinstance(v, list) else v for k, v in table.items()}

        fields = json.loads(text, object_hook=with_tuples)
        for side in ("inputs", "outputs"):
            fields[side] = tuple(End(**end) for end in fields[side])
        parts = {"preprocessing": Preprocessing, "task": Task, "orientation": Orientation}
        for key, part in (parts | {"sensor": Sensor}).items():
            fields[key] = fields[key] and part(**fields[key])
        return cls(**fields)
