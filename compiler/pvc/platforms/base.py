"""What a platform is: one kind of project, with all that differs from the other kinds."""

import hashlib
import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from functools import cached_property
from pathlib import Path

from pvc.backend.compiled import CompiledModel
from pvc.errors import Refusal
from pvc.project.boards import Board
from pvc.project.folder import Build
from pvc.runtime.app import App


@dataclass(frozen=True)
class CompiledApp:
    """An app, with its model as C for one board."""

    app: App
    board: Board
    model: CompiledModel
    self_test_crc: int

    @cached_property
    def weights_crc(self) -> int:
        return zlib.crc32(self.model.weights)

    @cached_property
    def build_id(self) -> str:
        """16 hex digits that change with the code and with all that shapes its answers."""
        digest = hashlib.sha256()
        for name, text in sorted(self.model.files.items()):
            digest.update(f"{name}\0{text}\0".encode())
        digest.update(ascii((self.app, self.board)).encode())
        return digest.hexdigest()[:16]

    @property
    def template_values(self) -> dict[str, object]:
        """What every template of a project can use."""
        app = self.app
        return {
            "app": app,
            "board": self.board,
            "model": self.model,
            "name": app.name,
            "NAME": app.name.upper(),
            "snippets": f"tasks/{app.task.kind}/snippets.j2",
            "image": app.preprocessing,
            "build_id": self.build_id,
            "weights_crc": self.weights_crc,
        }


@dataclass(frozen=True)
class Overhead:
    """Bytes that the firmware takes beside the model, out of the board's `memory`."""

    ram: int = 0
    flash: int = 0
    external_ram: int = 0
    allocations: tuple[int, ...] = ()  # the parts of `ram` that each need a large free piece

    def at_least(self, other: "Overhead") -> "Overhead":
        return Overhead(*map(max, astuple(self), astuple(other)))


@dataclass(frozen=True)
class Emitted:
    """A project's files. Paths are relative to the build folder, and have forward slashes."""

    files: Mapping[str, str | bytes]  # generated: rewritten by each build, never to be edited
    user_files: Mapping[str, str] = field(default_factory=dict)  # left alone once edited
    model_folder: str = "src"  # where the model's C lies among `files`
    overhead: Overhead = Overhead()  # where it is more than was known before compiling
    notes: tuple[str, ...] = ()  # for the summary
    cores: int = 1  # that the firmware runs the model on


@dataclass(frozen=True)
class CameraFrames:
    """What the firmware's camera delivers."""

    width: int
    height: int
    colour: bool  # RGB565, or else grey
    fps: float | None = None  # None where the sensor is not known
    is_external: bool = False
    is_copied_out: bool = False  # to external RAM, for the robot's code


@dataclass(frozen=True)
class SerialOptions:
    dtr: bool = True
    refused_bauds: Mapping[int, str] = field(default_factory=dict)  # each with what it would do
    if_silent: str = "reset it"


@dataclass(frozen=True)
class FirmwareSizes:
    """In bytes, for the whole firmware."""

    flash: int
    flash_limit: int | None
    static_ram: int


class Platform(ABC):
    """A subclass goes into `registry.PLATFORMS`, and its boards into `targets/boards/`."""

    target: str  # as in `--target`, and in its boards' files
    name: str | None = None  # as in `--platform`, where a target has several
    default_board: str
    board_type: type[Board] = Board
    runs_onnx = False  # it has an operating system, and `emit_onnx`
    uses_two_cores = False
    streams_frames = False  # whether its firmware can run a model by rows, from the camera's frame
    serial = SerialOptions()
    installing: str | None = None  # what the user does by hand; None where `upload` does it
    upload_modules: tuple[str, ...] = ()  # what `upload` needs of the extra `flash`
    reserved_names = ""  # headers and modules of the SDK, which a model of that name would hide

    def overhead(self, app: App, board: Board) -> Overhead:
        """It sets the default budgets, before the model is compiled."""
        return Overhead()

    def camera_frames(self, app: App, board: Board) -> CameraFrames | None:
        """None where pvc does not choose the camera's mode."""
        return None

    @abstractmethod
    def emit(self, compiled: CompiledApp) -> Emitted: ...

    def emit_onnx(self, app: App) -> Emitted:
        """The project round a `model.onnx`, which the build adds."""
        raise NotImplementedError

    def inputs_file(self, app: App, board: Board) -> str | None:
        """Where the user feeds the model, if no camera does."""
        return None

    def upload(self, build: Build, port: str) -> None:
        raise NotImplementedError

    def firmware_sizes(self, build: Build, elf: Path) -> FirmwareSizes:
        raise Refusal(f"--elf cannot check a build for {self.target}, which pvc does not link")

    def next_step(self, app: App, folder: str) -> str:
        """The last line of a build's summary."""
        return f"follow {folder}/README.md"

    def flash_needs(self, board: Board, size: str, fits_chip: bool) -> str:
        """What it takes to hold firmware of a `size` that is over the board's usual flash."""
        return f"{size} of firmware needs a larger flash chip than the {board.title} has"
