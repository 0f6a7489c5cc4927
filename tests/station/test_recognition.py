"""The recognisers, the clusters, the segmenter and the backbones."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from safetensors.numpy import save_file

from pvc.data.images import read_image
from pvc.errors import Refusal
from pvc_host.station import recogniser
from pvc_host.station.backbone import DEFAULT_BACKBONE, PUBLISHED_BACKBONE, SMALL_BACKBONE
from pvc_host.station.backbone.session import Backbone
from pvc_host.station.clusters import find_clusters
from pvc_host.station.duplicates import first_views, sketch
from pvc_host.station.recogniser import RECOGNISERS, KernelRidge
from pvc_host.station.segment import segment
from support import objects
from support.toys import scene


def unit(rows):
    return (rows / np.linalg.norm(rows, axis=-1, keepdims=True)).astype(np.float32)


def blobs(classes, each, noise=0.5):
    random, labels = np.random.default_rng(0), np.repeat(range(classes), each)
    centres = random.normal(size=128) + random.normal(size=(classes, 128))
    return unit(centres[labels] + random.normal(0, noise, (len(labels), 128))), labels


def test_left_out_scores_equal_those_of_fitting_again(monkeypatch):
    features, labels = blobs(3, 6)
    scores = []
    monkeypatch.setattr(recogniser, "_thresholds", lambda *both: scores.extend(both))
    features = KernelRidge(features, labels)._damped(features)
    distances = 1 - features.astype(float) @ features.T
    kernel = np.exp(-distances / (2 * distances.mean()))

    def without(out):
        ridge = kernel[~out][:, ~out] + 0.02 * np.eye((~out).sum())
        return kernel[out][:, ~out] @ np.linalg.solve(ridge, np.eye(3)[labels[~out]])

    assert scores[0][0][0] == pytest.approx(without(np.arange(18) == 0)[0, 0], abs=1e-3)
    assert scores[1][2] == pytest.approx(without(labels == 2).max(axis=1), abs=1e-3)


@pytest.mark.parametrize("landmarks", [2048, 100])
def test_the_unknown_is_rejected_by_a_threshold_from_training_alone(monkeypatch, landmarks):
    monkeypatch.setattr(recogniser, "_LANDMARKS", landmarks)
    assert objects.rates(KernelRidge, *blobs(15, 50), 25, [2, 5, 12], seed=0).min() >= 0.98


@pytest.mark.parametrize("name", RECOGNISERS)
@pytest.mark.parametrize(
    ("classes", "each", "noise"), [(1, 1, 0), (1, 9, 0), (3, 1, 0), (2, 2, 0.3)]
)
def test_few_or_identical_images_are_still_recognised(name, classes, each, noise):
    features, labels = blobs(classes, each, noise)
    margins = RECOGNISERS[name](features, labels).margins(features)
    assert (margins.argmax(axis=1) == labels).all() and (margins.max(axis=1) > 0).all()


def test_groups_are_split_and_a_chain_of_views_is_not():
    features, labels = blobs(4, 10, noise=0.3)
    found = find_clusters(features, max_distance=0.9)
    assert sorted(labels[cluster.rows].tolist() for cluster in found) == [
        [k] * 10 for k in range(4)
    ]
    angles = np.linspace(0, 0.8, 12)
    [chain] = find_clusters(unit(np.c_[np.cos(angles), np.sin(angles)]), max_distance=0.16)
    assert chain.tight and len(chain.rows) == 12


def test_an_unchanged_scene_is_a_repeat_even_if_its_box_has_changed():
    frames = [scene("red"), scene("red") // 2, scene("red", seed=1)]
    boxes = [(50, 30, 60, 60), (40, 28, 95, 70), (50, 30, 60, 60)]
    alike = unit(np.c_[np.full(3, 3), np.eye(3)])
    assert first_views(alike, list(map(sketch, frames, boxes)), 0).tolist() == [True, False, True]


def test_an_empty_floor_has_no_objects():
    floors = [objects.compose([], np.random.default_rng(seed))[0] for seed in range(10)]
    assert [segment(floor).boxes for floor in floors] == [[]] * 10


def test_the_segmenter_finds_the_corpus_masks(corpus):
    views = [view for own in objects.masked_objects(corpus).values() for view in own[::4]]
    pairs = [(segment(read_image(image)).mask, objects.read_mask(mask)) for image, mask in views]
    assert np.mean([(got & mask).sum() / (got | mask).sum() for got, mask in pairs]) > 0.85


@pytest.mark.parametrize(
    ("name", "least"),
    [(DEFAULT_BACKBONE, 0.95), (SMALL_BACKBONE, 0.88), (PUBLISHED_BACKBONE, 0.85)],
)
def test_backbones_from_the_hub_tell_the_corpus_objects_apart(corpus, name, least):
    backbone, classes = Backbone(name, threads=1), list(objects.object_classes(corpus).values())
    paths = [path for own in classes[:8] for path in own[:20]]
    features = np.stack([backbone.features(read_image(path)) for path in paths])
    runs = [
        objects.rates(KernelRidge, features, np.repeat(range(8), 20), 15, [5], s) for s in range(10)
    ]
    assert np.mean(runs, axis=(0, 1)).min() >= least


def identity_model(path, shape):
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)] for name in "xy"]
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "g", *ends)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path
    )
    return str(path)


def test_a_users_float_model_gets_its_layout_and_scaling(tmp_path):
    red = np.full((10, 20, 3), (255, 0, 0), np.uint8)
    first = Backbone(identity_model(tmp_path / "torch.onnx", ["n", 3, "h", "w"]))
    imagenet = np.array([0.515 / 0.229, -0.456 / 0.224, -0.406 / 0.225])
    assert first.features(red) == pytest.approx(unit(imagenet), abs=1e-3)
    last = identity_model(tmp_path / "keras.onnx", [1, 8, 8, 3])
    assert Backbone(last, (-1, 1)).features(red) == pytest.approx(unit(np.array([1, -1, -1])))
    with pytest.raises(Refusal, match="--pixel-range"):
        Backbone(last)


def test_what_is_no_backbone_is_refused(tmp_path):
    (tmp_path / "text.onnx").write_text("no model")
    save_file({"other": np.zeros(1)}, tmp_path / "model.safetensors")
    causes = {
        tmp_path / "text.onnx": "not an ONNX model",
        identity_model(tmp_path / "flat.onnx", [1, 5]): "one RGB image",
        identity_model(tmp_path / "batch.onnx", [2, 3, 8, 8]): "fails on one image",
        tmp_path: "export any other model to ONNX",
    }
    for family in ("bert", "siglip"):
        (tmp_path / "config.json").write_text(json.dumps({"model_type": family}))
        for source, cause in causes.items():
            with pytest.raises(Refusal, match=cause):
                Backbone(str(source)).features(scene())
