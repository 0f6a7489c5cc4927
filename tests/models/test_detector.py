import shlex
from pathlib import Path

import numpy as np
import pytest

from pvc.data.annotations.boxes import BoxedImage
from pvc.data.annotations.shapes import Shape
from pvc_models.networks.architecture import Architecture
from pvc_models.networks.detectors import build_detector
from pvc_models.training.detect.augment import Scenes
from pvc_models.training.detect.input_size import input_size
from pvc_models.training.job import Options
from pvc_models.training.run import prepare_job
from support.annotated import put, voc, write_voc


def test_a_folder_of_boxes_becomes_code_that_finds_them(pvc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, test = write_voc(Path("my blocks"), 30), write_voc(Path("unseen"), 10, seed=1)
    put(data / "0.xml", voc("0.png", [("red", 4, 4, 4, 4)]))
    flags = "--architecture", "pyramid-0.5", "--size", 64, "--epochs", 3, "--batch-size", 4
    trained = pvc("train", "detector", data, "--out", "model", *flags, "--json")
    assert "Boxes of no area, which are skipped: 1" in trained.err
    command = shlex.split(trained.json["advice"].splitlines()[-1])
    assert command[:6] == ["pvc", "train", "detector", "my blocks", "--from", "imagenet"]

    monkeypatch.chdir("model")
    assert pvc("build", "--target", "host", "--out", "../build").code == 0
    monkeypatch.chdir(tmp_path)
    found = pvc("eval", "build", test, "--json").json
    assert found["map50"] > 0.85 and found["map"] == pytest.approx(found["float_map"], abs=0.06)
    held_out = pvc("eval", "build", "model/held-out", "--json").json
    assert held_out["float_map50"] == pytest.approx(trained.json["map50"], abs=0.1)
    assert pvc("check", "build", "--data", test, "--accuracy", "85%").code == 0
    put(test / "0.xml", voc("0.png", [("green", 4, 4, 9, 9)]))
    assert "'green' is not one of the model's labels" in pvc("eval", "build", test).err

    tuned = prepare_job("detector", Options(data=data, start="model"), Path("again"))
    assert tuned.network.get_layer("scores_8").get_weights()[0].any()


def test_a_class_that_only_held_out_images_have_is_named_before_training(pvc, tmp_path):
    write_voc(tmp_path / "data/train", 5)
    write_voc(tmp_path / "data/val", 1)
    put(tmp_path / "data/val/0.xml", voc("0.png", [("bleu", 4, 4, 9, 9)]))
    refused = pvc("train", "detector", tmp_path / "data", "--out", tmp_path / "model")
    assert refused.code == 2 and "0.xml" in refused.err and "did you mean `blue`" in refused.err


@pytest.mark.parametrize("channels", [1, 3])
def test_boxes_follow_their_objects_through_every_change(channels):
    pictures = np.zeros((1, 72, 108, channels), np.uint8)
    pictures[0, 18:36, 27:54] = 255
    objects = [np.float32([[0, 0.25, 0.25, 0.5, 0.5]])]
    scenes, random = (
        Scenes(pictures, objects, (64, 96, channels), np.array([1, 0])),
        np.random.default_rng(0),
    )
    whiteness, classes = [], set()
    for _ in range(100):
        scene, boxes = scenes.scene([0] * 4, False, random)
        for label, left, top, right, bottom in boxes.round().astype(int):
            whiteness.append((scene[top:bottom, left:right].mean(axis=2) > 140).mean())
            classes.add(label)
    assert np.median(whiteness) > 0.92 and min(whiteness) > 0.4 and classes == {0, 1}


def _images(size, side):
    return [BoxedImage(Path(), size, (Shape("", "a", np.array([[0, 0], [side, side]])),))]


def test_smaller_objects_get_a_larger_input_within_the_budget():
    assert input_size(_images((640, 480), 300), None) == (128, 128)
    assert input_size(_images((640, 480), 30), None) == (160, 192)
    assert input_size(_images((480, 640), 30), 256) == (256, 192)
    largest = input_size(_images((1000, 300), 5), None)
    network = build_detector(Architecture.parse("pyramid", detector=True), (*largest, 3), 20)
    layers = [layer for layer in network.layers if hasattr(layer, "kernel")]
    assert sum(np.prod([*one.kernel.shape, *one.output.shape[1:3]]) for one in layers) <= 40e6
