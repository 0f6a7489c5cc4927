"""Builds a trained network, and scores its int8 code on the held-out images."""

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pvc.build.budgets import OverBudget
from pvc.build.pipeline import build
from pvc.errors import CheckFailed
from pvc.evaluate.engines import built_model
from pvc.evaluate.folder import evaluate_folder
from pvc.project.folder import Build
from pvc_models.training.classify.classifier_job import HELD_OUT_FOLDER

BUILD_FOLDER = "build"


@dataclass(frozen=True)
class Outcome:
    """Without `accuracy`, the network failed to train or to quantise, and `problem` says how."""

    name: str
    fits: bool = False
    problem: str | None = None
    float_accuracy: float | None = None
    accuracy: float | None = None
    macs: int = 0
    instructions: int = 0
    latency_ms: float = 0.0
    ram: int = 0
    flash: int = 0


def measure(trained: Path, float_accuracy: float, keys: dict[str, Any]) -> Outcome:
    """`keys` are the target, the board and the budgets, as `pvc build` takes them."""
    outcome = Outcome(trained.name, float_accuracy=float_accuracy)
    try:
        built = build(trained, out=trained / BUILD_FOLDER, **keys)
    except OverBudget as over:
        report, outcome = over.report, replace(outcome, problem=str(over))
        with TemporaryDirectory() as out:  # every target gives the same bytes
            accuracy = _accuracy(build(trained, target="host", out=out), trained)
    except CheckFailed as collapse:
        return replace(outcome, problem=str(collapse))
    else:
        report, accuracy = built.report, _accuracy(built, trained)
    assert report.latency
    return replace(
        outcome,
        fits=outcome.problem is None,
        accuracy=accuracy,
        macs=report.macs,
        instructions=report.latency.instructions,
        latency_ms=report.latency.ms,
        ram=report.ram.total,
        flash=report.flash.total,
    )


def best(outcomes: list[Outcome]) -> Outcome | None:
    """The most accurate that fits and, of equals, the fastest."""
    fitting = (outcome for outcome in outcomes if outcome.fits)
    return max(fitting, key=lambda one: (one.accuracy, -one.latency_ms), default=None)


def _accuracy(built: Build, trained: Path) -> float:
    return evaluate_folder(built_model(built), trained / HELD_OUT_FOLDER).scores.accuracy
