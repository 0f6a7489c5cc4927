"""`pvc sweep` as a function."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from pvc.common.files import write_atomically
from pvc.errors import CheckFailed, Refusal
from pvc.platforms.registry import choose_board
from pvc.project.settings import Settings
from pvc_models.sweep.family import Candidate
from pvc_models.sweep.outcomes import Outcome, best, measure
from pvc_models.sweep.plot import draw_sweep
from pvc_models.training import run
from pvc_models.training.classify.recipes import RECIPES
from pvc_models.training.job import Options, Trainer

TABLE_FILE, PLOT_FILE = "sweep.json", "sweep.png"
SAMPLES = 4000


def sweep(
    recipe: str,
    options: Options,
    candidates: Sequence[Candidate],
    keys: dict[str, Any],
    out: Path,
    say: Callable[[str], None] = lambda line: None,
) -> dict[str, Any]:
    """Train each candidate in a folder of `out`, unless it is there already, and build it.

    `keys` are the target, the board and the budgets, as `pvc build` takes them.
    """
    run.check_apart(out, options)
    settings = Settings().with_flags(**keys)
    usual = (
        None if settings.board or recipe not in RECIPES else RECIPES[recipe].settings.get("target")
    )
    board = choose_board(settings.target or usual, settings.board)
    samples = options.samples or (None if options.data else SAMPLES)
    options = replace(options, samples=samples)
    trainer = run.trainer_for(recipe, options)
    options, figure = (
        replace(options, epochs=options.epochs or trainer.sweep_epochs),
        trainer.figure,
    )
    runs, outcomes = _plan_all(trainer, options, candidates), []
    for number, (name, own) in enumerate(runs.items(), 1):
        say(f"[{number}/{len(runs)}] {name}")
        run.seed_everything(options.seed)
        job, folder = trainer.job(own), out / name
        if not job.held_out_count:
            raise Refusal("no image can be held out to compare by: add more, or give --validation")
        try:
            summary = run.finished(job, recipe, own, folder) or run.carry_out(
                job, recipe, own, folder, lambda line: say(f"  {line}")
            )
        except CheckFailed as diverged:
            outcomes.append(Outcome(name, problem=str(diverged)))
        else:
            outcomes.append(
                measure(folder, figure, summary[figure], keys | {"target": board.target})
            )
    outcomes.sort(key=lambda outcome: (outcome.score is None, outcome.latency_ms))
    winner = best(outcomes, figure)
    table = {
        "format": 1,
        "recipe": recipe,
        "board": board.name,
        "latency_method": "modelled",
        "held_out_images": job.held_out_count,
        "figure": figure,
        "best": winner.name if winner else None,
        "networks": [outcome.as_json(figure) for outcome in outcomes],
    }
    write_atomically(out / TABLE_FILE, json.dumps(table, indent=2))
    if any(outcome.score is not None for outcome in outcomes):
        draw_sweep(outcomes, figure, f"{recipe} on the {board.title}", out / PLOT_FILE)
    return table


def _plan_all(
    trainer: Trainer, options: Options, candidates: Sequence[Candidate]
) -> dict[str, Options]:
    """By folder name, and by size so that each is loaded once. A bad name is refused here."""
    asked = (replace(options, **asdict(candidate)) for candidate in candidates)
    plans = {trainer.plan(own): own for own in asked}
    return {
        f"{plan.architecture}_{plan.size}{'_imagenet' if plan.pretrained else ''}": own
        for plan, own in sorted(plans.items(), key=lambda item: item[0].size)
    }
