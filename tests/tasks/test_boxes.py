"""Suppression, tracking and a crowded frame; and the same boxes on every target."""

import numpy as np
import pytest
from PIL import Image

from pvc.build.pipeline import build
from pvc.data.frames import read_frames
from pvc.hil.connect import connect
from pvc.hil.rig_board import RigBoard
from pvc.project.folder import open_build
from pvc.quantize import to_int8
from pvc.runtime.app import App, TensorSpec
from pvc.runtime.model import Model
from pvc.tasks.detect import Detect, Field, Level
from support import firmware, openmv, projects
from support.detectors import spots, spotter

KEYS = {"head": "distances", "labels": ["red", "green"], "pixel_range": "0:1", "window": 3}
RED, GREEN = 0, 1


def listing(rows, window=5, **keys):
    """A model whose one input is its list of x, y, width, height and two scores."""

    class Echo:
        def run(self, inputs):
            return list(inputs)

    fields = [Field(0, first, 0, 6, 1 + (first == 4), 1, "linear", 1, 0) for first in range(5)]
    level = Level(1, 1, rows, (0, 0), (0,) * 4 + (1,) * 4, tuple(fields[:4]), None, fields[4])
    ends = (TensorSpec("list", (rows, 6), "float32"),)
    task = Detect(levels=(level,), **keys)
    return Model(Echo(), App("net", ends, ends, ("a", "b"), task=task, window=window))


def padded(rows, count=8):
    return np.float32([*rows, *[[0] * 6] * (count - len(rows))])


OVERLAPPING = padded([[50, 50, 20, 20, 0.6, 0], [54, 50, 20, 20, 0.9, 0], [50, 50, 20, 20, 0, 0.8]])


@pytest.mark.parametrize(
    ("keys", "kept"),
    [
        ({}, [("a", 44), ("b", 40)]),
        ({"any_label": True}, [("a", 44)]),
        ({"overlap": 0.7}, [("a", 44), ("b", 40), ("a", 40)]),
        ({"blends": True}, [("a", 42), ("b", 40)]),
        ({"threshold": 0.85}, [("a", 44)]),
    ],
)
def test_a_weaker_box_of_the_same_object_is_suppressed(keys, kept):
    boxes = listing(8, **keys).run(OVERLAPPING).boxes
    assert [(found.label, found.box.x) for found in boxes] == kept


def test_many_candidates_of_one_object_do_not_hide_a_weaker_one():
    rows = np.float32([[50, 50, 20, 20, 0.9, 0]] * 100 + [[200, 50, 20, 20, 0.3, 0]])
    found = listing(101, most_boxes=4).run(rows)
    assert [each.box.x for each in found.boxes] == [40, 190] and not found.crowded


