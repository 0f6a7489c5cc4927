"""How many objects the station's boxes find in cluttered scenes, and what a frame costs.

Set PVC_CORPUS. Arguments are further folders of real photographs, annotated as for `pvc eval`.
"""

import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from pvc.cli.output import print_table
from pvc.data.annotations.boxes import read_boxes
from pvc.data.images import list_images, read_image
from pvc_host.station import pictures
from pvc_host.station.recognition import open_pipeline
from pvc_host.station.segment import segment
from support.objects import FRAME, box_overlap, compose, masked_objects

FRAMES = 30
KNOWN_KINDS = 5


def annotated(folder):
    images = read_boxes(folder).images
    for image in images[:: max(len(images) // FRAMES, 1)][:FRAMES]:
        corners = image.corners
        yield (
            read_image(image.path),
            np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]),
            None,
        )


def pasted(pipeline, kinds, backgrounds):
    """Three of ETH-80's cut-outs over a photograph, in views that were not learned."""
    random = np.random.default_rng(1)
    known = random.permutation(list(kinds))[:KNOWN_KINDS].tolist()
    pipeline.learn({kind: [image for image, _ in kinds[kind][::2]] for kind in known})
    held_out = [(kind, view) for kind, own in kinds.items() for view in own[1::2]]
    for path in backgrounds:
        chosen = [held_out[row] for row in random.choice(len(held_out), 3)]
        behind = cv2.resize(read_image(path), FRAME[::-1], interpolation=cv2.INTER_AREA)
        frame, boxes = compose([view for _, view in chosen], random, behind.astype(float))
        yield frame, boxes, [kind if kind in known else None for kind, _ in chosen]


def measure(pipeline, scenes):
    """The plain-floor method, run on the same frames, is the yardstick."""
    counts = Counter()
    for pixels, truth, labels in scenes:
        start = time.process_time()
        plain = segment(pixels).boxes
        for box in plain:
            pipeline.backbone.features(pictures.crop(pixels, box))
        middle = time.process_time()
        found = pipeline.recognize(pixels).objects
        counts.update(plain_time=middle - start, time=time.process_time() - middle)
        counts.update(objects=len(truth), boxes=len(found))
        for index, box in enumerate(truth):
            hits = [one.label for one in found if box_overlap(one.box, box) >= 0.5]
            counts["found"] += bool(hits)
            counts["plain"] += any(box_overlap(one, box) >= 0.5 for one in plain)
            counts["right"] += bool(labels) and labels[index] in hits
    return [
        counts["objects"],
        *(f"{counts[key] / counts['objects']:.0%}" for key in ("found", "plain")),
        f"{counts['boxes'] / counts['objects']:.2f}",
        f"{counts['time'] / counts['plain_time']:.2f}",
        f"{counts['right']} of {counts['found']}" if labels else "",
    ]


def main():
    corpus = Path(os.environ["PVC_CORPUS"])
    folders = [corpus / "data" / "raccoons", *map(Path, sys.argv[1:])]
    with (
        tempfile.TemporaryDirectory() as folder,
        open_pipeline(f"sqlite:///{folder}/station.db", threads=1) as pipeline,
    ):
        rows = [[one.name, *measure(pipeline, annotated(one))] for one in folders]
        backgrounds = [path for one in folders[-1:] for path in list_images(one)][-FRAMES:]
        scenes = pasted(pipeline, masked_objects(corpus), backgrounds)
        rows.append(["ETH-80 on photographs", *measure(pipeline, scenes)])
    titles = ["Objects", "Found", "By the plain method", "Boxes an object", "Time", "Named rightly"]
    print_table(["Scenes", *titles], rows)


if __name__ == "__main__":
    main()
