"""The Raspberry Pi project: a Python package with the model compiled for both editions of Pi OS."""

import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from pvc.common.templating import render
from pvc.device import zig
from pvc.device.cores import AARCH64
from pvc.device.tools import Files, Words, cached, support_files
from pvc.emit.commands import command_files, command_letters
from pvc.emit.host import SOURCE_FOLDER, with_sources
from pvc.emit.library import library_files
from pvc.emit.linking import objects_of
from pvc.emit.package import carried_modules
from pvc.emit.project import Design, Emitted, Overhead, Project
from pvc.emit.runtime import VISION, runtime_files
from pvc.errors import Refusal
from pvc.project.boards import Target
from pvc.project.settings import UartSettings
from pvc.runtime.description import Description, End

# By Python's name for them. Every supported Pi has a 64-bit core, whichever system runs on it.
_SYSTEMS: dict[str, tuple[Words, tuple[str, ...]]] = {
    "aarch64-linux-gnu": (AARCH64, ()),
    "arm-linux-gnueabihf": (
        ("--target=armv8a-linux-gnueabihf", "-mcpu=cortex-a53", "-mfpu=neon"),
        ("divide.c",),
    ),
}


def overhead(design: Design) -> Overhead:
    return Overhead()


def _shared_library(system: str, files: Files, flags: Words) -> bytes:
    """It is linked to no C library, and finds memcpy and getauxval in the Python that loads it."""
    processor, needs = _SYSTEMS[system]
    target, support = [*processor, "-fPIC", "-fno-semantic-interposition"], support_files(*needs)
    link = ["ld.lld", "-shared", "-Bsymbolic", "-s", "-z", "max-page-size=65536"]

    def make(work: Path) -> Path:
        objects = objects_of(work, files, support, flags, target)
        zig.zig(*link, *objects, "-o", "library.so", cwd=work)
        return work / "library.so"

    recipe = [zig.identity(), link, dict(files), support, flags, target]
    return cached(".so", recipe, make).read_bytes()


def _description(design: Design) -> Description:
    graph, settings = design.graph, design.settings
    return Description(
        design.name,
        tuple(map(End.of, graph.inputs)),
        tuple(map(End.of, graph.outputs)),
        design.labels,
        design.preprocessing,
        design.task,
        settings.window,
        design.orientation,
        settings.camera.sensor,
    )


def _package(
    about: Description, uart: UartSettings | None, code: Files, flags: Words, **values: object
) -> tuple[dict[str, str | bytes], dict[str, str]]:
    """The generated files, and the user's. `code` is what the package's library is made of."""
    package = f"{about.name}_vision"
    image = about.preprocessing is not None and len(about.inputs) == 1
    if uart and not (about.task.kind == "classify" and image):
        raise Refusal("[uart]: commands come from a classifier of images; remove that table")
    values |= {
        "name": about.name,
        "package": package,
        "about": about,
        "image": image,
        "task": about.task.kind,
        "flags": flags,
        "uart": uart,
        "commands": uart and command_letters(about.labels, uart.commands),
    }
    systems = list(_SYSTEMS) if values["target"] == "pi" else []
    with ThreadPoolExecutor() as pool:
        compiled = pool.map(lambda system: _shared_library(system, code, flags), systems)
    libraries = {f"{system}.so": one for system, one in zip(systems, compiled, strict=True)}
    values["library_crcs"] = {name: zlib.crc32(one) for name, one in libraries.items()}
    files: dict[str, str | bytes] = {
        **{f"{SOURCE_FOLDER}/{name}": text for name, text in code.items()},
        **carried_modules(package),
        **{f"{package}/{name}": one for name, one in libraries.items()},
        f"{package}/__init__.py": render("pi/init.py.j2", values),
        f"{package}/py.typed": "",
        "README.md": render("pi/README.md.j2", values),
    }
    if image or values["model"]:
        files[f"{package}/__main__.py"] = render("pi/main.py.j2", values)
    starters = {"robot.py": render("pi/robot.py.j2", values)} if image else {}
    if image and systems:
        starters[f"{about.name}.service"] = render("pi/service.j2", values)
    return files, starters


def emit(project: Project) -> Emitted:
    design, model = project.design, project.model
    about, package = _description(design), f"{design.name}_vision"
    files, starters = _package(
        about,
        design.settings.uart,
        library_files(project) | command_files(),
        [*model.cflags, f"-D{design.name.upper()}_EXTERNAL_WEIGHTS"],
        target="pi",
        model=model,
        weights_crc=project.weights_crc,
    )
    files |= {
        f"{package}/description.json": about.to_json(),
        f"{package}/weights.bin": model.weights,
        "pyproject.toml": render("pi/pyproject.toml.j2", package=package),
    }
    return replace(with_sources(project), files=files, user_files=starters)


def onnx_package(
    about: Description, uart: UartSettings | None, target: Target
) -> tuple[dict[str, str | bytes], dict[str, str]]:
    """The same package round the `model.onnx` beside it: its generated files, and the user's."""
    code = runtime_files(*VISION) | command_files()
    return _package(about, uart, code, [], target=target, model=None)
