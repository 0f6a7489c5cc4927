"""main.py under a real MicroPython, on frames from files."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from pvc import load
from pvc.build.pipeline import build
from pvc.data.images import list_images
from pvc.errors import Refusal
from pvc.hil.emulated_port import behind_terminal
from pvc_models import shipped
from support import builds
from support.builds import floor
from support.controller import Controller
from support.openmv import rgb565

LEFT, AHEAD, RIGHT = floor(10), floor(70), floor(130)


@pytest.mark.parametrize("firmware", ["4.6", "4.8", "5.0"])
def test_it_answers_as_the_desk_does_on_each_camera_api(classifier, camera_for, firmware):
    frames = [*map(rgb565, builds.scenery(9)), np.zeros((120, 160, 2), np.uint8)]
    session = camera_for(classifier).run(frames=frames, firmware=firmware)
    desk = load(classifier.folder)
    expected = [desk.step(frame, "rgb565-low", camera=True) for frame in frames[2:]]
    assert len({answer.confidence for answer in expected}) > 3
    assert [(line["label"], line["smoothed"], line["quality"]) for line in session.lines] == [
        (answer.label, answer.smoothed, answer.quality) for answer in expected
    ]
    confidences = [line["confidence"] for line in session.lines]
    assert confidences == pytest.approx([answer.confidence for answer in expected])
    assert (session.lines[-1]["quality"], session.lines[-1]["label"]) == ("dark", "unknown")
    assert [text for [text] in session.did("text")[::2]] == [one.smoothed for one in expected]
    assert session.did("exposure") == [[False, 8000]] and not session.did("uart opened")


def test_it_steers_along_a_line_and_stops_when_the_line_or_the_camera_is_lost(follower, camera_for):
    frames = [AHEAD, AHEAD, LEFT, AHEAD, RIGHT, RIGHT, floor(), RIGHT, None, LEFT]
    session = camera_for(follower).run(frames=frames)
    assert session.did("uart opened") == [[3, 115200]]
    controller = Controller(patience_ms=300)
    heard = controller.feed(session.uart[:-6], 1000)
    assert "".join(command for command, _, _ in heard) == "FFFFFRSRSL"
    assert [round(offset, -1) for _, _, offset in (heard[0], heard[2], heard[4])] == [0, -80, 80]
    assert heard[0][1] == round(100 * session.lines[0]["confidence"]) > 90
    assert controller.current(1299)[0] == "L" and controller.current(1300)[0] == "S"
    assert session.uart[-6:-4] == b"\xa5S"  # as the script ends

    assert "the camera gave no frame" in session.lines[8]["error"]
    assert (len(session.did("reset")), len(session.did("camera made"))) == (2, 1)
    [x, y, width, height] = session.did("rectangle")[0][0]
    assert (y, height) == (0, 120) and 63 <= x <= 74 and 86 <= x + width <= 97
    assert len(session.did("rectangle")) == 8
    assert [text for [text] in session.did("text")[4:6]] == ["Straight", "left 99%"]


def test_a_fault_in_the_callback_stops_the_motors(follower, camera_for):
    camera = camera_for(follower)
    robot = camera.drive / "robot.py"
    robot.write_text(robot.read_text() + "\ndef on_result(result, img): 1 / 0\n")
    session = camera.run(frames=[AHEAD] * 2)
    assert "ZeroDivisionError" in session.error
    assert session.uart[1::6] == b"FS"


def test_a_missing_camera_is_named_with_the_fix(follower, camera_for):
    session = camera_for(follower).run(no_camera=True)
    assert (
        "Failed to detect" in session.error and "press its module onto the board" in session.error
    )
    assert session.uart[1::6] == b"S"


def test_a_grid_gives_labelled_points_in_the_frames_pixels(tmp_path, camera_for):
    built = builds.detector(tmp_path, "openmv-h7", camera={"warm_up_frames": 0})
    frames = [*map(rgb565, builds.scenery(3)), np.zeros((120, 160, 2), np.uint8)]
    camera = camera_for(built)
    (camera.drive / "robot.py").write_text(
        "import json\ndef on_result(result, img): print(json.dumps(result.points))\n"
        "def on_stop(): pass\n"
    )
    session, desk = camera.run(frames=frames), load(built.folder)
    expected = [desk.predict(frame, "rgb565-low").points for frame in frames]
    assert any(expected) and not expected[-1]
    assert [[(p[0], p[2], p[3], tuple(p[4])) for p in given] for given in session.lines[::2]] == [
        [(p.label, p.x, p.y, p.box) for p in points] for points in expected
    ]
    assert [line["count"] for line in session.lines[1::2]] == list(map(len, expected))
    assert session.did("rectangle") == [[list(p.box)] for points in expected for p in points]


def test_independent_labels_are_each_voted_on(tmp_path, camera_for):
    keys = {**builds.QUARTERS, "camera": {"warm_up_frames": 0}}
    built = builds.built(tmp_path, builds.quarters(), "openmv-h7", **keys)
    lines = camera_for(built).run(frames=list(map(builds.lit_quarters, builds.LIT))).lines
    assert [line["labels"] for line in lines] == [list(lit) for lit in builds.LIT]
    assert [line["smoothed_labels"] for line in lines] == builds.MOSTLY_LIT


def test_pvc_hil_takes_it_over_and_pulls_a_frame(follower, camera_for, pvc, tmp_path):
    camera = camera_for(follower)
    command = camera.command(frames=[AHEAD], endless=True, usb=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with behind_terminal(subprocess.Popen(command, cwd=camera.drive, **pipes)) as port:
        outcome = pvc("hil", follower.folder, "--port", port, "--json")
        pulled = pvc(
            "hil", follower.folder, "--port", port, "--capture", tmp_path / "in", "--frames", 1
        )
    assert (outcome.code, pulled.code) == (0, 0), outcome.err + pulled.err
    assert outcome.json["passed"] and outcome.json["latency"] is None
    assert '["uart", [165, 83,' in (camera.drive / "events").read_text()
    [frame] = (tmp_path / "in").glob("*.png")
    assert np.array_equal(Image.open(frame).convert("L"), AHEAD)


def test_an_rt1062_sends_on_p4_and_answers_the_rig_without_pyb(tmp_path, camera_for, pvc):
    built = builds.classifier(tmp_path, "openmv-h7", board="rt1062", uart={})
    camera = camera_for(built)
    command = camera.command(frames=[rgb565(builds.scenery(1)[0])], endless=True, rt1062=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with behind_terminal(subprocess.Popen(command, cwd=camera.drive, **pipes)) as port:
        assert pvc("hil", built.folder, "--port", port, "--vectors", 2).code == 0
    assert '["uart opened", 1, 115200]' in (camera.drive / "events").read_text()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"uart": {"port": 2}}, r"UART 3 \(P4\)"),
        ({"board": "h7", "camera": {"frame_size": "vga"}}, "largest usual size that does is QVGA"),
        ({"board": "h7", "camera": {"frame_size": "vga"}, "binarize": "dark"}, "does is QVGA"),
    ],
)
def test_settings_that_the_board_cannot_meet_are_refused(tmp_path, keys, message):
    with pytest.raises(Refusal, match=message):
        builds.classifier(tmp_path, "openmv-h7", **keys)


def test_the_shipped_line_follower_steers_the_plain_h7_as_on_the_desk(corpus, tmp_path, camera_for):
    keys = {"board": "h7", "out": tmp_path / "out", "camera": {"warm_up_frames": 0}}
    built = build(Path(shipped.__file__).with_name("line-follow"), **keys)
    paths = list_images(corpus / "data/lines")[::10]
    frames = [np.asarray(Image.open(path).convert("L").resize((160, 120))) for path in paths]
    session, desk = camera_for(built).run(frames=frames), load(built.folder)
    letters = {"left": "L", "right": "R", "straight": "F", "none": "S", "unknown": "S"}
    expected = [letters[one.smoothed] if one.track else "S" for one in map(desk.step, frames)]
    assert [command for command, _, _ in Controller().feed(session.uart, 0)] == [*expected, "S"]
    assert set(expected) >= {"F", "S"}
