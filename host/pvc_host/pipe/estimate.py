"""The camera's pose from one frame: a network looks, aims at what it found, and looks again."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np

from pvc.errors import Refusal
from pvc_host.pipe import outputs
from pvc_host.pipe.camera import Camera, Floats, Image
from pvc_host.pipe.geometry import PipeView, Pose
from pvc_host.pipe.refine import RING_PIXELS, refine
from pvc_host.pipe.ribs import fit_ribs, stray_edges
from pvc_host.pipe.virtual_camera import POLAR_SHAPE, SmallFrame, look_both_ways, to_grey
from pvc_host.runtime import open_engine

SHIPPED_MODEL = Path(__file__).with_name("pose.onnx")
MODEL_FILE = "model.onnx"
Problem = Literal["no_pipe", "too_dark"]
Doubt = Literal["unlike_a_pipe", "mirror_disagrees", "bent_ribs"]

_DARKEST_LEVEL = 14
_MOST_AIMS = 4
_EDGE = 0.04
_SETTLED = 0.03
_LEAST_PIPE_LOGIT = 2.0  # above 0, since re-aiming seeks out what looks most like a pipe
_LIKELY_PIPE_LOGIT, _SURE_PIPE_LOGIT = 3.5, 9.5
_WHITE_LEVEL, _WHITE_COST = 245, 20  # the logit that an all-white frame would need besides
_MOST_MIRROR_GAP = 0.12  # radii, at a typical defect
_MOST_MISFIT = 0.035  # radii
_KEPT_DOUBT = 0.2  # of the network's variance, since a ring may be dented or mistaken
_OVAL_SHARE, _USUAL_OVAL = 0.3, 0.04  # of pipes are out of round, and by about this much
_OVAL_FLOOR = 0.004  # no ring gives the oval better than this
_MEASURED_OVAL = 0.02  # the largest standard error with which an ovality is reported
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
    oval: tuple[float, float] = (0.0, 0.0)  # as in `PipeView`
    oval_error: float = 0.0  # of each of the two; zero where the pipe is taken to be round
    doubts: tuple[Doubt, ...] = ()  # why no size should be trusted until the pose is checked

    @property
    def ovality(self) -> float | None:
        """The widest diameter's excess over the mean, as a share; None if no ring shows it."""
        return math.hypot(*self.oval) if 0 < self.oval_error < _MEASURED_OVAL else None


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
        return fit_to_rings(finer, found)

    def look_only(self, frame: SmallFrame) -> Estimate:
        """The network's estimate, before it is refined on the pipe's rings."""
        if np.percentile(to_grey(frame.pixels)[::4, ::4], 90) < _DARKEST_LEVEL:
            return Estimate(Pose(), BY_EYE, "too_dark")
        pose = Pose()
        for _ in range(_MOST_AIMS):
            aimed, (poses, answers) = pose, self._look_twice(frame, pose, 0)
            pose = Pose.from_vector(poses.mean(0))
            if math.dist(pose.vector[:2], aimed.vector[:2]) < _SETTLED:
                break
        # A view that is turned by a part of a cell errs in another way.
        more_poses, more_answers = self._look_twice(frame, pose, 5)
        poses, answer = np.r_[poses, more_poses], np.r_[answers, more_answers].mean(0)
        pose = Pose.from_vector(poses.mean(0))
        # With its far end at the frame's edge, a pipe looks like any unevenly lit surface.
        u, v = np.array(pose.vanishing_point(frame.camera))
        in_view = frame.camera.sees(u, v, _EDGE * min(frame.pixels.shape[:2]))
        if not (in_view and answer[outputs.PIPE_LOGIT] > _LEAST_PIPE_LOGIT):
            return Estimate(Pose(), BY_EYE, "no_pipe")
        errors = np.exp(np.minimum(answer[[outputs.LOG_AXIS_ERROR, outputs.LOG_SCALE_ERROR]], 0))
        gap = (poses[::2] - poses[1::2]).mean(0)
        doubts: dict[Doubt, bool] = {
            "unlike_a_pipe": not _is_like_a_pipe(frame, pose, answer[outputs.PIPE_LOGIT]),
            "mirror_disagrees": math.dist(gap[2:], outputs.TYPICAL_LEVER * gap[:2])
            > _MOST_MIRROR_GAP,
        }
        covariance = pose_covariance(*errors / _MEAN_MISS) + np.outer(gap, gap) / 4
        return Estimate(pose, covariance, doubts=tuple(name for name in doubts if doubts[name]))

    def _look_twice(self, frame: SmallFrame, guess: Pose, twist: int) -> tuple[Floats, Floats]:
        """The pose's vector and the network's answer, for the frame and for its mirror image.

        Both count alike, so a mirrored frame gets the mirrored pose.
        """
        aims, views = zip(*look_both_ways(frame, guess, twist, self.shape), strict=True)
        answers = np.array([self.network(view) for view in views])
        poses = map(Pose.turned, map(outputs.decode, answers), aims)
        return np.array([pose.vector for pose in poses]), answers


