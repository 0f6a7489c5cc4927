import json
import math
from pathlib import Path

import cv2
import numpy as np
import pytest

from pvc_host.pipe import wall_map
from pvc_host.pipe.annotations import Annotation, Outline, annotation_path, save_annotation
from pvc_host.pipe.camera import Camera
from pvc_host.pipe.estimate import BY_EYE, Estimate
from pvc_host.pipe.geometry import Pose
from pvc_host.pipe.run import Run
from pvc_host.pipe.survey import FrameSetup, PosedFrame, Still
from pvc_models import sim
from support.plain_pipe import MARKER_AREA

CAMERA = Camera.from_fov(320, 240, 80)
FLAGS = "--diameter-mm", 100, "--fov-deg", 80
TRAVEL = np.cumsum([0, 8, 12, 14, 14, 6, 0, 0, -6, 4, 12, 15, 15, 15, 12, 12, 12, 12])
MARKERS = {"3:00": 170.0, "9:00": 240.0}


@pytest.fixture(scope="module")
def drive():
    """A camera that sways, stops and backs up on its way past two markers, under burnt-in text."""
    rng, route = np.random.default_rng(5), sim.Route(100).straight(420).joint().straight(4000)
    markers = tuple(
        sim.Defect.marker(math.tau * int(clock[0]) / 12, 100 + at, colour=(0.9, 0.02, 0.02))
        for clock, at in MARKERS.items()
    )
    scene = sim.Scene(route, sim.random_material(rng, "concrete"), defects=markers)
    shots = []
    for index, travel in enumerate(TRAVEL):
        pose = Pose(*np.sin(index / 6 + np.arange(4)) * (0.06, 0.05, 0.15, 0.15))
        eye = route.place(100 + travel, pose)
        shot = sim.render(scene, CAMERA, eye, sim.Lighting(), sim.SensorModel(noise=0.005), rng)
        cv2.putText(shot.image, "MH 12 > MH 13", (10, 22), 0, 0.6, (255, 255, 255), 2)
        shots.append((shot, pose))
    return shots


@pytest.fixture
def video(drive, film):
    return film(shot.image for shot, _ in drive)


def posed(drive, index, pixels=None):
    shot, pose = drive[index]
    still = Still(Path("run.avi"), shot.image if pixels is None else pixels, index, index / 10)
    return PosedFrame(still, FrameSetup(CAMERA, 100, 0, 0), Estimate(pose, BY_EYE))


def red_spots(layout):
    """The clock's hour, the distance and the area of each marker on a map."""
    x, y, width, height = layout["wall_px"]
    blue, _, red = cv2.split(cv2.imread(layout["picture"])[y : y + height, x : x + width])
    _, _, boxes, middles = cv2.connectedComponentsWithStats(np.uint8(red > 2.0 * blue + 10))
    scale = layout["mm_per_px"]
    return [
        (12 * u / width, layout["from_mm"] + v * scale, box[-1] * scale**2)
        for box, (u, v) in zip(boxes[1:], middles[1:], strict=True)
        if box[-1] * scale**2 > 50
    ]


def test_each_defect_is_listed_once_with_its_distance_and_lies_there_on_the_map(pvc, drive, video):
    Path("masks").mkdir()
    for index, (shot, _) in enumerate(drive):
        cv2.imwrite(f"masks/{index}.png", np.uint8(shot.masks[0] | shot.masks[1]) * 255)
    table = pvc("pipe", "measure", video, *FLAGS, "--mask", "masks", "--out", "out").out
    document = json.loads(Path("out/measurements.json").read_text())
    [run] = document["runs"]
    assert [frame["travel_mm"] for frame in document["frames"]] == pytest.approx(TRAVEL, abs=3)
    assert (run["flags"], f"{run['travel_mm']:.0f} +/-" in table) == ([], True)
    assert [each["from_start_mm"] for each in run["defects"]] == pytest.approx([170, 240], rel=0.03)
    for number, defect in enumerate(run["defects"], 1):
        assert defect["area_mm2"] == pytest.approx(MARKER_AREA, abs=defect["area_uncertainty_mm2"])
        seen = [d for frame in document["frames"] for d in frame["defects"]]
        assert sum(each["run_defect"] == number for each in seen) >= len(defect["frames"]) > 5
    report = Path("out/report.html").read_text()
    assert (report.count("<article"), report.count("<svg")) == (2, 1)
    assert f"(frame {run['defects'][1]['best_frame']})" in report
    expected = [[3, 170, MARKER_AREA], [9, 240, MARKER_AREA]]
    assert (np.abs(np.subtract(red_spots(run["map"]), expected)) < (0.2, 5, 70)).all()


def test_one_outline_is_measured_in_the_frames_around_it(pvc, drive, video):
    view = posed(drive, 5).view
    around, along = sim.Defect.marker(0, 0).outline.T
    outline = np.c_[view.project(math.pi / 2 + around / 50, 170 - TRAVEL[5] + along)]
    annotation = Annotation(
        state="done",
        diameter_mm=100,
        camera=CAMERA,
        vanishing_point_px=view.pose.vanishing_point(CAMERA),
        offset=(view.pose.offset_x + 0.05, view.pose.offset_y),  # set carelessly
        defects=[Outline(label="marker", outline=outline.tolist())],
    )
    save_annotation(annotation_path(video, 5), annotation)
    annotation_path(video, 12).write_text("{")
    assert pvc("pipe", "measure", video, "--out", "out").code == 2
    document = json.loads(Path("out/measurements.json").read_text())
    assert [each["frame"] for each in document["skipped"]] == [12]
    assert "1. marker" in Path("out/report.html").read_text()
    [frame], [run] = document["frames"], document["runs"]
    [alone], [defect] = frame["defects"], run["defects"]
    assert (defect["label"], defect["best_frame"], alone["run_defect"]) == ("marker", 5, 1)
    assert min(defect["frames"]) < 5 < max(defect["frames"])
    assert abs(defect["area_mm2"] - MARKER_AREA) < 0.6 * abs(alone["area_mm2"] - MARKER_AREA)
    assert run["travel_mm"] == pytest.approx(TRAVEL[-1], rel=0.03)


def test_travel_past_a_wall_that_shows_nothing_is_flagged(drive):
    run = Run(Path("run.avi"), with_map=False)
    for index in range(8):
        run.add(posed(drive, index, np.full((240, 320, 3), 90, np.uint8) if index > 2 else None))
    record = run.record()
    assert record["flags"] == ["travel_lost"]
    assert abs(record["travel_mm"] - TRAVEL[7]) < record["travel_uncertainty_mm"]


def test_a_map_that_grows_too_long_gets_coarser_and_keeps_its_distances(drive, monkeypatch):
    monkeypatch.setattr(wall_map, "_MOST_ROWS", 500)
    run = Run(Path("run.avi"), with_map=True)
    for index in range(len(drive)):
        run.add(posed(drive, index))
    layout = run.record(Path("map.png"))["map"]
    assert layout["wall_px"][3] <= 500
    assert [spot[1] for spot in red_spots(layout)] == pytest.approx([170, 240], abs=3)
