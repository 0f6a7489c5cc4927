from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pvc as library
from pvc.ir import ops
from pvc.ir.builder import GraphBuilder
from pvc.ir.quantization import quantization_of
from pvc.quantize import to_int8
from support.floats import Net
from support.projects import LABELS, float_graph, int8_graph, save

FLOAT = ("float.tflite", "--target", "host", "--labels", "labels.txt")
IMAGES = ("--calibration", "images")


def refusal(done):
    assert done.code == 2 and not Path("out").exists()
    return done.json["error"]


def test_a_float_model_is_quantised_compared_and_answers_rightly(build):
    report = build(*FLOAT, *IMAGES, "--pixel-range", "0:1").json
    assert report["fidelity"]["agreement"] == 1 and report["fidelity"]["output_error"] < 0.02
    assert report["fidelity"]["worst_layer"] and not report["warnings"]
    model = library.load("out")
    assert [model.predict(f"images/{label}/0.png").label for label in LABELS] == list(LABELS)


@pytest.mark.parametrize("labels", [FLOAT, FLOAT[:-2]], ids=["labels", "no labels"])
def test_the_pixel_range_is_asked_for_with_the_best_choice_first(build, labels):
    done = build(*labels, *IMAGES)
    assert done.code == 2 and not Path("out").exists()
    assert done.err.splitlines()[1].strip() == "100% right with --pixel-range 0:1"


def test_a_wrong_pixel_range_is_refused(build):
    error = refusal(build(*FLOAT, *IMAGES, "--pixel-range", "0:255"))
    assert "33% right with --pixel-range 0:255, but 100% right with --pixel-range 0:1" in error


def test_labels_in_the_wrong_order_are_refused(build):
    Path("labels.txt").write_text("light\ngrey\ndark")
    error = refusal(build(*FLOAT, *IMAGES, "--pixel-range", "0:1"))
    assert "0 is 'dark', 1 is 'grey', 2 is 'light'" in error


@pytest.mark.parametrize("ends", [[0, 1], [-1, 1], [0, 255]])
def test_an_int8_input_tells_its_pixel_range(build, ends):
    model = save(int8_graph(float_graph(), *ends), Path("told.tflite"))
    report = build(model).json
    assert report["preprocessing"]["pixel_range"] == ends and "tells" in report["notes"][0]


@pytest.mark.parametrize("ends", [(-7, 30), (-0.6, 0.8)])
def test_an_int8_input_that_tells_nothing_is_not_guessed_at(build, ends):
    model = save(int8_graph(float_graph(), *ends), Path("odd.tflite"))
    report = build(model).json
    assert report["preprocessing"] is None and "--pixel-range" in report["warnings"][0]
    assert build(model, "--input", "image").code == 2


@pytest.mark.parametrize(("ends", "stated"), [((0, 1), "-1:1"), ((0, 255), "-128:127")])
def test_a_stated_range_of_which_the_input_clips_half_is_refused(build, ends, stated):
    model = save(int8_graph(float_graph(), *ends), Path("told.tflite"))
    error = refusal(build(model, f"--pixel-range={stated}"))
    assert f"suggests --pixel-range 0:{ends[1]}" in error


def test_a_stated_range_that_the_input_holds_with_room_to_spare_is_pointed_out(build):
    model = save(int8_graph(float_graph(), -1, 1), Path("wide.tflite"))
    (warning,) = build(model, "--pixel-range", "0:1").json["warnings"]
    assert "suggests --pixel-range -1:1" in warning


@pytest.mark.parametrize(("ends", "stated"), [((0, 255), "0:1"), ((0, 1), "0:255")])
def test_a_stated_range_that_leaves_under_16_grey_levels_is_refused(build, ends, stated):
    model = save(int8_graph(float_graph(), *ends), Path("told.tflite"))
    error = refusal(build(model, "--pixel-range", stated))
    assert "only 2 of the 256" in error and f"suggests --pixel-range 0:{ends[1]}" in error


def test_a_file_whose_own_scores_are_lost_beside_its_boxes_is_refused(build):
    net = Net((1, 16, 16, 3))
    x = net(ops.Requantize(), net.x, quantization=quantization_of(1 / 255, -128))
    scores = net(ops.Logistic(), x, name="scores", quantization=quantization_of(1 / 256, -128))
    joined = quantization_of(1.2, -128)
    boxes = net(ops.Mul(), x, 300, quantization=joined)
    graph = net.finish([net(ops.Concat(3), boxes, scores, quantization=joined)])
    done = build(save(to_int8(graph, None).graph, Path("detector.tflite")))
    assert done.code == 1 and "a step of 1.2" in done.json["error"] and not Path("out").exists()


