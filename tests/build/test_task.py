"""What a model's outputs are taken to mean, and what is asked where nothing tells."""

import numpy as np
import pytest
from PIL import Image

from pvc.build.pipeline import build
from pvc.errors import Refusal
from pvc.ir import compose, ops
from pvc.ir.builder import GraphBuilder
from support import builds, projects

ENDINGS = {
    "linear": lambda graph, x: x,
    "softmax": lambda graph, x: graph.add(ops.Softmax(), x),
    "log_softmax": compose.log_softmax,
    "sigmoid": lambda graph, x: graph.add(ops.Logistic(), x),
    "tanh": lambda graph, x: graph.add(ops.Tanh(), x),
}


def task_of(folder, heads, **keys):
    """`heads` has each output's size and ending, such as "1 sigmoid, 10 linear"."""
    graph, random = GraphBuilder(), np.random.default_rng(0)
    x = graph.add(ops.Mean((1, 2)), graph.input("image", (1, 16, 16, 3)))
    outputs = []
    for size, ending in map(str.split, heads.split(",")):
        weights = graph.constant(random.normal(size=(int(size), 3)))
        outputs.append(ENDINGS[ending](graph, graph.add(ops.FullyConnected(), x, weights)))
    model = projects.save(graph.finish(outputs), folder / "net.tflite")
    keys |= {"target": "host", "runtime": "onnx", "pixel_range": "0:1"}
    return build(model, out=folder / "out", **keys).report.task.kind


@pytest.mark.parametrize(
    ("heads", "labels", "kind"),
    [
        ("2 linear", "", "raw"),
        ("4 linear", "", "raw"),
        ("5 linear", "", "classify"),
        ("2 softmax", "", "classify"),
        ("2 log_softmax", "ab", "classify"),
        ("1 sigmoid", "ab", "classify"),
        ("4 sigmoid", "", "raw"),
        ("4 sigmoid", "abcd", "multilabel"),
        ("1 sigmoid, 10 linear", "", "raw"),
        ("15 softmax, 20 softmax", "", "raw"),
        ("3 softmax, 8 linear", "abc", "classify"),
    ],
)
def test_the_task_is_what_the_file_tells(tmp_path, heads, labels, kind):
    assert task_of(tmp_path, heads, labels=list(labels) or None) == kind


@pytest.mark.parametrize(
    ("heads", "keys"),
    [
        ("2 linear", {"labels": ["steering", "throttle"]}),
        ("3 linear", {"uart": {}}),
        ("6 tanh", {"labels": list("abcdef")}),
        ("6 linear, 4 linear", {"labels": list("abcdef")}),
        ("1 sigmoid, 10 linear", {"labels": ["no", "yes"]}),
    ],
)
def test_an_open_task_is_asked_for_where_a_meaning_is_needed(tmp_path, heads, keys):
    with pytest.raises(Refusal, match="--task classify"):
        task_of(tmp_path, heads, **keys)
    assert task_of(tmp_path, heads, task="classify", **keys) == "classify"


def test_only_a_folder_of_the_same_classes_settles_it(tmp_path):
    def task(**keys):
        logits = projects.float_graph(softmax=False)
        return builds.built(
            tmp_path, logits, "host", runtime="onnx", pixel_range="0:1", **keys
        ).report.task.kind

    images = projects.write_images(tmp_path / "images")
    assert task(labels=images) == task(calibration=images) == "classify"
    with pytest.raises(Refusal, match="--task"):
        task(labels=list("xyz"), calibration=images)


@pytest.mark.parametrize("runtime", ["c", "onnx"])
def test_sigmoids_give_independent_answers(tmp_path, pvc, runtime):
    built = builds.built(tmp_path, builds.quarters(), "host", runtime=runtime, **builds.QUARTERS)
    (tmp_path / "drive").mkdir()
    for index, lit in enumerate(builds.LIT):
        Image.fromarray(builds.lit_quarters(lit)).save(tmp_path / "drive" / f"{index}.png")
    frames = pvc("run", built.folder, tmp_path / "drive", "--json").json["frames"]
    assert [frame["labels"] for frame in frames] == [list(lit) for lit in builds.LIT]
    assert [frame["smoothed_labels"] for frame in frames] == builds.MOSTLY_LIT
    wanted = {"a": 0.947, "b": 0.018, "c": 0.947, "d": 0.018}
    assert frames[0]["confidences"] == pytest.approx(wanted, abs=0.01)
    assert "a yes (9" in pvc("run", built.folder, tmp_path / "drive/0.png").out
