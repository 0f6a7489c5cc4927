import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from pvc.tasks.detect.precision import Objects, average_precisions, match, summarise


def _image(random):
    """Whole pixels and coarse scores make ties, as int8 does. Class 3 is never true."""
    count, guesses = random.integers(0, 9), random.choice([0, 5, 20, 450], p=[0.1, 0.4, 0.4, 0.1])
    sides = np.hstack(
        [random.integers(0, 30, (count + 1, 2)), random.integers(8, 24, (count + 1, 2))]
    )
    classes, near = random.integers(0, 3, count + 1), random.integers(0, count + 1, guesses)
    found = sides[near] + random.integers(-2, 3, (guesses, 4))
    guessed = np.where(random.random(guesses) < 0.2, random.integers(0, 4, guesses), classes[near])

    def corners(boxes):
        return boxes.reshape(-1, 2, 2).cumsum(axis=1).reshape(-1, 4).astype(float)

    return (
        Objects(guessed, corners(found), random.integers(1, 30, guesses) / 30),
        Objects(classes[:count], corners(sides[:count]), crowds=random.random(count) < 0.15),
    )


def _records(objects_by_image, key, member):
    records = []
    for image, objects in enumerate(objects_by_image):
        rows = zip(objects.classes, objects.corners, getattr(objects, member), strict=True)
        for label, (left, top, right, bottom), value in rows:
            box = [left, top, right - left, bottom - top]
            place = {"id": len(records) + 1, "image_id": image, "category_id": int(label)}
            records.append(place | {"bbox": box, "area": box[2] * box[3], key: value.item()})
    return records


@pytest.mark.parametrize("seed", range(4))
def test_it_equals_pycocotools(seed):
    random = np.random.default_rng(seed)
    found, true = zip(*(_image(random) for _ in range(20)), strict=True)
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(len(true))],
        "categories": [{"id": label} for label in range(4)],
        "annotations": _records(true, "iscrowd", "crowds"),
    }
    truth.createIndex()
    reference = COCOeval(truth, truth.loadRes(_records(found, "score", "scores")), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    ours = summarise(average_precisions(map(match, found, true)))
    assert 0.01 < ours["map"] < ours["map50"] < 0.95
    assert (ours["map"], ours["map50"]) == pytest.approx(tuple(reference.stats[:2]), abs=1e-9)
