"""The accuracy, speed and memory of pipe measurement. All errors are on simulated frames.

    python benchmarks/pipe.py [accuracy] [oval] [video] [travel] [speed] [memory]
        [--frames N] [--model FOLDER]

`speed` first trains ResNet-101 for a few steps and exports it, so it needs the `train` extra.
"""

import argparse
import math
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import psutil

from pvc.cli.output import print_table
from pvc.data.video import write_video
from pvc_host.pipe.camera import Camera
from pvc_host.pipe.draw import with_rulers
from pvc_host.pipe.estimate import PoseEstimator
from pvc_host.pipe.geometry import PipeView, Pose
from pvc_host.pipe.lens import Lens
from pvc_host.pipe.measure import FlatRegion, measure_regions
from pvc_host.pipe.measuring import measure_files
from pvc_host.pipe.regions import mask_regions, outline_region
from pvc_host.pipe.smooth import smoothed
from pvc_host.pipe.survey import FrameSetup, Given, PosedFrame
from pvc_host.pipe.unwrap import Sheet, unwrap
from pvc_host.pipe.virtual_camera import SmallFrame, to_grey
from pvc_host.runtime import open_engine
from pvc_models import sim
from pvc_models.scenes.clutter import add_clutter
from pvc_models.training.pose.simulate import held_out_frame

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support.plain_pipe import MARKER_AREA, plain_frame

PVC = [sys.executable, "-c", "from pvc.cli.main import main; main()"]
SIZES = [(720, 480)] * 12 + [(1280, 720)] * 3 + [(1920, 1080)]
FOV_DEG = 80
PARTS = "accuracy", "oval", "video", "travel", "speed", "memory"
DIAMETERS = ((23, 40), (40, 75), (75, 150))


def hough_pose(pixels, camera):
    """The baseline: the strongest small circle and large circle are taken for rings of the pipe.

    A ring's centre is the vanishing point, less the camera's offset times the ring's radius.
    """
    frame = SmallFrame.of(to_grey(pixels), camera, 320 * 240)
    grey = cv2.GaussianBlur(cv2.equalizeHist(frame.pixels), (0, 0), 1.5)
    rings = []
    for radii in ((8, 40), (45, 150)):
        found = cv2.HoughCircles(grey, cv2.HOUGH_GRADIENT, 1.5, 500, None, 30, 15, *radii)
        if found is not None:
            u, v, radius = found.ravel()[:3].astype(float)
            x, y = frame.camera.rays(np.array([u - radius, u + radius, u]), np.full(3, v))
            rings.append((np.array([x[:2].mean(), y[2]]), (x[1] - x[0]) / 2))
    if len(rings) == 2:
        (far, small), (near, large) = rings
        offset = (far - near) / (large - small)
        if math.hypot(*offset) < 0.7:
            return Pose.from_vector(np.r_[far + offset * small, offset])
    return Pose(*rings[0][0]) if rings else Pose()


def our_frames(count):
    for index in range(count):
        frame = held_out_frame(0, index, SIZES[index % len(SIZES)], grey=True)
        if frame.marker:
            scene = frame.scene
            rings = (
                "joints or ribs" if scene.route.joints or scene.material.rib_pitch else "no rings"
            )
            water = "full of water" if frame.view.camera.underwater else "in air"
            yield frame.pixels, frame.mask, frame.view, (scene.material.name, rings, water)


def other_frames(count):
    for seed in range(100, 100 + count):
        frame = plain_frame(seed, SIZES[seed % len(SIZES)])
        camera = Camera.from_fov(*frame.mask.shape[::-1], frame.fov_deg)
        pose = Pose.from_pixel(camera, frame.vanishing_point, frame.offset)
        yield frame.pixels, frame.mask, PipeView(camera, pose, frame.diameter_mm), ()


