"""One figure held against one limit, and the verdict on them all."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Literal

from pvc.common.units import format_time

if TYPE_CHECKING:
    from pvc.check.baseline import Baseline

Unit = Literal["bytes", "ms", "share", "count", "error"]


def _shown(value: float, unit: Unit) -> str:
    if unit in ("bytes", "count"):
        return f"{value:,.0f}" + (" B" if unit == "bytes" else "")
    if unit == "error":
        return f"{value:.4g}"
    return format_time(value) if unit == "ms" else f"{value * 100:.4g}%"


@dataclass(frozen=True)
class Finding:
    name: str
    value: float
    limit: float | None  # a floor for a share, and a ceiling for all else
    unit: Unit
    method: str | None = None  # of a time or an accuracy
    baseline: float | None = None  # where the limit comes from one

    @property
    def passed(self) -> bool:
        if self.limit is None:
            return True
        return self.value >= self.limit if self.unit == "share" else self.value <= self.limit

    @property
    def shown_value(self) -> str:
        return _shown(self.value, self.unit) + (f" ({self.method})" if self.method else "")

    @property
    def shown_limit(self) -> str:
        return "none" if self.limit is None else _shown(self.limit, self.unit)

    @property
    def shown_change(self) -> str:
        return f"{self.value / self.baseline - 1:+.2%}" if self.baseline else ""

    @property
    def outcome(self) -> str:
        if self.limit is None:
            return "no limit"
        if self.passed:
            return "pass"
        side = "under" if self.unit == "share" else "over"
        return f"FAIL: {_shown(abs(self.value - self.limit), self.unit)} {side}"

    def __str__(self) -> str:
        return (
            f"{self.name} is {self.shown_value}, and its limit {self.shown_limit}: {self.outcome}"
        )


@dataclass(frozen=True)
class NotRun:
    """A check that could not be made. It neither passes nor fails."""

    name: str
    reason: str


@dataclass(frozen=True)
class Verdict:
    name: str
    board: str
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]
    figures: "Baseline"  # for a later check to compare with
    not_run: tuple[NotRun, ...] = ()

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.passed]

    @property
    def passed(self) -> bool:
        return not self.failures

    def as_json(self) -> dict[str, Any]:
        checks = [{**asdict(finding), "passed": finding.passed} for finding in self.findings]
        return {
            "passed": self.passed,
            "name": self.name,
            "board": self.board,
            "checks": checks,
            "not_run": [asdict(check) for check in self.not_run],
            "notes": list(self.notes),
        }
