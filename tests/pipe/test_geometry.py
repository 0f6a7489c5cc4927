import math
from dataclasses import replace

import cv2
import numpy as np
import pytest

from pvc_host.pipe import outputs
from pvc_host.pipe.camera import WATER_INDEX, Camera
from pvc_host.pipe.estimate import BY_EYE
from pvc_host.pipe.geometry import PipeView, Pose, clock_position
from pvc_host.pipe.measure import measure
from pvc_host.pipe.regions import mask_regions, outline_region
from pvc_host.pipe.unwrap import Sheet, unwrap
from pvc_host.pipe.virtual_camera import aim_at
from pvc_models.training.pose.simulate import held_out_frame
from support.plain_pipe import MARKER_AREA, plain_frame

PINHOLE = Camera.from_fov(640, 480, 90)
BARREL = Camera(640, 480, 400, 402, 322.5, 236, (-0.25, 0.06, 0.001, -0.002, 0.0))
FISHEYE = Camera(640, 480, 300, 300, 319.5, 239.5, (0.02, -0.01, 0.0, 0.0), fisheye=True)
CAMERAS = [PINHOLE, BARREL, FISHEYE, replace(BARREL, underwater=True)]
POSE = Pose(0.15, -0.1, 0.3, -0.2)
VIEW = PipeView(PINHOLE, POSE, 100)


def on_wall(view, around_mm, along_mm):
    return np.c_[view.project(np.asarray(around_mm) / view.radius_mm, np.asarray(along_mm))]


def rectangle(view, left, near, width, length):
    steps = np.linspace(0, 1, 40)
    around = left + width * np.r_[steps, np.ones(40), steps[::-1], np.zeros(40)]
    along = near + length * np.r_[np.zeros(40), steps, np.ones(40), steps[::-1]]
    return outline_region(on_wall(view, around, along))


@pytest.mark.parametrize("camera", CAMERAS)
def test_every_pixel_comes_back_from_the_wall(camera):
    view, (v, u) = PipeView(camera, POSE, 100), np.mgrid[0:480:19.0, 0:640:19.0]
    assert np.allclose(view.project(*view.back_project(u, v)), (u, v), atol=1e-3)
    far = view.project(np.array([1.0]), np.array([1e9]))
    assert np.allclose(np.ravel(far), POSE.vanishing_point(camera), atol=1e-3)


@pytest.mark.parametrize("camera", [BARREL, FISHEYE])
def test_the_lens_is_opencvs(camera):
    rays = np.random.default_rng(0).uniform(-0.6, 0.6, (50, 2))
    matrix = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    project = cv2.fisheye.projectPoints if camera.fisheye else cv2.projectPoints
    points, zero = np.c_[rays, np.ones(50)][None], np.zeros(3)
    expected = project(points, zero, zero, matrix, np.array(camera.distortion))[0]
    assert np.allclose(np.c_[camera.pixels(*rays.T)], expected.reshape(-1, 2))


def test_water_narrows_the_view_by_snells_law():
    wet = Camera.from_fov(640, 480, 90, underwater=True)
    assert wet.fov_deg == pytest.approx(2 * math.degrees(math.asin(0.5**0.5 / WATER_INDEX)))


