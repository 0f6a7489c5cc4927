"""Builds a trained network, and scores its int8 code on the held-out images."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pvc.build.budgets import OverBudget
from pvc.build.pipeline import build
from pvc.errors import CheckFailed
from pvc.evaluate.engines import built_model
from pvc.evaluate.figures import score
from pvc.project.folder import Build
from pvc_models.training.project import HELD_OUT_FOLDER

BUILD_FOLDER = "build"


@dataclass(frozen=True)
class Outcome:
    """Without `score`, the network failed to train or to quantise, and `problem` says how."""

    name: str
    fits: bool = False
    problem: str | None = None
    float_score: float | None = None
    score: float | None = None
    macs: int = 0
    instructions: int = 0
    latency_ms: float = 0.0
    ram: int = 0
    flash: int = 0

    def as_json(self, figure: str) -> dict[str, Any]:
        return {key.replace("score", figure): value for key, value in asdict(self).items()}


def measure(trained: Path, figure: str, float_score: float, keys: dict[str, Any]) -> Outcome:
    """`keys` are the target, the board and the budgets, as `pvc build` takes them."""
    outcome = Outcome(trained.name, float_score=float_score)
    try:
        built = build(trained, out=trained / BUILD_FOLDER, **keys)
    except OverBudget as over:
        report, outcome = over.report, replace(outcome, problem=str(over))
        with TemporaryDirectory() as out:  # every target gives the same bytes
            scored = _score(build(trained, target="host", out=out), trained, figure)
    except CheckFailed as collapse:
        return replace(outcome, problem=str(collapse))
    else:
        report, scored = built.report, _score(built, trained, figure)
    assert report.latency
    return replace(
        outcome,
        fits=outcome.problem is None,
        score=scored,
        macs=report.macs,
        instructions=report.latency.instructions,
        latency_ms=report.latency.ms,
        ram=report.ram.total,
        flash=report.flash.total,
    )


def best(outcomes: list[Outcome], figure: str) -> Outcome | None:
    """The most accurate that fits and, of equals, the fastest."""
    fitting, sign = (one for one in outcomes if one.fits), 1 if figure == "mae" else -1
    return min(fitting, key=lambda one: (sign * (one.score or 0), one.latency_ms), default=None)


def _score(built: Build, trained: Path, figure: str) -> float:
    with built_model(built) as model:
        return score(model, trained / HELD_OUT_FOLDER).values[figure]
