"""The ESP32, as the rest of pvc sees it."""

from pathlib import Path

from pvc.platforms.base import (
    CameraFrames,
    CompiledApp,
    Emitted,
    FirmwareSizes,
    Overhead,
    Platform,
    SerialOptions,
)
from pvc.platforms.esp32 import firmware, frameworks, upload
from pvc.platforms.esp32.board import Esp32Board
from pvc.platforms.esp32.camera import camera_for
from pvc.project.boards import Board
from pvc.project.folder import Build
from pvc.runtime.app import App


class Esp32(Platform):
    target = "esp32"
    name = "arduino"
    framework = frameworks.ARDUINO
    default_board = "esp32cam"
    board_type = Esp32Board
    uses_two_cores = True
    streams_frames = True
    upload_modules = ("platformio",)
    reserved_names = """arduino sdkconfig sensor esp_camera reent pins_arduino esp esp_err esp_event
        esp_log esp_system esp_timer list portable semaphore timers"""
    serial = SerialOptions(
        dtr=False,  # an ESP32-CAM-MB wires it to the camera's clock
        if_silent="press its reset button, and see that GPIO 0 is no longer tied to ground",
    )

    def overhead(self, app: App, board: Board) -> Overhead:
        return firmware.overhead(app, board)

    def camera_frames(self, app: App, board: Board) -> CameraFrames | None:
        if (camera := camera_for(app, board)) is None:
            return None
        mode, places = camera.mode, (camera.external, camera.has_psram)
        return CameraFrames(mode.width, mode.height, camera.colour, mode.fps(board.core), *places)

    def emit(self, compiled: CompiledApp) -> Emitted:
        return firmware.emit(compiled, self.framework)

    def inputs_file(self, app: App, board: Board) -> str | None:
        return None if camera_for(app, board) else f"{self.framework.sources}/robot.cpp"

    def upload(self, build: Build, port: str) -> None:
        upload.with_platformio(build, port)

    def firmware_sizes(self, build: Build, elf: Path) -> FirmwareSizes:
        from pvc.platforms.esp32.sizes import firmware_sizes  # elftools is slow to import

        return firmware_sizes(elf, build.report)

    def next_step(self, app: App, folder: str) -> str:
        return f"pvc flash {folder}"

    def flash_needs(self, board: Board, size: str, fits_chip: bool) -> str:
        if fits_chip:
            return f"the firmware needs a partition table with an app partition of {size}"
        return super().flash_needs(board, size, fits_chip)


class EspIdf(Esp32):
    name = "esp-idf"
    framework = frameworks.ESP_IDF

    def upload(self, build: Build, port: str) -> None:
        upload.with_esp_idf(build, port)

    def flash_needs(self, board: Board, size: str, fits_chip: bool) -> str:
        if fits_chip:
            return f"the firmware takes {size}, which this project's partitions.csv allows"
        return super().flash_needs(board, size, fits_chip)
