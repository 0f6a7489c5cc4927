"""`pvc check`."""

from pathlib import Path
from typing import Any

import click

from pvc.cli.options import budget_options, keys
from pvc.cli.output import json_option, print_json, print_rows, print_table
from pvc.errors import CheckFailed, PvcError

_OUTPUT = click.Path(dir_okay=False, path_type=Path)


def _write(path: Path | None, text: str) -> None:
    """In place, since CI may name a pipe or a device."""
    from pvc.common.files import blaming

    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        with blaming(path):
            path.write_text(text, encoding="utf-8")


@click.command()
@click.argument("build", type=click.Path(path_type=Path))
@click.option("--build", "first_build", is_flag=True, help="First build ./pvc.toml into BUILD.")
@budget_options
@keys(
    ("--data", "DATA", "Labelled images or arrays to score, as `pvc eval` takes them."),
    ("--accuracy", "SHARE", "The least accuracy, mAP50, F1 or IoU on --data, such as 90%."),
    ("--error", "NUMBER", "A regressor's largest mean absolute error on --data."),
    ("--baseline", "REPORT", "An earlier report.json, or a saved baseline, to be no worse than."),
    ("--tolerance", "SHARE", "How much worse than the baseline will pass.  [default: 0%]"),
    ("--elf", "FILE", "firmware.elf from `pio run`: checks the whole firmware's sizes."),
    ("--rig", "FILE", "A result of `pvc hil`: checks the measured latency."),
)
@click.option("--junit", type=_OUTPUT, help="Write JUnit XML.")
@click.option("--markdown", type=_OUTPUT, help="Write a table for a pull request.")
@click.option("--save-baseline", type=_OUTPUT, help="If the budgets hold, save a new baseline.")
@json_option
def command(
    build: Path,
    first_build: bool,
    junit: Path | None,
    markdown: Path | None,
    save_baseline: Path | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Hold a build to its budgets and a baseline, for CI.

    Exit 1 is a failed check. Exit 2 is a build that is stale or was edited, or a wrong call.
    """
    from pvc.check import baseline, documents
    from pvc.check.gate import build_and_check, check

    judge = build_and_check if first_build else check
    try:
        verdict = judge(build, use_baseline=bool(flags["baseline"] or not save_baseline), **flags)
    except (PvcError, OSError) as refusal:
        _write(junit, documents.refusal_as_junit(build.name, str(refusal)))
        _write(markdown, documents.refusal_as_markdown(build.name, str(refusal)))
        raise
    _write(junit, documents.junit(verdict))
    _write(markdown, documents.markdown(verdict))
    if as_json:
        print_json(verdict.as_json())
    else:
        rows = [(f.name, f.outcome, f.shown_value, f.shown_limit) for f in verdict.findings]
        rows += [(one.name, "not run", "", "") for one in verdict.not_run]
        print_table((f"{verdict.name} on {verdict.board}", "result", "value", "limit"), rows, 2)
        print_rows(("Not run", f"{one.name}: {one.reason}") for one in verdict.not_run)
        print_rows(("Note", note) for note in verdict.notes)
    if not verdict.passed:
        raise CheckFailed("\n  ".join([f"{build} failed:", *map(str, verdict.failures)]))
    if save_baseline:
        baseline.save_baseline(verdict.figures, save_baseline)
