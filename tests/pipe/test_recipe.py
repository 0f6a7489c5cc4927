import json
from pathlib import Path

import numpy as np
import pytest

from pvc_host.pipe.estimate import PoseEstimator
from pvc_host.pipe.virtual_camera import POLAR_SHAPE
from pvc_models.training.pose.networks import build_network
from pvc_models.training.pose.pose_job import SHIPPED_WEIGHTS
from support.plain_pipe import MARKER_AREA

BRIEFLY = "--samples", 2, "--epochs", 1, "--out", "model", "--json"


@pytest.fixture
def simulated(pvc):
    size = "--width", 480, "--height", 360
    assert pvc("pipe", "simulate", "--poses", "--count", 5, *size, "--out", "data").code == 0
    return Path("data")


def test_simulated_frames_come_with_their_true_poses(pvc, simulated):
    frames = pvc("pipe", "measure", simulated, "--json").json["frames"]
    areas = [defect["area_mm2"] for frame in frames for defect in frame["defects"]]
    assert len(frames) == 5
    assert list(filter(None, areas))[:4] == pytest.approx([MARKER_AREA] * 4, rel=0.01)


def test_annotated_frames_tune_the_shipped_model_which_then_builds_and_measures(pvc, simulated):
    draft = simulated / "000000.png.pipe.json"
    draft.write_text(draft.read_text().replace('"done"', '"draft"'))
    summary = pvc("train", "pipe-pose", simulated, "--validation", simulated, *BRIEFLY).json
    assert summary["annotated_frames"] == 4
    assert summary["history"][0]["annotated_tilt_error"] < 1.5
    assert pvc("build", "model", "--out", "built").code == 0
    assert json.loads(Path("built/report.json").read_text())["runtime"] == "onnx"
    assert PoseEstimator.load(Path("built")).shape == POLAR_SHAPE


def test_a_resnet_trains_exports_and_runs(pvc, shot, tmp_path):
    flags = "--architecture", "ResNet-18", "--size", 32, "--batch-size", 4
    assert pvc("train", "pipe-pose", *flags, *BRIEFLY).json["input"] == [32, 32, 3]
    image, _ = shot(0).save(tmp_path, "frame")
    result = pvc("pipe", "measure", image, *shot(0).flags, "--model", "model", "--json")
    assert len(result.json["frames"]) == 1


def test_the_shipped_weights_are_those_of_the_shipped_model(estimator):
    network = build_network("light")
    with np.load(SHIPPED_WEIGHTS) as saved:
        network.set_weights(list(saved.values()))
    view = np.random.default_rng(0).standard_normal(POLAR_SHAPE, np.float32)
    assert estimator.network(view) == pytest.approx(np.ravel(network(view[None])), abs=1e-3)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--architecture", "resnet19"], "resnet1"),
        (["--size", 96], "for the ResNets"),
        (["--colour"], "for the classifiers"),
        (["empty"], "no frame has a checked pose"),
    ],
)
def test_what_the_recipe_cannot_do_is_refused(pvc, flags, cause):
    Path("empty").mkdir()
    result = pvc("train", "pipe-pose", *flags)
    assert (result.code, cause in result.err) == (2, True)
