"""The Raspberry Pi project: a Python package with the model compiled for both editions of Pi OS."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from pvc.device import zig
from pvc.device.cores import AARCH64
from pvc.device.tools import Files, Words, cached, support_files
from pvc.emit.commands import command_files, command_letters
from pvc.emit.host import template_values, with_sources
from pvc.emit.library import library_files
from pvc.emit.package import carried_modules
from pvc.emit.project import Design, Emitted, Overhead, Project
from pvc.errors import Refusal
from pvc.runtime.description import Description, End
from pvc.templating import render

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
    target, support = _SYSTEMS[system]
    sources = {**files, **support_files(*support)}
    options = [*flags, *target, "-fPIC", "-fno-semantic-interposition"]

    def make(work: Path) -> Path:
        objects = zig.compile_objects(work, sources, options)
        link = ["ld.lld", "-shared", "-Bsymbolic", "-s", "-z", "max-page-size=65536"]
        zig.zig(*link, *objects, "-o", "library.so", cwd=work)
        return work / "library.so"

    return cached(".so", [sources, options], make).read_bytes()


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


def emit(project: Project) -> Emitted:
    design, model = project.design, project.model
    package, uart = f"{design.name}_vision", design.settings.uart
    values = template_values(project)
    if uart and not (design.task.kind == "classify" and values["image"]):
        raise Refusal("[uart]: commands come from a classifier of images; remove that table")
    flags = [*model.cflags, f"-D{design.name.upper()}_EXTERNAL_WEIGHTS"]
    values |= {
        "package": package,
        "flags": flags,
        "uart": uart,
        "commands": uart and command_letters(design.labels, uart.commands),
        "weights_crc": project.weights_crc,
    }
    code = library_files(project) | command_files()
    with ThreadPoolExecutor() as pool:
        libraries = pool.map(lambda system: _shared_library(system, code, flags), _SYSTEMS)
    inside: dict[str, str | bytes] = {
        "__init__.py": render("pi/init.py.j2", values),
        "__main__.py": render("pi/main.py.j2", values),
        "py.typed": "",
        "description.json": _description(design).to_json(),
        "weights.bin": model.weights,
        **{f"{system}.so": library for system, library in zip(_SYSTEMS, libraries, strict=True)},
    }
    start = with_sources(project, command_files())
    files = {
        **start.files,
        **carried_modules(package),
        **{f"{package}/{name}": content for name, content in inside.items()},
        **{name: render(f"pi/{name}.j2", values) for name in ("README.md", "pyproject.toml")},
    }
    starters = {
        "robot.py": render("pi/robot.py.j2", values),
        f"{design.name}.service": render("pi/service.j2", values),
    }
    return replace(start, files=files, user_files=starters if values["image"] else {})
