"""Boards are data: one file each in `targets/boards/`, or a user's own file that extends one."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from pvc.backend.compiled import Machine
from pvc.backend.core import core_names, load_core
from pvc.backend.memory.heap import regions_left
from pvc.common.resources import TARGETS
from pvc.common.units import parse_size
from pvc.errors import Refusal
from pvc.tomlfile import Table, nearest, parse_toml, place_in, plain_key, validate_toml

Size = Annotated[int, BeforeValidator(parse_size)]
AnyBoard = TypeVar("AnyBoard", bound="Board")
Word = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.+=-]+$")]


@cache
def known_targets() -> dict[str, str]:
    """Each target that a built-in board has, and the core of the first such board."""
    stated = [parse_toml(path)[1] for path in built_in_boards().values()]
    cores = {values["target"]: values["core"] for values in reversed(stated) if "target" in values}
    return dict(sorted(cores.items()))


def _known_core(typed: str) -> str:
    for core in core_names():
        if plain_key(core) == plain_key(typed.strip()):
            return core
    raise ValueError(f"{typed!r} is unknown; {nearest(typed, core_names())}")


def _known_target(typed: str) -> str:
    """A target is one that a built-in board has."""
    for target in known_targets():
        if plain_key(target) == plain_key(typed.strip()):
            return target
    raise ValueError(f"{typed!r} is unknown; {nearest(typed, known_targets())}")


Target = Annotated[str, AfterValidator(_known_target)]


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


class Board(Table):
    """What every board has. A platform that needs a table of its own has a subclass."""

    format: Literal[1] = 1
    name: Word
    title: Annotated[str, AfterValidator(_one_line)]
    target: Target
    platform: str | None = None  # by default, its target's first
    core: Annotated[str, AfterValidator(_known_core)] = ""  # by default, its target's first
    clock_mhz: int = Field(gt=0)
    cores: int = Field(default=1, ge=1)
    cache_bytes: Size = 0
    miss_cycles: int = Field(default=0, ge=0)
    memory: Memory = Memory()
    external_ram_name: Annotated[str, AfterValidator(_one_line)] = "external RAM"

    @model_validator(mode="after")
    def _has_a_core(self) -> Self:
        return self if self.core else self.model_copy(update={"core": known_targets()[self.target]})

    def machine(self, reserved_ram: int = 0, allocations: Sequence[int] = ()) -> Machine:
        """The board as the schedule sees it, once the firmware has taken `reserved_ram` bytes.

        `allocations` are those of them that it needs in large pieces.
        """
        ram, regions = self.memory.ram, self.memory.free_regions
        return Machine(
            core=load_core(self.core),
            cache_bytes=self.cache_bytes,
            miss_cycles=self.miss_cycles,
            internal_ram=None if ram is None else max(ram - reserved_ram, 0),
            regions=regions and (regions_left(regions, allocations) or (0,)),
        )

    def milliseconds(self, cycles: int) -> float:
        return cycles / (self.clock_mhz * 1000)


class RecordedBoard(Board):
    """A board with its platform's table left unchecked, as a report holds it."""

    model_config = ConfigDict(extra="allow")

    def with_its_targets_core(self) -> Self:
        """Release 0.1.0 recorded the same core for every board that did not state one."""
        boards = map(read_board, built_in_boards().values())
        if any((board.target, board.core) == (self.target, self.core) for board in boards):
            return self
        return self.model_copy(update={"core": known_targets()[self.target]})


def built_in_boards() -> dict[str, Path]:
    return {path.stem: path for path in sorted(TARGETS.glob("boards/*.toml"))}


def board_file(name: str) -> Path:
    """The file of a built-in board. Raises ValueError, with the nearest name, for another."""

    def letters(text: str) -> str:
        return "".join(filter(str.isalnum, text.lower()))

    files = built_in_boards()
    for known, path in files.items():
        if letters(known) == letters(name):
            return path
    # A chip's name may be spelt most like a board that has another chip, so titles come first.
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


def read_board_as(board: str | Path, kind: type[AnyBoard]) -> AnyBoard:
    """A built-in board by its name, or a board file by its path."""
    try:
        path = board if isinstance(board, Path) else board_file(board)
    except ValueError as error:
        raise Refusal(str(error)) from None
    return validate_toml(path, *_values(path), kind)


def read_board(board: str | Path) -> Board:
    """Enough to find its platform, whose `load_board` checks the rest."""
    return read_board_as(board, RecordedBoard)
