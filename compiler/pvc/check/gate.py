"""Holds a build to its budgets and to a baseline."""

from collections.abc import Collection, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pvc.check import baseline
from pvc.check.findings import Finding, NotRun, Verdict
from pvc.errors import Refusal
from pvc.evaluate.own_code import run_own_code
from pvc.project import manifest
from pvc.project.boards import Size
from pvc.project.folder import Build, open_build
from pvc.project.origin import freshness
from pvc.project.report import Report, read_json
from pvc.project.settings import FILE_NAME, CheckSettings, Time, load_settings
from pvc.tasks.metric import metric_of
from pvc.tomlfile import parse_flags

if TYPE_CHECKING:
    from pvc.evaluate.figures import Figures
    from pvc.hil.result import RigResult


class Limits(CheckSettings):
    """The flags of `pvc check`, over the [check] table. A budget defaults to the build's own."""

    ram: Size | None = None
    flash: Size | None = None
    latency: Time | None = None
    elf: Path | None = None
    rig: Path | None = None


def _require_current(
    build: Build, given: Collection[str], notes: list[str], not_run: list[NotRun]
) -> CheckSettings:
    """Refuse a build that is edited or stale. Gives the [check] table that it was made with."""
    folder, report = build.folder, build.report
    manifest.require_unaltered(folder)
    found = freshness(folder, report.made_from)
    if found.changed:
        changed = ", ".join(map(str, found.changed))
        raise Refusal(f"{folder}: this build is stale, as {changed} changed; run `pvc build` again")
    if not found.settings_file and (lost := [key for key in report.checks if key not in given]):
        raise Refusal(
            f"{folder}: its pvc.toml has a [check] table, and was not found. Run `pvc check` in "
            f"that file's folder, or give {', '.join(f'--{key}' for key in lost)}"
        )
    if found.not_found:
        not_run.append(NotRun("inputs unchanged", f"not found: {', '.join(found.not_found)}"))
    if report.pvc_version != version("pvc-compiler"):
        notes.append(f"This build was made by pvc {report.pvc_version}.")
    return load_settings(found.settings_file).check if found.settings_file else CheckSettings()


def _read_rig(path: Path, report: Report) -> "RigResult":
    from pvc.hil.result import RigResult

    result = read_json(path, RigResult, "a result of `pvc hil`")
    if result.build_id != report.build_id:
        raise Refusal(f"{path}: this result is of another build; run `pvc hil` again")
    if result.emulated:
        raise Refusal(
            f"{path}: this result is from an emulator, or from a port that may lead to one, so it "
            "holds no time. For a board behind a socket, run `pvc hil` with --real-board"
        )
    return result


def _score(build: Build, data: Path) -> "Figures":
    from pvc.evaluate.engines import built_model
    from pvc.evaluate.figures import score

    with built_model(build) as model:
        return score(model, data)


def _require_fitting_limits(limits: Limits, report: Report) -> None:
    metric = metric_of(report.task)
    fitting, other = ("error", "accuracy") if metric and metric.is_error else ("accuracy", "error")
    if getattr(limits, other) is not None:
        raise Refusal(f"--{other} does not apply to the task {report.task.kind}: give --{fitting}")
    if getattr(limits, fitting) is not None and limits.data is None:
        raise Refusal(f"--{fitting} needs --data: labelled images or arrays, as `pvc eval` takes")


def _held(scored: "Figures", limits: Limits) -> tuple[Finding, dict[str, Any]]:
    """The task's figure against its limit, and what a baseline keeps of the scores."""
    name, value = scored.metric.gated, scored.gated
    if name == "robot_accuracy":
        return Finding("accuracy", value, limits.accuracy, "share"), scored.values
    if not scored.metric.is_error:
        return Finding(name, value, limits.accuracy, "share"), {"scores": {name: value}}
    # Values have units of their own, so one in small units could hide in the mean.
    each = {f"{name} of {label}": row[name] for label, row in scored.by_label.items()}
    errors = each if len(each) > 1 else {name: value}
    return Finding(name, value, limits.error, "error"), {"errors": errors}


