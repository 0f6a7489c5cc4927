"""What a project takes of an OpenMV camera's heap and disk.

The loader copies the module's code into the heap's SRAM, or into SDRAM if it is too large for that.
The weights follow it into SRAM or, on a board with SDRAM, go to that. Weights that no heap holds
stay in flash: in ROMFS, or in custom firmware.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from pvc.backend.compiled import CompiledModel
from pvc.common.units import format_size
from pvc.platforms.base import Overhead
from pvc.platforms.openmv.board import OpenMvBoard, OpenMvTable
from pvc.project.boards import Board
from pvc.runtime.app import App

SCRIPT_HEAP = 28 * 1024  # to compile and run the scripts; a test holds it above what they take
_SECTOR = 512
_FILE_SYSTEM_BYTES = 20 * 1024  # FAT's own sectors, and the files that the firmware makes
_SMALLEST_ARENA = 8 * 1024


def on_disk(content: bytes) -> int:
    return -(-len(content) // _SECTOR) * _SECTOR


def _collector_tables(region: int) -> int:
    """Three bits for each block of 16 bytes."""
    return -(-region * 3 // 131) + 64


@dataclass(frozen=True)
class Footprint:
    app: App
    board: Board
    module: int  # bytes, as are the next two
    weights: int
    scripts: int
    model: CompiledModel | None = None

    @property
    def _storage(self) -> OpenMvTable:
        assert isinstance(self.board, OpenMvBoard)
        return self.board.openmv

    @property
    def _module_in_sdram(self) -> int:
        memory = self.board.memory
        return self.module if memory.external_ram and self.module > (memory.ram or 0) else 0

    @property
    def _beside_weights(self) -> int:
        """In SRAM."""
        sram = self.board.memory.ram or 0
        code = self.module - self._module_in_sdram
        answers = self.app.task.ram_bytes(self.app.window)
        return _collector_tables(sram) + SCRIPT_HEAP + code + answers

    @property
    def weights_in_heap(self) -> bool:
        memory = self.board.memory
        if memory.external_ram:
            taken = _collector_tables(memory.external_ram) + self._module_in_sdram
            return self.weights <= memory.external_ram - taken
        return self._beside_weights + self.weights + _SMALLEST_ARENA <= (memory.ram or 0)

    @property
    def _fits_disk(self) -> bool:
        return self.module + self.weights + self.scripts <= self._storage.disk - _FILE_SYSTEM_BYTES

    @property
    def wants_rom(self) -> bool:
        fits_rom = self.weights + _SECTOR <= self._storage.romfs
        return fits_rom and not (self.weights_in_heap and self._fits_disk)

    def overhead(self) -> Overhead:
        sdram = self.board.memory.external_ram
        weights = self.weights if self.weights_in_heap else 0
        model = self.model.flash if self.model else 0
        files = self.module + self.weights + self.scripts + 2 * _SECTOR
        return Overhead(
            ram=self._beside_weights + (0 if sdram else weights),
            flash=max(files - model, self.scripts),
            external_ram=_collector_tables(sdram) + weights + self._module_in_sdram if sdram else 0,
        )

    def notes(self) -> Iterator[str]:
        title, weights = self.board.title, format_size(self.weights)
        rom = "write romfs.img with OpenMV IDE (Tools, ROM File System; firmware 4.7 or later)"
        if self.weights_in_heap and not self._fits_disk:
            other_way = f" Or leave out the weights, and {rom}." if self.wants_rom else ""
            yield f"The files outgrow the {title}'s own disk: copy them to an SD card.{other_way}"
        elif self.wants_rom:
            yield f"The weights, {weights}, outgrow the {title}'s heap: {rom}."
        elif not self.weights_in_heap:
            yield (
                f"The weights, {weights}, outgrow the {title}'s heap and its ROMFS, so the model "
                "runs only in custom firmware, built with module/."
            )
