"""Kernel sets: what each folder of `isa/` offers, and the menu that a core's sets make together."""

import tomllib
from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Protocol

from pvc.backend.core import Core
from pvc.backend.kernels.layer import Kernel, Operation, Work
from pvc.errors import Refusal


class KernelSet(Protocol):
    """`pvc.isa.NAME.KERNELS` is one. Only the files of cores name it."""

    def kernels(self, operation: Operation, core: Core) -> Iterable[Kernel]:
        """Every way in which this set can compute an operation. There may be none."""


def menu(operation: Operation, core: Core) -> tuple[Kernel, ...]:
    """The kernels of all the core's sets, among which the search picks by cost."""
    kernels = []
    for name in core.kernel_sets:
        kernel_set: KernelSet = import_module(f"pvc.isa.{name}").KERNELS
        kernels += [replace(one, kernel_set=name) for one in kernel_set.kernels(operation, core)]
        if any(kernel.decisive for kernel in kernels):
            break
    return tuple(kernel for kernel in kernels if not kernel.fallback) or tuple(kernels)


def folder_of(kernel_set: str) -> Path:
    return Path(import_module(f"pvc.isa.{kernel_set}").__path__[0])


@dataclass(frozen=True)
class Prices:
    """What one set's kernels take on one core."""

    code: Mapping[str, int]  # bytes of flash, by template
    work: Mapping[str, list[float]]  # instructions, and the cycles that they stall

    def instructions(self, kernel: Kernel) -> float:
        work = (*kernel.work.items(), *kernel.split_work.items())
        return sum(count * self.work[name][0] for name, count in work if count)

    def cycles(self, work: Work) -> float:
        return sum(count * sum(self.work[name]) for name, count in work.items() if count)


def prices_of(kernel_set: str, core: Core) -> Prices:
    return _prices(kernel_set, core.name, *core.priced_as)


def _price_files(kernel_set: str, cores: Iterable[str]) -> list[Path]:
    return [folder_of(kernel_set) / "prices" / f"{core}.toml" for core in cores]


def price_file(kernel_set: str, *cores: str) -> Path:
    """That of the first of some cores that has one."""
    paths = _price_files(kernel_set, cores)
    if found := next(filter(Path.exists, paths), None):
        return found
    raise Refusal(f"{paths[0]} is missing: give the core a `priced_as` that has such a file")


@cache
def _prices(kernel_set: str, *cores: str) -> Prices:
    """A price that the first core's file lacks is that of the next core that has it."""
    paths = [price_file(kernel_set, *cores), *_price_files(kernel_set, cores)]
    files = [tomllib.loads(path.read_text("utf-8")) for path in paths if path.exists()]
    return Prices(*(ChainMap(*(file[table] for file in files)) for table in ("code", "work")))
