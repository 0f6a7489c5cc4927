"""What every target's emitter takes and gives.

Each `pvc.emit.<target>` has two functions: `overhead(design) -> Overhead`, which sets the default
budgets before the model is compiled, and `emit(project) -> Emitted`.
"""

import hashlib
import zlib
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from functools import cached_property

from pvc.backend.compiled import CompiledModel
from pvc.emit.selftest import SelfTest, self_test
from pvc.ir.graph import Graph
from pvc.project.boards import Board
from pvc.project.settings import Settings
from pvc.vision import Encoding, Orientation, Preprocessing, Task
from pvc.vision.native import smoother_words

_LABEL_BYTES = 12


@dataclass(frozen=True)
class Design:
    """All that is known before the model is compiled."""

    name: str
    settings: Settings
    board: Board
    graph: Graph  # that of model.int8.tflite
    labels: tuple[str, ...]  # one for each class; none for a raw task
    preprocessing: Preprocessing | None  # None for a model that takes no image
    task: Task

    @property
    def input_encoding(self) -> Encoding:
        return Encoding.of(self.graph.inputs[0])

    @property
    def output_encoding(self) -> Encoding:
        return Encoding.of(self.graph.outputs[0])

    @property
    def vote_bytes(self) -> int:
        """The firmware's RAM for its votes and, for a multilabel model, each label's answer."""
        classes, window = len(self.labels), self.settings.window
        if self.task.kind == "multilabel":
            return classes * (2 * smoother_words(1, window) + _LABEL_BYTES)
        return 2 * smoother_words(classes, window)

    @property
    def orientation(self) -> Orientation:
        camera = self.settings.camera
        return Orientation(camera.rotation, camera.mirror, camera.flip)


@dataclass(frozen=True)
class Project:
    design: Design
    model: CompiledModel

    @cached_property
    def self_test(self) -> SelfTest:
        return self_test(self.design.graph)

    @cached_property
    def weights_crc(self) -> int:
        return zlib.crc32(self.model.weights)

    @cached_property
    def build_id(self) -> str:
        """16 hex digits that change with the code and with all that shapes its answers."""
        design, settings = self.design, self.design.settings
        digest = hashlib.sha256()
        for name, text in sorted(self.model.files.items()):
            digest.update(f"{name}\0{text}\0".encode())
        around = design.board, design.labels, design.preprocessing, design.task
        digest.update(ascii((around, settings.window, settings.camera, settings.uart)).encode())
        return digest.hexdigest()[:16]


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
    header: str
    sources: tuple[str, ...]  # the model alone
    include_dirs: tuple[str, ...]
    cflags: tuple[str, ...]
    user_files: Mapping[str, str] = field(default_factory=dict)  # written only where absent
    overhead: Overhead = Overhead()
    notes: tuple[str, ...] = ()  # for the summary
