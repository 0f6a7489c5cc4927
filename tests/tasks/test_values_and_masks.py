"""`regress` and `segment`, from a model's file to the robot."""

import numpy as np
import pytest
from PIL import Image

from pvc import load
from pvc.build.pipeline import build
from pvc.data.frames import read_frames
from pvc.errors import Refusal
from pvc.ir import ops
from pvc.ir.builder import GraphBuilder
from support import firmware, openmv, projects
from support.controller import Controller
from support.onnx_models import save_onnx

AWAKE = {"camera": {"warm_up_frames": 0}, "pixel_range": "0:1"}
DRIVING = {
    "task": "regress",
    "labels": ["angle", "speed"],
    "window": 3,
    "regress": {
        "scale": [180, -0.002],
        "offset": [0, 1],
        "steering": "angle",
        "full_lock": [135, 45],
    },
    **AWAKE,
}
LEVELS = (102, 102, 230, 153, 153)
ANGLES, MEDIANS = [72, 72, 162.4, 108, 108], [72, 72, 72, 108, 108]


@pytest.fixture(scope="module")
def meter(tmp_path_factory):
    """Each of its two outputs is the picture's mean."""
    graph = GraphBuilder()
    x = graph.reshape(graph.input("image", (1, 16, 16, 1)), (1, 256))
    weights = graph.constant(np.full((1, 256), 1 / 256))
    outputs = [graph.add(ops.FullyConnected(), x, weights) for _ in range(2)]
    path = tmp_path_factory.mktemp("meter") / "meter.tflite"
    return projects.save(projects.int8_graph(graph.finish(outputs)), path)


def grey(level, height=120, width=160):
    return np.tile(np.uint8([level - 10] * (width // 2) + [level + 10] * (width // 2)), (height, 1))


def column(answers, key, label="angle"):
    return pytest.approx([answer[key][label] for answer in answers], abs=1.5)


@pytest.mark.parametrize("runtime", ["c", "onnx"])
def test_values_are_in_the_units_of_training_and_smoothed_by_a_median(meter, runtime, tmp_path):
    model = load(build(meter, target="host", runtime=runtime, out=tmp_path, **DRIVING).folder)
    answers = [model.step(grey(level)).as_json() for level in LEVELS]
    assert column(answers, "values") == ANGLES and column(answers, "smoothed_values") == MEDIANS
    assert answers[0]["values"]["speed"] == pytest.approx(1 - 0.002 * 0.4, abs=2e-5)
    dark = [model.step(np.zeros((9, 9), np.uint8)) for _ in range(3)]
    assert dark[0].values == {} and [len(each.smoothed_values) for each in dark] == [2, 2, 0]


def test_a_value_drives_the_steering_byte(meter, tmp_path):
    built = build(meter, target="openmv-h7", out=tmp_path / "h7", uart={"port": 3}, **DRIVING)
    frames = [*map(grey, LEVELS), np.zeros((120, 160), np.uint8)]
    session = openmv.Camera(built, tmp_path / "drive").run(frames=frames)
    commands = Controller().feed(session.uart, 0)[:6]
    assert "".join(letter for letter, _, _ in commands) == "FFFFFS"
    assert [offset for _, _, offset in commands[:5]] == pytest.approx([40, 40, 40, -40, -40], abs=3)
    assert column(session.lines[:5], "smoothed_values") == MEDIANS


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"regress": {}, "uart": {"port": 3}}, "full_lock"),
        ({"regress": {"full_lock": [-1, 1]}}, "name the value that steers: angle, speed"),
        ({"regress": {"scale": [1, 2, 3]}}, "3 numbers, for 2"),
        ({"labels": ["angle"], "regress": {}}, "the model has 2 values"),
    ],
)
def test_keys_that_do_not_fit_the_values_are_refused(meter, keys, message, tmp_path):
    with pytest.raises(Refusal, match=message):
        build(meter, target="host", out=tmp_path, **DRIVING | keys)


