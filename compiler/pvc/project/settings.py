"""What a build is asked for: the keys of `pvc.toml`. Each flag of `pvc build` is one of them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from pvc.backend.compiled import Optimize
from pvc.common import units
from pvc.common.files import relative_path, write_atomically
from pvc.formats.pixel_keys import PerChannel, PixelKeys
from pvc.project.boards import Size, Target, board_file, read_board
from pvc.tasks import KINDS
from pvc.tasks.detect import MOST_BOXES, Head
from pvc.tasks.labels import checked_labels
from pvc.tomlfile import FilePath, Table, from_file_folder, load_toml, nearest, parse_flags

FILE_NAME = "pvc.toml"

Runtime = Literal["c", "onnx"]
Time = Annotated[float, BeforeValidator(units.parse_time)]
Share = Annotated[float, BeforeValidator(units.parse_share)]
ImageSize = Annotated[tuple[int, int], BeforeValidator(units.parse_image_size)]


def _parse_anchors(value: object) -> tuple[float, ...]:
    """Widths and heights in turn, with whatever brackets and separators their source has."""
    parts = re.findall(r"[^\s,;:xX()\[\]{}'\"]+", str(value))
    sizes = units.parse_numbers(parts)
    if not sizes or len(sizes) % 2 or min(sizes) <= 0:
        raise ValueError("give a width and a height above 0 for each anchor, such as 10,13,16,30")
    return sizes


class CameraSettings(Table):
    mirror: bool = False
    flip: bool = False
    rotation: Literal[0, 90, 180, 270] = 0  # degrees clockwise
    exposure: Annotated[int, Field(ge=0)] | None = None  # automatic without it
    warm_up_frames: int = Field(default=10, ge=0, le=1000)
    lamp: int = Field(default=0, ge=0, le=255)
    frame_size: str | None = None  # the sensor mode's name; the smallest that serves without it


class UartSettings(Table):
    port: int = Field(default=3, ge=0)
    pin: Annotated[int, Field(ge=0, le=48)] | None = None  # where the chip can choose
    baud: int = Field(default=115200, gt=0)
    commands: dict[str, str] = Field(default_factory=dict)  # by label


class RegressSettings(Table):
    """A value is its output * `scale` + `offset`. Each holds one number, or one for each value."""

    scale: PerChannel = (1.0,)
    offset: PerChannel = (0.0,)
    steering: str | None = None  # the label of the value that goes to the [uart]
    full_lock: PerChannel | None = None  # that value at the hardest left, then at the hardest right


class CheckSettings(Table):
    """What `pvc check` holds a build to, beside its budgets."""

    data: FilePath | None = None
    accuracy: Share | None = None
    error: Annotated[float, Field(ge=0, strict=False, allow_inf_nan=False)] | None = None
    baseline: FilePath | None = None
    tolerance: Share = 0.0


class Settings(PixelKeys):
    """None means "not said": the build then takes it from the model or the board, or asks."""

    format: Literal[1] = 1
    model: FilePath | None = None
    name: str | None = None
    target: Target | None = None
    board: str | Path | None = None  # a name, or a board file
    platform: str | None = None
    out: FilePath | None = None
    runtime: Runtime = "c"
    optimize: Optimize = "balanced"
    kernels: Literal["vector", "scalar"] = "vector"
    calibration: FilePath | None = None
    labels: Path | tuple[str, ...] | None = None
    task: str | None = None
    input: Literal["image", "array"] | None = None
    input_size: ImageSize | None = None  # height, width
    start_at: str | None = None  # a layer's name in the file
    stop_at: str | int | None = None  # a layer's name or number

    window: int = Field(default=5, ge=1, le=255)
    threshold: Share = 0.5  # a detector has a default of its own
    head: Head | None = None
    anchors: Annotated[tuple[float, ...], BeforeValidator(_parse_anchors)] | None = None
    overlap: Share | None = None
    most_boxes: Annotated[int, Field(ge=1, le=MOST_BOXES)] | None = None

    ram: Size | None = None
    flash: Size | None = None
    latency: Time | None = None  # milliseconds; typed with its unit

    camera: CameraSettings = CameraSettings()
    uart: UartSettings | None = None
    regress: RegressSettings = RegressSettings()
    check: CheckSettings = CheckSettings()

    @field_validator("name")
    @classmethod
    def _is_identifier(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
            raise ValueError(
                f"{name!r} is not a C prefix: use up to 64 ASCII letters, digits and _, "
                "and start with a letter"
            )
        return name

    @field_validator("task")
    @classmethod
    def _is_task(cls, task: str | None) -> str | None:
        if task is not None and task not in KINDS:
            raise ValueError(f"{task!r} is no task; {nearest(task, KINDS)}")
        return task

    @field_validator("board", mode="plain")
    @classmethod
    def _is_board(cls, board: Any, info: ValidationInfo) -> str | Path | None:
        if board is None:
            return None
        if str(board).lower().endswith(".toml"):
            return Path(from_file_folder(board, info))
        return board_file(str(board)).stem

    @field_validator("labels", mode="plain")
    @classmethod
    def _are_labels(cls, labels: Any, info: ValidationInfo) -> Path | tuple[str, ...] | None:
        if isinstance(labels, str | Path):
            return Path(from_file_folder(labels, info))
        if isinstance(labels, list | tuple):
            return checked_labels([str(label) for label in labels])
        if labels is not None:
            raise ValueError("give a file's name, or a list of labels")
        return None

    def with_flags(self, **flags: Any) -> Self:
        """These settings, with each flag that is not None in place of its key."""
        update = parse_flags(type(self), flags)
        board, target = update.get("board"), update.get("target")
        # A board belongs to one target, so a flag for either one overrules the key for the other.
        if board and not target:
            update["target"] = None
        if target and not board and not _suits(self.board, target):
            update["board"] = None
        return self.model_copy(update=update)

    def as_typed(self, folder: Path) -> dict[str, Any]:
        """The keys that were set, as a file in `folder` holds them."""
        table = _typed(self, folder)
        if self.latency is not None:
            table["latency"] = f"{self.latency:f}".rstrip("0").removesuffix(".") + "ms"
        if self.pixel_range:
            table["pixel_range"] = units.format_range(self.pixel_range)
        if self.input_size:
            table["input_size"] = units.format_shape(self.input_size)
        keys = sorted(table, key=lambda key: key in PixelKeys.model_fields)  # the model comes first
        return {"format": self.format, **{key: table[key] for key in keys}}


def _suits(board: str | Path | None, target: Target) -> bool:
    return board is not None and read_board(board).target == target


def _typed(table: Table, folder: Path) -> dict[str, Any]:
    def typed(value: Any) -> Any:
        if isinstance(value, Table):
            return _typed(value, folder)
        if isinstance(value, Mapping):
            return dict(value)
        return relative_path(value, folder) if isinstance(value, Path) else value

    return {k: typed(v) for k, v in table if k in table.model_fields_set and v is not None}


def load_settings(path: Path) -> Settings:
    """Read a `pvc.toml`, or the one in a folder. Its paths start at its own folder."""
    return load_toml(path / FILE_NAME if path.is_dir() else path, Settings)


def save_settings(settings: Settings, path: Path) -> None:
    """Write the keys that were set. Paths are written as seen from the file's folder."""
    import tomlkit

    write_atomically(path, tomlkit.dumps(settings.as_typed(path.parent)))
