"""The OpenMV project: a native module, its weights and scripts, for stock firmware."""

from collections.abc import Mapping

from pvc.common.files import as_bytes
from pvc.common.templating import Templates
from pvc.errors import Refusal
from pvc.platforms.base import CameraFrames, CompiledApp, Emitted, Overhead
from pvc.platforms.commands import command_files
from pvc.platforms.library import in_folder, library_files, library_flash
from pvc.platforms.openmv import mpy
from pvc.platforms.openmv.board import OpenMvBoard
from pvc.platforms.openmv.memory import Footprint, on_disk
from pvc.project.boards import Board
from pvc.runtime.app import App
from pvc.vision.native import QUALITIES

# The sensor modes that firmware 4.6 to 5.0 all have, and the 4:3 ones that pvc chooses among.
FRAME_SIZES = {
    "QQQVGA": (80, 60), "QQVGA": (160, 120), "QVGA": (320, 240), "VGA": (640, 480),
    "QCIF": (176, 144), "CIF": (352, 288), "HQVGA": (240, 160), "HVGA": (480, 320),
    "SVGA": (800, 600), "XGA": (1024, 768), "HD": (1280, 720),
}  # fmt: skip
_TEMPLATES = Templates(__file__)
_USUAL_SIZES = ("QQVGA", "QVGA", "VGA")
_FRAME_BYTES_WITHOUT_SDRAM = 400 * 1024
_USUAL_UART = 3
_SCRIPT_BYTES = 12_000  # on the disk, before they are written
# The native module's functions, each with its fewest and most arguments.
_EXPORTS = {
    "layout": (0, 0), "start": (2, 2), "tensor": (2, 2), "run": (1, 1),
    "turn": (6, 6), "halt": (2, 2), "reset": (1, 1), "last": (1, 1), "write": (3, 3),
    "message": (1, 1), "rig_feed": (2, 2), "rig_reply": (2, 6),
}  # fmt: skip


def overhead(app: App, board: Board) -> Overhead:
    """A lower bound, since the module's size is known only once it is linked."""
    return Footprint(app, board, library_flash(app) // 2, 0, _SCRIPT_BYTES).overhead()


def _sensor_mode(app: App, board: Board, notes: list[str]) -> dict[str, str]:
    """The smallest mode with as many pixels as the model's input."""
    spec, camera = app.preprocessing, app.camera
    assert spec
    grey = spec.channels == 1 or spec.binarize != "off"

    def fits(name: str) -> bool:
        width, height = FRAME_SIZES[name]
        frame_bytes = width * height * 2  # from firmware 4.8 on, even in grey
        return bool(board.memory.external_ram) or frame_bytes <= _FRAME_BYTES_WITHOUT_SDRAM

    def covers(name: str) -> bool:
        return spec.is_filled_by(*FRAME_SIZES[name], camera.rotation)

    usable = list(filter(fits, _USUAL_SIZES))
    size = next(filter(covers, usable), usable[-1])
    asked = (camera.frame_size or size).upper()
    if asked not in FRAME_SIZES:  # such as an ESP32's mode, in a pvc.toml that serves both
        notes.append(f"OpenMV has no frame size {asked!r}, so the camera runs at {size}.")
    elif fits(asked):
        size = asked
    else:
        raise Refusal(
            f"camera.frame_size: {asked} frames do not fit the {board.title}'s frame "
            f"memory; the largest usual size that does is {usable[-1]}"
        )
    return {"pixel_format": "GRAYSCALE" if grey else "RGB565", "frame_size": size}


def camera_frames(app: App, board: Board) -> CameraFrames | None:
    if app.preprocessing is None:
        return None
    mode = _sensor_mode(app, board, [])
    colour, has_sdram = mode["pixel_format"] == "RGB565", board.memory.external_ram > 0
    return CameraFrames(*FRAME_SIZES[mode["frame_size"]], colour, is_external=has_sdram)


def _uart(app: App, board: Board) -> dict[str, object]:
    """The usual port, 3, means the one on P4, so that a `pvc.toml` serves every board."""
    assert isinstance(board, OpenMvBoard)
    on_p4 = board.openmv.uart_on_p4
    pins = {1: "P1"} | {on_p4: "P4"}
    port = app.uart.port if app.uart and app.uart.port != _USUAL_UART else on_p4
    if port not in pins:
        known = " and ".join(f"UART {number} ({pin})" for number, pin in pins.items())
        raise Refusal(f"uart.port: the {board.title} has {known}, and no {port}")
    return {"uart": app.uart, "uart_port": port, "uart_pin": pins[port]}


def emit(compiled: CompiledApp) -> Emitted:
    app, board, model, name = compiled.app, compiled.board, compiled.model, compiled.app.name
    notes: list[str] = []
    values = compiled.template_values | _uart(app, board)
    takes_image = app.preprocessing is not None
    blocks = model.blocks
    values |= _sensor_mode(app, board, notes) if takes_image else {}
    values |= {
        "exports": _EXPORTS,
        "qualities": QUALITIES,
        "encodings": [
            (128 if end.dtype == "int8" else 0, end.zero_point, end.scale) for end in app.outputs
        ],
        "blocks": tuple(block.size for block in blocks),
        "block_order": sorted(
            range(len(blocks)), key=lambda i: (blocks[i].external, -blocks[i].size)
        ),
    }

    def filled(folder: str, *names: str) -> dict[str, str]:
        return {file: _TEMPLATES.render(f"{folder}/{file}.j2", values) for file in names}

    binding = _TEMPLATES.read("module/binding.h") | filled("module", "binding.c")
    module = mpy.native_module(
        f"{name}_native",
        list(_EXPORTS),
        library_files(compiled) | command_files() | binding | filled("module", "loadable.c"),
        [*model.cflags, f"-D{name.upper()}_EXTERNAL_WEIGHTS"],
    )
    scripts = filled("camera", "main.py", "pvc_rig.py", *["pvc_camera.py"] * takes_image)
    scripts[f"{name}_vision.py"] = _TEMPLATES.render("camera/vision.py.j2", values, module=module)
    starters = filled("camera", "robot.py")
    script_bytes = sum(map(on_disk, map(as_bytes, (scripts | starters).values())))
    footprint = Footprint(app, board, len(module), len(model.weights), script_bytes, model)
    notes += footprint.notes()

    weights = f"{name}_weights.bin"
    folders: dict[str, Mapping[str, str | bytes]] = {
        "camera": {**scripts, f"{name}_native.mpy": module},
        "module": binding | filled("module", "built_in.c", "micropython.mk"),
        "controller": command_files(),
        "src": library_files(compiled),
    }
    files = {
        f"{folder}/{file}": one for folder, held in folders.items() for file, one in held.items()
    }
    if footprint.weights_in_heap:
        files[f"camera/{weights}"] = model.weights
    if footprint.wants_rom:
        files["romfs.img"] = mpy.rom_image(weights, model.weights)
    files["README.md"] = _TEMPLATES.render("README.md.j2", values, notes=notes)
    return Emitted(
        files=files,
        user_files=in_folder("camera", starters),
        overhead=footprint.overhead(),
        notes=tuple(notes),
    )