def watched(model, folder, expression, frames, **keys):
    """An ESP32's serial lines, and what its robot reads with `expression`."""
    built = firmware.portable_build(model, folder / "esp32", **keys)
    (built.folder / "src/robot.cpp").write_text(
        '#include <Arduino.h>\n#include "pvc_robot.h"\nvoid robot_start() {}\n'
        "void robot_step(const pvc_result &result) {\n"
        f'    if (result.status == PVC_OK) note("read", "%f", (double)({expression}));\n}}'
    )
    output = firmware.Firmware(built, firmware.ADDRESSES).run(frames)
    return [line for line in output.lines if line["status"] == "ok"], output.notes["read"]


def test_an_esp32s_robot_reads_a_value_by_its_name(meter, tmp_path):
    frames = [grey(level, 96, 96) for level in LEVELS]
    lines, read = watched(meter, tmp_path, 'result.value("angle")', frames, **DRIVING)
    assert column(lines, "values") == ANGLES and read == pytest.approx(MEDIANS, abs=1.5)


COLOURS = {"labels": ["red", "green", "blue"], **AWAKE}


def flag(height=120, width=160):
    """Red, with a green and a blue corner: the classes, and the frame."""
    classes = np.zeros((height, width), np.uint8)
    classes[3 * height // 4 :, : width // 2], classes[: height // 2, 3 * width // 4 :] = 1, 2
    return classes, np.eye(3, dtype=np.uint8)[classes] * 200


@pytest.fixture(scope="module")
def painter(tmp_path_factory):
    """Its class is each pixel's strongest colour. With its folder of images to calibrate on."""
    folder = tmp_path_factory.mktemp("painter")
    Image.fromarray(flag()[1]).save(folder / "flag.png")
    text = """(float[1, 3, 32, 32] x) => (int64[1, 32, 32] y) {
        a = Conv(x, w)  y = ArgMax <axis = 1, keepdims = 0> (a) }"""
    return save_onnx(folder, text, w=np.eye(3, dtype=np.float32).reshape(3, 3, 1, 1)), folder


def assert_has_the_areas(areas):
    classes, _ = flag()
    for area, (index, label) in zip(areas, enumerate(COLOURS["labels"]), strict=True):
        y, x = np.mean(np.nonzero(classes == index), axis=1) + 0.5
        assert (area["label"], area["share"]) == (label, pytest.approx(np.mean(classes == index)))
        assert (area["x"], area["y"]) == pytest.approx((x, y), abs=1)


@pytest.mark.parametrize(
    "keys", [{"resize": "letterbox"}, {"runtime": "onnx", "calibration": None}]
)
def test_a_mask_has_each_pixels_class_and_each_classs_share_and_centre(
    painter, keys, pvc, tmp_path
):
    keys = COLOURS | {"calibration": painter[1]} | keys
    built = build(painter[0], target="host", out=tmp_path / "host", **keys)
    model, (classes, frame) = load(built.folder), flag()
    assert np.array_equal(model.mask_in_frame(model.predict(frame)), classes)
    video = tmp_path / "seen.avi"
    [answer] = pvc("run", built.folder, painter[1] / "flag.png", "--json", "--video", video).json[
        "frames"
    ]
    assert_has_the_areas(answer["areas"])
    assert np.shape(answer["mask"]) == (32, 32)
    [drawn] = read_frames(video)
    assert np.abs(
        drawn.pixels[[150, 220], [250, 50]] - frame[[75, 110], [125, 25]].astype(int)
    ).max(axis=1).tolist() == pytest.approx([0, 35], abs=15)


def test_a_mask_reaches_both_firmwares(painter, tmp_path):
    keys, frame = COLOURS | {"calibration": painter[1]}, flag()[1]
    read = "100 * result.class_at(31, 0) + result.areas[1].x"
    [line], notes = watched(painter[0], tmp_path, read, [firmware.rgb565(frame)], **keys)
    assert_has_the_areas(line["areas"])
    assert notes == [240]
    built = build(painter[0], target="openmv-h7", out=tmp_path / "h7", **keys)
    session = openmv.Camera(built, tmp_path / "drive").run(frames=[openmv.rgb565(frame)])
    assert_has_the_areas(session.lines[0]["areas"])
    assert {(x, width) for [(x, _, width, _)] in session.did("rectangle")} == {(120, 40), (0, 80)}
