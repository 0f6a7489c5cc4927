"""Boards are data: one file each in `targets/`, or a user's own file that extends one of them."""

import unicodedata
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from pvc.backend.compiled import Isa, Machine
from pvc.backend.memory.heap import regions_left
from pvc.common.resources import TARGETS
from pvc.common.units import parse_size
from pvc.errors import Refusal
from pvc.tomlfile import Table, nearest, parse_toml, place_in, plain_key, validate_toml

Target = Literal["esp32", "openmv-h7", "pi", "host"]
Size = Annotated[int, BeforeValidator(parse_size)]
Pin = Annotated[int, Field(ge=-1, le=48)]  # -1 is not connected
Word = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.+=-]+$")]

ISAS: dict[Target, Isa] = {
    "esp32": "xtensa",
    "openmv-h7": "armv7em",
    "pi": "aarch64",
    "host": "host",
}
DEFAULT_BOARDS: dict[Target, str] = {
    "esp32": "esp32cam",
    "openmv-h7": "h7-plus",
    "pi": "pi4",
    "host": "host",
}


def _one_line(title: str) -> str:
    if not title.strip() or any(unicodedata.category(c) in ("Cc", "Cs") for c in title):
        raise ValueError(f"{title!r} is not one line of text")
    return title


class Memory(Table):
    """What the SDK leaves for the model and the firmware's own buffers, in bytes."""

    ram: Size | None = None  # None is no limit
    regions: tuple[Size, ...] = ()  # the free pieces of `ram` that are large enough for a block
    largest_block: Size | None = None  # in place of `regions`: `ram` is in pieces of this size
    external_ram: Size = 0
    flash: Size | None = None
    static_ram: Size | None = None  # for a whole firmware's .data and .bss
    flash_chip: Size | None = None  # the most that another partition table could give

    @property
    def free_regions(self) -> tuple[int, ...] | None:
        """None where any number of blocks of any size can be had."""
        if self.regions or not self.ram or not self.largest_block:
            return self.regions or None
        whole, rest = divmod(self.ram, self.largest_block)
        # A small remainder is the scattered pieces that serve the firmware's small allocations.
        is_region = not whole or 2 * rest >= self.largest_block
        return (self.largest_block,) * whole + ((rest,) if is_region else ())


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


class Esp32Board(Table):
    chip: Literal["esp32", "esp32s3"] = "esp32"
    platformio_board: Word
    partitions: Word
    build_flags: tuple[Word, ...] = ()
    lamp_pin: Pin = -1
    status_pin: Pin = -1
    status_active_low: bool = False
    uart_pin: Pin = -1  # a free output, for commands to a motor controller
    camera: CameraPins

    @property
    def wired(self) -> list[tuple[str, int]]:
        """The key and the GPIO of each pin that the camera or an LED has."""
        camera = self.camera.model_dump()
        pins = [("camera.data", pin) for pin in camera.pop("data")]
        pins += [(f"camera.{key}", pin) for key, pin in camera.items()]
        pins += [("lamp_pin", self.lamp_pin), ("status_pin", self.status_pin)]
        return [(key, pin) for key, pin in pins if pin >= 0]

    @model_validator(mode="after")
    def _has_one_job_a_pin(self) -> Self:
        """A board that extends another keeps that one's LEDs, which may be on its camera's pins."""
        for (first, pin), (second, other) in combinations(self.wired, 2):
            if pin == other:
                raise ValueError(f"GPIO {pin} is both {first} and {second}; change one (-1: none)")
        return self


class OpenMvBoard(Table):
    firmware_board: Word
    disk: Size
    romfs: Size


