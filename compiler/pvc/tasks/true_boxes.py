"""The annotated boxes that a detector's or a grid's answers are held to."""

from pathlib import Path

import numpy as np

from pvc.data.annotations.boxes import read_boxes
from pvc.data.annotations.parts import for_scoring
from pvc.errors import Refusal
from pvc.tasks.detect.precision import Objects
from pvc.tasks.label_matching import match_labels
from pvc.tasks.metric import Corners, Examples


def true_boxes(data: Path, labels: tuple[str, ...], first: int = 0) -> Examples:
    """Each image with its `Objects`. The labels before `first` name no object."""
    boxes, labels = read_boxes(data), labels[first:]
    images, notes = for_scoring(boxes.images)
    names = dict.fromkeys(shape.label for image in images for shape in image.shapes)
    if all(shape.crowd for image in images for shape in image.shapes):
        raise Refusal(f"{data}: the images to score have no boxes")
    if not all(map(str.isdecimal, labels)) or all(map(str.isdecimal, names)):
        indices = match_labels(names, labels, data)
    elif len(names) == len(labels) == 1:
        indices = dict.fromkeys(names, 0)
    else:
        raise Refusal(
            f"{data}: its classes have names, and the model's do not: build with --labels"
        )
    examples = []
    for image in images:
        classes = np.array([first + indices[shape.label] for shape in image.shapes], int)
        crowds = np.array([shape.crowd for shape in image.shapes], bool)
        examples.append((image.path, Objects(classes, image.corners, crowds=crowds)))
    return examples, [*notes, *boxes.notes]


def named(objects: Objects, labels: tuple[str, ...]) -> list[tuple[str, Corners]]:
    pairs = zip(objects.classes, objects.corners.tolist(), strict=True)
    return [(labels[index], corners) for index, corners in pairs]
