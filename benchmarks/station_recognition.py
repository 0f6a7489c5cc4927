"""Known objects named and unknown ones rejected, for each backbone and recogniser.

Set PVC_CORPUS. Features are kept in the user's cache folder, so only the first run is slow.
"""

import os
import sys
from pathlib import Path

import numpy as np
import platformdirs

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from pvc.cli.output import print_table
from pvc.data.images import class_folders, read_image
from pvc_host.station.backbone import DEFAULT_BACKBONE, PUBLISHED_BACKBONE, SMALL_BACKBONE
from pvc_host.station.backbone.session import Backbone
from pvc_host.station.recogniser import RECOGNISERS
from support.objects import masked_objects, object_classes, rates

SIZES = (5, 7, 9, 12)
SEEDS = range(100, 120)  # the recogniser's constants were chosen on 0 to 99 and 120 to 149
TARGETS = (0.976, 0.965)
METHODS = [
    (DEFAULT_BACKBONE, "ridge"),
    (DEFAULT_BACKBONE, "svdd"),
    (SMALL_BACKBONE, "ridge"),
    (PUBLISHED_BACKBONE, "ridge"),
    (PUBLISHED_BACKBONE, "svdd"),
]


def features_of(backbone, name, classes):
    kept = platformdirs.user_cache_path("pvc-benchmarks") / backbone / f"{name}.npy"
    if not kept.exists():
        network = Backbone(backbone, threads=1)
        rows = [network.features(read_image(path)) for own in classes.values() for path in own]
        kept.parent.mkdir(parents=True, exist_ok=True)
        np.save(kept, rows)
    return np.load(kept), np.repeat(range(len(classes)), [len(own) for own in classes.values()])


def pair(shares):
    return f"{100 * shares[0]:.1f} / {100 * shares[1]:.1f}"


def main():
    corpus = Path(os.environ["PVC_CORPUS"])
    objects = object_classes(corpus)
    eth = {kind: [image for image, _ in views] for kind, views in masked_objects(corpus).items()}
    cifar = {name: own[:35] for name, own in class_folders(corpus / "data/cifar10/test").items()}
    others = {
        "The first 25 files of a class": ("objects", objects, 25, SIZES, False),
        "5 images a class": ("objects", objects, 5, SIZES),
        "1 class": ("objects", objects, 25, [1]),
        "2 classes": ("objects", objects, 25, [2]),
        "3 classes": ("objects", objects, 25, [3]),
        "ETH-80": ("eth", eth, 14, [3, 5, 6]),
        "CIFAR-10": ("cifar", cifar, 22, [5, 7]),
    }

    def measure(method, name, classes, per_class, sizes, shuffled=True):
        features, labels = features_of(method[0], name, classes)
        fit = RECOGNISERS[method[1]]
        return np.array(
            [rates(fit, features, labels, per_class, sizes, s, shuffled) for s in SEEDS]
        )

    rows = []
    for method in METHODS:
        runs = measure(method, "objects", objects, 25, SIZES)
        summary = [*runs.mean(axis=0), runs.mean(axis=(0, 1)), runs.mean(axis=1).min(axis=0)]
        rows.append([*method, *map(pair, summary), f"{(runs >= TARGETS).all(axis=2).mean():.0%}"])
    print("Known named / unknown rejected, in percent, with 25 images a class")
    titles = [*map(str, SIZES), "Mean", "Worst draw", "Trials that meet both targets"]
    print_table(["Backbone", "Recogniser", *titles], rows, left=2)
    rows = [
        [title, *(pair(measure(m, *trial).mean(axis=(0, 1))) for m in (METHODS[0], METHODS[-1]))]
        for title, trial in others.items()
    ]
    print_table(["Trial", "Default", "Published"], rows)


if __name__ == "__main__":
    main()
