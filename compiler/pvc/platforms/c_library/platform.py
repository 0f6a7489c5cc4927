"""`--target library`, whose boards are cores."""

from pvc.common.templating import Templates
from pvc.platforms.base import CompiledApp, Emitted, Overhead, Platform
from pvc.platforms.c_library.manifests import library_folder
from pvc.platforms.library import library_flash
from pvc.project.boards import Board
from pvc.runtime.app import App

_TEMPLATES = Templates(__file__)
_LOOP_RAM = 2_600  # the loop's state, and the stack that preprocessing takes


class Library(Platform):
    target = "library"
    default_board = "cortex-m4"
    installing = "add the folder to your own project, as its README.md says, and flash that"
    reserved_names = "arduino zephyr kernel device pico"

    def overhead(self, app: App, board: Board) -> Overhead:
        return Overhead(_LOOP_RAM + app.task.ram_bytes(app.window), library_flash(app))

    def emit(self, compiled: CompiledApp) -> Emitted:
        templates = {
            "README.md": "README.md",
            "zephyr/module.yml": "module.yml",
            "examples/SelfTest/SelfTest.ino": "SelfTest.ino",
            "examples/firmware.c": "firmware.c",
        }
        values = compiled.template_values
        own = {path: _TEMPLATES.render(f"{name}.j2", values) for path, name in templates.items()}
        return Emitted({**library_folder(compiled), **own})
