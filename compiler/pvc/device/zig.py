"""The C compiler that pip brings: clang and lld inside the `ziglang` package.

They are called directly where that is possible. `zig cc` would first spend seconds on building
support libraries that generated code does not use.
"""

import ctypes
import platform
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from pvc.device.tools import Files, Words, cached, call, include_flags, source_names, write_files
from pvc.errors import Refusal
from pvc.resources import TEMPLATES

SUPPORT = TEMPLATES / "device"


@cache
def _home() -> Path:
    spec = find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise Refusal("the ziglang package, pvc's C compiler, is missing: install pvc again")
    return Path(spec.origin).parent


def zig(*arguments: str | Path, cwd: Path | None = None) -> str:
    return call(_home() / ("zig.exe" if sys.platform == "win32" else "zig"), *arguments, cwd=cwd)


def compile_objects(folder: Path, files: Files, flags: Words) -> list[str]:
    """Write files into a folder and compile the C and assembly among them, side by side.

    They see the compiler's own headers and a small <string.h>, and no C library.
    """
    write_files(folder, files)
    common: Words = [
        *("clang", "-O2", "-ffreestanding", "-fbuiltin", "-fno-stack-protector", "-nostdinc"),
        *("-ffp-contract=off", "-fno-ident", "-isystem", _home() / "lib" / "include"),
        *("-isystem", SUPPORT / "include", *include_flags(files), *flags),
    ]

    def compile_one(name: str) -> str:
        zig(*common, "-c", name, "-o", f"{name}.o", cwd=folder)
        return f"{name}.o"

    with ThreadPoolExecutor() as pool:
        return list(pool.map(compile_one, source_names(files)))


def _native_flag() -> str:
    return "-march=native" if platform.machine().lower() in ("x86_64", "amd64") else "-mcpu=native"


@cache
def _compiler_and_processor() -> str:
    """Their predefined macros: a cache that moves to another computer must not match."""
    return zig("clang", _native_flag(), "-dM", "-E", "-x", "c", "-")


def host_library(files: Files, flags: Words = ()) -> Path:
    """A shared library for this very processor, compiled once and then found in the cache."""
    suffix = {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")

    def make(work: Path) -> Path:
        position = [] if suffix == ".dll" else ["-fPIC", "-fno-semantic-interposition"]
        objects = compile_objects(work, files, [_native_flag(), *position, *flags])
        linker = ["ld.lld", "-Bsymbolic"] if suffix == ".so" else ["cc", "-O2"]
        zig(*linker, "-shared", *objects, "-o", f"library{suffix}", cwd=work)
        return work / f"library{suffix}"

    return cached(suffix, [_compiler_and_processor(), dict(files), flags], make)


def load_library(files: Files, flags: Words = ()) -> ctypes.CDLL:
    return ctypes.CDLL(str(host_library(files, flags)))
