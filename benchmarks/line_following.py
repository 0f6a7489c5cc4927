"""The line recipe's int8 code on the corpus's frames: `python line_following.py CORPUS`.

It cross-validates the default, on the real frames, the Gazebo ones and a drawn track of another
kind. With --reference FOLDER it trains the reference network at each width instead.
"""

import argparse
import sys
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from pvc.build.pipeline import build
from pvc.cli.main import main as pvc
from pvc.cli.output import print_table
from pvc.common.files import write_atomically
from pvc.data.images import read_image
from pvc.evaluate.engines import built_model
from pvc.tasks.label_matching import match_labels
from pvc_models.shipped import shipped_project
from pvc_models.training import run
from pvc_models.training.classify.classifier_job import ClassifierJob
from pvc_models.training.classify.dataset import load_classes, training_classes
from pvc_models.training.classify.recipes import LINE_FOLLOW
from pvc_models.training.classify.run_config import make_config
from pvc_models.training.classify.split import folds
from pvc_models.training.job import Options

WIDTHS = (0.25, 0.5, 0.75, 1.0)
BENDS = {"Left": -1, "Straight": 0, "Right": 1}


def write_bends(folder, count=100):
    """Another kind of track: red tape on wood, labelled by its bend and not by where it lies."""
    random, ahead = np.random.default_rng(0), np.linspace(0, 1, 40)
    for (name, side), index in product(BENDS.items(), range(count)):
        planks = random.normal(1, 0.06, (1, 7, 1)) * random.normal(1, 0.03, (24, 7, 1))
        floor = cv2.resize(planks * (120, 160, 190), (320, 240), interpolation=cv2.INTER_NEAREST)
        bend = side * random.uniform(60, 200) * np.maximum(ahead - random.uniform(0, 0.4), 0) ** 2
        across = random.uniform(90, 230) + random.normal(0, 20) * ahead + 1.6 * bend
        points = np.stack([across, 250 * (1 - ahead)], axis=1).astype(np.int32)
        cv2.polylines(floor, [points], False, (40, 40, 170), int(random.integers(18, 34)))
        light = random.uniform(0.5, 1.2) * np.linspace(*random.uniform(0.7, 1.1, 2), 320)[:, None]
        frame = cv2.convertScaleAbs(floor * light + random.normal(0, 4, floor.shape))
        write_atomically(
            folder / name / f"bend{index}.jpg", cv2.imencode(".jpg", frame)[1].tobytes()
        )
    return folder


def count_right(built, paths):
    """Of the original files, through the built code's own preprocessing."""
    model = built_model(built)
    truth = match_labels({path.parent.name for path in paths}, model.labels, built.folder)
    return sum(model.predict(read_image(path)).index == truth[path.parent.name] for path in paths)


def cross_validate(classes, seed, scratch):
    """Each frame is scored once, by a model that saw neither it nor a near-duplicate of it."""
    options, paths = Options(seed=seed), [path for paths in classes.values() for path in paths]
    config = make_config(LINE_FOLLOW, options, classes)
    whole, right = load_classes(classes, config.spec), 0
    for number, split in enumerate(folds(whole.pictures, whole.classes, seed)):
        run.seed_everything(seed)
        job = ClassifierJob(LINE_FOLLOW, options, config, whole.divide(split))
        out = scratch / "fold"
        run.carry_out(job, LINE_FOLLOW.name, options, out, lambda line: None)
        built = build(out, board="h7", out=scratch / "build")
        right += count_right(built, [paths[row] for row in split.held_out])
        print(f"seed {seed}, fold {number + 1}: {right} right so far", file=sys.stderr)
    return right


def default(lines, seeds, scratch):
    starter = build(shipped_project(LINE_FOLLOW.name), board="h7", out=scratch / "starter")
    rows, bends = [], write_bends(scratch / "bends")
    for kind, folder, tries in (("real", lines, seeds), ("sim", lines, 1), ("bend", bends, 1)):
        classes = {
            name: [path for path in paths if path.name.startswith(kind)]
            for name, paths in training_classes(folder).items()
        }
        paths = [path for paths in classes.values() for path in paths]
        tuned = [cross_validate(classes, seed, scratch) for seed in range(tries)]
        shown = [f"{n} ({n / len(paths):.1%})" for n in (count_right(starter, paths), *tuned)]
        rows.append((kind, len(paths), shown[0], ", ".join(shown[1:])))
    print_table(("Frames", "Count", "Starter, as shipped", "Fine-tuned, by seed"), rows)
    answer, report = (
        built_model(starter, emulate=True).predict(read_image(paths[0])),
        starter.report,
    )
    print(
        f"On the plain H7: {answer.instructions:,} instructions (emulated), "
        f"{report.ram.total:,} B of RAM, {report.flash.total:,} B of flash"
    )


def reference(lines, out):
    command = ["sweep", LINE_FOLLOW.name, str(lines), "--out", str(out), "--board", "h7-plus"]
    for width, attention in product(WIDTHS, ("", "+cbam")):
        command += ["--architecture", f"mobilenet-v2-{width}{attention}"]
    pvc([*command, "--size", "224", "--epochs", "3", "--batch-size", "8"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--reference", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    lines = arguments.corpus / "data/lines"
    if arguments.reference:
        reference(lines, arguments.reference)
        return
    with TemporaryDirectory() as name:
        default(lines, arguments.seeds, Path(name))


if __name__ == "__main__":
    main()
