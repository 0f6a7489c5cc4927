"""Open-set trials on the corpus's objects, and frames composed from its masked ones."""

import cv2
import numpy as np

from pvc.data.images import class_folders, list_images, read_image

FRAME = (240, 320)


def object_classes(corpus):
    classes = class_folders(corpus / "data" / "objects")
    del classes["windsor_chair"]  # it is a chair too
    return classes


def trials(labels, per_class, sizes, seed, shuffled=True):
    """For each number of known classes: training rows, test rows, and labels with -1 unknown."""
    random = np.random.default_rng(seed)
    order = random.permutation(labels.max() + 1)
    members = [np.flatnonzero(labels == label) for label in order]
    chosen = [(random.permutation(own) if shuffled else own)[:per_class] for own in members]
    for size in sizes:
        training, place = np.concatenate(chosen[:size]), np.argsort(order)[labels]
        yield (
            training,
            np.setdiff1d(range(len(labels)), training),
            np.where(place < size, place, -1),
        )


def rates(fit, features, labels, per_class, sizes, seed, shuffled=True):
    """For each size, the shares of known objects named rightly and of unknown ones rejected."""
    rows = []
    for training, test, truth in trials(labels, per_class, sizes, seed, shuffled):
        margins = fit(features[training], truth[training]).margins(features[test])
        right = np.where(margins.max(axis=1) > 0, margins.argmax(axis=1), -1) == truth[test]
        rows.append([right[truth[test] >= 0].mean(), right[truth[test] < 0].mean()])
    return np.array(rows)


def masked_objects(corpus):
    """Each kind's views, as pairs of an image's path and its mask's."""
    root, kinds = corpus / "data" / "objects_masked", {}
    for name, images in class_folders(root / "images").items():
        pairs = zip(images, list_images(root / "masks" / name), strict=True)
        kinds.setdefault(name.rstrip("0123456789"), []).extend(pairs)
    return kinds


def read_mask(path):
    return read_image(path)[..., 0] > 127


def floor(random):
    """A plain floor of any dull colour, under a lamp, with a grain and a sensor's noise."""
    y, x = np.mgrid[: FRAME[0], : FRAME[1]] / FRAME[1]
    light = 1 - random.uniform(0, 0.4) * ((x - random.random()) ** 2 + (y - random.random()) ** 2)
    grain = cv2.resize(random.normal(0, 2, (24, 32)), FRAME[::-1], interpolation=cv2.INTER_CUBIC)
    colour = random.uniform(70, 210) + random.normal(0, 10, 3)
    return light[..., None] * colour + grain[..., None] + random.normal(0, 2, (*FRAME, 3))


def compose(views, random, background=None):
    """Up to four objects on a floor, one in a quarter. Return the frame and their boxes."""
    frame, boxes = floor(random) if background is None else background, []
    for (image, mask), quarter in zip(views, random.permutation(4), strict=False):
        x, y, width, height = cv2.boundingRect(read_mask(mask).astype(np.uint8))
        layers = np.dstack([read_image(image), read_mask(mask)]).astype(np.float32)
        scale = random.uniform(65, 100) / max(width, height)
        cut = layers[y : y + height, x : x + width]
        cut = cv2.resize(cut, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        height, width = cut.shape[:2]
        x = quarter % 2 * 160 + random.integers(8, 153 - width)
        y = quarter // 2 * 120 + random.integers(8, 113 - height)
        under = frame[y : y + height, x : x + width]
        under += cut[..., 3:] * (cut[..., :3] - under)
        boxes.append((x, y, width, height))
    return frame.clip(0, 255).astype(np.uint8), boxes


def box_overlap(one, other):
    """Intersection over union."""
    low, high = (
        np.maximum(one[:2], other[:2]),
        np.minimum(*(np.add(b[:2], b[2:]) for b in (one, other))),
    )
    shared = (high - low).clip(0).prod()
    return shared / (one[2] * one[3] + other[2] * other[3] - shared)
