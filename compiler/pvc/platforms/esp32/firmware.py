"""The firmware for an ESP32 board: all that is the same under Arduino and ESP-IDF."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pvc.backend.memory.heap import regions_left
from pvc.common.templating import Templates
from pvc.common.units import format_size, format_time
from pvc.errors import Refusal
from pvc.platforms.base import CompiledApp, Emitted, Overhead
from pvc.platforms.c_library.manifests import library_folder
from pvc.platforms.commands import command_files
from pvc.platforms.esp32.board import table_of
from pvc.platforms.esp32.camera import camera_for
from pvc.platforms.library import in_folder, library_flash
from pvc.project.boards import Board
from pvc.runtime.app import App

PLATFORM = "platformio/espressif32@6.13.0"

_TEMPLATES = Templates(__file__)
_SOURCES = [
    "pvc_firmware.cpp",
    "pvc_firmware.h",
    "pvc_engine.cpp",
    "pvc_pins.cpp",
    "pvc_report.cpp",
]
_CAMERA_SOURCES = ["pvc_camera.cpp", "pvc_sensor.cpp", "pvc_sensor.h", "pvc_bitmap.cpp"]
_PSRAM_FIX = ["-mfix-esp32-psram-cache-issue", "-mfix-esp32-psram-cache-strategy=memw"]

# Allowances, since the SDK is not at hand when pvc builds. `pvc check --elf` has the real sizes.
_SDK_FLASH, _CAMERA_FLASH = 245_000, 85_000
_LOOP_RAM = 6_000  # serial buffers, the rig's packets and the loop's state
_CAMERA_STACK = 4_096
_TASK_STACK_SPARE = 3_072  # for interrupts' frames and the barrier
_ROWS_STACK = 2_048  # to preprocess rows of a frame during a run

_WATCHDOG_MS = 5_000
_LONGEST_SHARED_LAYER_MS = 1_500  # core 0 rests only at a barrier, and a layer may have just one
_ROWS_NOTE = (
    "The input is too large for internal RAM, so the model takes it by rows from the camera's "
    "frame. The RAM above includes its block, which the firmware allocates only for `pvc hil`."
)
_SLOW_NOTE = (
    "A run may outlast the task watchdog's 5 s. The firmware allows for that; in a project of "
    "your own, run the model from Arduino's loop, or yield through its _run_pausing function."
)


@dataclass(frozen=True)
class Framework:
    """Arduino or ESP-IDF."""

    name: str  # its folder of templates
    sources: str  # the project's folder for the firmware
    library: str  # that for the model, whose name fills the braces
    project: Callable[[CompiledApp, Overhead, Mapping[str, Any]], Emitted]  # its own files


def _command_pin(app: App, board: Board) -> int | None:
    uart, pins = app.uart, table_of(board)
    if uart is None:
        return None
    pin = pins.uart_pin if uart.pin is None else uart.pin
    if pin < 0:
        raise Refusal(f"uart.pin: name the GPIO that sends commands on the {board.title}")
    uses = {number: "the camera" for _, number in pins.wired}
    uses |= {pins.lamp_pin: "the lamp", pins.status_pin: "the status LED"}
    if board.core == "esp32":
        uses |= dict.fromkeys([1, 3], "the serial port")
        uses |= dict.fromkeys(range(6, 12), "flash")
        uses |= dict.fromkeys([16, 17] if board.memory.external_ram else [], "flash and PSRAM")
        uses |= dict.fromkeys([20, 24, *range(28, 32), *range(34, 49)], "no output")
    else:
        uses |= dict.fromkeys([19, 20], "USB") | dict.fromkeys(range(22, 38), "flash and PSRAM")
        if "usb_serial" in pins.model_fields_set and not pins.usb_serial:
            uses |= dict.fromkeys([43, 44], "the serial port")
    if pin in uses:
        raise Refusal(f"uart.pin: GPIO {pin} serves {uses[pin]} on the {board.title}; use another")
    return pin


def overhead(app: App, board: Board) -> Overhead:
    camera = camera_for(app, board)
    ram = _LOOP_RAM + app.task.ram_bytes(app.window)
    flash = _SDK_FLASH + library_flash(app)
    if camera is None:
        return Overhead(ram, flash)
    ram += camera.ram + _CAMERA_STACK
    external_ram = max(capture.external_ram for capture in camera.by_sensor.values())
    return Overhead(ram, flash + _CAMERA_FLASH, external_ram, camera.allocations)


def _helper_stack(compiled: CompiledApp) -> int:
    model = compiled.model
    return model.stack + _TASK_STACK_SPARE + (0 if model.input_block is None else _ROWS_STACK)


def _second_core(compiled: CompiledApp, around: Overhead) -> tuple[int, str]:
    """The number of cores that run the model, and a note of why."""
    board, model = compiled.board, compiled.model
    extra = model.second_core_scratch + _helper_stack(compiled)
    internal = [block.size for block in model.blocks if not block.external]
    slowest = board.milliseconds(max((layer.cycles for layer in model.layers), default=0))
    if board.cores < 2 or model.two_core_cycles >= model.cycles:
        return 1, "The model runs on one core: a second would not make it faster."
    room = (board.memory.ram or math.inf) - around.ram - sum(internal)
    regions = board.memory.free_regions
    crowded = regions and not regions_left(regions, [*internal, *around.allocations, extra])
    if extra > room or crowded:
        return 1, f"The model runs on one core: the second needs {format_size(extra)} more RAM."
    if slowest > _LONGEST_SHARED_LAYER_MS:
        return 1, (
            f"The model runs on one core: a layer of {format_time(slowest)} (modelled) on the "
            "second could trip its watchdog."
        )
    return 2, f"The firmware runs the model on both cores, for {format_size(extra)} more RAM."


def _library(compiled: CompiledApp, values: dict[str, Any]) -> dict[str, str]:
    # The fix slows every store of a byte, and only stores to PSRAM need it.
    needless = [] if any(block.external for block in compiled.model.blocks) else _PSRAM_FIX
    example = _TEMPLATES.render("SelfTest.ino.j2", values)
    return {**library_folder(compiled, needless), "examples/SelfTest/SelfTest.ino": example}


def emit(compiled: CompiledApp, framework: Framework) -> Emitted:
    app, board, model = compiled.app, compiled.board, compiled.model
    camera, around = camera_for(app, board), overhead(app, board)
    command_pin = _command_pin(app, board)
    cores, cores_note = _second_core(compiled, around)
    library = framework.library.format(app.name)
    values = {
        **compiled.template_values,
        "largest_first": sorted(enumerate(model.blocks), key=lambda pair: -pair[1].size),
        "cores": cores,
        "helper_stack": _helper_stack(compiled),
        "camera": camera,
        "camera_stack": _CAMERA_STACK,
        "command_pin": command_pin,
        "platform": PLATFORM,
        "captures": camera and camera.by_sensor,
        "is_arduino": framework.name == "arduino",
        "sources": framework.sources,
        "library": library,
    }
    names = (*_SOURCES, *(_CAMERA_SOURCES if camera else []))
    sources = {
        **_TEMPLATES.read(f"{framework.name}/main.cpp", *(f"src/{name}" for name in names)),
        **(command_files() if app.uart else {}),
        "pvc_robot.h": _TEMPLATES.render("pvc_robot.h.j2", values),
        "pvc_settings.h": _TEMPLATES.render("pvc_settings.h.j2", values),
    }
    project = framework.project(compiled, around, values)
    notes = [
        camera and f"The camera takes {camera}.",
        model.input_block is not None and _ROWS_NOTE,
        cores_note,
        board.milliseconds(model.cycles) > _WATCHDOG_MS / 2 and _SLOW_NOTE,
        app.uart and f"Commands for the motor controller go out on GPIO {command_pin}.",
        *project.notes,
    ]
    return Emitted(
        files={
            **in_folder(library, _library(compiled, values)),
            **in_folder(framework.sources, sources),
            **project.files,
            "README.md": _TEMPLATES.render("README.md.j2", values),
        },
        model_folder=f"{library}/src",
        user_files={
            f"{framework.sources}/robot.cpp": _TEMPLATES.render("robot.cpp.j2", values),
            **_TEMPLATES.read("user.ini"),
            **project.user_files,
        },
        overhead=around,
        cores=cores,
        notes=tuple(note for note in notes if isinstance(note, str)),
    )
