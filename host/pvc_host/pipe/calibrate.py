"""Finds a lens from views of a checkerboard, or of a round marker of known size in the pipe."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pvc.data.frames import count_frames
from pvc.errors import Refusal
from pvc_host.pipe.camera import FOV_RANGE_DEG, Camera, Floats, Image
from pvc_host.pipe.estimate import PoseEstimator
from pvc_host.pipe.geometry import PipeView
from pvc_host.pipe.lens import Lens
from pvc_host.pipe.measure import EDGE_ERROR_PX, FlatRegion, measure, nearby_views, zoomed
from pvc_host.pipe.measuring import marked_frames
from pvc_host.pipe.regions import Region
from pvc_host.pipe.survey import Given, Still, find_sources, read_stills
from pvc_host.pipe.virtual_camera import to_grey

FEWEST_BOARDS = 3
_VIDEO_VIEWS = 40
_MOST_BOARDS = 60
_WORST_FOCAL_ERROR = 0.15
_WORST_MISFIT = 0.004  # of the frame's width
_FIRST_FOV_DEG = 80.0
_MARKER_PASSES = 5
_WORST_SURPRISE = 5.0  # standard errors


@dataclass(frozen=True)
class LensFit:
    camera: Camera
    focal_error: float  # a standard error, as a share of the focal length
    views: int
    unused: int
    misfit_px: float | None = None  # the root mean square, for a checkerboard


def from_checkerboard(
    inputs: Sequence[Path],
    corners: tuple[int, int],
    fisheye: bool = False,
    underwater: bool = False,
) -> LensFit:
    """`corners` counts the points at which four squares meet, across and down."""
    found, size, tried = [], None, 0
    for still in _views(find_sources(inputs)):
        size, tried = size or still.size, tried + 1
        if still.size != size:
            raise Refusal(f"{still.name}: the other views are {size[0]}x{size[1]}; use one size")
        if (points := _find_board(to_grey(still.pixels), corners)) is not None:
            found.append(points.reshape(1, -1, 2))
    if not size or len(found) < FEWEST_BOARDS:
        raise Refusal(
            f"a board of {corners[0]}x{corners[1]} inner corners shows in {len(found)} of {tried} "
            f"views, and {FEWEST_BOARDS} are needed. Count the corners where four squares meet: "
            "10x7 squares have 9x6"
        )
    unused, found = tried - len(found), found[:: math.ceil(len(found) / _MOST_BOARDS)]
    grid = np.zeros((1, math.prod(corners), 3), np.float32)
    grid[0, :, :2] = np.indices(corners).T.reshape(-1, 2)
    try:
        camera, error, misfit = (_fit_fisheye if fisheye else _fit_lens)(grid, found, size)
    except cv2.error:
        camera, error, misfit = None, math.inf, 0.0
    if misfit > _WORST_MISFIT * size[0]:
        raise Refusal(
            f"no lens fits these views within {misfit:.1f} pixels: keep the board flat and sharp, "
            "and give --fisheye for a lens of over 130 degrees"
        )
    if not camera or not error < _WORST_FOCAL_ERROR:
        raise Refusal("these views do not fix the focal length: tilt the board in several ways")
    return LensFit(replace(camera, includes_water=underwater), error, len(found), unused, misfit)


def _views(sources: Iterable[Path]) -> Iterator[Still]:
    for source in sources:
        yield from read_stills(source, every=max((count_frames(source) or 0) // _VIDEO_VIEWS, 1))


def _find_board(grey: Image, corners: tuple[int, int]) -> Any:
    """OpenCV's newer detector copes with blur and noise, and its older one with bent lines."""
    seen, points = cv2.findChessboardCornersSB(grey, corners, flags=cv2.CALIB_CB_EXHAUSTIVE)
    if seen:
        return points
    flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_FAST_CHECK
    seen, points = cv2.findChessboardCorners(grey, corners, flags=flags)
    stop = cv2.TERM_CRITERIA_COUNT, 30, 0.0
    return cv2.cornerSubPix(grey, points, (5, 5), (-1, -1), stop) if seen else None


def _camera(size: tuple[int, int], matrix: Any, terms: Any, fisheye: bool = False) -> Camera:
    (fx, _, cx), (_, fy, cy), _ = matrix.tolist()
    return Camera(*size, fx, fy, cx, cy, tuple(terms.ravel().tolist()), fisheye)


def _fit_lens(grid: Any, found: list[Any], size: tuple[int, int]) -> tuple[Camera, float, float]:
    # A third radial term swings wildly outside the part of the frame that boards have covered.
    flags = cv2.CALIB_FIX_K3 if len(found) < 15 else 0
    misfit, matrix, terms, turns, _, errors, *_ = cv2.calibrateCameraExtended(
        [grid] * len(found), found, size, np.eye(3), np.zeros(5), flags=flags
    )
    error = errors.ravel()[0] / matrix[0, 0] if _are_tilted(turns) else math.inf
    return _camera(size, matrix, terms), float(error), misfit


