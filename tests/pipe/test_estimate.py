import math
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from pvc.data.images import list_images, read_image
from pvc_host.pipe.camera import Camera
from pvc_host.pipe.estimate import Estimate, fit_to_rings, pose_covariance
from pvc_host.pipe.geometry import PipeView, Pose
from pvc_host.pipe.measure import measure, measure_regions
from pvc_host.pipe.regions import mask_regions, outline_region
from pvc_host.pipe.smooth import smoothed
from pvc_host.pipe.survey import FrameSetup, PosedFrame, Still
from pvc_host.pipe.virtual_camera import SmallFrame
from pvc_models import sim
from support.plain_pipe import MARKER_AREA, plain_frame

CAMERA = Camera.from_fov(320, 240, 80)
POSE = Pose(0.1, -0.08, 0.25, 0.15)
DOUBT = pose_covariance(0.008, 0.04)


def painted(shade, camera=CAMERA, dent=0.0):
    view = PipeView(camera, POSE, 2)
    angle, depth = view.back_project(*np.indices((camera.height, camera.width), float)[::-1])
    depth *= 1 + dent * np.sin(3 * angle)
    return shade(depth).clip(0, 255).astype(np.uint8)


def joints(depth):
    grooves = sum(np.exp(-(((depth - at) / (0.02 * at * at)) ** 2)) for at in (1.8, 3, 5))
    return 400 / (1 + depth) * (1 - 0.6 * grooves)


def ribs(depth):
    return 400 / (1 + depth) * (1 + 0.4 * np.cos(18 * depth) * np.exp(-((depth / 5) ** 2)))


def sized(estimator, pixels, camera, outline):
    still = Still(Path("frame.png"), pixels)
    frame = PosedFrame(still, FrameSetup(camera, 300, 0, 0), estimator(pixels, camera))
    return frame.estimate, measure_regions(frame, [outline_region(outline)])[0]


def patch(camera):
    return np.array([[0.8, 0.4], [0.88, 0.4], [0.88, 0.6], [0.8, 0.6]]) * (
        camera.width,
        camera.height,
    )


def test_the_shipped_model_measures_frames_of_a_renderer_that_it_never_saw(estimator):
    errors, covered, misses = [], [], []
    for frame in (plain_frame(seed, (480, 360)) for seed in range(30)):
        camera = Camera.from_fov(480, 360, frame.fov_deg)
        found = estimator(frame.pixels, camera)
        view = PipeView(camera, found.pose, frame.diameter_mm)
        size = measure(view, mask_regions(frame.mask)[0], found.covariance)
        errors.append(abs(size.area_mm2 / MARKER_AREA - 1))
        covered.append(abs(size.area_mm2 - MARKER_AREA) < size.area_uncertainty_mm2)
        misses.append(math.dist(found.pose.vanishing_point(camera), frame.vanishing_point) / 480)
    assert np.mean(errors) < 0.038
    assert np.mean(covered) >= 0.9
    assert max(misses) < 0.025


@pytest.mark.parametrize(
    "camera",
    [
        Camera(320, 240, 200, 200, 165, 115, (-0.25, 0.06, 0, 0)),
        Camera(320, 240, 140, 140, 160, 120, (0, 0, 0, 0), fisheye=True),
        Camera.from_fov(240, 420, 60),
        Camera.from_fov(320, 240, 100, underwater=True),
    ],
)
def test_one_model_serves_every_lens(estimator, camera):
    found = estimator(painted(joints, camera), camera)
    assert found.pose.vector == pytest.approx(POSE.vector, abs=0.03)


def test_rings_correct_a_pose_and_a_bare_wall_leaves_it_alone():
    start = Pose.from_vector(POSE.vector + np.array([0.006, -0.005, 0.05, 0.02]))
    found = fit_to_rings(SmallFrame.of(painted(joints), CAMERA), Estimate(start, DOUBT))
    assert found.pose.vector == pytest.approx(POSE.vector, abs=0.012)
    assert found.covariance[2, 2] < DOUBT[2, 2] / 4
    assert found.ovality < 0.005
    speckled = np.random.default_rng(0).integers(90, 140, (240, 320), np.uint8)
    found = fit_to_rings(SmallFrame.of(speckled, CAMERA), Estimate(start, DOUBT))
    assert found.pose.vector == pytest.approx(start.vector, abs=0.005)
    assert found.ovality is None


