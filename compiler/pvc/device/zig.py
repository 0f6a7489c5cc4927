"""The C compiler that pip brings: clang and lld inside the `ziglang` package.

They are called directly where that is possible. `zig cc` would first spend seconds on building
support libraries that generated code does not use.
"""

import ctypes
import platform
import sys
import sysconfig
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from pvc.backend.core import load_core
from pvc.device.tools import (
    SUPPORT,
    Files,
    Words,
    cached,
    call,
    compile_each,
    digest_of_files,
    include_flags,
)
from pvc.errors import Refusal


@cache
def _home() -> Path:
    spec = find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise Refusal("the ziglang package, pvc's C compiler, is missing: install pvc again")
    return Path(spec.origin).parent


def zig(*arguments: str | Path, cwd: Path | None = None) -> str:
    return call(_home() / ("zig.exe" if sys.platform == "win32" else "zig"), *arguments, cwd=cwd)


@cache
def identity() -> tuple[str, str]:
    """For a recipe: the compiler, with the headers and flags that `compile_objects` adds."""
    return version("ziglang"), digest_of_files(SUPPORT / "include", Path(__file__))


def compile_objects(folder: Path, files: Files, flags: Words) -> list[str]:
    """Compile with the compiler's own headers and a small <string.h>, and no C library."""
    common: Words = [
        *("clang", "-O2", "-ffreestanding", "-fbuiltin", "-fno-stack-protector", "-nostdinc"),
        *("-ffp-contract=off", "-fno-ident", "-isystem", _home() / "lib" / "include"),
        *("-isystem", SUPPORT / "include", *include_flags(files), *flags),
    ]
    return compile_each(
        folder, files, lambda source, output: zig(*common, "-c", source, "-o", output, cwd=folder)
    )


def prebuilt(files: Files, flags: Words) -> Path:
    """Sources that many builds share, as one object that is compiled once."""

    def make(work: Path) -> Path:
        zig("ld.lld", "-r", *compile_objects(work, files, flags), "-o", "all.o", cwd=work)
        return work / "all.o"

    return cached(".o", [identity(), dict(files), flags], make)


def _native_flags() -> tuple[str, ...]:
    flags = load_core("host").native_flags
    # On Windows on Arm, an x64 Python has an x64 compiler, though the machine is an ARM64.
    machine = "amd64" if sysconfig.get_platform() == "win-amd64" else platform.machine().lower()
    return flags.get(machine, flags["other"])


@cache
def _compiler_and_processor() -> str:
    """Their predefined macros: a cache that moves to another computer must not match."""
    return zig("clang", *_native_flags(), "-dM", "-E", "-x", "c", "-")


def host_library(files: Files, flags: Words = ()) -> Path:
    """A shared library for this very processor, compiled once and then found in the cache."""
    suffix = {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")

    def make(work: Path) -> Path:
        position = [] if suffix == ".dll" else ["-fPIC", "-fno-semantic-interposition"]
        objects = compile_objects(work, files, [*_native_flags(), *position, *flags])
        linker = ["ld.lld", "-Bsymbolic"] if suffix == ".so" else ["cc", "-O2"]
        zig(*linker, "-shared", *objects, "-o", f"library{suffix}", cwd=work)
        return work / f"library{suffix}"

    return cached(suffix, [identity(), _compiler_and_processor(), dict(files), flags], make)


def load_library(files: Files, flags: Words = ()) -> ctypes.CDLL:
    return ctypes.CDLL(str(host_library(files, flags)))
