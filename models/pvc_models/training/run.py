"""`pvc train` as a function."""

import hashlib
import json
import shlex
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pvc.errors import Refusal
from pvc.tomlfile import nearest
from pvc_models.keras_setup import keras
from pvc_models.training.classify.recipes import RECIPES
from pvc_models.training.classify.trainer import ClassifierTrainer
from pvc_models.training.detect import detector_job
from pvc_models.training.detect.trainer import DetectorTrainer
from pvc_models.training.job import Job, Options, Trainer
from pvc_models.training.loop import Epoch, fit, predictor
from pvc_models.training.plots import draw_curves
from pvc_models.training.publish import SUMMARY_FILE, check_destination, publish
from pvc_models.training.regress.regressor_job import REGRESSOR
from pvc_models.training.regress.trainer import RegressorTrainer

POSE_RECIPE, DETECTOR = "pipe-pose", "detector"
WORK_FOLDER = ".training"


def train(
    recipe: str, options: Options, out: Path, say: Callable[[str], None] = lambda line: None
) -> dict[str, Any]:
    """Train, leave the model in `out`, and return its summary. `say` hears of the progress.

    An interrupted run goes on from its last epoch when it is called again with the same arguments.
    """
    return carry_out(prepare_job(recipe, options, out), recipe, options, out, say)


def prepare_job(recipe: str, options: Options, out: Path) -> Job:
    if recipe not in (known := [*RECIPES, DETECTOR, REGRESSOR.name, POSE_RECIPE]):
        raise Refusal(f"there is no recipe {recipe!r}; {nearest(recipe, known)}")
    check_apart(out, options)
    seed_everything(options.seed)
    if recipe != POSE_RECIPE:
        return trainer_for(recipe, options).job(options)
    from pvc_models.training.pose.pose_job import prepare as prepare_pose

    return prepare_pose(options)


def trainer_for(recipe: str, options: Options) -> Trainer:
    if recipe in RECIPES:
        return ClassifierTrainer(RECIPES[recipe], options)
    return DetectorTrainer(options) if recipe == DETECTOR else RegressorTrainer(options)


def check_apart(out: Path, options: Options) -> None:
    for folder in filter(None, (options.data, options.validation)):
        if folder.is_dir() and out.resolve().is_relative_to(folder.resolve()):
            raise Refusal(f"{out} lies in {folder}, and would pass for data: choose another --out")


def seed_everything(seed: int) -> None:
    """Call it before a network is made: it decides the first weights, and the layers' names."""
    keras.utils.clear_session(free_memory=False)
    keras.utils.set_random_seed(seed)


def carry_out(
    job: Job, recipe: str, options: Options, out: Path, say: Callable[[str], None]
) -> dict[str, Any]:
    check_destination(out)
    checkpoint = out / WORK_FOLDER / f"{fingerprint(job, recipe, options)}.npz"
    for note in job.notes:
        say(note)
    if checkpoint.exists():
        say("Resuming the interrupted run.")
    history = fit(job, checkpoint, options.seed, lambda epoch: say(_describe(epoch, job.epochs)))
    with TemporaryDirectory(dir=checkpoint.parent) as name:
        draft = Path(name)
        summary = {"format": 1, "recipe": recipe, "run": checkpoint.stem, "seed": options.seed}
        summary |= job.export(draft, predictor(job.network))
        summary |= {"parameters": job.network.count_params(), "history": history}
        if reason := job.call_for_pretraining(summary):
            summary["advice"] = _advice(reason, recipe, options, out)
        draw_curves(history, draft / "curves.png")
        (draft / SUMMARY_FILE).write_text(json.dumps(summary, indent=2), encoding="utf-8")
        if earlier := publish(draft, out, _chosen_by_another_recipe(recipe, out)):
            say(f"The model that was there is now in {earlier}.")
    checkpoint.unlink()
    with suppress(OSError):  # it may hold another run's checkpoint
        checkpoint.parent.rmdir()
    return summary


def _advice(reason: str, recipe: str, options: Options, out: Path) -> str:
    words = ["pvc", "train", recipe, str(options.data), "--from", "imagenet"]
    for flag in ("validation", "resize"):
        words += (f"--{flag}", str(value)) if (value := getattr(options, flag)) else ()
    if options.mirror is not None:
        words.append("--mirror" if options.mirror else "--no-mirror")
    return (
        f"{reason}. Pretrained weights are likely to do better, in a larger and slower network:\n"
        f"  {shlex.join([*words, '--out', f'{out if out.name else out.absolute()}-imagenet'])}"
    )


def _chosen_by_another_recipe(recipe: str, out: Path) -> dict[str, Any] | None:
    """The keys that came with the model in `out`, or None if this recipe trained it."""
    try:
        earlier = str(json.loads((out / SUMMARY_FILE).read_bytes())["recipe"])
    except (OSError, ValueError, KeyError):
        return {}
    if earlier == recipe:
        return None
    if earlier == POSE_RECIPE:
        from pvc_models.training.pose.pose_job import SETTINGS

        return SETTINGS
    if earlier == DETECTOR:
        return detector_job.SETTINGS
    known = RECIPES | {REGRESSOR.name: REGRESSOR}
    return known[earlier].own_settings if earlier in known else {}


def finished(job: Job, recipe: str, options: Options, out: Path) -> dict[str, Any] | None:
    """The summary of this very run, if `out` holds its model."""
    with suppress(OSError, ValueError):
        summary: dict[str, Any] = json.loads((out / SUMMARY_FILE).read_bytes())
        if summary.get("run") == fingerprint(job, recipe, options):
            return summary
    return None


def fingerprint(job: Job, recipe: str, options: Options) -> str:
    """The same for two runs just when they would give the same model."""
    flags = asdict(options) | {"data": None, "validation": None, "start": None}
    schedule = job.epochs, job.steps_per_epoch, job.learning_rate
    digest = hashlib.sha256(repr((recipe, flags, schedule, job.identity)).encode())
    for weights in job.network.get_weights():
        digest.update(weights.tobytes())
    return digest.hexdigest()[:16]


def _describe(epoch: Epoch, epochs: int) -> str:
    figures = ", ".join(
        f"{name.replace('_', ' ')} {value:{'.1%' if name.endswith('accuracy') else '.4g'}}"
        for name, value in epoch.items()
        if name not in ("epoch", "seconds")
    )
    return f"Epoch {epoch['epoch']:.0f}/{epochs}: {figures} ({epoch['seconds']:.0f} s)"
