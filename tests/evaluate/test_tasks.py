"""`pvc eval` and the gate on tasks other than a classifier's images. The detector's are with its
training."""

import json

import numpy as np
import pytest

from pvc.build.pipeline import build
from pvc.data.images import read_image
from pvc.ir import ops
from pvc.ir.builder import GraphBuilder
from support import projects
from support.annotated import COLOURS, HEIGHT, WIDTH, put, scenes, voc, write_voc


def _built(graph, folder, calibration, **keys):
    model = projects.save(graph, folder / "net.tflite")
    keys |= {"target": "host", "pixel_range": "0:1", "resize": "stretch"}
    return build(model, out=folder / "build", calibration=calibration, **keys).folder


def _colour_finder(cell):
    """For each cell: whether it is grey, red or blue."""
    graph = GraphBuilder()
    x = graph.input("image", (1, HEIGHT, WIDTH, 3))
    filters = np.ones((1, cell, cell, 1)) * np.reshape(
        [0, 0, 0, 20, -20, 0, 0, -20, 20], (3, 1, 1, 3)
    )
    constants = graph.constant(filters / cell**2), graph.constant([8.0, 0, 0])
    x = graph.add(ops.Conv2D(stride=(cell, cell)), x, *constants, name="logits")
    return graph.finish([graph.add(ops.Softmax(), x, name="scores")])


def test_points_are_scored_by_f1(pvc, tmp_path):
    data = write_voc(tmp_path / "data", 4)
    _, objects = next(scenes(1))
    put(data / "0.xml", voc("0.png", [objects[0], ("red", 0, 60, 3, 63), ("red", 90, 60, 93, 63)]))
    folder = _built(_colour_finder(8), tmp_path, data, task="grid", labels=tuple(COLOURS))
    found = pvc("eval", folder, data, "--json").json
    assert (found["precision"], found["recall"]) == (7 / 8, 7 / 9)
    assert found["f1"] == found["float_f1"] == 14 / 17
    assert found["worst"] == [
        {"source": str(data / "0.png"), "fault": "2 missed, 1 false, 1 right"}
    ]
    assert (read_image(folder / "worst-cases.png") == (0, 224, 0)).all(axis=2).any()

    baseline = tmp_path / "baseline.json"
    gate = "check", folder, "--data", data
    assert pvc(*gate, "--accuracy", "80%", "--save-baseline", baseline).code == 0
    put(data / "1.xml", voc("1.png", []))
    assert "f1 against baseline is 66.67%" in pvc(*gate, "--baseline", baseline).err


def test_masks_are_scored_by_intersection_over_union(pvc, tmp_path):
    pixels, ((_, left, top, right, bottom), blue) = next(scenes(1))
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    mask[top:bottom, left:right] = 1
    mask[blue[2] : blue[4], blue[1] : blue[1] + 5] = 2
    put(tmp_path / "data/images/a.png", pixels)
    put(tmp_path / "data/masks/a.png", mask)
    keys = {"task": "segment", "labels": tuple(COLOURS)}
    folder = _built(_colour_finder(1), tmp_path, tmp_path / "data/images", **keys)
    found = pvc("eval", folder, tmp_path / "data", "--json").json
    shares = [row["iou"] for row in found["by_label"].values()]
    assert shares[1:] == pytest.approx([1, 5 / (blue[3] - blue[1])])
    assert found["iou"] == found["float_iou"] == pytest.approx(np.mean(shares))


def _meter():
    """Three straight lines in the frame's mean level."""
    graph = GraphBuilder()
    x = graph.add(ops.Mean((1, 2)), graph.input("image", (1, 8, 8, 3)), name="mean")
    constants = (
        graph.constant(np.outer([-20, 10, 20], [1 / 3] * 3)),
        graph.constant([7.0, -12, -13]),
    )
    return graph.finish([graph.add(ops.FullyConnected(), x, *constants, name="values")])