def oval_frames(count):
    """Ribbed and jointed pipes that are up to 10% out of round. Every other one is dented too."""
    for seed in range(count):
        rng = np.random.default_rng([10, seed])
        camera = Camera.from_fov(640, 480, rng.uniform(60, 100))
        ovality, widest = rng.uniform(0, 0.1), rng.uniform(0, math.pi)
        route = sim.Route(300, ovality, math.degrees(widest))
        for _ in range(30):
            route.straight(rng.uniform(300, 700)).joint(12)
        material = sim.random_material(rng, "corrugated" if seed % 4 < 2 else None)
        dent = sim.Dent(rng.uniform(-2, 2), rng.uniform(4, 5), 0.5, 1.5, rng.uniform(0.05, 0.3))
        floor = sim.random_floor(rng, water=True, deepest=0.3)
        scene = sim.Scene(route, material, floor, dents=(dent,) if seed % 2 else ())
        pose = Pose(*rng.uniform(-1, 1, 4) * (0.15, 0.12, 0.3, 0.3))
        light, sensor = sim.random_lighting(rng), sim.random_sensor(rng)
        shot = sim.render(scene, camera, route.place(300, pose), light, sensor, rng, grey=True)
        oval = -ovality * math.cos(2 * widest), -ovality * math.sin(2 * widest)
        around, along = sim.Defect.marker(0, 0, 60).outline.T
        view = PipeView(camera, pose, 300, oval)
        outline = np.c_[view.project(rng.choice([-1.5, 1.5]) + around / 150, 380 + along)]
        yield shot.image, outline_region(outline), view, bool(scene.dents)


def measured(found, region, view):
    frame = PosedFrame(None, FrameSetup(view.camera, view.diameter_mm, 0, 0), found)
    return measure_regions(frame, [region])[0]


def oval(estimator, count):
    groups = defaultdict(list)
    for pixels, region, view, is_dented in oval_frames(count):
        found, truth = estimator(pixels, view.camera), FlatRegion(view, region).area
        size, as_round = measured(found, region, view), replace(view, oval=(0, 0))
        groups["dented" if is_dented else "oval"].append(
            (
                abs(size.area_mm2 / truth - 1),
                abs(FlatRegion(as_round, region).area / truth - 1),
                abs(size.area_mm2 - truth) < size.area_uncertainty_mm2 or bool(size.flags),
                found.ovality is not None,
                math.nan if found.ovality is None else abs(found.ovality - math.hypot(*view.oval)),
            )
        )
    rows = [(name, *(f"{x:.1%}" for x in np.nanmean(each, 0))) for name, each in groups.items()]
    errors = "Area error", "True pose, taken as round", "Covered or flagged"
    print_table(("Pipes", *errors, "With an ovality", "Its error"), rows)


def score(estimator, pixels, mask, view):
    """One frame's errors, as shares; None if it is flagged."""

    def area(pose):
        return FlatRegion(replace(view, pose=pose), region).area

    def nudged(*step):
        return abs(area(Pose.from_vector(view.pose.vector + step)) / area(view.pose) - 1)

    region, camera = mask_regions(mask)[0], view.camera
    found = estimator(pixels, camera)
    size = measured(found, region, view)
    if size.area_mm2 is None:
        return None
    is_grey = estimator.shape[2] != 3
    unrefined = estimator.look_only(SmallFrame.of(to_grey(pixels) if is_grey else pixels, camera))
    points = (pose.vanishing_point(camera) for pose in (found.pose, view.pose))
    return {
        "true pose": abs(area(view.pose) / MARKER_AREA - 1),
        "tilt off by 0.5 degrees": nudged(math.radians(0.5), 0, 0, 0),
        "position off by 2% of the radius": nudged(0, 0, 0.02, 0),
        "pvc": abs(size.area_mm2 / MARKER_AREA - 1),
        "network alone": abs(area(unrefined.pose) / MARKER_AREA - 1),
        "Hough": abs(area(hough_pose(pixels, camera)) / MARKER_AREA - 1),
        "vanishing point, of the width": math.dist(*points) / camera.width,
        "truth within the uncertainty": abs(size.area_mm2 - MARKER_AREA)
        < size.area_uncertainty_mm2,
        "flagged as doubtful": "doubtful_pose" in size.flags,
        "uncertainty": size.area_uncertainty_mm2 / size.area_mm2,
    }


