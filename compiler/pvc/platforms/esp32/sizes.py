"""The sizes of a whole ESP32 firmware, from what `pio run` or `idf.py build` leaves."""

import struct
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from pvc.errors import Refusal
from pvc.platforms.base import FirmwareSizes
from pvc.project.report import Report

_WHERE = ".pio/build/*/firmware.elf, or idf.py's build/firmware.elf"
_STATIC_RAM = (".dram0.data", ".dram0.bss", ".noinit")
_PARTITION = struct.Struct("<3sxxxxxL20x")  # its magic and type, and its size
_APP_PARTITION = b"\xaa\x50\x00"


def _sizes(path: Path, report: Report) -> tuple[int, int]:
    """The bytes that go into flash, and those of static RAM."""
    with path.open("rb") as file:
        try:
            elf = ELFFile(file)
            loaded = [s for s in elf.iter_sections() if s["sh_flags"] & SH_FLAGS.SHF_ALLOC]
            stored = [s for s in loaded if s["sh_type"] != "SHT_NOBITS"]
            if elf["e_machine"] != "EM_XTENSA" or _STATIC_RAM[0] not in {s.name for s in loaded}:
                raise Refusal(f"{path}: this is not ESP32 firmware; give {_WHERE}")
            if any(s["sh_offset"] + s["sh_size"] > elf.stream_len for s in stored):
                raise ELFError
            is_this_build = any(report.build_id.encode() in s.data() for s in stored)
        except (ELFError, ValueError, OverflowError):
            raise Refusal(f"{path}: this is not a whole ELF file; give {_WHERE}") from None
    if not is_this_build:
        raise Refusal(f"{path}: this firmware is of another build; compile it again")
    static = [section for section in loaded if section.name in _STATIC_RAM]
    return sum(s["sh_size"] for s in stored), sum(s["sh_size"] for s in static)


def _app_partition(table: Path) -> int | None:
    """The smallest, since an update over the air may land in any of them."""
    content = table.read_bytes() if table.is_file() else b""
    entries = _PARTITION.iter_unpack(content[: len(content) - len(content) % _PARTITION.size])
    return min((size for start, size in entries if start == _APP_PARTITION), default=None)


def firmware_sizes(path: Path, report: Report) -> FirmwareSizes:
    flash, static_ram = _sizes(path, report)
    if (image := path.with_suffix(".bin")).is_file():  # it adds headers and padding
        flash = max(flash, image.stat().st_size)
    tables = path.with_name("partitions.bin"), path.parent / "partition_table/partition-table.bin"
    partition = next(filter(None, map(_app_partition, tables)), report.hardware.memory.flash)
    return FirmwareSizes(flash, partition, static_ram)
