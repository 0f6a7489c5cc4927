"""Objects in cluttered frames, by the shipped finder and by a user's detector."""

import cv2
import numpy as np
import pytest

from pvc.build.pipeline import build
from pvc.data.annotations.boxes import read_boxes
from pvc.data.images import list_images, read_image
from pvc.errors import Refusal
from pvc.quantize import to_int8
from pvc_host.station.backbone import DEFAULT_BACKBONE, PUBLISHED_BACKBONE, SMALL_BACKBONE
from pvc_host.station.recognition import open_pipeline
from pvc_host.station.segment import segment
from support import projects
from support.detectors import spots, spotter
from support.objects import FRAME, box_overlap, compose, masked_objects
from support.reference_features import hub_folder
from support.toys import scene


def rubble(seed=0):
    blocks = np.random.default_rng(seed).integers(0, 255, (12, 16, 3), np.uint8)
    return cv2.resize(blocks, FRAME[::-1], interpolation=cv2.INTER_NEAREST)


def test_a_plain_floor_takes_the_cheap_path_and_rubble_does_not():
    assert not segment(scene("red")).cluttered and not segment(scene()).cluttered
    assert segment(rubble()).cluttered


def test_clutter_in_which_nothing_is_found_is_still_an_obstacle(pipeline):
    assert [found.label for found in pipeline.recognize(rubble()).objects] == [None]


def test_a_users_detector_gives_the_boxes(url, backbone, tmp_path):
    samples = [[np.float32(spots((1, 1, channel))[None] / 255)] for channel in (0, 1)]
    graph = to_int8(spotter(), lambda: iter(samples), (0, 1)).graph
    model, keys = projects.save(graph, tmp_path / "spotter.tflite"), {"pixel_range": "0:1"}
    built = build(model, target="host", out=tmp_path / "boxes", head="distances", **keys)
    frame = spots((2, 1, 0), zoom=5)
    frame[..., 2] = rubble()[..., 2]
    with open_pipeline(url, backbone=backbone, detector=built.folder) as pipeline:
        assert [found.box for found in pipeline.recognize(frame).objects] == [(80, 40, 40, 40)]
    raw = build(model, target="host", out=tmp_path / "raw", task="raw", **keys)
    with pytest.raises(Refusal, match="finds boxes"), open_pipeline(url, detector=raw.folder):
        pass


@pytest.mark.parametrize(
    ("name", "least"), [(DEFAULT_BACKBONE, 5), (SMALL_BACKBONE, 5), (PUBLISHED_BACKBONE, 3)]
)
def test_cut_outs_are_found_on_a_photograph(corpus, url, name, least):
    hub_folder(name)
    random, views = np.random.default_rng(0), [own[0] for own in masked_objects(corpus).values()]
    hits = 0
    with open_pipeline(url, backbone=name, threads=1) as pipeline:
        for index, path in enumerate(list_images(corpus / "data/objects/pizza")[:2]):
            behind = cv2.resize(read_image(path), FRAME[::-1]).astype(float)
            frame, boxes = compose(views[4 * index : 4 * index + 4], random, behind)
            found = pipeline.recognize(frame).objects
            hits += sum(any(box_overlap(one.box, box) >= 0.5 for one in found) for box in boxes)
    assert hits >= least


def test_raccoons_are_found_in_their_surroundings(corpus, url):
    hub_folder(DEFAULT_BACKBONE)
    images, hits, boxes = read_boxes(corpus / "data/raccoons").images[:8], 0, 0
    with open_pipeline(url, threads=1) as pipeline:
        for image in images:
            left, top, right, bottom = image.corners[0]
            found = pipeline.recognize(read_image(image.path)).objects
            truth = (left, top, right - left, bottom - top)
            hits += any(box_overlap(one.box, truth) >= 0.5 for one in found)
            boxes += len(found)
    assert hits >= 6 and boxes <= 16
