"""`pvc sweep` as a function."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import lru_cache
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
from pvc_models.training.classify.classifier_job import ClassifierJob
from pvc_models.training.classify.data_source import DataSource
from pvc_models.training.classify.recipes import Recipe
from pvc_models.training.classify.run_config import RunConfig, make_config
from pvc_models.training.job import Options

TABLE_FILE, PLOT_FILE = "sweep.json", "sweep.png"
EPOCHS, SAMPLES = 12, 4000
"""Enough to rank the networks. `pvc train` then gives the chosen one its full schedule."""


def sweep(
    recipe: Recipe,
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
    usual = None if settings.board else recipe.settings.get("target")
    board = choose_board(settings.target or usual, settings.board)
    samples = options.samples or (None if options.data else SAMPLES)
    options = replace(options, epochs=options.epochs or EPOCHS, samples=samples)
    source = DataSource(recipe, options)
    runs = _configure_all(recipe, options, candidates, source)
    load, outcomes = lru_cache(maxsize=1)(source.load), []
    for number, (name, (own, config)) in enumerate(runs.items(), 1):
        say(f"[{number}/{len(runs)}] {name}")
        data = load(config.spec)
        if not len(data.held_out):
            raise Refusal("no image can be held out to compare by: add more, or give --validation")
        run.seed_everything(options.seed)
        job, folder = ClassifierJob(recipe, own, config, data), out / name
        try:
            summary = run.finished(job, recipe.name, own, folder) or run.carry_out(
                job, recipe.name, own, folder, lambda line: say(f"  {line}")
            )
        except CheckFailed as diverged:
            outcomes.append(Outcome(name, problem=str(diverged)))
        else:
            outcomes.append(measure(folder, summary["accuracy"], keys | {"target": board.target}))
    outcomes.sort(key=lambda outcome: (outcome.accuracy is None, outcome.latency_ms))
    winner = best(outcomes)
    table = {
        "format": 1,
        "recipe": recipe.name,
        "board": board.name,
        "latency_method": "modelled",
        "held_out_images": len(data.held_out),
        "best": winner.name if winner else None,
        "networks": [asdict(outcome) for outcome in outcomes],
    }
    write_atomically(out / TABLE_FILE, json.dumps(table, indent=2))
    if any(outcome.accuracy is not None for outcome in outcomes):
        draw_sweep(outcomes, f"{recipe.name} on the {board.title}", out / PLOT_FILE)
    return table


def _configure_all(
    recipe: Recipe, options: Options, candidates: Sequence[Candidate], source: DataSource
) -> dict[str, tuple[Options, RunConfig]]:
    """By folder name, and by size so that each is loaded once. A bad name is refused here."""
    runs = {}
    for candidate in candidates:
        own = replace(options, **asdict(candidate))
        config = make_config(recipe, own, source.classes)
        architecture, size = recipe.network(candidate.architecture)[0], config.spec.height
        name = f"{architecture}_{size}" + ("_imagenet" if config.pretrained else "")
        runs[name] = replace(own, architecture=architecture, size=size), config
    return dict(sorted(runs.items(), key=lambda item: item[1][1].spec.height))
