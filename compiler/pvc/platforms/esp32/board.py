"""The `[esp32]` table of a board file."""

from itertools import combinations
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from pvc.project.boards import Board, Word
from pvc.tomlfile import Table

Pin = Annotated[int, Field(ge=-1, le=48)]  # -1 is not connected
Chip = Literal["esp32", "esp32s3"]


class CameraPins(Table):
    pwdn: Pin = -1
    reset: Pin = -1
    xclk: Pin
    sda: Pin
    scl: Pin
    data: tuple[Pin, Pin, Pin, Pin, Pin, Pin, Pin, Pin]  # D0 to D7
    vsync: Pin
    href: Pin
    pclk: Pin
    upside_down: bool = False  # how the module is mounted, whatever its sensor

    @property
    def single_pins(self) -> dict[str, int]:
        return self.model_dump(exclude={"data", "upside_down"})


class Esp32Table(Table):
    chip: Chip | None = None  # stored board files name the core here
    platformio_board: Word
    partitions: Word
    build_flags: tuple[Word, ...] = ()
    usb_serial: bool = False  # the serial port is the chip's own USB, and not UART 0
    octal_psram: bool = False
    lamp_pin: Pin = -1
    status_pin: Pin = -1
    status_active_low: bool = False
    uart_pin: Pin = -1  # a free output, for commands to a motor controller
    camera: CameraPins | None = None

    @property
    def wired(self) -> list[tuple[str, int]]:
        """The key and the GPIO of each pin that the camera or an LED has."""
        pins = []
        if camera := self.camera:
            pins += [("camera.data", pin) for pin in camera.data]
            pins += [(f"camera.{key}", pin) for key, pin in camera.single_pins.items()]
        pins += [("lamp_pin", self.lamp_pin), ("status_pin", self.status_pin)]
        return [(key, pin) for key, pin in pins if pin >= 0]

    @model_validator(mode="after")
    def _has_one_job_a_pin(self) -> Self:
        """A board that extends another keeps that one's LEDs, which may be on its camera's pins."""
        for (first, pin), (second, other) in combinations(self.wired, 2):
            if pin == other:
                raise ValueError(f"GPIO {pin} is both {first} and {second}; change one (-1: none)")
        return self


class Esp32Board(Board):
    external_ram_name: str = "PSRAM"
    esp32: Esp32Table

    @model_validator(mode="after")
    def _has_its_chip_as_core(self) -> Self:
        core = self.esp32.chip or self.core
        if core not in get_args(Chip):
            raise ValueError(f"core: {core} is no ESP32's; choose from {', '.join(get_args(Chip))}")
        return self.model_copy(update={"core": core})


def table_of(board: Board) -> Esp32Table:
    assert isinstance(board, Esp32Board)
    return board.esp32
