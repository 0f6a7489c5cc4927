"""A finished build, as the commands that take one see it."""

from dataclasses import dataclass
from pathlib import Path

from pvc.backend.core import load_core
from pvc.device.code import ModelCode
from pvc.errors import Refusal
from pvc.ir.graph import Graph
from pvc.project.boards import Board
from pvc.project.manifest import require_finished
from pvc.project.report import FILE_NAME, Report, read_json

INT8_MODEL = "model.int8.tflite"
FLOAT_MODEL = "model.float.tflite"
ONNX_MODEL = "model.onnx"
PAGE = "report.html"


@dataclass(frozen=True)
class Build:
    folder: Path
    report: Report

    @property
    def board(self) -> Board:
        board = self.report.hardware
        return board if self.report.core else board.with_its_targets_core()

    @property
    def runs_natively(self) -> bool:
        """Whether its own code runs on this computer, with no emulator."""
        return self.report.runtime == "onnx" or load_core(self.board.core).emulator is None

    def model_code(self) -> ModelCode:
        report, graph = self.report, self.int8_graph()
        if report.header is None or graph is None:
            raise Refusal(f"{self.folder}: this build has no C code, as its runtime is ONNX")
        files, blocks = self.model_files(), report.ram.blocks
        return ModelCode(report.name, files, report.cflags, blocks, graph.inputs, graph.outputs)

    def model_files(self) -> dict[str, str]:
        """The model's own sources, with the headers beside them, as they are in the folder."""
        report = self.report
        headers = [
            path for name in report.include_dirs for path in (self.folder / name).glob("*.h")
        ]
        paths = [*sorted(headers), *(self.folder / name for name in report.sources)]
        return {path.name: path.read_text(encoding="utf-8") for path in paths}

    def int8_graph(self) -> Graph | None:
        return self._graph(INT8_MODEL)

    def float_graph(self) -> Graph | None:
        """The model before pvc quantised it."""
        return self._graph(FLOAT_MODEL)

    def _graph(self, name: str) -> Graph | None:
        from pvc.formats.tflite import read_tflite

        path = self.folder / name
        return read_tflite(path.read_bytes()) if path.is_file() else None


def open_build(path: Path) -> Build:
    """The build in a folder. The path of its `report.json` will do too."""
    folder = path.parent if path.name == FILE_NAME else path
    require_finished(folder)
    if not (folder / FILE_NAME).is_file():
        inside = sorted(folder.glob(f"*/{FILE_NAME}")) or sorted(folder.glob(f"*/*/{FILE_NAME}"))
        way_out = f"did you mean {inside[0].parent}?" if inside else "`pvc build` makes one"
        cause = f"it has no {FILE_NAME}" if folder.exists() else "it does not exist"
        raise Refusal(f"{folder}: this is not a build folder, as {cause}; {way_out}")
    return Build(folder, read_json(folder / FILE_NAME, Report, "a build's report"))
