"""`pvc train` with its defaults on folders of images: the time, and the int8 code's accuracy."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from pvc.build.pipeline import build
from pvc.cli.output import print_table
from pvc.evaluate.engines import built_model
from pvc.evaluate.folder import evaluate_folder


def measure(data, recipe, flags, out):
    command = [Path(sys.executable).with_name("pvc"), "train", recipe, data, "--out", out, *flags]
    before = os.times()
    printed = subprocess.run([*command, "--json"], check=True, stdout=subprocess.PIPE).stdout
    *_, user, system, wall = (new - old for new, old in zip(os.times(), before, strict=True))
    summary, built = json.loads(printed), build(out, out=out / "build")
    scores = evaluate_folder(built_model(built), out / "held-out").scores
    images = sum(summary["training_images"]), scores.count, summary["set_aside"]
    accuracies = f"{summary['accuracy']:.1%}", f"{scores.accuracy:.1%}"
    return data.name, *images, *accuracies, f"{user + system:.0f}", f"{wall:.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to pvc train.")
    parser.add_argument("data", nargs="+", type=Path)
    parser.add_argument("--recipe", default="classifier")
    arguments, flags = parser.parse_known_args()
    with TemporaryDirectory() as name:
        rows = [
            measure(data, arguments.recipe, flags, Path(name, str(number)))
            for number, data in enumerate(arguments.data)
        ]
    header = ("Data", "Trained on", "Held out", "Set aside", "Float", "Int8", "CPU s", "Wall s")
    print_table(header, rows)


if __name__ == "__main__":
    main()
