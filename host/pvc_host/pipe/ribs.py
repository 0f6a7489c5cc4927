"""Fits the pose and the pipe's ovality to the direction of its ribs, and says how well they fit.

A rib or a joint runs around the pipe, so the pose fixes its direction at every pixel. Directions
need no rib to be told from its neighbour, so this fit starts from further off than `refine` can.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from pvc_host.pipe.camera import Floats
from pvc_host.pipe.geometry import PipeView, rotate
from pvc_host.pipe.virtual_camera import SmallFrame, to_grey

_CELL = 4  # pixels
_OVERLAP = 4  # an edge is read from two by two cells
_MOST_BLUR = 0.18  # of an edge: its energy along itself, over that across
_FAINTEST = 0.002  # of log brightness, from pixel to pixel
_NEAREST_TO_AXIS = 0.09  # as a ray; nearer in, a cell holds too much of a ring's curve
_UPRIGHT = 0.02  # radians; text and borders run along the frame's sides
_WIDEST_MISS = 0.6  # radians
_BOLD_SLOPE, _STRAY = 10, 0.45  # grey levels a pixel, and radians
_SECTORS = 8
_FEWEST_EDGES = 16  # in a sector
_MOST_SCATTER = 0.13  # radians, in a sector
_FEWEST_SECTORS = 4
_TOLERANCES = (0.4, 0.25, 0.16, 0.12)  # radians by which an edge may miss, for each step
_EDGE_ERROR = 0.3  # radians
_MOST_EDGES = 400  # neighbours err alike, so more than these tell no more
_DENT_WAVES = 3  # around the pipe: the fewest that neither the pose nor the ovality takes up


@dataclass(frozen=True, eq=False)
class RibFit:
    view: PipeView
    covariance: Floats  # of `view.vector`
    misfit: float  # how far the ribs stray from the fitted wall, in radii


def fit_ribs(frame: SmallFrame, view: PipeView, covariance: Floats) -> RibFit | None:
    """None if no rib or joint is seen over much of the way round."""
    rays, along = _edges(frame)
    sectors = _ribbed_sectors(view, rays, along)
    if len(np.unique(sectors[sectors >= 0])) < _FEWEST_SECTORS:
        return None
    rays, along, sectors = rays[:, sectors >= 0], along[:, sectors >= 0], sectors[sectors >= 0]
    prior, start, misses = np.linalg.inv(covariance), view.vector, _misses(view, rays, along)
    nudged = (_misses(view.at(start + step), rays, along) for step in 1e-5 * np.eye(6))
    slopes = (np.array(list(nudged)) - misses) / 1e-5
    for tolerance in _TOLERANCES:
        weights = np.exp(-((misses / tolerance) ** 2) / 2)
        weights /= _EDGE_ERROR**2 * (1 + weights.sum() / _MOST_EDGES)
        information = prior + (slopes * weights) @ slopes.T
        pull = (slopes * weights) @ misses + prior @ (view.vector - start)
        view = view.at(view.vector - np.linalg.solve(information, pull))
        misses = _misses(view, rays, along)
    return RibFit(view, np.linalg.inv(information), _misfit(sectors, misses))


def stray_edges(frame: SmallFrame, view: PipeView) -> float:
    """The mean slope, in grey levels a pixel, of the bold edges that follow no ring."""
    levels = cv2.GaussianBlur(to_grey(frame.pixels).astype(np.float32), (0, 0), 1)
    x, y = (cv2.Scharr(levels, -1, dx, 1 - dx, scale=1 / 32) for dx in (1, 0))
    slope = np.sqrt(x * x + y * y)
    v, u = np.nonzero(slope > _BOLD_SLOPE)
    rays = np.array(frame.camera.rays(u.astype(float), v.astype(float)))
    strays = np.abs(_misses(view, rays, np.array([-y[v, u], x[v, u]]))) > _STRAY
    return float(slope[v, u][strays].sum()) / int(slope.size)


def _edges(frame: SmallFrame) -> tuple[Floats, Floats]:
    """The ray and the direction of each cell that holds a clear edge, as (2, count) each."""
    camera, levels = frame.camera, frame.log_levels
    # A lamp's smooth shading has a direction too, which says nothing of the pipe.
    detail = cv2.GaussianBlur(levels, (5, 5), 0.8) - cv2.blur(levels, (9, 9))
    x, y = (cv2.Scharr(detail, -1, dx, 1 - dx, scale=1 / 32) for dx in (1, 0))
    cells = max(camera.width // _CELL, 4), max(camera.height // _CELL, 4)
    xx, yy, xy = (
        cv2.blur(cv2.resize(each, cells, interpolation=cv2.INTER_AREA), (2, 2))[2:-1, 2:-1]
        for each in (x * x, y * y, x * y)
    )
    energy, lean = xx + yy, np.hypot(xx - yy, 2 * xy)
    clear = (energy - lean < _MOST_BLUR * (energy + lean)) & (energy > _FAINTEST**2)
    clear &= np.abs(xy) > _UPRIGHT * lean
    row, column = np.nonzero(clear)
    u = (column + 2) * (camera.width / cells[0]) - 0.5
    v = (row + 2) * (camera.height / cells[1]) - 0.5
    across = np.arctan2(2 * xy[clear], (xx - yy)[clear]) / 2
    du, dv = -np.sin(across), np.cos(across)
    ahead, behind = np.array(camera.rays(u + du, v + dv)), np.array(camera.rays(u - du, v - dv))
    return (ahead + behind) / 2, ahead - behind


def _misses(view: PipeView, rays: Floats, along: Floats) -> Floats:
    """The angle from each edge to the ring that passes through it."""
    x, y, z = rotate(view.pose.rotation, *view.ring_directions(*rays), 0.0)
    x, y = x - rays[0] * z, y - rays[1] * z
    return np.asarray(np.arctan((x * along[1] - y * along[0]) / (x * along[0] + y * along[1])))


def _ribbed_sectors(view: PipeView, rays: Floats, along: Floats) -> NDArray[np.intp]:
    """Each edge's sector of the wall, or -1 if it is no rib.

    In a ribbed sector, the edges turn as the rings do, and so all miss by about as much. Those of
    silt, stains and text miss by more at one end than at the other, or at random.
    """
    x, y, _ = view.wall_points(*rays)
    turns = np.arctan2(x, y) % math.tau
    sectors = (turns * (_SECTORS / math.tau)).astype(np.intp)
    misses, apart = _misses(view, rays, along), np.hypot(*(rays - view.vector[:2, None]))
    sectors[(apart < _NEAREST_TO_AXIS) | (np.abs(misses) > _WIDEST_MISS)] = -1
    for sector in range(_SECTORS):
        rows = np.flatnonzero(sectors == sector)
        if len(rows) < _FEWEST_EDGES:
            sectors[rows] = -1
            continue
        strays = np.abs(misses[rows] - np.median(misses[rows]))
        is_ribbed = np.median(strays) < min(_MOST_SCATTER, 0.6 * turns[rows].std())
        sectors[rows[strays > 3 * _MOST_SCATTER] if is_ribbed else rows] = -1
    return sectors


def _misfit(sectors: NDArray[np.intp], misses: Floats) -> float:
    """From the part of the misses that each sector's edges share."""
    counts = np.bincount(sectors)
    means = (np.bincount(sectors, misses) / np.maximum(counts, 1))[sectors]
    shared = np.mean(means**2 - _OVERLAP * (misses - means) ** 2 / counts[sectors])
    return math.sqrt(max(float(shared), 0)) / _DENT_WAVES
