"""OpenMV's cameras, as the rest of pvc sees it."""

from pvc.platforms.base import CameraFrames, CompiledApp, Emitted, Overhead, Platform, SerialOptions
from pvc.platforms.openmv import firmware
from pvc.platforms.openmv.board import OpenMvBoard
from pvc.project.boards import Board
from pvc.runtime.app import App

_TO_IDE = "switches an OpenMV camera to its IDE's protocol"


class OpenMv(Platform):
    target = "openmv-h7"
    default_board = "h7-plus"
    board_type = OpenMvBoard
    installing = "copy the files in its camera/ folder to the camera's USB drive, and reset it"
    reserved_names = "csi sensor machine image binding loadable"
    serial = SerialOptions(
        dtr=True,  # it sends nothing without
        refused_bauds={921_600: _TO_IDE, 12_000_000: _TO_IDE},
    )

    def overhead(self, app: App, board: Board) -> Overhead:
        return firmware.overhead(app, board)

    def inputs_file(self, app: App, board: Board) -> str | None:
        return None if app.preprocessing else "camera/robot.py"

    def camera_frames(self, app: App, board: Board) -> CameraFrames | None:
        return firmware.camera_frames(app, board)

    def emit(self, compiled: CompiledApp) -> Emitted:
        return firmware.emit(compiled)

    def flash_needs(self, board: Board, size: str, fits_chip: bool) -> str:
        if fits_chip:
            return f"the {board.title} holds {size} only with an SD card or in its ROMFS"
        return f"the {board.title} holds {size} only in custom firmware, built from the plain C"