def _with_values(folder, row):
    images = projects.write_images(folder, each=2)
    rows = [f"{p.relative_to(images)},{row(p)}" for p in sorted(images.glob("*/*.png"))]
    put(images / "values.csv", "\n".join(["file,light,grey,dark", *rows]))
    return images


def test_values_are_scored_by_their_error_which_the_gate_caps(pvc, tmp_path):
    def row(path):
        level = read_image(path).mean() / 255
        return f"{20 * level - 13},{10 * level - 12 + 3},{7 - 20 * level}"

    data, graph = _with_values(tmp_path / "data", row), _meter()
    folder = _built(graph, tmp_path, data, task="regress", labels=projects.LABELS)
    found = pvc("eval", folder, data, "--json").json
    errors = {label: row["mae"] for label, row in found["by_label"].items()}
    assert errors["grey"] == pytest.approx(3, abs=0.1) and errors["dark"] < 0.1
    assert found["mae"] == pytest.approx(found["float_mae"], abs=0.05)

    baseline, gate = tmp_path / "baseline.json", ("check", folder, "--data", data)
    assert pvc(*gate, "--error", 0.9).code == 1
    assert "give --error" in pvc(*gate, "--accuracy", "90%").err
    assert pvc(*gate, "--error", 2, "--save-baseline", baseline).code == 0
    saved = json.loads(baseline.read_text())
    saved["errors"] |= {"mae of dark": errors["dark"] / 2, "mae of grey": 100}
    baseline.write_text(json.dumps(saved))
    failed = pvc(*gate, "--baseline", baseline).err
    assert "mae of dark against" in failed and "grey" not in failed


def test_several_labels_are_scored_by_f1_and_without_labels_against_float(pvc, tmp_path):
    rows = {"dark": "0,0,1", "grey": "0,0,0", "light": "1,0,1"}
    data = _with_values(tmp_path / "data", lambda path: rows[path.parent.name])
    keys = {"task": "multilabel", "labels": projects.LABELS, "threshold": 0.7}
    folder = _built(_meter(), tmp_path, data, **keys)
    found = pvc("eval", folder, data, "--json").json
    assert [found[key] for key in ("precision", "recall", "accuracy")] == [1, 4 / 6, 4 / 6]
    assert "missed dark" in pvc("eval", folder, data).out
    (data / "values.csv").unlink()
    assert pvc("eval", folder, data, "--json").json["outputs"]


SAMPLES = np.float32([0.1, 0.5, 0.9, 0.9])[:, None, None, None] * np.ones((16, 16, 3), np.float32)
CLASSES = np.array([0, 1, 2, 0])


@pytest.mark.parametrize(
    "answers", [CLASSES, np.eye(3)[CLASSES], np.array(projects.LABELS)[CLASSES]]
)
def test_labelled_arrays_have_an_accuracy(answers, pvc, light, tmp_path):
    np.savez(tmp_path / "test.npz", x=SAMPLES, y=answers)
    found = pvc("eval", light, tmp_path / "test.npz", "--json").json
    assert found["accuracy"] == found["float_accuracy"] == 0.75
    assert found["worst"][0]["source"].endswith("test.npz[3]")


def test_arrays_may_lie_in_class_folders_or_beside_their_labels(pvc, light, tmp_path):
    for index, (sample, label) in enumerate(zip(SAMPLES, CLASSES, strict=True)):
        (folder := tmp_path / "data" / projects.LABELS[label]).mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{index}.npy", sample)
    assert "is 75%" in pvc("check", light, "--data", tmp_path / "data", "--accuracy", "80%").err
    np.save(tmp_path / "x.npy", SAMPLES)
    command = "eval", light, tmp_path / "x.npy", "--json", "--labels"
    assert pvc(*command, put(tmp_path / "y.txt", "0\nGrey\nlight\n0\n")).json["accuracy"] == 0.75
    assert "4 samples and 1 answers" in pvc(*command, put(tmp_path / "y.txt", "0\n")).err
