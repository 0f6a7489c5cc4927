"""Budgets: the board's limits as defaults, and what to say if no plan meets them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pvc.backend.compiled import Objective
from pvc.common.units import format_size, format_time, short_name
from pvc.errors import CheckFailed
from pvc.platforms.base import Overhead
from pvc.platforms.registry import ONNX_FLAGS, platform_for, platform_of
from pvc.project.boards import Board
from pvc.project.report import Report
from pvc.project.settings import Settings

Replan = Callable[[Settings], tuple[Report, "AvailableMemory"]]
_MOST_TRIALS = 6  # each raises a budget; two or three settle all of them


class OverBudget(CheckFailed):
    """No plan fits. `report` describes the nearest one, and nothing was written."""

    def __init__(self, message: str, report: Report) -> None:
        super().__init__(message)
        self.report = report


def _left(limit: int | None, taken: int) -> int | None:
    return None if limit is None else max(limit - taken, 0)


@dataclass(frozen=True)
class AvailableMemory:
    """What the board has for the model once the rest of the firmware has its share."""

    ram: int | None
    external_ram: int
    flash: int | None
    flash_chip: int | None

    @classmethod
    def on(cls, board: Board, overhead: Overhead) -> "AvailableMemory":
        memory = board.memory
        return cls(
            _left(memory.ram, overhead.ram),
            max(memory.external_ram - overhead.external_ram, 0),
            _left(memory.flash, overhead.flash),
            _left(memory.flash_chip or memory.flash, overhead.flash),
        )


def objective_of(settings: Settings, board: Board, overhead: Overhead) -> Objective:
    available = AvailableMemory.on(board, overhead)
    return Objective(
        settings.optimize,
        ram=available.ram if settings.ram is None else settings.ram,
        flash=available.flash if settings.flash is None else settings.flash,
        spend_ram=settings.ram is not None,
        external_ram=available.external_ram if settings.ram is None else 0,
        cycles=None if settings.latency is None else int(settings.latency * board.clock_mhz * 1000),
    )


def _needed(report: Report, margin: float = 1) -> dict[str, float]:
    """Each budget that the plan exceeds, and the value that the plan needs."""
    needed: dict[str, float] = {
        key: math.ceil(part.total * margin)
        for key, part in (("ram", report.ram), ("flash", report.flash))
        if part.budget is not None and part.total > part.budget
    }
    latency = report.latency
    if latency and latency.budget_ms is not None and latency.ms > latency.budget_ms:
        needed["latency"] = math.ceil(latency.ms * 10) / 10
    return needed


def _over_ram(report: Report) -> str:
    ram = report.ram
    assert ram.budget is not None
    text = (
        f"RAM: the smallest plan takes {ram.total:,} B, which is {ram.total - ram.budget:,} B "
        f"over the budget of {ram.budget:,} B."
    )
    if peak := short_name(ram.peak_layer or ""):
        text += f" The peak is at the layer {peak!r}, with {ram.lower_bound:,} B live."
    return text


def _over_flash(report: Report) -> str:
    flash = report.flash
    assert flash.budget is not None
    text = (
        f"Flash: the model takes {flash.total:,} B, which is {flash.total - flash.budget:,} B "
        f"over the budget of {flash.budget:,} B."
    )
    if report.layers:
        largest = max(report.layers, key=lambda layer: layer.flash)
        text += f" The largest layer is {short_name(largest.name)!r}, with {largest.flash:,} B."
    return text


def _over_latency(report: Report) -> str:
    latency = report.latency
    assert latency and latency.budget_ms is not None
    slowest = max(report.layers, key=lambda layer: layer.cycles)
    return (
        f"Latency: the model takes {format_time(latency.ms)} ({latency.method}), which is "
        f"{format_time(latency.ms - latency.budget_ms)} over the budget of "
        f"{format_time(latency.budget_ms)}. The slowest layer is {short_name(slowest.name)!r}, "
        f"with {format_time(report.hardware.milliseconds(slowest.cycles))}."
    )


_EXCESSES = {"ram": _over_ram, "flash": _over_flash, "latency": _over_latency}


def _ram_shortage(report: Report, available: AvailableMemory) -> str | None:
    """Why the board's RAM cannot hold the plan."""
    board, ram = report.hardware, report.ram
    if ram.external > available.external_ram:
        return (
            f"The model's buffers do not fit the free pieces of internal RAM. They need "
            f"{format_size(ram.external)} of {board.external_ram_name}, and the {board.title} "
            f"has {format_size(available.external_ram)} free."
        )
    if not ram.external and available.ram is not None and ram.total > available.ram:
        return (
            f"The model needs {format_size(ram.total)} of RAM, and the {board.title} has "
            f"{format_size(available.ram)} free."
        )
    return None


