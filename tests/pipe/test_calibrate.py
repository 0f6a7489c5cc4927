from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from pvc.errors import Refusal
from pvc_host.pipe.camera import Camera
from pvc_host.pipe.lens import read_calibration, write_calibration
from support.plain_pipe import plain_frame

FORMAT_1 = Path(__file__).with_name("data") / "lens.yaml"
LENS = Camera(640, 480, 400, 402, 322.5, 236, (-0.25, 0.06, 0.001, -0.002, 0.0))
TILTS = [(0.5, 0, 0), (-0.4, 0.3, 0.2), (0, -0.5, 0), (0.3, 0.5, -0.3), (-0.3, -0.4, 0.1)]
ROS = """image_width: 640
image_height: 480
camera_name: endoscope
camera_matrix:
  rows: 3
  cols: 3
  data: [400, 0, 322.5, 0, 402, 236, 0, 0, 1]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [-0.25, 0.06, 0.001, -0.002, 0]
"""
PLAIN_JSON = """{"Image_Size": [640, 480], "K": [[400, 0, 322.5], [0, 402, 236], [0, 0, 1]],
 "dist": [[-0.25, 0.06, 0.001, -0.002, 0]]}"""


def photograph_boards(camera, tilts, distance):
    """A board of 8x6 squares, of which each view shows all."""
    Path("boards").mkdir()
    rays = np.dstack([*camera.rays(*np.indices((camera.height, camera.width), float)[::-1])])
    rays = np.dstack([rays, np.ones(rays.shape[:2])])
    for number, tilt in enumerate(tilts):
        turn = cv2.Rodrigues(np.array(tilt, float))[0]
        local, eye = rays @ turn, np.array([tilt[1], tilt[0], -distance]) @ turn
        x, y = np.moveaxis(eye[:2] - eye[2] * local[..., :2] / local[..., 2:], 2, 0)
        squares = np.tanh(8 * np.sin(np.pi * x)) * np.tanh(8 * np.sin(np.pi * y))
        levels = 128 + 100 * np.where((abs(x) < 4) & (abs(y) < 3), squares, 1)
        Image.fromarray(levels.astype(np.uint8)).save(f"boards/{number}.png")


def test_a_checkerboard_gives_the_lens_and_its_distortion(pvc, shot, tmp_path):
    small = LENS.resized(480, 360)
    photograph_boards(small, TILTS, 7.5)
    shot(0).save(tmp_path / "boards", "no board")
    result = pvc("pipe", "calibrate", "boards", "--checkerboard", "7X5", "--json").json
    assert (result["views"], result["unused_views"]) == (5, 1)
    assert result["fov_deg"] == pytest.approx(LENS.fov_deg, abs=1)
    found = read_calibration(Path("lens.yaml")).camera(640, 480)
    assert (found.fx, found.distortion[0]) == pytest.approx((400, -0.25), rel=0.03)
    assert "--force" in pvc("pipe", "calibrate", "boards", "--checkerboard", "7x5").err


def test_a_checkerboard_gives_a_fisheye(pvc):
    photograph_boards(Camera(400, 300, 180, 180, 199.5, 149.5, (0, 0, 0, 0), True), TILTS, 5.5)
    assert pvc("pipe", "calibrate", "boards", "--checkerboard", "7x5", "--fisheye").code == 0
    found = read_calibration(Path("lens.yaml")).camera(400, 300)
    assert (found.fisheye, found.fx) == (True, pytest.approx(180, rel=0.03))


def test_boards_that_fix_no_lens_are_refused(pvc):
    photograph_boards(Camera.from_fov(320, 240, 70), [(0, 0, n / 10) for n in range(3)], 8)
    for corners, cause in (("7x5", "tilt the board"), ("9x6", "in 0 of 3"), ("7", "like 9x6")):
        result = pvc("pipe", "calibrate", "boards", "--checkerboard", corners)
        assert (result.code, cause in result.err) == (2, True)
    assert not Path("lens.yaml").exists()


@pytest.mark.parametrize("fov", [62, 104])
def test_a_marker_in_the_pipe_gives_the_field_of_view(pvc, tmp_path, fov):
    frames = [plain_frame(seed, (480, 360), fov, 50).save(tmp_path, f"{seed}") for seed in range(3)]
    images, masks = zip(*frames, strict=True)
    call = "pipe", "calibrate", *images, "--diameter-mm", 50, "--mask", *masks, "--json"
    assert "no lens makes the marker" in pvc(*call, "--marker-mm", 40).err
    result = pvc(*call, "--marker-mm", 19).json
    assert abs(result["fov_deg"] - fov) < min(2, result["fov_uncertainty_deg"] + 0.5)
    lens = "--calibration", "lens.yaml", "--diameter-mm", 50
    [frame] = pvc("pipe", "measure", images[0], *lens, "--mask", masks[0], "--json").json["frames"]
    assert frame["defects"][0]["length_mm"] == pytest.approx(19, rel=0.07)


def test_calibrations_are_read_as_their_makers_write_them(tmp_path):
    for name in ("a.yaml", "a.xml", "a.json"):
        write_calibration(tmp_path / name, LENS, 0.0)
    Path("ros.yaml").write_text(ROS)
    Path("windows.yml").write_bytes(ROS.replace("\n", "\r\n").encode("utf-8-sig"))
    Path("quoted.yaml").write_text(ROS.replace("640", '"640"').replace("402", '"402"'))
    Path("plain.json").write_text(PLAIN_JSON)
    matrix = [[400, 0, 322.5], [0, 402, 236], [0, 0, 1]]
    np.savez("a.npz", mtx=matrix, dist=[LENS.distortion], image_size=(640, 480))
    for path in (FORMAT_1, *tmp_path.iterdir()):
        assert read_calibration(path).camera(640, 480) == LENS, path


def test_a_calibration_scales_with_the_frame_but_not_to_another_shape():
    lens = read_calibration(FORMAT_1)
    assert lens.camera(1280, 960).fov_deg == pytest.approx(LENS.fov_deg)
    with pytest.raises(Refusal, match="another shape"):
        lens.camera(1280, 720)


def test_water_is_counted_once():
    wet = replace(LENS, underwater=True)
    assert replace(read_calibration(FORMAT_1), underwater=True).camera(640, 480) == wet
    for camera in (wet, replace(LENS, includes_water=True)):
        write_calibration(path := Path("wet.yaml"), camera, 0.0)
        assert read_calibration(path).camera(640, 480) == camera
    with pytest.raises(Refusal, match="under water"):
        replace(read_calibration(path), underwater=False).camera(640, 480)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "calibration|camera_matrix"),
        ("a: [1, 2", "not a calibration"),
        ("a: " + "[" * 100_000, "nested"),
        ("a: " + "- " * 100_000, "nested"),
        (ROS.replace("camera_matrix", "lens"), "camera_matrix"),
        (ROS.replace("image_width: 640", ""), "image_width"),
        (ROS.replace("640", "64"), "not for images of 64x480"),
        (ROS.replace("402", "four"), "`camera_matrix` holds something that is not a number"),
        ("a: 1\nb:\n\tc: 2", "line 3: Tabs"),
        (ROS.replace("-0.25", "-0,25"), "distortion_coefficients"),
        (ROS + "format: 2", "upgrade"),
    ],
    ids=range(11),
)
def test_a_broken_calibration_is_refused(text, cause):
    Path("lens.yaml").write_text(text)
    with pytest.raises(Refusal, match=cause):
        read_calibration(Path("lens.yaml"))