class Board(Table):
    format: Literal[1] = 1
    name: Word
    title: Annotated[str, AfterValidator(_one_line)]
    target: Target
    core: Literal["cortex-a53", "cortex-a72", "cortex-a76"] = "cortex-a53"  # of a Raspberry Pi
    clock_mhz: int = Field(gt=0)
    cores: int = Field(default=1, ge=1)
    cache_bytes: Size = 0
    miss_cycles: int = Field(default=0, ge=0)
    memory: Memory = Memory()
    esp32: Esp32Board | None = None
    openmv: OpenMvBoard | None = None

    @model_validator(mode="after")
    def _has_its_table(self) -> Self:
        for target, table in (("esp32", "esp32"), ("openmv-h7", "openmv")):
            if self.target == target and getattr(self, table) is None:
                raise ValueError(f"a board for {target} needs an [{table}] table, or `extends`")
        return self

    @property
    def isa(self) -> Isa:
        return ISAS[self.target]

    @property
    def external_ram_name(self) -> str:
        return "PSRAM" if self.target == "esp32" else "SDRAM"

    def machine(self, reserved_ram: int = 0, allocations: Sequence[int] = ()) -> Machine:
        """The board as the schedule sees it, once the firmware has taken `reserved_ram` bytes.

        `allocations` are those of them that it needs in large pieces.
        """
        ram, regions = self.memory.ram, self.memory.free_regions
        return Machine(
            isa=self.isa,
            cache_bytes=self.cache_bytes,
            miss_cycles=self.miss_cycles,
            internal_ram=None if ram is None else max(ram - reserved_ram, 0),
            regions=regions and (regions_left(regions, allocations) or (0,)),
        )

    def milliseconds(self, cycles: int) -> float:
        return cycles / (self.clock_mhz * 1000)


def _built_in() -> dict[str, Path]:
    return {path.stem: path for path in sorted(TARGETS.glob("*.toml"))}


def board_file(name: str) -> Path:
    """The file of a built-in board. Raises ValueError, with the nearest name, for another."""

    def letters(text: str) -> str:
        return "".join(filter(str.isalnum, text.lower()))

    files = _built_in()
    for known, path in files.items():
        if letters(known) == letters(name):
            return path
    # `esp32s3` is spelt most like `esp32cam`, which is another chip.
    titled = [k for k, path in files.items() if letters(name) in letters(_values(path)[1]["title"])]
    hint = f"did you mean `{titled[0]}`?" if len(titled) == 1 else nearest(name, files)
    raise ValueError(
        f"{name!r} is no known board; {hint} "
        "(`pvc targets` lists them, and a .toml file describes your own)"
    )


def _merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for typed, value in over.items():
        key = plain_key(typed) if plain_key(typed) in base else typed
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if both_tables else value
    return merged


def _values(path: Path) -> tuple[str, dict[str, Any]]:
    text, typed = parse_toml(path)
    name = "".join(c if c.isascii() and c.isalnum() else "-" for c in path.stem)
    values = _merged({"name": name, "title": path.stem, "extends": None}, typed)
    if (parent := values.pop("extends")) is not None:
        try:
            inherited = _values(board_file(str(parent)))[1]
        except ValueError as error:
            raise Refusal(f"{place_in(path, text, ['extends'])}: extends: {error}") from None
        values = _merged(inherited, values)
        memory, before = values.get("memory"), inherited.get("memory", {})
        resized = isinstance(memory, dict) and "largest_block" in map(plain_key, memory)
        if resized and values["memory"].get("regions") is before.get("regions"):
            values["memory"].pop("regions", None)  # the file's own word on the heap wins
    return text, values


def load_board(board: str | Path) -> Board:
    """A built-in board by its name, or a board file by its path."""
    try:
        path = board if isinstance(board, Path) else board_file(board)
    except ValueError as error:
        raise Refusal(str(error)) from None
    return validate_toml(path, *_values(path), Board)


def all_boards() -> list[Board]:
    """The built-in boards by target, each target's default first."""
    boards = [load_board(path) for path in _built_in().values()]
    order = list(DEFAULT_BOARDS)
    return sorted(boards, key=lambda b: (order.index(b.target), b.name != DEFAULT_BOARDS[b.target]))


def choose_board(target: Target | None, board: str | Path | None) -> Board:
    """The board that was named or, failing that, the target's default; the ESP32-CAM at last."""
    chosen = load_board(board or DEFAULT_BOARDS[target or "esp32"])
    if target and chosen.target != target:
        names = ", ".join(other.name for other in all_boards() if other.target == target)
        raise Refusal(
            f"the board {chosen.name} is for --target {chosen.target}; those for {target} are "
            f"{names}"
        )
    return chosen
