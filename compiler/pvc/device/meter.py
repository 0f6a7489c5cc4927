"""Counts what an emulated call executes, through the files of templates/meter.c."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from pvc.device.tools import cached, call, support_files, write_files
from pvc.device.zig import zig
from pvc.errors import CheckFailed

QIO_80_MISS_CYCLES = 252


@dataclass(frozen=True)
class Counts:
    """For a function and all that it calls. Stalls and misses are 0 unless they are modelled."""

    calls: int
    instructions: int
    stalls: int
    misses: int

    def cycles(self, miss_cycles: int = QIO_80_MISS_CYCLES) -> int:
        return self.instructions + self.stalls + self.misses * miss_cycles


@dataclass(frozen=True)
class Reading:
    total: Counts
    by_symbol: Mapping[str, Counts]
    frame_bytes: int  # stack frames added up: painting misses register windows that never spill


def symbol_addresses(program: Path) -> dict[str, int]:
    with program.open("rb") as file:
        table = ELFFile(file).get_section_by_name(".symtab")
        assert isinstance(table, SymbolTableSection)
        return {symbol.name: symbol["st_value"] for symbol in table.iter_symbols()}


class Meter:
    """Meters each call of `entry`, in an emulator that is started in `folder`.

    `options` go straight after the emulator's name, and make it write `meter.out`.
    """

    def __init__(
        self, options: list[str], program: Path, folder: Path, entry: str, symbols: Sequence[str]
    ) -> None:
        known = symbol_addresses(program)
        if absent := [name for name in (entry, *symbols) if name not in known]:
            raise CheckFailed(f"the compiled code has no function {', '.join(absent)}")
        # No function starts at an odd address, but some cores mark their symbols with bit 0.
        self._addresses = {name: known[name] & ~1 for name in (entry, *symbols)}
        self._entry, self._symbols = entry, symbols
        self._metered = list(dict.fromkeys(self._addresses.values()))
        numbers = [known.get("__stubs", 0), len(self._metered), *self._metered]
        write_files(folder, {"meter.in": " ".join(map(str, numbers)), "meter.out": ""})
        self._log, self._read_up_to = folder / "meter.out", 0
        self.options = options

    def read(self) -> Reading:
        """The counts of the next call, which must have returned."""
        with self._log.open("rb") as log:
            log.seek(self._read_up_to)
            frame_bytes, narrow_code_loads, *numbers = map(int, log.readline().split())
            self._read_up_to = log.tell()
        if narrow_code_loads:
            raise CheckFailed("an 8- or 16-bit load from a code section, which the chip refuses")
        counts = {at: Counts(*numbers[4 * i : 4 * i + 4]) for i, at in enumerate(self._metered)}
        by_symbol = {name: counts[self._addresses[name]] for name in self._symbols}
        return Reading(counts[self._addresses[self._entry]], by_symbol, frame_bytes)


def qemu_options(emulator: str) -> list[str]:
    return ["-plugin", "file=" + str(_plugin(emulator)).replace(",", ",,")]


def _plugin(emulator: str) -> Path:
    major = int(re.findall(r"version (\d+)", call(emulator, "--version"))[0])
    flags = ["-O2", "-fPIC", f"-DPLUGIN_VERSION={1 if major < 9 else 2}"]
    files = support_files("meter.c")
    linker = ["ld.lld"] if sys.platform == "linux" else ["cc", "-Wl,-undefined,dynamic_lookup"]

    def make(work: Path) -> Path:
        write_files(work, files)
        zig("cc", *flags, "-c", "meter.c", "-o", "meter.o", cwd=work)
        zig(*linker, "-shared", "meter.o", "-o", "meter.so", cwd=work)
        return work / "meter.so"

    return cached(".so", [files, flags, sys.platform], make)