def _fit_fisheye(grid: Any, found: list[Any], size: tuple[int, int]) -> tuple[Camera, float, float]:
    def fit(views: list[Any]) -> Any:
        # OpenCV 5 moved the fisheye flags, and changed their values.
        names = cv2.fisheye if hasattr(cv2.fisheye, "CALIB_FIX_SKEW") else cv2
        wanted = ("RECOMPUTE_EXTRINSIC", "FIX_SKEW", "FIX_K3", "FIX_K4")
        flags = sum(getattr(names, f"CALIB_{name}") for name in wanted)
        points = [grid.astype(float)] * len(views), [view.astype(float) for view in views]
        return cv2.fisheye.calibrate(*points, size, np.eye(3), np.zeros(4), flags=flags)

    misfit, matrix, terms, turns, _ = fit(found)
    # OpenCV gives no errors for this model, so they come from leaving out each third of the views.
    thirds = [[view for n, view in enumerate(found) if n % 3 != left] for left in range(3)]
    spread = math.sqrt(2) * np.std([fit(views)[1][0, 0] for views in thirds]) / matrix[0, 0]
    error = float(spread) if _are_tilted(turns) else math.inf
    return _camera(size, matrix, terms, fisheye=True), error, misfit


def _are_tilted(turns: Sequence[Any]) -> bool:
    """Boards that all face one way fit any focal length."""
    normals = np.array([cv2.Rodrigues(turn)[0][:, 2] for turn in turns])
    return bool(np.abs(normals @ normals.T).min() < math.cos(math.radians(10)))


def from_marker(
    inputs: Sequence[Path],
    masks: Sequence[Path],
    marker_mm: float,
    diameter_mm: float | None,
    estimator: PoseEstimator,
    underwater: bool | None = None,
) -> LensFit:
    """The field of view at which each frame's largest region is a circle `marker_mm` across.

    A wrong focal length stretches the wall along the pipe alone, and a wrong pose both ways.
    """
    fov = _FIRST_FOV_DEG
    for _ in range(_MARKER_PASSES):
        given = Given(diameter_mm, Lens(fov), underwater=underwater)
        terms, tried, all_wet = [], 0, True
        for frame, regions in marked_frames(inputs, masks, given, estimator):
            tried, camera, covariance = tried + 1, frame.view.camera, frame.estimate.covariance
            all_wet &= camera.underwater
            if regions and not frame.estimate.problem:
                region = max(regions, key=lambda each: FlatRegion(frame.view, each).area)
                if not {"too_far", "cut_off"} & set(measure(frame.view, region, covariance).flags):
                    terms.append(_evidence(frame.view, region, covariance, marker_mm))
        if not terms:
            raise Refusal(
                "no frame shows a pipe with the whole marker near the camera. Mark it with --mask, "
                "or outline it in `pvc pipe annotate`"
            )
        weight, pull, surprise = np.sum(terms, 0)
        stretch = -pull / weight
        wanted = math.degrees(2 * math.atan(math.tan(math.radians(fov) / 2) / math.exp(stretch)))
        fov = float(np.clip(wanted, *FOV_RANGE_DEG))
        if abs(stretch) < 0.005:
            break
    scatter = math.sqrt(max((surprise - pull * pull / weight) / (3 * len(terms) - 1), 1))
    error = scatter / math.sqrt(weight)
    if scatter > _WORST_SURPRISE or error > _WORST_FOCAL_ERROR or fov != wanted:
        raise Refusal(
            f"no lens makes the marker a circle of {marker_mm:g} mm: check --marker-mm, "
            "--diameter-mm and the outlines, and add frames in which it is near the camera"
        )
    lens = Lens(fov, all_wet).camera(
        camera.width, camera.height, pixel_aspect=camera.fy / camera.fx
    )
    return LensFit(lens, error, len(terms), tried - len(terms))


def _evidence(view: PipeView, region: Region, covariance: Floats, marker_mm: float) -> Floats:
    """One frame's terms of the least-squares fit of the log of the focal length."""

    def miss(seen: PipeView) -> Floats:
        return _shape(FlatRegion(seen, region).edges, marker_mm)

    shifts = np.array([(miss(a) - miss(b)) / 2 for a, b in nearby_views(view, covariance)])
    narrowest = min(cv2.minAreaRect(region.edges[:, 0].astype(np.float32))[1])
    outline_error = math.hypot(EDGE_ERROR_PX / narrowest, 0.005)
    weights = np.linalg.inv(shifts.T @ shifts + outline_error**2 * np.eye(3))
    slope, now = (miss(zoomed(view, 1.01)) - miss(zoomed(view, 1 / 1.01))) / 0.0199, miss(view)
    return np.array([slope @ weights @ slope, slope @ weights @ now, now @ weights @ now])


def _shape(edges: Floats, marker_mm: float) -> Floats:
    """By second moments: the log of a region's size around and along, in markers, and its skew."""
    start, end = edges[:, 0], edges[:, 1]
    areas = (start[:, 0] * end[:, 1] - start[:, 1] * end[:, 0]) / 2
    shares = areas / areas.sum()
    centre = shares @ (start + end) / 3
    second = sum((part.T * shares) @ part for part in (start, end, start + end)) / 12
    (around, skew), (_, along) = (second - np.outer(centre, centre)) / (marker_mm / 4) ** 2
    return np.asarray(
        np.array([math.log(around), math.log(along), skew / math.sqrt(around * along)]) / 2
    )
