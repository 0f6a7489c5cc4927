"""A pipe-feature model's int8 code on unseen simulated pipes: stills, drives and its cost.

Without MODEL it is the shipped one. For the reference network, first run
`pvc train pipe-features --architecture reference --samples 30000 --epochs 6 --out MODEL`.
"""

import argparse
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pvc.build.pipeline import build
from pvc.cli.output import print_table
from pvc.evaluate.drive import evaluate_drive
from pvc.evaluate.engines import built_model
from pvc_models.scenes.frame_folders import FRAMES_FOLDER, LABELS_FILE, write_drive
from pvc_models.scenes.pipes import FRAMES_PER_SECOND, pipe_stills
from pvc_models.shipped import default_project

SEED = 1  # training, and the held-out frames of its curves, use seed 0
STILLS, DRIVES, DRIVE_FRAMES = 3600, 16, 800


def stills(models):
    right = defaultdict(list)
    for frame in pipe_stills(STILLS, SEED, held_out=True):
        hits = [model.predict(frame.pixels).label == frame.label for model in models.values()]
        for condition in [("all", ""), ("class", frame.label), *asdict(frame.conditions).items()]:
            right[condition].append(hits)
    rows = [
        (*condition, len(hits), *(f"{share:.2%}" for share in np.mean(hits, axis=0)))
        for condition, hits in sorted(right.items())
    ]
    print_table(("Condition", "", "Frames", *models), rows, left=2)


def drives(model, scratch):
    by_window, recommended = defaultdict(list), []
    for seed in range(SEED, SEED + DRIVES):
        folder = scratch / f"drive-{seed}"
        write_drive(folder, DRIVE_FRAMES, seed, held_out=True)
        drive = evaluate_drive(model, folder / FRAMES_FOLDER, folder / LABELS_FILE)
        recommended.append(drive.recommended)
        for score in drive.windows:
            by_window[score.window].append(score)
    rows = [
        (
            window,
            sum(score.steady_errors for score in scores),
            " ".join(str(score.steady_errors) for score in scores),
            f"{np.mean([score.steady_accuracy for score in scores]):.2%}",
            f"{np.mean([score.delay_frames for score in scores]) / FRAMES_PER_SECOND:.2f} s",
            sum(score.missed for score in scores),
        )
        for window, scores in by_window.items()
    ]
    print_table(("Window", "Steady errors", "By drive", "Accuracy", "Delay", "Missed"), rows)
    print("Recommended:", *recommended)


def costs(builds):
    frame, rows = next(pipe_stills(1, SEED)).pixels, []
    for name, built in builds.items():
        run, report = built_model(built, emulate=True).predict(frame), built.report
        sizes = report.macs, run.instructions, sum(report.ram.blocks), report.flash.total
        rows.append((name, *(f"{size:,}" for size in sizes), f"{run.milliseconds:.1f}"))
    print_table(("Model", "MACs", "Instructions", "Arena", "Flash", "ms (emulated)"), rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", metavar="MODEL", nargs="*", type=Path)
    arguments = parser.parse_args()
    folders = arguments.models or [default_project()]
    with TemporaryDirectory() as name:
        scratch = Path(name)
        builds = {f.name: build(f, target="esp32", out=scratch / f.name) for f in folders}
        models = {name: built_model(built) for name, built in builds.items()}
        costs(builds)
        stills(models)
        drives(models[folders[0].name], scratch)


if __name__ == "__main__":
    main()
