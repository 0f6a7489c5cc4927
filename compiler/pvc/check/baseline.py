"""An earlier build's figures: its `report.json`, or what `pvc check --save-baseline` wrote."""

from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from pvc.check.findings import Finding, NotRun, Unit
from pvc.common.files import write_atomically
from pvc.errors import Refusal
from pvc.project.report import FILE_NAME, Method, Report, read_json


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class _Bytes(_Part):
    total: int = Field(ge=0)


class _Time(_Part):
    ms: float = Field(ge=0)
    method: Method


class Baseline(_Part):
    """It reads only these keys, so that a report of any release will do."""

    format: Literal[1]
    name: str
    target: str
    board: str
    ram: _Bytes
    flash: _Bytes
    latency: _Time | None
    measured_ms: float | None = Field(default=None, ge=0)
    accuracy: float | None = Field(default=None, ge=0, le=1)  # of the likeliest label
    robot_accuracy: float | None = Field(default=None, ge=0, le=1)  # "unknown" is wrong
    scores: dict[str, float] = Field(default_factory=dict)  # other shares, such as `map50`
    errors: dict[str, float] = Field(default_factory=dict)  # of which less is better


def baseline_of(report: Report, **figures: object) -> Baseline:
    return Baseline.model_validate(report.as_json() | figures)


def save_baseline(figures: Baseline, path: Path) -> None:
    write_atomically(path, figures.model_dump_json(indent=2) + "\n")


def read_baseline(path: Path, report: Report) -> Baseline:
    path = path / FILE_NAME if path.is_dir() else path
    baseline = read_json(path, Baseline, "a build's report.json or a saved baseline")
    if (baseline.target, baseline.board) != (report.target, report.board):
        raise Refusal(
            f"{path}: this baseline is for {baseline.board} ({baseline.target}), and the build for "
            f"{report.board} ({report.target}); keep one baseline for each board"
        )
    return baseline


def compare(now: Baseline, before: Baseline, tolerance: float) -> Iterator[Finding]:
    """Each figure that both have. A time or an accuracy meets only one of the same method."""

    def finding(
        name: str, value: float, was: float, unit: Unit, method: str | None = None
    ) -> Finding:
        # In decimals, 5% over 100 is 105 and no less.
        slack = Decimal(str(tolerance)) * (-1 if unit == "share" else 1)
        exact = Decimal(str(was)) * (1 + slack)
        limit = int(exact) if unit == "bytes" else float(exact)
        return Finding(f"{name} against baseline", value, limit, unit, method, baseline=was)

    yield finding("RAM", now.ram.total, before.ram.total, "bytes")
    yield finding("flash", now.flash.total, before.flash.total, "bytes")
    if now.latency and before.latency and now.latency.method == before.latency.method:
        yield finding("latency", now.latency.ms, before.latency.ms, "ms", now.latency.method)
    if now.measured_ms is not None and before.measured_ms is not None:
        yield finding("rig latency", now.measured_ms, before.measured_ms, "ms", "measured")
    if now.robot_accuracy is not None and before.robot_accuracy is not None:
        yield finding("accuracy", now.robot_accuracy, before.robot_accuracy, "share")
    elif now.accuracy is not None and before.accuracy is not None:
        yield finding("accuracy", now.accuracy, before.accuracy, "share", "likeliest label")
    for name in sorted(now.scores.keys() & before.scores.keys()):
        yield finding(name, now.scores[name], before.scores[name], "share")
    for name in sorted(now.errors.keys() & before.errors.keys()):
        yield finding(name, now.errors[name], before.errors[name], "error")


def not_compared(now: Baseline, before: Baseline) -> Iterator[NotRun]:
    if before.accuracy is not None and now.accuracy is None:
        yield NotRun("accuracy against baseline", "the baseline has an accuracy; give --data")
    if before.accuracy is None and now.accuracy is not None:
        reason = "the baseline has no accuracy; --save-baseline writes one that has"
        yield NotRun("accuracy against baseline", reason)
    has, had = {*now.scores, *now.errors}, {*before.scores, *before.errors}
    for name in sorted(had - has):
        yield NotRun(f"{name} against baseline", "the baseline has one; give --data")
    for name in sorted(has - had):
        reason = "the baseline has none; --save-baseline writes one that has"
        yield NotRun(f"{name} against baseline", reason)
    if before.measured_ms is not None and now.measured_ms is None:
        yield NotRun("rig latency against baseline", "the baseline has one; give --rig")
    if before.latency and (now.latency is None or now.latency.method != before.latency.method):
        reason = f"the baseline's is {before.latency.method}, and this build's is not"
        yield NotRun("latency against baseline", reason)