@pytest.mark.parametrize(("widest", "oval"), [(90, (0.07, 0)), (45, (0, -0.07))])
def test_an_oval_pipe_is_measured_and_allowed_for(estimator, widest, oval):
    rng, route = np.random.default_rng(0), sim.Route(300, 0.07, widest).straight(9000)
    material = replace(sim.random_material(rng, "corrugated"), rib_pitch=0.3, rib_depth=0.5)
    eye, sensor = route.place(300, POSE), sim.SensorModel(noise=0.005)
    pixels = sim.render(sim.Scene(route, material), CAMERA, eye, sim.Lighting(), sensor, rng).image
    around, along = sim.Defect.marker(0, 0, 60).outline.T
    outline = np.c_[PipeView(CAMERA, POSE, 300, oval).project(-1.2 + around / 150, 330 + along)]
    found, size = sized(estimator, pixels, CAMERA, outline)
    assert found.oval == pytest.approx(oval, abs=0.008)
    assert (size.area_mm2, size.flags) == (pytest.approx(math.pi * 30**2, rel=0.03), ())


def test_ribs_that_fit_no_pipe_widen_the_uncertainty_and_then_raise_a_flag(estimator):
    (_, true), (_, dented), (found, crushed) = (
        sized(estimator, painted(ribs, dent=dent), CAMERA, patch(CAMERA))
        for dent in (0, 0.03, 0.08)
    )
    assert abs(dented.area_mm2 - true.area_mm2) < dented.area_uncertainty_mm2
    assert dented.area_uncertainty_mm2 > 1.3 * true.area_uncertainty_mm2
    assert (true.flags, crushed.flags) == ((), ("doubtful_pose",))
    assert "bent_ribs" in found.doubts


def test_a_mirrored_frame_gives_the_same_size(estimator, shot):
    camera = Camera.from_fov(480, 360, 80)
    pixels, outline = shot(1).pixels, patch(camera)
    _, size = sized(estimator, pixels, camera, outline)
    _, mirrored = sized(estimator, pixels[:, ::-1].copy(), camera, (479, 0) + outline * (-1, 1))
    assert mirrored.area_mm2 == pytest.approx(size.area_mm2, rel=0.005)


def test_photographs_get_no_size_without_a_flag(estimator, corpus):
    for path in list_images(corpus / "data/objects_masked/images")[::4]:
        pixels = read_image(path)
        found = estimator(pixels, Camera.from_fov(*pixels.shape[1::-1], 69))
        assert found.problem or found.doubts, path


def test_frames_without_a_pipe_are_flagged(estimator):
    y, x = np.indices((240, 320))
    noise = np.random.default_rng(0).integers(0, 256, (240, 320))
    page = cv2.putText(np.full((240, 320), 230, np.uint8), "No signal", (40, 130), 0, 1.5, 20, 3)
    for pixels in (noise, x * 0 + 128, x * 0 + 255, x * 0.7, (x // 30 + y // 30) % 2 * 255, page):
        assert estimator(pixels.astype(np.uint8), CAMERA).problem == "no_pipe"
    assert estimator((noise // 40).astype(np.uint8), CAMERA).problem == "too_dark"


def test_real_pipes_are_found_if_they_are_lit(estimator, corpus):
    for path in list_images(corpus / "data/pipes"):
        pixels = read_image(path)
        found = estimator(pixels, Camera.from_fov(*pixels.shape[1::-1], 69))
        assert found.problem == (None if path.name.startswith("lit") else "too_dark"), path


def test_smoothing_takes_out_jitter_and_keeps_motion_jolts_and_flags():
    times = np.arange(90) / 30
    truth = np.outer(times, (0.05, 0, 0.1, 0)) + np.outer(times > 1.5, (0, 0.2, 0, 0))
    noisy = truth + np.random.default_rng(0).multivariate_normal(np.zeros(4), DOUBT / 4, 90)
    estimates = [Estimate(Pose(*pose), DOUBT) for pose in noisy]
    estimates[20] = Estimate(Pose(), DOUBT, "no_pipe")
    results, order = zip(*smoothed(zip(times, estimates, range(90), strict=True)), strict=True)
    assert order == tuple(range(90))
    assert results[20] is estimates[20]
    misses = np.delete([each.pose.vector for each in results] - truth, 20, 0)
    assert np.abs(misses).mean() < 0.6 * np.abs(noisy - truth).mean()
    assert np.abs(misses[:, :2]).max() < 0.01