def test_a_crowd_keeps_its_best_boxes_and_says_so():
    scores = np.random.default_rng(0).permutation(5000) / 10_000 + 0.5
    places = np.c_[np.arange(5000) % 100, np.arange(5000) // 100] * 20 + 10
    found = listing(5000).run(np.float32(np.c_[places, [[8, 8]] * 5000, scores, 0 * scores]))
    assert [each.confidence for each in found.boxes] == pytest.approx(sorted(scores)[:-33:-1])
    assert found.crowded


def followed(frames, window=5):
    model = listing(8, window)
    steps = (model.smooth(model.run(padded(rows))) for rows in frames)
    return [{each.id: each.box.x + 10 for each in step.tracked} for step in steps]


def at(x, label=0, y=50):
    return [x, y, 20, 20, 0.9 * (1 - label), 0.9 * label]


@pytest.mark.parametrize("window", [1, 4, 5, 16, 17, 255])
def test_an_object_is_reported_while_most_of_the_window_has_seen_it(window):
    seen = np.random.default_rng(window).random(3 * window + 30) < np.linspace(
        1, 0.1, 3 * window + 30
    )
    tracked = followed([[at(50)] * int(is_seen) for is_seen in seen], window)
    most = [2 * seen[max(n + 1 - window, 0) : n + 1].sum() > window for n in range(len(seen))]
    assert list(map(bool, tracked)) == most


def test_objects_keep_their_numbers_through_a_gap_and_as_they_pass_each_other():
    frames = [[at(40 + 12 * n), at(190 - 12 * n, y=54)] for n in range(12)]
    frames[3] = frames[3][1:]
    frames[8].append(at(400))
    tracked = followed(frames)
    assert tracked[:4] == [{}, {}, {1: 64, 2: 166}, {1: 64, 2: 154}]
    assert tracked[4:] == [{1: 40 + 12 * n, 2: 190 - 12 * n} for n in range(4, 12)]


def test_another_label_in_the_same_place_is_another_object():
    assert followed([[at(50)]] * 3 + [[at(50, 1)]] * 3, window=3)[2::3] == [{1: 50}, {2: 50}]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("spotter") / "spotter.tflite"
    graph = spotter()
    samples = [[np.float32(spots((1, 1, n))[None] / 255)] for n in (RED, GREEN)]

    return projects.save(to_int8(graph, lambda: iter(samples), (0, 1)).graph, path)


def scene(width, height):
    """Two frames with a red and a green spot, and then spots in every cell."""
    crowd = [(column, row, (column + row) % 2) for column in range(8) for row in range(6)]
    frames = [spots((2, 1, RED), (5, 4, GREEN))] * 2 + [spots(*crowd)] * 8
    return [np.asarray(Image.fromarray(f).resize((width, height), Image.NEAREST)) for f in frames]


SPOTS = [("red", [40, 20, 20, 20]), ("green", [100, 80, 20, 20])]


def named(boxes):
    return sorted(((each["label"], list(each["box"])) for each in boxes), reverse=True)


def assert_shows_the_scene(lines):
    assert named(lines[0]["boxes"]) == SPOTS and lines[0]["tracked"] == []
    assert named(lines[1]["tracked"]) == SPOTS
    assert sorted(each["id"] for each in lines[1]["tracked"]) == [1, 2]
    assert lines[-1]["crowded"] and lines[-1]["count"] == 32
    assert len(lines[-1]["boxes"]) == len(lines[-1]["tracked"]) == 8


def test_an_esp32_gives_boxes_to_the_robot_and_the_serial_line(model, tmp_path):
    built = firmware.portable_build(model, tmp_path / "esp32", camera={"warm_up_frames": 0}, **KEYS)
    (built.folder / "src/robot.cpp").write_text(
        """#include <Arduino.h>
        #include "pvc_robot.h"
        void robot_start() {}
        void robot_step(const pvc_result &result) {
            for (int i = 0; i < result.tracked_count; i++)
                note("x", "%d", (int)(100 * result.tracked[i].box.x / result.frame_width));
        }"""
    )
    output = firmware.Firmware(built, firmware.ADDRESSES).run(
        [firmware.rgb565(f) for f in scene(160, 120)]
    )
    assert_shows_the_scene([line for line in output.lines if line["status"] == "ok"])
    assert sorted(output.notes["x"][:2]) == [25, 62]


def test_an_openmv_prints_and_draws_them(model, tmp_path):
    built = build(
        model, target="openmv-h7", out=tmp_path / "h7", camera={"warm_up_frames": 0}, **KEYS
    )
    session = openmv.Camera(built, tmp_path / "drive").run(
        frames=list(map(openmv.rgb565, scene(160, 120)))
    )
    assert_shows_the_scene(session.lines)
    assert sorted(box for [box] in session.did("rectangle")[:2]) == [box for _, box in SPOTS]
    with connect(open_build(built.folder), "emulator") as rig:
        boxes = RigBoard(rig).predict(scene(160, 120)[0]).boxes
    assert named(each._asdict() for each in boxes) == SPOTS


@pytest.mark.parametrize("runtime", ["c", "onnx"])
def test_pvc_run_gives_them_in_the_frames_pixels(model, runtime, pvc, tmp_path):
    keys = KEYS | {"resize": "letterbox", "region": "0, 0, 1, 0.5"}
    built = build(model, target="host", runtime=runtime, out=tmp_path / "host", **keys)
    tall = np.pad(scene(160, 120)[0], ((0, 120), (0, 0), (0, 0)), mode="reflect")
    Image.fromarray(tall).save(image := tmp_path / "tall.png")
    [frame] = pvc("run", built.folder, image, "--json", "--video", tmp_path / "seen.avi").json[
        "frames"
    ]
    assert named(frame["boxes"]) == SPOTS and set(frame["boxes"][0]) == {
        "label",
        "confidence",
        "box",
    }
    [drawn] = read_frames(tmp_path / "seen.avi")
    assert drawn.pixels[60, 81, 2] > 200  # the red box's left side, at twice the size
    assert (
        pvc("run", built.folder, image, "--json", "--threshold", "99.9%").json["frames"][0]["boxes"]
        == []
    )
    assert pvc("run", built.folder, image, "--threshold", "2").code == 2
