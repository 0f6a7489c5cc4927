"""`report.json`: an app with its figures. Scripts rely on its keys, so never rename one."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    with_config,
)

from pvc.backend.compiled import LayerCost, Optimize, Placement
from pvc.common.files import read_text
from pvc.errors import Refusal
from pvc.project.boards import RecordedBoard, Target
from pvc.project.manifest import InsidePath
from pvc.project.origin import Fingerprint
from pvc.project.settings import Runtime
from pvc.runtime.app import App
from pvc.tasks import task_class
from pvc.tasks.task import Task
from pvc.tomlfile import explain

FILE_NAME = "report.json"
Method = Literal["modelled", "emulated", "measured"]
Document = TypeVar("Document")


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Ram(_Part):
    blocks: tuple[int, ...] = ()
    stack: int = 0
    total: int
    budget: int | None
    external_blocks: tuple[int, ...] = ()  # indices into `blocks`
    input_block: int | None = None  # the one that a run by rows does without
    lower_bound: int = 0  # the most bytes that are live at once
    peak_layer: str | None = None
    second_core_scratch: int = 0
    firmware: int = 0  # beside `total`

    @property
    def external(self) -> int:
        return sum(self.blocks[index] for index in self.external_blocks)


class Flash(_Part):
    total: int
    budget: int | None
    weights: int = 0
    firmware: int = 0  # beside `total`


class Latency(_Part):
    ms: float
    instructions: int
    method: Method
    budget_ms: float | None
    cycles: int
    external_ms: float = 0.0  # the part of `ms` that external RAM costs
    two_core_ms: float | None = None


class FrameTime(_Part):
    """One turn of the firmware's loop, on as many cores as it uses."""

    ms: float
    preprocess_ms: float
    model_ms: float
    decode_ms: float
    fps: float  # the most that both the loop and the camera allow
    camera_fps: float | None
    method: Method


class Fidelity(_Part):
    """The int8 model against the float one, on calibration samples."""

    samples: int
    agreement: float | None  # the share of equal answers, for a classifier
    output_error: float  # root mean square, of the worst output
    worst_layer: str | None


def _task(given: Any) -> Task:
    if isinstance(given, Task):
        return given
    if not isinstance(given, dict):
        raise ValueError("it must be a table")
    kind = TypeAdapter(task_class(given.get("kind", "")))
    return kind.validate_python(given)


@with_config(ConfigDict(allow_inf_nan=False))
@dataclass(frozen=True, kw_only=True)
class Report(App):
    format: Literal[1] = 1
    name: Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")]
    task: Annotated[Task, PlainValidator(_task), PlainSerializer(asdict)]
    target: Target
    board: str
    core: str | None = None  # absent from the reports of 0.1.0
    runtime: Runtime
    optimize: Optimize
    source_format: str
    pvc_version: str
    build_id: str
    weights_crc: int | None = None

    header: InsidePath | None = None  # these four are absent for the ONNX runtime
    sources: tuple[InsidePath, ...] = ()
    include_dirs: tuple[InsidePath, ...] = ()
    cflags: tuple[str, ...] = ()

    macs: int
    ram: Ram
    flash: Flash
    latency: Latency | None  # the ONNX runtime's is not modelled
    frame: FrameTime | None = None  # where the firmware has a camera

    fidelity: Fidelity | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()  # the keys of the [check] table that it was built with
    made_from: dict[str, Fingerprint]
    hardware: RecordedBoard
    layers: tuple[LayerCost, ...] = ()
    buffers: tuple[Placement, ...] = ()

    def as_json(self) -> dict[str, Any]:
        c_only = {"header", "sources", "include_dirs", "cflags"}
        left_out = None if self.runtime == "c" else c_only
        return {"format": self.format} | dict(
            TypeAdapter(Report).dump_python(self, mode="json", exclude=left_out)
        )

    def as_text(self) -> str:
        return json.dumps(self.as_json(), indent=2, ensure_ascii=False) + "\n"


def read_json(path: Path, kind: type[Document], what: str) -> Document:
    """A document that pvc wrote, or a refusal that names its first fault."""
    try:
        return TypeAdapter(kind).validate_json(read_text(path, limit=256 * 1024 * 1024))
    except ValidationError as invalid:
        error = invalid.errors()[0]
        place = ".".join(map(str, error["loc"]))
        cause = f"{place}: {explain(error, _Part)}" if place else error["msg"]
        raise Refusal(f"{path}: this is not {what} ({cause})") from None