def accuracy(estimator, count):
    sets = {"Held out": our_frames(count), "Second renderer": other_frames(count // 3)}
    for title, frames in sets.items():
        scores, groups, flagged = [], defaultdict(list), 0
        for pixels, mask, view, kinds in frames:
            if estimator.shape[2] == 3 and pixels.ndim == 2:
                pixels = np.dstack([pixels] * 3)  # noqa: PLW2901
            if (errors := score(estimator, pixels, mask, view)) is None:
                flagged += 1
                continue
            scores.append(errors)
            low, high = next(span for span in DIAMETERS if view.diameter_mm <= span[1])
            side = "within" if math.hypot(*view.pose.vector[2:]) < 0.3 else "beyond"
            for kind in enumerate((f"{low} to {high} mm", f"camera {side} 0.3 radii", *kinds)):
                groups[kind].append((errors["pvc"], errors["Hough"]))
        print(f"\n{title}: {len(scores)} frames measured, and {flagged} flagged")
        rows = []
        for name in scores[0]:
            values = np.array([each[name] for each in scores], float)
            figures = values.mean(), *np.percentile(values, (50, 95))
            rows.append((name, *(f"{figure:.2%}" for figure in figures)))
        print_table(("Area error, unless named", "Mean", "Median", "95th"), rows)
        rows = [
            (name, len(errors), *(f"{x:.1%}" for x in (*np.mean(errors, 0), *np.median(errors, 0))))
            for (_, name), errors in sorted(groups.items())
        ]
        print_table(("Frames", "Count", "pvc, mean", "Hough", "pvc, median", "Hough"), rows)


def drive(seed, size, count):
    """A camera that sways as it moves along a pipe, at 30 frames a second."""
    rng, camera = np.random.default_rng([9, seed]), Camera.from_fov(*size, 80)
    route = sim.Route(100)
    for _ in range(12):
        route.straight(500).joint()
    scene = sim.Scene(route, sim.random_material(rng))
    lighting, sensor = sim.random_lighting(rng), sim.random_sensor(rng)
    phases = rng.uniform(0, math.tau, 4)
    for index in range(count):
        pose = Pose(*np.sin(index / 20 + phases) * (0.15, 0.1, 0.25, 0.25))
        eye = route.place(200 + 5 * index, pose)
        yield sim.render(scene, camera, eye, lighting, sensor, rng).image, camera, pose


def video(estimator):
    alone, together = [], []
    for seed in range(6):
        frames = [(estimator(*frame), pose) for *frame, pose in drive(seed, (320, 240), 30)]
        steadied = smoothed((n / 30, found, pose) for n, (found, pose) in enumerate(frames))
        for misses, poses in ((alone, frames), (together, steadied)):
            misses.append([found.pose.vector - pose.vector for found, pose in poses])
    rows = []
    for name, misses in (("frame by frame", alone), ("smoothed", together)):
        error, jitter = (
            np.linalg.norm(np.reshape(each, (-1, 2, 2)), axis=2).mean(0)
            for each in (misses, np.diff(misses, axis=1))
        )
        rows.append((name, *(f"{math.degrees(a):.2f} deg, {b:.1%}" for a, b in (error, jitter))))
    print_table(("Tilt and position over a video", "Error", "Jitter"), rows)


def inspection(seed, size=(480, 360), count=50):
    """A drive that speeds up, stops and rolls, past a 19 mm marker, under burnt-in text.

    Yields each frame with its marker's mask, its travel, and the marker's distance from the start.
    """
    rng = np.random.default_rng([11, seed])
    camera, route = Camera.from_fov(*size, FOV_DEG), sim.Route(100)
    for _ in range(8):
        route.straight(rng.uniform(200, 700)).joint()
    marker = sim.Defect.marker(rng.uniform(-1.8, 1.8), 200 + (ahead := rng.uniform(220, 300)))
    floor = sim.random_floor(rng, rng.random() < 0.6, 0.3) if rng.random() < 0.5 else None
    material = sim.random_material(rng, sim.MATERIALS[seed % len(sim.MATERIALS)])
    scene = sim.Scene(route, material, floor, defects=(marker,))
    lighting, sensor = sim.random_lighting(rng), sim.random_sensor(rng)
    phases, travel, speed = rng.uniform(0, math.tau, 6), 0.0, rng.uniform(4, 10)
    for index in range(count):
        *pose, roll, surge = np.sin(index / 12 + phases) * (0.12, 0.08, 0.25, 0.25, 6, 1.1)
        eye = route.place(200 + travel, Pose(*pose), roll)
        shot = sim.render(scene, camera, eye, lighting, sensor, rng, grey=True)
        pixels = add_clutter(np.random.default_rng([12, seed]), shot.image)
        yield np.dstack([pixels] * 3), shot.masks[0], travel, ahead
        travel += speed * max(1 + surge, 0)


def travel(estimator, folder, drives=12):
    rows, given = [], Given(100, Lens(FOV_DEG))
    for seed in range(drives):
        video, masks = folder / f"drive{seed}.mp4", folder / f"masks{seed}"
        masks.mkdir()
        with write_video(video, 15) as append:
            for index, (pixels, mask, *truth) in enumerate(inspection(seed)):  # noqa: B007
                append(pixels)
                cv2.imwrite(str(masks / f"{index}.png"), mask * np.uint8(255))
        document = measure_files([video], [masks], given, estimator)
        [run] = document["runs"]
        found = max(run["defects"], key=lambda defect: len(defect["frames"]))
        sound = [each for f in document["frames"] for each in f["defects"] if not each["flags"]]
        errors = (
            run["travel_mm"] / truth[0] - 1,
            found["from_start_mm"] / truth[1] - 1,
            found["area_mm2"] / MARKER_AREA - 1,
            np.mean([abs(each["area_mm2"] / MARKER_AREA - 1) for each in sound]),
        )
        notes = len(run["defects"]), " ".join(run["flags"])
        rows.append((sim.MATERIALS[seed % 12], *(f"{error:.1%}" for error in errors), *notes))
    header = "Drive", "Travel", "Marker's distance", "Its area", "In one frame", "Defects", "Flags"
    print_table(header, rows)


def speed(estimator, folder):
    """CPU time on one thread, taking turns, so that other work weighs on both alike."""
    training = (
        "train",
        "pipe-pose",
        "--architecture",
        "resnet101",
        "--samples",
        "2",
        "--epochs",
        "1",
    )
    subprocess.run([*PVC, *training, "--batch-size", "2", "--out", folder], check=True)
    resnet, view = open_engine(folder, threads=1), np.zeros((1, 224, 224, 3), np.float32)
    cv2.setNumThreads(1)
    times = defaultdict(list)

    def timed(name, work, *arguments):
        start = time.process_time()
        result = work(*arguments)
        times[name].append(1000 * (time.process_time() - start))
        return result

    for frame in (plain_frame(seed, (1280, 720)) for seed in range(6)):
        camera = Camera.from_fov(1280, 720, frame.fov_deg)
        sheet = Sheet.for_lens(camera, frame.diameter_mm)
        for _ in range(5):
            timed("ResNet-101 alone", resnet.run, [view])
            pose = timed("pose", estimator, frame.pixels, camera).pose
            wall = timed(
                "unwrap", unwrap, frame.pixels, PipeView(camera, pose, frame.diameter_mm), sheet
            )
            timed("rulers", with_rulers, wall, sheet)
    medians = {name: float(np.median(each)) for name, each in times.items()}
    print_table(("A 720p frame", "ms"), ((name, f"{ms:.1f}") for name, ms in medians.items()))
    share = (medians["pose"] + medians["unwrap"]) / medians["ResNet-101 alone"]
    print(f"Pose and unwrap take {share:.1%} of ResNet-101's time.")


def memory(folder):
    frames, rows = [pixels for pixels, *_ in drive(0, (640, 360), 8)], []
    for count in (60, 1200):
        with write_video(path := folder / f"{count}.mp4", 30) as append:
            for index in range(count):
                append(frames[index % len(frames)])
        flags = "--diameter-mm", "100", "--fov-deg", "80", "--out", folder
        process, peak = psutil.Popen([*PVC, "pipe", "unwrap", path, *flags]), 0
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.1)
        rows.append((count, f"{peak / 2**20:.0f}"))
    print_table(("Frames unwrapped", "Peak resident MiB"), rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--frames", type=int, default=300)
    parser.add_argument("--model", type=Path)
    options = parser.parse_args()
    estimator = PoseEstimator.load(options.model)
    with tempfile.TemporaryDirectory() as name:
        parts = {
            "accuracy": lambda: accuracy(estimator, options.frames),
            "oval": lambda: oval(estimator, options.frames // 5),
            "travel": lambda: travel(estimator, Path(name)),
            "video": lambda: video(estimator),
            "speed": lambda: speed(estimator, Path(name, "resnet101")),
            "memory": lambda: memory(Path(name)),
        }
        for part in options.parts:
            parts[part]()


if __name__ == "__main__":
    main()
