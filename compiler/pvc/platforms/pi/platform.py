"""The Raspberry Pi: a Python package that needs neither pvc nor a compiler."""

from dataclasses import replace
from pathlib import Path

from pvc.common.templating import Templates
from pvc.device.tools import Files, Words
from pvc.platforms.base import CompiledApp, Emitted, Platform
from pvc.platforms.commands import command_files
from pvc.platforms.library import library_files
from pvc.platforms.pi.libraries import shared_libraries
from pvc.platforms.python_package.package import carried, code_for_onnx, emit_package, package_name
from pvc.runtime.app import App

_TEMPLATES = Templates(__file__)


class Pi(Platform):
    target = "pi"
    default_board = "pi4"
    runs_onnx = True
    installing = "copy the folder to the Pi; its README.md has the commands"

    def emit(self, compiled: CompiledApp) -> Emitted:
        app, model, package = compiled.app, compiled.model, package_name(compiled.app)
        code = library_files(compiled) | command_files()
        flags = [*model.cflags, f"-D{app.name.upper()}_EXTERNAL_WEIGHTS"]
        emitted = self._package(app, code, flags, model=model, weights_crc=compiled.weights_crc)
        files: dict[str, str | bytes] = {
            **emitted.files,
            f"{package}/description.json": app.to_json(),
            f"{package}/rig.py": carried(Path(__file__).with_name("rig.py"), package),
            f"{package}/weights.bin": model.weights,
            "pyproject.toml": _TEMPLATES.render("pyproject.toml.j2", package=package),
        }
        return replace(emitted, files=files)

    def emit_onnx(self, app: App) -> Emitted:
        return self._package(app, code_for_onnx(app), [], model=None)

    def _package(self, app: App, code: Files, flags: Words, **values: object) -> Emitted:
        libraries = shared_libraries(code, flags)
        emitted = emit_package(app, code, flags, libraries, target=self.target, **values)
        if app.preprocessing is None:
            return emitted
        values |= {"name": app.name, "package": package_name(app), "uart": app.uart}
        service = {f"{app.name}.service": _TEMPLATES.render("service.j2", values)}
        return replace(emitted, user_files={**emitted.user_files, **service})
