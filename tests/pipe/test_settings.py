"""Sizes stay right when flags, annotations and lenses are mixed."""

import math
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy.optimize import least_squares

from pvc_host.pipe.annotate.corrections import annotation_of
from pvc_host.pipe.annotations import annotation_path, save_annotation
from pvc_host.pipe.camera import Camera
from pvc_host.pipe.estimate import BY_EYE
from pvc_host.pipe.geometry import PipeView, Pose, refit_pose
from pvc_host.pipe.lens import Lens, read_calibration, write_calibration
from pvc_host.pipe.measure import measure
from pvc_host.pipe.regions import outline_region
from pvc_host.pipe.survey import Given, locate, read_stills
from support.plain_pipe import MARKER_AREA

# The renderer knows no water, but its 80 degrees are about those of this lens under water.
WET_FOV = 118


@pytest.fixture
def accept(estimator):
    """Saves the model's pose for a frame as checked."""

    def write(image, given):
        annotation = annotation_of(locate(next(read_stills(image)), given, estimator))
        save_annotation(annotation_path(image), annotation.model_copy(update={"state": "done"}))

    return write


@pytest.fixture
def areas(pvc):
    def run(*arguments):
        frames = pvc("pipe", "measure", *arguments, "--json").json["frames"]
        return [frame["defects"][0]["area_mm2"] for frame in frames]

    return run


def test_a_lens_flag_keeps_the_saved_water(folder, accept, areas, pvc):
    accept(folder / "f0.png", Given(60, Lens(WET_FOV), underwater=True))
    write_calibration(Path("dry.yaml"), Camera.from_fov(480, 360, WET_FOV), 0.0)
    marked = folder, "--mask", *sorted(folder.glob("*.mask.png"))
    wet = areas(*marked, "--diameter-mm", 60, "--fov-deg", WET_FOV, "--underwater")
    assert wet == pytest.approx([MARKER_AREA] * 2, rel=0.25)
    for flags in ((), ("--fov-deg", WET_FOV), ("--calibration", "dry.yaml"), ("--underwater",)):
        assert areas(*marked, *flags) == pytest.approx(wet), flags
    assert areas(*marked, "--in-air") != pytest.approx(wet, rel=0.02)
    pvc("pipe", "calibrate", *marked, "--marker-mm", 19)
    assert read_calibration(Path("lens.yaml")).underwater


def test_a_lens_that_was_calibrated_under_water_leaves_the_frame_wet(folder, accept, areas):
    camera = replace(Camera.from_fov(480, 360, 80), includes_water=True)
    accept(folder / "f0.png", Given(60, Lens(camera, underwater=True)))
    marked = folder / "f0.png", "--mask", folder / "f0.mask.png", "--fov-deg", WET_FOV
    assert areas(*marked) == areas(*marked, "--underwater")


@pytest.mark.parametrize("guess", [60, 100])
def test_a_pose_accepted_under_a_guessed_lens_is_found_again(folder, accept, areas, guess):
    marked = folder / "f0.png", "--mask", folder / "f0.mask.png", "--fov-deg", 80
    fresh = areas(*marked, "--diameter-mm", 60)
    accept(folder / "f0.png", Given(60, Lens(guess)))
    assert areas(*marked) == fresh == pytest.approx([MARKER_AREA], rel=0.05)


def test_a_pose_set_by_eye_keeps_its_rings_under_a_better_lens():
    true, guess = (Camera.from_fov(640, 480, fov) for fov in (77, 100))
    pose = Pose(0.2, -0.15, 0.1, 0.3)
    joint = PipeView(true, pose, 2).project(np.linspace(0, math.tau, 48), np.full(48, 3.0))

    def dragged(offset):
        return Pose.from_pixel(guess, pose.vanishing_point(true), offset)

    def misfit(offset):
        nearness = 1 / PipeView(guess, dragged(offset), 2).back_project(*joint)[1]
        return nearness - nearness.mean()

    by_eye = dragged(least_squares(misfit, (0, 0)).x)
    assert math.dist(by_eye.vector[2:], pose.vector[2:]) > 0.05
    assert math.dist(refit_pose(by_eye, guess, true).vector, pose.vector) < 0.02


@pytest.mark.parametrize("turns", [1.2, 2, -2, 3])
def test_an_outline_that_goes_round_again_has_the_area_of_one_turn(turns):
    view = PipeView(Camera.from_fov(640, 480, 80), Pose(), 100)

    def area(turns):
        angles = np.linspace(0, turns * math.tau, 200)
        radii = 50 - 0.3 * (np.abs(angles) > math.tau)
        outline = np.c_[520 + radii * np.cos(angles), 240 + radii * np.sin(angles)]
        return measure(view, outline_region(outline), BY_EYE).area_mm2

    assert area(turns) == pytest.approx(area(1), rel=0.01)


def test_an_outline_that_turns_back_along_itself_is_whole_and_a_ring_keeps_its_hole():
    view = PipeView(Camera.from_fov(640, 480, 80), Pose(), 100)
    angles = np.linspace(0, math.tau, 200)

    def lap(radii):
        return np.c_[520 + radii * np.cos(angles), 240 + radii * np.sin(angles)]

    def area(*laps):
        return measure(view, outline_region(np.concatenate(laps)), BY_EYE).area_mm2

    unsteady = lap(50 + np.sin(7 * angles))
    assert area(lap(50), unsteady[::-1]) == pytest.approx(area(lap(50)), rel=0.03)
    assert area(lap(50), lap(40)[::-1]) == pytest.approx(area(lap(50)) - area(lap(40)), rel=0.03)


def test_masks_in_a_shells_order_meet_their_own_frames(shot, film, areas, tmp_path):
    (_, mask_2), (_, mask_10) = (shot(n).save(tmp_path / "a", f"f{2 + 8 * n}") for n in (0, 1))
    flags = "--diameter-mm", 60, "--fov-deg", 80, "--mask", mask_10, mask_2
    for frames in ("a", film([shot(0).pixels, shot(1).pixels])):
        assert areas(frames, *flags) == pytest.approx([MARKER_AREA] * 2, rel=0.1)


def test_a_videos_wall_follows_its_annotations(shot, film, folder, accept, pvc):
    video = film([shot(0).pixels] * 2)
    for frame, diameter in enumerate((60, 90)):
        accept(folder / "f0.png", Given(diameter, Lens(80), 180 * frame))
        shutil.move(folder / "f0.png.pipe.json", annotation_path(video, frame))
    assert "differ in diameter" in pvc("pipe", "unwrap", video).err
    pvc("pipe", "unwrap", video, "--diameter-mm", 60, "--stills", "--no-rulers")
    upright, turned = (
        next(read_stills(path)).pixels.astype(int)
        for path in sorted(Path().glob("unwrapped/*.png"))
    )
    assert np.abs(np.roll(turned, turned.shape[1] // 2, 1) - upright).mean() < 5


def test_a_video_with_wide_pixels_is_measured_with_their_shape(shot, areas):
    grey = cv2.resize(cv2.cvtColor(shot(0).pixels, cv2.COLOR_RGB2GRAY), (360, 360))
    Path("pal.y4m").write_bytes(b"YUV4MPEG2 W360 H360 F25:1 A4:3 Cmono\nFRAME\n" + grey.tobytes())
    cv2.imwrite("mask.png", cv2.resize(shot(0).mask * np.uint8(255), (360, 360)))
    found = areas("pal.y4m", "--diameter-mm", 60, "--fov-deg", 80, "--mask", "mask.png")
    assert found == pytest.approx([MARKER_AREA], rel=0.05)
