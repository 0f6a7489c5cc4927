"""Sharpens a pose on the image itself: under the true pose, each joint and rib unwraps straight.

The wall is sampled on a grid of nearness (radius over depth) by angle. Where many sectors show the
same profile along the pipe, their shifts against each other measure the pose's error. That evidence
is weighed against the network's, so a frame without rings keeps the network's pose.
"""

import math
from functools import cache

import cv2
import numpy as np

from pvc_host.pipe.camera import Floats
from pvc_host.pipe.geometry import PipeView, Pose
from pvc_host.pipe.virtual_camera import SmallFrame, resample, sample

RING_PIXELS = 400 * 300
"""The frame is read more finely than the network reads it, since joints are thin."""
_SECTORS = 48
_ARC_SAMPLES = 4  # in a sector
_NEIGHBOURS = 2  # sectors on each side, which may share a mere stain with the one between
_BAND = 8  # rows that count as one ring
_FARTHEST = 0.04
_BLURS = (4.0, 3.0, 3.0, 2.0, 2.0, 1.4, 1.0, 1.0, 1.0)  # in rows, for each step
_SETTLED = 0.25  # variances: after a smaller step, another at the same blur gains nothing
_NOISE = 0.002  # of log brightness
_LEAST_SIGNIFICANCE = 2.7
_RING_ERROR = 0.25  # rows: how far a real ring's centre lies from the axis
_OVERLAP = 3.0  # cells for each independent one


def refine(frame: SmallFrame, view: PipeView, covariance: Floats) -> tuple[PipeView, Floats]:
    """A better view of the frame, and the covariance of its `vector`."""
    nearness, wall, seen = _sample_wall(frame, view)
    slopes = _row_shifts(view.pose, nearness)
    rows, columns = np.indices(wall.shape, np.float32)
    prior, change = np.linalg.inv(covariance), np.zeros(6)
    information, settled_at = prior, None
    for blur in _BLURS:
        if blur == settled_at:
            continue
        moved = rows + (slopes.reshape(-1, 6) @ change.astype(np.float32)).reshape(rows.shape)
        shifted, shows = (resample(each, columns, moved) for each in (wall, seen))
        evidence, pull = _ring_evidence(shifted, shows, slopes, blur)
        information = prior + evidence
        step = np.linalg.solve(information, pull - prior @ change)
        change += step
        settled_at = blur if step @ information @ step < _SETTLED else None
    return view.at(view.vector + change), np.linalg.inv(information)


def _sample_wall(frame: SmallFrame, view: PipeView) -> tuple[Floats, Floats, Floats]:
    """Each row's nearness, about a pixel apart; each cell's log brightness; whether it shows."""
    camera = frame.camera
    step = 2 * math.tan(math.radians(min(camera.fov_deg, 110)) / 2) / camera.width
    rows = _BAND * round(0.6 * camera.width / _BAND)
    nearness = _FARTHEST + step * np.arange(rows, dtype=np.float32)
    angles = _angles(_SECTORS * _ARC_SAMPLES)
    u, v = view.project(angles, view.radius_mm / nearness[:, None])
    fine = (
        sample(frame.log_levels, u, v, cv2.BORDER_REPLICATE),
        camera.sees(u, v).astype(np.float32),
    )
    wall, seen = (cv2.resize(each, (_SECTORS, rows), interpolation=cv2.INTER_AREA) for each in fine)
    return nearness, np.asarray(wall), np.asarray(seen)


def _angles(count: int) -> Floats:
    return (np.arange(count, dtype=np.float32) + 0.5) * (math.tau / count)


def _row_shifts(pose: Pose, nearness: Floats) -> Floats:
    """How many rows each cell's ring moves for a unit of each number of a view's vector."""
    angles, near = _angles(_SECTORS), nearness[:, None]
    out_x, out_y = np.sin(angles), -np.cos(angles)
    x, y = (out_x - pose.offset_x) * near, (out_y - pose.offset_y) * near
    outward = out_x * x + out_y * y
    parts = out_x + outward * x, out_y + outward * y, -out_x * near, -out_y * near
    ovals = (out_x * out_x - out_y * out_y) * near, 2 * out_x * out_y * near
    return np.asarray(
        np.dstack([*parts, *ovals]) * (near / outward / (nearness[1] - nearness[0]))[..., None]
    )


@cache
def _far_sectors() -> Floats:
    apart = np.abs(np.subtract.outer(np.arange(_SECTORS), np.arange(_SECTORS)))
    return np.asarray((np.minimum(apart, _SECTORS - apart) > _NEIGHBOURS).astype(np.float32))


def _ring_evidence(
    wall: Floats, seen: Floats, slopes: Floats, blur: float
) -> tuple[Floats, Floats]:
    """The normal equations of the pose's change, from all bands in which the sectors agree."""

    def along(values: Floats, spread: float) -> Floats:
        return np.asarray(
            cv2.GaussianBlur(values, (1, 2 * round(2.5 * spread) + 1), 0, None, spread)
        )

    def by_band(values: Floats) -> Floats:
        return values.reshape(-1, _BAND * _SECTORS, *values.shape[2:])

    detail = along(wall, blur)
    detail -= along(detail, 2 * blur)
    detail -= along(detail, 3 * blur)
    slope = np.asarray(cv2.Sobel(detail, -1, 0, 1, ksize=1, scale=0.5))
    usable = (along(seen, 1.5 * blur) > 0.995).astype(np.float32)
    # Text, glints and stains are strong in a few sectors, and are turned down to the others' level.
    energy = along(detail * detail, 3 * blur)
    usual = (np.sqrt(energy) * usable).sum(1, keepdims=True) / (usable.sum(1, keepdims=True) + 1e-3)
    weight = usable / (energy + usual * usual + _NOISE**2)
    others = weight @ _far_sectors() + 1e-3
    profile, profile_slope = (
        ((each * weight) @ _far_sectors()) / others for each in (detail, slope)
    )
    miss = detail - profile
    trust = (
        usable
        / (along(miss * miss, 3 * blur) + 0.3 * usual * usual + _NOISE**2)
        / (_OVERLAP * blur)
    )
    agreement = by_band(trust * profile_slope * slope)
    per_sector = agreement.reshape(-1, _BAND, _SECTORS).sum(1)
    significance = per_sector.sum(1) / (np.sqrt((per_sector * per_sector).sum(1)) + 1e-6)
    strength = np.maximum(agreement.sum(1), 0)
    power = by_band(trust * profile_slope * profile_slope)
    share = np.clip(significance - _LEAST_SIGNIFICANCE, 0, 1) / (1 + _RING_ERROR**2 * strength / 2)
    flat = slopes.reshape(-1, 6)
    weights = (power * (share * strength / (power.sum(1) + 1e-9))[:, None]).ravel()
    pulls = (by_band(trust * profile_slope * miss) * -share[:, None]).ravel()
    return (flat.T * weights) @ flat, pulls @ flat
