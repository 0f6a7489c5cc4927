"""Labelled frames, and the training pairs that are drawn from them."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from pvc_host.pipe import outputs
from pvc_host.pipe.camera import Camera, Floats, Image
from pvc_host.pipe.geometry import Pose
from pvc_host.pipe.virtual_camera import SmallFrame, aim_at, look, to_grey, working_size
from pvc_models import sim
from pvc_models.scenes.clutter import add_clutter
from pvc_models.scenes.no_pipe import no_pipe
from pvc_models.scenes.sewers import smooth_field
from pvc_models.sim.sampling import log_uniform
from pvc_models.training.pose.random_frames import random_frame

_SHAPES = ((4, 3), (4, 3), (16, 9), (16, 9), (3, 2), (5, 4), (1, 1))
_NO_PIPE_SHARE = 0.17


@dataclass(frozen=True, eq=False)
class Example:
    frame: SmallFrame
    pose: Pose | None  # None where the frame shows no pipe


def simulated_example(rng: np.random.Generator, grey: bool) -> Example:
    size = working_size(*_SHAPES[rng.integers(len(_SHAPES))])
    if rng.random() < _NO_PIPE_SHARE:
        camera = Camera.from_fov(*size, rng.uniform(50, 110))
        draw = _facing_the_wall if rng.random() < 0.08 else no_pipe
        return Example(SmallFrame(draw(rng, size, grey), camera), None)
    frame = random_frame(rng, size, grey, training=True)
    return Example(SmallFrame(frame.pixels, frame.view.camera), frame.view.pose)


def training_pair(
    rng: np.random.Generator, example: Example, shape: tuple[int, ...]
) -> tuple[Floats, Floats]:
    """A view of the example, and its target: the encoded pose, then 1 if it shows a pipe."""
    frame, pose = _vary(rng, example)
    guess = _first_guess(rng, pose) if pose or rng.random() < 0.4 else _likeliest_end(rng, frame)
    aim = aim_at(*guess, rng.uniform(0, math.tau), rng.random() < 0.5)
    target = np.r_[outputs.encode(pose.turned(aim.T)), 1] if pose else np.zeros(5)
    return look(frame, aim, shape), target


def _facing_the_wall(rng: np.random.Generator, size: tuple[int, int], grey: bool) -> Image:
    route = sim.Route(100).straight(2000)
    eye = route.place(1000, Pose(rng.uniform(4, 30)), rng.uniform(0, 360))
    scene = sim.Scene(route, sim.random_material(rng))
    camera = Camera.from_fov(*size, rng.uniform(40, 80))
    lighting, sensor = sim.random_lighting(rng), sim.random_sensor(rng)
    return add_clutter(rng, sim.render(scene, camera, eye, lighting, sensor, rng, grey).image)


def _likeliest_end(rng: np.random.Generator, frame: SmallFrame) -> tuple[float, float]:
    """The darkest or brightest spot, which is where estimation ends up when there is no pipe."""
    cells = int(rng.integers(7, 20))
    coarse = cv2.resize(to_grey(frame.pixels), (cells, cells), interpolation=cv2.INTER_AREA)
    _, _, darkest, brightest = cv2.minMaxLoc(cv2.blur(coarse, (3, 3))[1:-1, 1:-1])
    spot = (
        np.array(darkest if rng.random() < 0.75 else brightest) + rng.normal(1.5, 0.3, 2)
    ) / cells
    x, y = frame.camera.rays(spot[:1] * frame.camera.width, spot[1:] * frame.camera.height)
    return float(x[0]), float(y[0])


def _first_guess(rng: np.random.Generator, pose: Pose | None) -> tuple[float, float]:
    """The aims that estimation passes through: straight ahead, then ever nearer the truth."""
    stage = rng.random()
    if pose is None or stage < 0.15:
        x, y = rng.normal(0, 0.12, 2)
    else:
        x, y = rng.normal((pose.axis_x, pose.axis_y), 0.07 if stage < 0.3 else 0.022)
    return float(x), float(y)


def _vary(rng: np.random.Generator, example: Example) -> tuple[SmallFrame, Pose | None]:
    """Another tone curve, and sometimes shadows, a narrower frame or a wrongly stated lens."""
    pixels, camera, pose = example.frame.pixels, example.frame.camera, example.pose
    levels = np.linspace(0, 1, 256) ** log_uniform(rng, 0.8, 1.25) * log_uniform(rng, 200, 290)
    pixels = np.asarray(cv2.LUT(pixels, np.minimum(levels, 255).round().astype(np.uint8)))
    if rng.random() < 0.08:
        shadows = np.exp(rng.uniform(0, 0.35) * smooth_field(rng, 3, pixels.shape))
        shaded = pixels * (shadows if pixels.ndim == 2 else shadows[..., None])
        pixels = np.asarray(cv2.convertScaleAbs(shaded))
    if rng.random() < 0.3:
        x, y = (int(side * rng.uniform(0, 0.1)) for side in (camera.width, camera.height))
        pixels = pixels[y : camera.height - y, x : camera.width - x]
        height, width = pixels.shape[:2]
        camera = replace(camera, width=width, height=height, cx=camera.cx - x, cy=camera.cy - y)
    if pose and rng.random() < 0.15:
        point, zoom = pose.vanishing_point(camera), log_uniform(rng, 0.7, 1.4)
        camera = replace(camera, fx=camera.fx * zoom, fy=camera.fy * zoom * rng.normal(1, 0.02))
        if rng.random() < 0.3:
            camera = replace(camera, distortion=(rng.uniform(0, 0.25),))
        pose = Pose.from_pixel(camera, point, (pose.offset_x, pose.offset_y))
    return SmallFrame(pixels, camera), pose
