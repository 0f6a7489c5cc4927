"""This computer: a C library with an example, or a Python package round ONNX Runtime."""

from pvc.common.templating import Templates
from pvc.device.tools import source_names
from pvc.platforms.base import CompiledApp, Emitted, Platform
from pvc.platforms.library import in_folder, library_files
from pvc.platforms.python_package.package import code_for_onnx, emit_package
from pvc.runtime.app import App

_TEMPLATES = Templates(__file__)


class Host(Platform):
    target = "host"
    default_board = "host"
    runs_onnx = True
    installing = "it runs here as it is, with `pvc run`"

    def emit(self, compiled: CompiledApp) -> Emitted:
        code = in_folder("src", library_files(compiled))
        values = compiled.template_values
        values |= {"sources": source_names(code)}
        own = ("README.md", "CMakeLists.txt")
        return Emitted(
            files=code | {name: _TEMPLATES.render(f"{name}.j2", values) for name in own},
            user_files={"example.c": _TEMPLATES.render("example.c.j2", values)},
        )

    def emit_onnx(self, app: App) -> Emitted:
        return emit_package(app, code_for_onnx(app), [], {}, target=self.target, model=None)

    def next_step(self, app: App, folder: str) -> str:
        return f"pvc run {folder} {'IMAGE' if app.preprocessing else 'INPUTS.npy'}"
