"""Cores are data: one file each in `targets/cores/`."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pvc.common.resources import TARGETS
from pvc.errors import Refusal
from pvc.tomlfile import Table, nearest, parse_toml, validate_toml

PORTABLE = "portable"
"""The kernel set in plain C, which computes every operation."""

Erratum = Literal["only_c_stores_externally"]


class Assembler(Table):
    directives: tuple[str, ...] = ()  # at the top of the file
    function_type: str = "@function"


class Emulation(Table):
    command: tuple[str, ...]  # that a program's path is appended to
    package: str  # the Debian package that has it
    runtime: tuple[str, ...]  # start-up and library sources, under device/templates/
    linker_script: str | None = None  # there too
    toolchain: str | None = None  # a folder of isa/, if the bundled compiler will not do
    models_cycles: bool = False  # whether the meter gives stalls and cache misses


class Cache(Table):
    """In front of flash. A board gives its size, and these are shares of that."""

    conflicts_from: float = 0.8  # with two ways, lines are lost before it is full
    conflicts_over: float = 0.65  # how much more it takes to lose them all
    for_code: float | None = None  # the size of a cache that code has to itself


class Core(Table):
    name: str
    kernel_sets: tuple[str, ...]  # folders of isa/; of two equally good kernels, the first wins
    vector_sets: tuple[str, ...] = ()  # those among them that `--kernels scalar` leaves out
    priced_as: tuple[str, ...] = ()  # cores whose prices serve where a set has none for this one
    errata: tuple[Erratum, ...] = ()
    alignment: int  # of each buffer, in bytes
    overread: int = 0  # bytes that a kernel may load past a buffer, and so that end each block
    channel_multiple: int = 4  # that pruning leaves, as the kernels are quickest with it
    stack: int  # the most bytes that a run takes
    ram_weight: float  # a balanced plan minimises cycles times RAM to this power
    barrier_cycles: int | None = None  # None where the code runs on one core
    threads: bool = False  # whether the code also has `NAME_run_together`, which needs atomics
    instruction_bytes: int = 4
    cflags: tuple[str, ...] = ("-O2",)  # for any compiler
    target_flags: tuple[str, ...] = ()  # that make the bundled Clang compile for this core
    native_flags: Mapping[str, tuple[str, ...]] = {}  # by `platform.machine()`, or "other"
    defines: tuple[str, ...] = ()  # macros at the top of the model's C
    cache: Cache = Cache()
    assembler: Assembler = Assembler()
    emulator: Emulation | None = None  # None runs on this computer

    def __hash__(self) -> int:
        return hash(self.name)  # a table of flags has none

    @property
    def only_c_stores_externally(self) -> bool:
        return "only_c_stores_externally" in self.errata

    @property
    def without_vectors(self) -> "Core":
        kept = tuple(name for name in self.kernel_sets if name not in self.vector_sets)
        return self.model_copy(update={"kernel_sets": kept})

    @property
    def for_external_stores(self) -> "Core":
        """With only the kernel sets that may write to external RAM."""
        if not self.only_c_stores_externally:
            return self
        return self.model_copy(update={"kernel_sets": (PORTABLE,)})


def core_names() -> list[str]:
    return sorted(path.stem for path in (TARGETS / "cores").glob("*.toml"))


def _file(name: str) -> Path:
    if name not in core_names():
        raise Refusal(f"{name!r} is no known core; {nearest(name, core_names())}")
    return TARGETS / "cores" / f"{name}.toml"


def _values(path: Path) -> tuple[str, dict[str, Any]]:
    """A core that extends another takes its keys, those of its tables, and its prices."""
    text, own = parse_toml(path)
    values: dict[str, Any] = {}
    if parent := own.pop("extends", None):
        values = _values(_file(parent))[1]
        values["priced_as"] = [parent, *values.get("priced_as", ())]
    for key, value in own.items():
        values[key] = values.get(key, {}) | value if isinstance(value, dict) else value
    return text, values | {"name": path.stem}


@cache
def load_core(core: str | Path) -> Core:
    """A built-in core by its name, or a core's file by its path."""
    path = core if isinstance(core, Path) else _file(core)
    return validate_toml(path, *_values(path), Core)
