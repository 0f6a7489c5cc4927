"""The camera's pose from one frame: a network looks, aims at what it found, and looks again."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np

from pvc.errors import Refusal
from pvc_host.pipe import outputs
from pvc_host.pipe.camera import Camera, Floats, Image
from pvc_host.pipe.geometry import Pose
from pvc_host.pipe.refine import RING_PIXELS, refine
from pvc_host.pipe.virtual_camera import POLAR_SHAPE, SmallFrame, aim_at, look, to_grey
from pvc_host.runtime import open_engine

SHIPPED_MODEL = Path(__file__).with_name("pose.onnx")
MODEL_FILE = "model.onnx"
Problem = Literal["no_pipe", "too_dark"]

_DARKEST_LEVEL = 14
_MOST_AIMS = 4
_EDGE = 0.04
_SETTLED = 0.03
_LEAST_PIPE_LOGIT = 2.0  # above 0, since re-aiming seeks out what looks most like a pipe
_MEAN_MISS = math.sqrt(math.pi / 2)  # a round Gaussian's mean distance, in standard deviations


def pose_covariance(axis_error: float, scale_error: float) -> Floats:
    """For errors along each of x and y. Most of the offset's error follows the axis's."""
    spread = np.array([[axis_error, 0], [outputs.TYPICAL_LEVER * axis_error, scale_error]])
    return np.asarray(np.kron(spread @ spread.T, np.eye(2)))


BY_EYE = pose_covariance(math.radians(0.5), 0.02)
"""What is assumed of a pose that a person has set."""


@dataclass(frozen=True, eq=False)
class Estimate:
    pose: Pose
    covariance: Floats  # of `pose.vector`
    problem: Problem | None = None  # if set, the pose means nothing


@dataclass(frozen=True)
class PoseEstimator:
    network: Callable[[Floats], Floats]  # from one view to its outputs
    shape: tuple[int, ...]  # of a view

    @classmethod
    def load(cls, model: Path | None = None) -> Self:
        """The shipped model, an ONNX file, or a folder from `pvc train` or `pvc build`."""
        path = model or SHIPPED_MODEL
        path = path / MODEL_FILE if path.is_dir() else path
        if not path.is_file():
            raise Refusal(f"{path}: no such file; `pvc train pipe-pose` makes a pose model")
        engine = open_engine(path, threads=1)
        shape = engine.input_shapes[0][1:]
        is_square = len(shape) == 3 and shape[0] > 0 and shape[1:] == (shape[0], 3)
        answers = [each[1:] for each in engine.output_shapes]
        if answers != [(outputs.COUNT,)] or not (is_square or shape == POLAR_SHAPE):
            raise Refusal(f"{path}: this is not a model from `pvc train pipe-pose`")
        if is_square:
            engine = open_engine(path)  # only a ResNet is large enough to gain from more cores
        return cls(lambda view: engine.run([view[None]])[0][0], shape)

    def __call__(self, pixels: Image, camera: Camera) -> Estimate:
        """The pose in an RGB or grey frame."""
        if self.shape == POLAR_SHAPE:
            pixels = to_grey(pixels)
        found = self.look_only(SmallFrame.of(pixels, camera))
        if found.problem:
            return found
        finer = SmallFrame.of(pixels, camera, min(RING_PIXELS, camera.width * camera.height))
        return Estimate(*refine(finer, found.pose, found.covariance))

    def look_only(self, frame: SmallFrame) -> Estimate:
        """The network's estimate, before it is refined on the pipe's rings."""
        if np.percentile(to_grey(frame.pixels)[::4, ::4], 90) < _DARKEST_LEVEL:
            return Estimate(Pose(), BY_EYE, "too_dark")
        pose = Pose()
        for _ in range(_MOST_AIMS):
            aimed, (pose, answer) = pose, self._look(frame, pose)
            if math.dist(pose.vector[:2], aimed.vector[:2]) < _SETTLED:
                break
        # A mirrored view, turned by a part of a cell, errs in another way.
        other, other_answer = self._look(frame, pose, spin=0.25, mirror=True)
        answer = (answer + other_answer) / 2
        pose = Pose.from_vector((pose.vector + other.vector) / 2)
        errors = np.exp(np.minimum(answer[[outputs.LOG_AXIS_ERROR, outputs.LOG_SCALE_ERROR]], 0))
        covariance = pose_covariance(*errors / _MEAN_MISS)
        # With its far end at the frame's edge, a pipe looks like any unevenly lit surface.
        u, v = np.array(pose.vanishing_point(frame.camera))
        in_view = frame.camera.sees(u, v, _EDGE * min(frame.pixels.shape[:2]))
        if not (in_view and answer[outputs.PIPE_LOGIT] > _LEAST_PIPE_LOGIT):
            return Estimate(Pose(), BY_EYE, "no_pipe")
        return Estimate(pose, covariance)

    def _look(
        self, frame: SmallFrame, guess: Pose, spin: float = 0.0, mirror: bool = False
    ) -> tuple[Pose, Floats]:
        aim = aim_at(guess.axis_x, guess.axis_y, spin, mirror)
        answer = self.network(look(frame, aim, self.shape))
        return outputs.decode(answer).turned(aim), answer
