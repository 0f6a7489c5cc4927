"""The cores that programs can be built for and run on, and the tools that each one needs.

A program is C and assembly with a `main`. It gets `read`, `write` and a small <string.h>.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from shutil import which

from pvc.device import xtensa, zig
from pvc.device.tools import (
    SUPPORT,
    Files,
    Words,
    cached,
    call,
    compile_each,
    digest_of_files,
    include_flags,
    source_names,
    support_files,
)
from pvc.errors import Refusal

CORTEX_M7 = ("--target=thumbv7em-none-eabi", "-mcpu=cortex-m7", "-mfloat-abi=soft")
AARCH64 = ("--target=aarch64-linux-gnu",)
_SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g")
_MPS2 = "-M mps2-an500 -display none -serial none -monitor none -semihosting -kernel"


@dataclass(frozen=True)
class Core:
    name: str
    compile: Callable[[Path, Files, Words], list[str]]
    link: Callable[[Path, Words], object]
    runtime: tuple[str, ...]  # under templates/device/
    emulator: tuple[str, ...]  # the command that a program's path is appended to
    tools: Callable[[], Mapping[str, str]]  # each program that it needs, and its Debian package

    def missing_packages(self) -> list[str]:
        absent = [package for tool, package in self.tools().items() if not which(tool)]
        return list(dict.fromkeys(absent))

    def require_tools(self) -> None:
        if packages := self.missing_packages():
            tools = ", ".join(tool for tool in self.tools() if not which(tool))
            raise Refusal(
                f"emulating {self.name} needs {tools}. On Debian (on Windows, inside WSL), "
                f"run `sudo apt install {' '.join(packages)}`"
            )

    def build(self, files: Files, flags: Words = (), link_flags: Words = ()) -> Path:
        """Compile and link a program, or find it in the cache."""
        self.require_tools()
        runtime = support_files(*self.runtime)

        def make(work: Path) -> Path:
            objects = self.compile(work, files, flags)
            ready = [self.object({name: text}, ["-fno-builtin"]) for name, text in runtime.items()]
            self.link(work, [*ready, *objects, *link_flags, "-o", "program"])
            return work / "program"

        return cached(".elf", [self._toolchain(), runtime, dict(files), flags, link_flags], make)

    def object(self, files: Files, flags: Words = ()) -> Path:
        """One source and its headers as an object, to give to `build` among its `link_flags`."""
        assert len(source_names(files)) == 1
        self.require_tools()
        recipe = [self._toolchain(), dict(files), flags]
        return cached(".o", recipe, lambda work: work / self.compile(work, files, flags)[0])

    def _toolchain(self) -> tuple[Words, Words, Words]:
        return self.emulator[:1], list(self.tools()), _support()


@cache
def _support() -> Words:
    """The start-up code, link scripts and flags that every program is built with."""
    return *zig.identity(), digest_of_files(SUPPORT, Path(__file__), Path(xtensa.__file__))


def _clang(target: Words, folder: Path, files: Files, flags: Words) -> list[str]:
    return zig.compile_objects(folder, files, [*flags, *target, "-fno-pic"])


def _lld(options: Words, folder: Path, words: Words) -> str:
    return zig.zig("ld.lld", *options, *words, cwd=folder)


def _compile_sanitized(folder: Path, files: Files, flags: Words) -> list[str]:
    gcc = ["gcc", "-O1", *include_flags(files), *flags, *_SANITIZERS]
    return compile_each(
        folder, files, lambda source, output: call(*gcc, "-c", source, "-o", output, cwd=folder)
    )


def _link_sanitized(folder: Path, words: Words) -> str:
    for_gcc = [f"-Wl,{word}" if str(word).startswith("--") else word for word in words]
    return call("gcc", *_SANITIZERS, "-no-pie", *for_gcc, cwd=folder)


def _xtensa_tools() -> dict[str, str]:
    clang, llc, assembler = map(xtensa.llvm_tool, ("clang", "llc", "llvm-mc"))
    llvm = llc.replace("llc", "llvm")
    return {
        clang: clang,
        llc: llvm,
        assembler: llvm,
        xtensa.LINKER: "binutils-xtensa-lx106",
        "qemu-xtensa": "qemu-user",
    }


def _cortex_a(name: str) -> Core:
    return Core(
        name,
        partial(_clang, AARCH64),
        partial(_lld, ["-static"]),
        ("aarch64/start.c", "string.c"),
        ("qemu-aarch64", "-cpu", name),
        lambda: {"qemu-aarch64": "qemu-user"},
    )


_ALL = (
    Core(
        "esp32",
        xtensa.compile_objects,
        xtensa.link,
        ("xtensa/start.c", "string.c", "divide.c"),
        ("qemu-xtensa", "-cpu", "de233_fpu"),
        _xtensa_tools,
    ),
    Core(
        "cortex-m7",
        partial(_clang, CORTEX_M7),
        partial(_lld, ["-T", SUPPORT / "armv7em" / "link.ld"]),
        ("armv7em/start.c", "string.c", "divide.c"),
        ("qemu-system-arm", *_MPS2.split()),
        lambda: {"qemu-system-arm": "qemu-system-arm"},
    ),
    *map(_cortex_a, ("cortex-a53", "cortex-a72", "cortex-a76")),
    # This computer's own processor, with the address and undefined-behaviour sanitizers.
    Core("sanitized", _compile_sanitized, _link_sanitized, (), (), lambda: {"gcc": "gcc"}),
)
CORES = {core.name: core for core in _ALL}