def _flash_needs(report: Report, available: AvailableMemory) -> str | None:
    """What it takes to hold a model that is over the board's usual flash."""
    board, flash = report.hardware, report.flash
    if available.flash is None or flash.total <= available.flash:
        return None
    whole = format_size(flash.total + flash.firmware)
    fits_chip = not _outgrows_flash_chip(report, available)
    return platform_of(board).flash_needs(board, whole, fits_chip)


def _outgrows_flash_chip(report: Report, available: AvailableMemory) -> bool:
    return available.flash_chip is not None and report.flash.total > available.flash_chip


def _flags(budgets: dict[str, float]) -> str:
    return " ".join(
        f"--{key} {value:.1f}ms" if key == "latency" else f"--{key} {value}"
        for key, value in budgets.items()
    )


def _advice(
    report: Report, available: AvailableMemory, settings: Settings, replan: Replan, margin: float
) -> list[str]:
    """Budgets are advised only once they have been tried, since each one changes the plan."""
    raised: dict[str, float] = {}
    for _ in range(_MOST_TRIALS):
        needed = _needed(report, margin)
        shortage = _ram_shortage(report, available)
        if shortage or _outgrows_flash_chip(report, available):
            flags = _flags(raised | needed)
            reason = shortage or f"No budget alone mends that: {_flash_needs(report, available)}."
            return [f"{reason} Given that memory, it needs at least {flags}." if flags else reason]
        if needed.items() <= raised.items():
            break
        raised |= needed
        report, available = replan(settings.model_copy(update=raised))
    else:
        return []
    flags = _flags(raised)
    text = f"{flags} would fit" if len(raised) == 1 else f"It would fit under {flags} together"
    if report.ram.external:
        text += f", with the large buffers in the slower {report.hardware.external_ram_name}"
    if needs := _flash_needs(report, available):
        text += f", but {needs}"
    return [f"{text}."]


def hold_to_budgets(
    report: Report,
    available: AvailableMemory,
    settings: Settings,
    replan: Replan,
    margin: float = 1,
) -> None:
    """A RAM budget above all that the board has stands for a larger board. Others hold to this.

    Where the report is an estimate, the budgets that are advised are `margin` times its figures.
    """
    excesses = [_EXCESSES[key](report) for key in _needed(report)]
    memory = report.hardware.memory
    larger_board = memory.ram is not None and (settings.ram or 0) > memory.ram + memory.external_ram
    if not excesses and (larger_board or not _ram_shortage(report, available)):
        return
    lines = [f"{report.name} does not fit its budgets on the {report.hardware.title}.", *excesses]
    lines += _advice(report, available, settings, replan, margin)
    if margin > 1:
        lines.append("It was not calibrated, which would move these figures a little.")
    all_ram = available.ram and available.ram + available.external_ram
    limits = (report.ram.total, all_ram), (report.flash.total, available.flash)
    too_heavy = not excesses or any(limit is not None and used > limit for used, limit in limits)
    if too_heavy and not platform_for(report.target).runs_onnx:
        lines.append(f"A model too heavy for a microcontroller runs on a computer: {ONNX_FLAGS}.")
    raise OverBudget("\n  ".join(lines), report)


def board_needs(report: Report, available: AvailableMemory) -> Iterator[str]:
    """What a build with raised budgets asks of its board."""
    if shortage := _ram_shortage(report, available):
        yield shortage
    if needs := _flash_needs(report, available):
        yield f"The model is over the board's usual flash: {needs}."
