"""The `[openmv]` table of a board file."""

from pvc.project.boards import Board, Size, Word
from pvc.tomlfile import Table


class OpenMvTable(Table):
    firmware_board: Word
    disk: Size
    romfs: Size
    uart_on_p4: int = 3


class OpenMvBoard(Board):
    external_ram_name: str = "SDRAM"
    openmv: OpenMvTable