def _budgets(report: Report, limits: Limits, measured_ms: float | None) -> Iterator[Finding]:
    def either(given: float | None, built: float | None) -> float | None:
        return built if given is None else given

    yield Finding("RAM", report.ram.total, either(limits.ram, report.ram.budget), "bytes")
    yield Finding("flash", report.flash.total, either(limits.flash, report.flash.budget), "bytes")
    latency = report.latency
    budget = either(limits.latency, latency.budget_ms if latency else None)
    if measured_ms is not None:
        yield Finding("latency", measured_ms, budget, "ms", "measured")
    elif latency:
        yield Finding("latency", latency.ms, budget, "ms", latency.method)
    elif budget is not None:
        raise Refusal("--latency cannot be checked: the ONNX runtime's time is not modelled")


def _whole_firmware(build: Build, elf: Path) -> Iterator[Finding]:
    from pvc.platforms.registry import platform_for

    sizes = platform_for(build.report.target).firmware_sizes(build, elf)
    yield Finding("firmware flash", sizes.flash, sizes.flash_limit, "bytes")
    yield Finding("firmware static RAM", sizes.static_ram, build.board.memory.static_ram, "bytes")


def check(folder: Path | str, *, use_baseline: bool = True, **flags: Any) -> Verdict:
    """What `pvc check` does; `flags` are its flags. Raises `Refusal` if it cannot judge."""
    given = parse_flags(Limits, flags)
    build, notes, not_run = open_build(Path(folder)), list[str](), list[NotRun]()
    report, table = build.report, _require_current(build, given, notes, not_run)
    limits = Limits().model_copy(update=dict(table) | given)
    _require_fitting_limits(limits, report)
    compared = limits.baseline if use_baseline else None
    before = baseline.read_baseline(compared, report) if compared else None
    rig = _read_rig(limits.rig, report) if limits.rig else None
    measured_ms = rig.latency.p95_ms if rig and rig.latency else None

    findings = list(_budgets(report, limits, measured_ms))
    if own_code := run_own_code(build, limits.data):
        if own_code.result == "not run":
            not_run.append(NotRun("self-test", own_code.detail))
        else:
            findings.append(
                Finding("self-test failures", int(own_code.result == "failed"), 0, "count")
            )
            notes.append(f"The self-test {own_code.result}: {own_code.detail}.")
    if rig:
        faults = len(rig.failures) or int(not rig.passed)
        findings.append(Finding("rig failures", faults, 0, "count"))
        notes += (*rig.failures, *rig.resets)
    if limits.elf:
        findings += _whole_firmware(build, limits.elf)
    scores: dict[str, Any] = {}
    if limits.data:
        scored = _score(build, limits.data)
        finding, scores = _held(scored, limits)
        findings.append(finding)
        what = "is what the robot would get" if finding.name == "accuracy" else "is measured"
        notes += (f"The {finding.name} {what} on {scored.images:,} images.", *scored.notes)
    figures = baseline.baseline_of(report, measured_ms=measured_ms, **scores)
    if before:
        findings += baseline.compare(figures, before, limits.tolerance)
        not_run += baseline.not_compared(figures, before)
    return Verdict(report.name, report.board, tuple(findings), tuple(notes), figures, (*not_run,))


def build_and_check(folder: Path, **options: Any) -> Verdict:
    """Build the project in the current folder first. A broken budget is then a verdict too."""
    from pvc.build.budgets import OverBudget
    from pvc.build.pipeline import build

    if not Path(FILE_NAME).is_file():
        raise Refusal(f"--build needs a {FILE_NAME} in this folder; `pvc init` writes one")
    try:
        build(out=folder, **{key: options.get(key) for key in ("ram", "flash", "latency")})
    except OverBudget as failure:
        report = failure.report
        findings, figures = tuple(_budgets(report, Limits(), None)), baseline.baseline_of(report)
        verdict = Verdict(report.name, report.board, findings, (str(failure),), figures)
        if verdict.passed:  # it broke a limit that is none of the three budgets
            raise
        return verdict
    return check(folder, **options)
