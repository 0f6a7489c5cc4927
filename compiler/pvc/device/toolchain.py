"""Builds programs for a core, and says how to run them.

A program is C and assembly with a `main`. It gets `read`, `write` and a small <string.h>.
"""

import inspect
from collections.abc import Sequence
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from shutil import which

from pvc.backend.core import Core, Emulation, load_core
from pvc.device import zig
from pvc.device.meter import Meter, qemu_options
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

SANITIZED = "sanitized"
"""In place of a core's name: this computer, with the address and undefined-behaviour sanitizers."""

_SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g")


class Toolchain:
    """The bundled Clang and LLD, and QEMU. A core that needs other tools names a subclass."""

    guards_blocks = False  # whether the tools themselves catch a write outside a block

    def __init__(self, core: Core, emulation: Emulation) -> None:
        self.core, self.emulation = core, emulation

    def tools(self) -> dict[str, str]:
        """Each program that it needs, and its Debian package."""
        return dict.fromkeys(self.emulation.command[:1], self.emulation.package)

    def compile(self, folder: Path, files: Files, flags: Words) -> list[str]:
        return zig.compile_objects(folder, files, [*flags, *self.core.target_flags, "-fno-pic"])

    def link(self, folder: Path, words: Words) -> None:
        script = self.emulation.linker_script
        layout: Words = ["-L", SUPPORT, "-T", SUPPORT / script] if script else ["-static"]
        zig.zig("ld.lld", *layout, *words, cwd=folder)

    def command(self, program: Path) -> list[str]:
        return [*self.emulation.command, str(program)]

    def meter(self, program: Path, folder: Path, entry: str, symbols: Sequence[str]) -> Meter:
        """For a run of `program` that starts in `folder`."""
        return Meter(qemu_options(self.emulation.command[0]), program, folder, entry, symbols)

    def require_tools(self) -> None:
        if absent := {tool: package for tool, package in self.tools().items() if not which(tool)}:
            raise Refusal(
                f"emulating {self.core.name} needs {', '.join(absent)}. On Debian (on Windows, "
                f"inside WSL), run `sudo apt install {' '.join(dict.fromkeys(absent.values()))}`"
            )

    def build(self, files: Files, flags: Words = (), link_flags: Words = ()) -> Path:
        """Compile and link a program, or find it in the cache."""
        self.require_tools()
        runtime = support_files(*self.emulation.runtime)

        def make(work: Path) -> Path:
            objects = self.compile(work, files, flags)
            ready = [self.object({name: text}, ["-fno-builtin"]) for name, text in runtime.items()]
            self.link(work, [*ready, *objects, *link_flags, "-o", "program"])
            return work / "program"

        return cached(".elf", [self._identity(), runtime, dict(files), flags, link_flags], make)

    def object(self, files: Files, flags: Words = ()) -> Path:
        """One source and its headers as an object, to give to `build` among its `link_flags`."""
        assert len(source_names(files)) == 1
        self.require_tools()
        recipe = [self._identity(), dict(files), flags]
        return cached(".o", recipe, lambda work: work / self.compile(work, files, flags)[0])

    def _identity(self) -> Words:
        """All that shapes a program beside its own sources. Cores that agree in it share files."""
        script = self.emulation.linker_script or ""
        return [*self.tools(), *self.core.target_flags, script, *zig.identity(), self._own_digest]

    @cached_property
    def _own_digest(self) -> str:
        """Of the modules of this class and its bases, and of the templates beside them."""
        kinds = (kind for kind in type(self).__mro__ if issubclass(kind, Toolchain))
        modules = [Path(inspect.getfile(kind)) for kind in kinds]
        return digest_of_files(*modules, *(path.with_name("templates") for path in modules))


class _Sanitized(Toolchain):
    guards_blocks = True

    def tools(self) -> dict[str, str]:
        return {"gcc": "gcc"}

    def compile(self, folder: Path, files: Files, flags: Words) -> list[str]:
        gcc = ["gcc", "-O1", *include_flags(files), *flags, *_SANITIZERS, "-c"]
        return compile_each(
            folder, files, lambda source, output: call(*gcc, source, "-o", output, cwd=folder)
        )

    def link(self, folder: Path, words: Words) -> None:
        for_gcc = [f"-Wl,{word}" if str(word).startswith("--") else word for word in words]
        call("gcc", *_SANITIZERS, "-no-pie", *for_gcc, cwd=folder)


@cache
def toolchain_for(core: str | Path) -> Toolchain | None:
    """For a core's name or file. None for a core whose code runs on this computer as it is."""
    if core == SANITIZED:
        host = load_core("host").model_copy(update={"name": SANITIZED})
        return _Sanitized(host, Emulation(command=(), package="gcc", runtime=()))
    loaded = load_core(core)
    if (emulation := loaded.emulator) is None:
        return None
    kind = Toolchain
    if emulation.toolchain:
        kind = import_module(f"pvc.isa.{emulation.toolchain}.toolchain").TOOLCHAIN
    return kind(loaded, emulation)