def test_a_pose_survives_a_turned_and_mirrored_view():
    aim = aim_at(0.1, -0.05, spin=2.0, mirror=True)
    back = outputs.decode(outputs.encode(POSE.turned(aim.T))).turned(aim)
    assert np.allclose(back.vector, POSE.vector, atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_the_true_pose_gives_the_marker_within_one_percent_in_both_renderers(seed):
    ours = held_out_frame(0, seed, (640, 480), grey=True)
    found = measure(ours.view, mask_regions(ours.mask)[0], BY_EYE)
    assert found.area_mm2 == pytest.approx(MARKER_AREA, rel=0.01)

    other = plain_frame(seed)
    camera = Camera.from_fov(640, 480, other.fov_deg)
    pose = Pose.from_pixel(camera, other.vanishing_point, other.offset)
    found = measure(PipeView(camera, pose, other.diameter_mm), mask_regions(other.mask)[0], BY_EYE)
    assert found.area_mm2 == pytest.approx(MARKER_AREA, rel=0.01)
    assert (found.length_mm, found.width_mm) == pytest.approx((19, 19), rel=0.08)
    hours, minutes = map(int, found.clock.split(":"))
    assert abs((hours + minutes / 60 - other.marker_hour + 6) % 12 - 6) < 0.1


@pytest.mark.parametrize("camera", CAMERAS)
def test_a_patch_across_twelve_oclock_keeps_its_size(camera):
    view = PipeView(camera, Pose(0, 0.1, 0.1, 0.1), 100)
    found = measure(view, rectangle(view, -15, 170, 30, 12), BY_EYE)
    sizes = found.area_mm2, found.length_mm, found.width_mm, found.distance_mm
    assert sizes == pytest.approx((360, 30, 12, 176), rel=0.015)
    assert (found.clock_from, found.clock, found.clock_to) == ("11:26", "12:00", "12:34")
    assert (found.shape, found.flags) == ("patch", ())


def test_a_bent_crack_is_measured_along_its_path():
    turn = np.linspace(0, math.pi, 80)
    radii, angles = np.r_[np.full(80, 21), np.full(80, 19)], np.r_[turn, turn[::-1]]
    outline = on_wall(VIEW, 170 + radii * np.cos(angles), 100 + radii * np.sin(angles))
    found = measure(VIEW, outline_region(outline), BY_EYE)
    assert found.shape == "line"
    assert (found.length_mm, found.width_mm) == pytest.approx((20 * math.pi, 2), rel=0.03)


def test_a_ring_goes_all_round_and_a_hole_is_left_out():
    _, depth = VIEW.back_project(*np.indices((480, 640), float)[::-1])
    [ring] = mask_regions((depth > 150) & (depth < 170))
    found = measure(VIEW, ring, BY_EYE)
    assert found.clock == "all round"
    assert (found.area_mm2, found.length_mm) == pytest.approx((math.pi * 2000, math.pi * 100), 0.02)


def test_an_outline_that_crosses_itself_counts_both_loops():
    bow = np.array([[500.0, 300], [560, 340], [560, 300], [500, 340]])
    halves = [[[500, 300], [530, 320], [500, 340]], [[560, 300], [530, 320], [560, 340]]]
    areas = [measure(VIEW, outline_region(np.array(h, float)), BY_EYE).area_mm2 for h in halves]
    assert measure(VIEW, outline_region(bow), BY_EYE).area_mm2 == pytest.approx(sum(areas), 0.01)


def test_far_and_cut_off_defects_are_flagged():
    for region in (rectangle(VIEW, 0, 900, 19, 19), rectangle(VIEW, 0, 100, 19, 2000)):
        found = measure(VIEW, region, BY_EYE)
        assert (found.flags, found.area_mm2, found.length_mm) == (("too_far",), None, None)
    mask = np.zeros((480, 640), bool)
    mask[140:290, 290:440] = True  # around the vanishing point
    assert measure(VIEW, mask_regions(mask)[0], BY_EYE).flags == ("too_far",)
    assert measure(VIEW, mask_regions(np.roll(mask, 200, 1))[0], BY_EYE).flags == ("cut_off",)


def test_doubt_of_the_pose_and_of_the_lens_widens_the_uncertainty():
    region = rectangle(VIEW, 150, 120, 30, 30)
    sure, by_eye, lost = (measure(VIEW, region, BY_EYE * k) for k in (1e-6, 1, 100))
    assert sure.area_uncertainty_mm2 < by_eye.area_uncertainty_mm2 < lost.area_uncertainty_mm2
    assert (by_eye.flags, lost.flags) == ((), ("doubtful_pose",))
    vague = measure(VIEW, region, BY_EYE * 1e-6, focal_error=0.1)
    assert vague.area_uncertainty_mm2 == pytest.approx(0.2 * 900, rel=0.25)


@pytest.mark.parametrize("camera", CAMERAS)
@pytest.mark.parametrize("roll", [0, 90])
def test_the_unwrapped_wall_has_a_true_scale(camera, roll):
    view = PipeView(camera, POSE, 100)
    angle, depth = view.back_project(*np.indices((480, 640), float)[::-1])
    spot = np.hypot((angle - math.pi) * 50, depth - 150) < 15
    sheet = Sheet(100, 0.5, -20, 300, roll)
    y, x = np.nonzero(unwrap(spot.astype(np.uint8) * 255, view, sheet) > 127)
    assert len(x) * 0.25 == pytest.approx(math.pi * 225, rel=0.02)
    centre = (x.mean() + 0.5) * 0.5, (y.mean() + 0.5) * 0.5 - 20
    assert centre == pytest.approx((math.radians(180 - roll) * 50, 150), abs=0.25)


def test_clock_positions_follow_the_roll():
    assert [clock_position(math.radians(a)) for a in (0, 90, 195, 359.9)] == [
        "12:00", "3:00", "6:30", "12:00",
    ]  # fmt: skip
    assert clock_position(math.pi / 2, roll_deg=90) == "12:00"