def test_calibration_takes_what_peoples_folders_hold_and_names_a_broken_image(build):
    Image.new("L", (9, 40), 90).save("images/GREY.JPG")
    Image.new("RGBA", (40, 9)).save("images/alpha.png")
    Image.new("I;16", (20, 20), 40_000).save("images/deep.png")
    Path("images/.DS_Store").write_bytes(b"\0")
    Path("images/Thumbs.db").write_bytes(b"\0")
    flags = (*FLOAT, *IMAGES, "--pixel-range", "0:1")
    assert build(*flags).json["fidelity"]["samples"] == 33
    Path("images/cut.png").write_bytes(Path("images/dark/0.png").read_bytes()[:99])
    done = build(*flags)
    assert done.code == 2 and "cut.png" in done.err


def test_arrays_calibrate_and_their_range_tells_the_pixels(build):
    np.save("inputs.npy", np.random.default_rng(0).random((30, 16, 16, 3), np.float32))
    report = build(*FLOAT, "--calibration", "inputs.npy").json
    assert report["fidelity"]["samples"] == 30
    assert report["preprocessing"]["pixel_range"] == [0, 1]


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((4, 3, 16, 16)), "needs Nx16x16x3; transpose it"),
        (np.zeros((4, 16, 16, 3)), "every value in it is the same"),
        (np.zeros((0, 16, 16, 3)), "no samples"),
        (np.full((4, 16, 16, 3), np.nan), "sample 0 holds NaN"),
        (np.array([print], object), "not a whole .npy"),
    ],
)
def test_bad_arrays_are_refused(build, array, message):
    np.save("inputs.npy", array)
    done = build(*FLOAT, "--calibration", "inputs.npy")
    assert done.code == 2 and message in done.err, done.err


def test_a_collapse_is_exit_1_and_names_the_layer(build):
    """The answer is a small difference of two large values, which eight bits cannot hold."""
    graph, random = GraphBuilder(), np.random.default_rng(0)
    x = graph.input("x", (1, 2))
    x = graph.add(ops.FullyConnected(), x, graph.constant([[1e4, 1], [1e4, -1]]), name="large")
    x = graph.add(ops.Abs(), x, name="size")
    x = graph.add(ops.FullyConnected(), x, graph.constant([[3.0, -3], [-3, 3]]), name="small")
    save(graph.finish([graph.add(ops.Softmax(), x)]), Path("fragile.tflite"))
    np.save("inputs.npy", random.normal(size=(100, 2)).astype("f"))
    done = build("fragile.tflite", "--calibration", "inputs.npy")
    assert done.code == 1 and "collapsed" in done.json["error"] and not Path("out").exists()
    assert any(name in done.err for name in ("large", "size", "small"))


def test_the_onnx_runtime_needs_no_calibration_and_has_no_sources(build):
    report = build(*FLOAT, "--runtime", "onnx", "--pixel-range", "0:1").json
    assert "sources" not in report and report["inputs"][0]["dtype"] == "float32"
    assert library.load("out").predict("images/light/0.png").label == "light"
    again = build("out/model.onnx", "--target", "pi", "--runtime", "onnx", "--out", "again").json
    assert (again["labels"], again["preprocessing"]) == (report["labels"], report["preprocessing"])


@pytest.mark.parametrize("ending", [[], [ops.Logistic()], [ops.Logistic(), ops.Mean((1, 2))]])
def test_one_score_with_two_labels_gives_a_true_probability(build, ending):
    graph = GraphBuilder()
    x = graph.add(ops.Mean((1, 2), keep_dims=True), graph.input("image", (1, 16, 16, 3)))
    x = graph.add(ops.Conv2D(), x, graph.constant(np.ones((1, 1, 1, 3))), graph.constant([-1.5]))
    for op in ending:
        x = graph.add(op, x)
    save(graph.finish([x]), Path("float.tflite"))
    Path("labels.txt").write_text("night\nday")
    task = () if ending else ("--task", "classify")  # one linear value could mean anything
    assert build(*FLOAT, *task, "--calibration", "images/", "--pixel-range", "0:1").code == 0
    answer = library.load("out").predict(np.full((16, 16, 3), 204, np.uint8))
    assert answer.label == "day"
    assert answer.confidence == pytest.approx(1 / (1 + np.exp(-0.9)), abs=0.01)


def test_a_crop_that_hides_what_training_saw_must_be_asked_for(build):
    for path in Path("images/light").iterdir():
        pixels = np.full((16, 96, 3), 240, np.uint8)
        pixels[:, 40:56] = 20
        Image.fromarray(pixels).save(path)
    flags = (*FLOAT, *IMAGES, "--pixel-range", "0:1")
    assert "100% right with --pixel-range 0:1 --resize stretch" in refusal(build(*flags))
    assert not build(*flags, "--resize", "stretch").json["warnings"]
