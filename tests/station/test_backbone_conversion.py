"""The converted backbones, against the features that their own libraries give."""

import json

import onnxruntime
import pytest

from pvc_host.station.backbone import (
    DEFAULT_BACKBONE,
    PUBLISHED_BACKBONE,
    SMALL_BACKBONE,
    to_onnx,
    transformer,
)
from pvc_host.station.backbone.session import Backbone
from support.reference_features import card, hub_folder, similarity


def features(folder, pixels):
    """From a new conversion, so that no cached file can hide a change."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    values = pixels[None]
    for stage in to_onnx._convert(str(folder)):
        session = onnxruntime.InferenceSession(stage, options)
        values = session.run(None, {session.get_inputs()[0].name: values})[0]
    return values


@pytest.mark.parametrize(
    ("name", "least"),
    # DINOv2's positions are resampled, and by another bicubic filter than the reference's.
    [(DEFAULT_BACKBONE, 0.99999), (SMALL_BACKBONE, 0.998), (PUBLISHED_BACKBONE, 0.99999)],
)
def test_in_floating_point_a_backbone_equals_its_reference(name, least, monkeypatch):
    def exact(net, x, layer):
        return net.add("Add", net.add("MatMul", x, layer[0].T), layer[1])

    monkeypatch.setattr(transformer._Transformer, "dense", exact)
    assert similarity(name, features(hub_folder(name), card())) > least


@pytest.mark.parametrize("name", [DEFAULT_BACKBONE, SMALL_BACKBONE, PUBLISHED_BACKBONE])
def test_as_the_station_runs_it_a_backbone_is_near_its_reference(name):
    hub_folder(name)
    assert similarity(name, Backbone(name, threads=1).features(card())) > 0.975


def test_a_mobilenet_gets_the_normalisation_that_its_configuration_gives(tmp_path):
    published = hub_folder(PUBLISHED_BACKBONE)
    config = json.loads((published / "config.json").read_text())
    scaling = config["pretrained_cfg"]
    scaling["mean"] = [mean - 20 / 255 for mean in scaling["mean"]]
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "model.safetensors").symlink_to(published / "model.safetensors")
    assert similarity(PUBLISHED_BACKBONE, features(tmp_path, card() - 20)) > 0.99999