def _is_like_a_pipe(frame: SmallFrame, pose: Pose, logit: float) -> bool:
    """A lens or a dial has rings too, but amid bold edges of other kinds, or on a white ground."""
    if logit > _SURE_PIPE_LOGIT:
        return True
    white = float(np.mean(to_grey(frame.pixels) > _WHITE_LEVEL))
    strays = stray_edges(frame, PipeView(frame.camera, pose, 2))
    return bool(logit > _LIKELY_PIPE_LOGIT + strays + _WHITE_COST * white)


def fit_to_rings(frame: SmallFrame, found: Estimate) -> Estimate:
    """The network's estimate, corrected on the frame's ribs and joints, with the pipe's ovality."""
    view, prior = PipeView(frame.camera, found.pose, 2), np.diag(np.full(6, _USUAL_OVAL**2))
    prior[:4, :4] = found.covariance
    if ribs := fit_ribs(frame, view, prior):
        view, covariance = refine(frame, ribs.view, ribs.covariance)
        vector, covariance = _round_or_oval(view.vector, covariance)
        view, misfit = view.at(vector), ribs.misfit
        oval_error = math.sqrt(covariance[4:, 4:].trace() / 2 + (misfit / 2) ** 2 + _OVAL_FLOOR**2)
    else:
        prior[4:, 4:] *= 1e-9  # a wall's stains would pass for an oval
        refined, covariance = refine(frame, view, prior)
        view, misfit = replace(view, pose=refined.pose), 0.0
        oval_error = math.sqrt(_OVAL_SHARE) * _USUAL_OVAL
    kept = (1 - _KEPT_DOUBT) * covariance[:4, :4] + _KEPT_DOUBT * found.covariance
    return replace(
        found,
        pose=view.pose,
        covariance=kept + pose_covariance(0, misfit),
        oval=view.oval,
        oval_error=oval_error,
        doubts=(*found.doubts, "bent_ribs") if misfit > _MOST_MISFIT else found.doubts,
    )


def _round_or_oval(vector: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """Weighs the oval fit against a round one, so that noise does not bend a round pipe."""
    oval, spread = vector[4:], covariance[4:, 4:]
    gain = covariance[:, 4:] @ np.linalg.inv(spread)
    # The Savage-Dickey ratio: how much likelier the rings have made an ovality of zero.
    spread = spread + _OVAL_FLOOR**2 * np.eye(2)
    ratio = math.exp(-oval @ np.linalg.solve(spread, oval) / 2)
    ratio *= _USUAL_OVAL**2 / math.sqrt(np.linalg.det(spread))
    share, step = _OVAL_SHARE / (_OVAL_SHARE + (1 - _OVAL_SHARE) * ratio), gain @ oval
    mixed = covariance + (1 - share) * (share * np.outer(step, step) - gain @ covariance[4:])
    return vector - (1 - share) * step, mixed
