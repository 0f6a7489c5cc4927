"""Compiles a package's C for both editions of Pi OS."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pvc.device import zig
from pvc.device.tools import Files, Words, cached, support_files
from pvc.platforms.linking import objects_of

# By Python's name for them. Every supported Pi has a 64-bit core, whichever system runs on it.
_SYSTEMS: dict[str, tuple[Words, tuple[str, ...]]] = {
    "aarch64-linux-gnu": (("--target=aarch64-linux-gnu", "-mno-outline-atomics"), ()),
    "arm-linux-gnueabihf": (
        ("--target=armv8a-linux-gnueabihf", "-mcpu=cortex-a53", "-mfpu=neon"),
        ("divide.c",),
    ),
}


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


def shared_libraries(files: Files, flags: Words) -> dict[str, bytes]:
    """By file name."""
    with ThreadPoolExecutor() as pool:
        compiled = pool.map(lambda system: _shared_library(system, files, flags), _SYSTEMS)
    return {f"{system}.so": library for system, library in zip(_SYSTEMS, compiled, strict=True)}
