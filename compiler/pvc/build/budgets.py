"""Budgets: the board's limits as defaults, and what to say if no plan meets them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from pvc.boards import Board
from pvc.build.report import Report
from pvc.compiled import Goal
from pvc.emit.project import Overhead
from pvc.errors import CheckFailed
from pvc.settings import Settings
from pvc.units import format_size, format_time, short_name


class OverBudget(CheckFailed):
    """No plan fits. `report` describes the nearest one, and nothing was written."""

    def __init__(self, message: str, report: Report) -> None:
        super().__init__(message)
        self.report = report


def _left(limit: int | None, taken: int) -> int | None:
    return None if limit is None else max(limit - taken, 0)


@dataclass(frozen=True)
class Room:
    """What the board has for the model once the rest of the firmware has its share."""

    ram: int | None
    external_ram: int
    flash: int | None
    flash_chip: int | None

    @classmethod
    def on(cls, board: Board, overhead: Overhead) -> "Room":
        memory = board.memory
        return cls(
            _left(memory.ram, overhead.ram),
            max(memory.external_ram - overhead.external_ram, 0),
            _left(memory.flash, overhead.flash),
            _left(memory.flash_chip or memory.flash, overhead.flash),
        )


def goal_of(settings: Settings, board: Board, overhead: Overhead) -> Goal:
    room = Room.on(board, overhead)
    return Goal(
        settings.optimize,
        ram=room.ram if settings.ram is None else settings.ram,
        flash=room.flash if settings.flash is None else settings.flash,
        spend_ram=settings.ram is not None,
        cycles=None if settings.latency is None else int(settings.latency * board.clock_mhz * 1000),
    )


def _over_ram(report: Report, room: Room) -> str | None:
    ram, board = report.ram, report.hardware
    if ram.budget is None or ram.total <= ram.budget:
        return None
    text = (
        f"RAM: the smallest plan takes {ram.total:,} B, which is {ram.total - ram.budget:,} B "
        f"over the budget of {ram.budget:,} B."
    )
    if peak := short_name(ram.peak_layer or ""):
        text += f" The peak is at the layer {peak!r}, with {ram.lower_bound:,} B live."
    flag = f"--ram {ram.total}"
    if room.ram is None or ram.total <= room.ram:
        return f"{text} {flag} would fit."
    if ram.total <= room.ram + room.external_ram:
        slower = board.external_ram_name
        return f"{text} {flag} would fit, with the large buffers in the slower {slower}."
    return f"{text} It needs {flag}, which is more than the {board.title} has."


def _over_flash(report: Report, room: Room) -> str | None:
    flash = report.flash
    if flash.budget is None or flash.total <= flash.budget:
        return None
    text = (
        f"Flash: the model takes {flash.total:,} B, which is {flash.total - flash.budget:,} B "
        f"over the budget of {flash.budget:,} B."
    )
    if report.layers:
        largest = max(report.layers, key=lambda layer: layer.flash)
        text += f" The largest layer is {short_name(largest.name)!r}, with {largest.flash:,} B."
    flag = f"--flash {flash.total}"
    if room.flash is None or flash.total <= room.flash:
        return f"{text} {flag} would fit."
    return f"{text} {flag} would fit, but {_flash_needs(report, room)}."


def _flash_needs(report: Report, room: Room) -> str:
    board, flash = report.hardware, report.flash
    whole = format_size(flash.total + flash.firmware)
    if board.target == "openmv-h7" and flash.total <= (room.flash_chip or 0):
        return f"the {board.title} holds {whole} only with an SD card or in its ROMFS"
    if board.target != "esp32":
        return f"the {board.title} holds {whole} only in custom firmware, built from the plain C"
    if room.flash_chip is not None and flash.total > room.flash_chip:
        return f"{whole} of firmware needs a larger flash chip than the {board.title} has"
    return f"the firmware needs a partition table with an app partition of {whole}"


def _over_latency(report: Report) -> str | None:
    latency = report.latency
    if not latency or latency.budget_ms is None or latency.ms <= latency.budget_ms:
        return None
    slowest = max(report.layers, key=lambda layer: layer.cycles)
    return (
        f"Latency: the model takes {format_time(latency.ms)} ({latency.method}), which is "
        f"{format_time(latency.ms - latency.budget_ms)} over the budget of "
        f"{format_time(latency.budget_ms)}. The slowest layer is {short_name(slowest.name)!r}, "
        f"with {format_time(report.hardware.milliseconds(slowest.cycles))}. "
        f"--latency {math.ceil(latency.ms * 10) / 10:g}ms would fit."
    )


def hold_to_budgets(report: Report, room: Room) -> None:
    excesses = [_over_ram(report, room), _over_flash(report, room), _over_latency(report)]
    if not any(excesses):
        return
    lines = [f"{report.name} does not fit its budgets on the {report.hardware.title}."]
    lines += filter(None, excesses)
    limits = (report.ram.total, room.ram), (report.flash.total, room.flash)
    too_heavy = any(limit is not None and used > limit for used, limit in limits)
    if too_heavy and report.target in ("esp32", "openmv-h7"):
        lines.append(
            "A model too heavy for a microcontroller runs on a Raspberry Pi or a computer: "
            "--target pi --runtime onnx."
        )
    raise OverBudget("\n  ".join(lines), report)


def board_needs(report: Report, room: Room) -> Iterator[str]:
    """What a build with raised budgets asks of its board."""
    board, ram = report.hardware, report.ram
    if ram.external > room.external_ram:
        yield (
            f"The model needs {format_size(ram.external)} of {board.external_ram_name}, and the "
            f"{board.title} has {format_size(room.external_ram)} free."
        )
    elif not ram.external and room.ram is not None and ram.total > room.ram:
        yield (
            f"The model needs {format_size(ram.total)} of RAM, and the {board.title} has "
            f"{format_size(room.ram)} free."
        )
    if room.flash is not None and report.flash.total > room.flash:
        yield f"The model is over the board's usual flash: {_flash_needs(report, room)}."
