"""The segmenter against the corpus's masks, and the whole pipeline on frames. Set PVC_CORPUS."""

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
from pvc.data.images import class_folders, read_image
from pvc_host.robot.protocol import shrunk_size
from pvc_host.station.recognition import open_pipeline
from pvc_host.station.segment import segment
from support.objects import box_overlap, compose, floor, masked_objects, object_classes, read_mask

FRAMES = 100
KNOWN_KINDS = 5


def published_mask(pixels):
    """Canny's edges and Otsu's threshold, with the holes flooded."""
    grey = cv2.GaussianBlur(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), (5, 5), 0)
    level, parts = cv2.threshold(grey, 0, 255, cv2.THRESH_BINARY | cv2.THRESH_OTSU)
    parts = ~parts if np.median(parts[[0, -1]]) else parts
    walls = cv2.morphologyEx(
        cv2.Canny(grey, level / 2, level) | parts, cv2.MORPH_CLOSE, np.ones((5, 5))
    )
    outside = np.pad(walls, 1)
    cv2.floodFill(outside, None, (0, 0), 128)
    return outside[1:-1, 1:-1] != 128


def overlaps(kinds):
    pairs = [(read_image(image), read_mask(mask)) for own in kinds.values() for image, mask in own]
    rows = []
    for name, cut in (("pvc", lambda pixels: segment(pixels).mask), ("published", published_mask)):
        start = time.process_time()
        shares = [
            ((got := cut(pixels)) & mask).sum() / (got | mask).sum() for pixels, mask in pairs
        ]
        milliseconds = 1000 * (time.process_time() - start) / len(pairs)
        rows.append([name, *(f"{v:.3f}" for v in (np.mean(shares), min(shares), milliseconds))])
    print_table(["Segmenter", "Mean IoU", "Least", "CPU ms"], rows)


def composed_frames(pipeline, kinds):
    """Learn from every other photograph, and meet the other views on floors of other colours."""
    random, counts = np.random.default_rng(1), Counter()
    known = random.permutation(list(kinds))[:KNOWN_KINDS].tolist()
    pipeline.learn({kind: [image for image, _ in kinds[kind][::2]] for kind in known})
    held_out = [(kind, view) for kind, own in kinds.items() for view in own[1::2]]
    for index in range(FRAMES):
        chosen = [held_out[row] for row in random.choice(len(held_out), index % 4)]
        frame, boxes = compose([view for _, view in chosen], random)
        found, rights = pipeline.recognize(frame).objects, 0
        for (kind, _), box in zip(chosen, boxes, strict=True):
            labels = [seen.label for seen in found if box_overlap(seen.box, box) >= 0.5]
            group, truth = ("known named", kind) if kind in known else ("unknown rejected", None)
            rights += labels == [truth]
            counts.update([(group, labels == [truth]), ("objects boxed", bool(labels))])
        group = "frames wholly right" if chosen else "empty frames left empty"
        counts[group, rights == len(found) == len(chosen)] += 1
    return counts


def real_frames(pipeline, corpus):
    """Learn three kinds of litter from the first half of their frames, and meet the second."""
    classes, counts = class_folders(corpus / "data" / "litter"), Counter()
    known = list(classes)[:3]
    pipeline.learn({name: classes[name][: len(classes[name]) // 2][::4] for name in known})
    for name, paths in classes.items():
        for path in paths[len(paths) // 2 :: 4]:
            judge(counts, pipeline.recognize(read_image(path)), name, known)
    return counts


def cards(pipeline, corpus):
    """Web photographs, each with its own background, lying on a floor."""
    random, counts, classes = np.random.default_rng(2), Counter(), object_classes(corpus)
    known = random.permutation(list(classes))[:KNOWN_KINDS].tolist()
    pipeline.learn({name: classes[name][:25] for name in known})
    for name, paths in classes.items():
        for path in paths[25 : 37 if name in known else 28]:
            card = read_image(path)
            card, frame = cv2.resize(card, shrunk_size(card, 160)), floor(random).clip(0, 255)
            frame[40 : 40 + card.shape[0], 80 : 80 + card.shape[1]] = card
            judge(counts, pipeline.recognize(frame.astype(np.uint8)), name, known)
    return counts


def judge(counts, view, name, known):
    labels = {seen.label for seen in view.objects}
    if name in known:
        counts["known named", labels - {None} == {name}] += 1
    else:
        counts["unknown rejected", labels == {None}] += 1


def main():
    corpus = Path(os.environ["PVC_CORPUS"])
    kinds, rows = masked_objects(corpus), []
    overlaps(kinds)
    trials = (
        ("composed", composed_frames, kinds),
        ("real", real_frames, corpus),
        ("cards", cards, corpus),
    )
    for title, trial, data in trials:
        with (
            tempfile.TemporaryDirectory() as folder,
            open_pipeline(f"sqlite:///{folder}/station.db", threads=1) as pipeline,
        ):
            counts = trial(pipeline, data)
        for group in sorted({group for group, _ in counts}):
            rows.append(
                [title, group, counts[group, True], counts[group, True] + counts[group, False]]
            )
    print_table(["Frames", "Measure", "Right", "Of"], rows, left=2)


if __name__ == "__main__":
    main()
