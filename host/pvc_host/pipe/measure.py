"""A region's size on the flattened wall, and how far that can be trusted."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from pvc_host.pipe.camera import Floats
from pvc_host.pipe.geometry import PipeView, Pose, clock_position
from pvc_host.pipe.regions import Region
from pvc_host.pipe.survey import PosedFrame

EDGE_ERROR_PX = 0.3
"""How far an outline is taken to lie outside or inside the true edge, all the way round."""
COVERAGE = 2.0
"""Standard errors in a reported uncertainty: about 95%."""
NEAREST_TO_AXIS_DEG = 3.5
_FORESHORTENED_DEG = 14.0
_UNRESOLVED, _FEW_PIXELS, _DOUBTFUL_POSE = 0.4, 0.2, 0.15  # standard errors, of the area
_LINE_RATIO = 8


@dataclass(frozen=True)
class Measurement:
    """A defect. Its sizes are None if a flag says that none can be given."""

    label: str
    centre_px: tuple[float, float]
    flags: tuple[str, ...]
    shape: str | None = None  # a "line" is measured along its path, with its mean width
    area_mm2: float | None = None
    area_uncertainty_mm2: float | None = None
    length_mm: float | None = None
    length_uncertainty_mm: float | None = None
    width_mm: float | None = None
    width_uncertainty_mm: float | None = None
    clock: str | None = None
    clock_from: str | None = None
    clock_to: str | None = None
    distance_mm: float | None = None  # of its middle, along the pipe from the camera


class FlatRegion:
    """A region on the flattened wall, in millimetres around and along the pipe."""

    def __init__(self, view: PipeView, region: Region) -> None:
        self._view, self._region = view, region
        angle, depth = view.back_project(region.edges[..., 0], region.edges[..., 1])
        turn = _shortest(angle[:, 1] - angle[:, 0])
        # Green's theorem, in a form that also holds for a ring around the whole pipe.
        self.area = abs(float(turn @ depth.mean(1))) * view.radius_mm
        ordered = np.sort(angle[:, 0])
        gaps = np.diff(ordered, append=ordered[0] + math.tau)
        self.is_ring = bool(gaps.max() <= np.abs(turn).max() + 1e-9)
        self.first_angle = ordered[(gaps.argmax() + 1) % len(gaps)]
        self.span = math.tau - (0 if self.is_ring else gaps.max())
        around = (angle - self.first_angle + 1e-9) % math.tau * view.radius_mm
        self.edges = np.stack([around, depth], -1)

    def is_line(self) -> bool:
        length, width = self._as_line()
        if length < _LINE_RATIO * width:
            return False
        # A ragged patch has a long boundary too, but it fills its box.
        long_side, short_side = self._as_patch()
        return long_side > _LINE_RATIO * short_side or self.area < 0.4 * long_side * short_side

    def sizes(self, as_line: bool) -> Floats:
        """Area, length and width."""
        return np.array([self.area, *(self._as_line() if as_line else self._as_patch())])

    def _as_patch(self) -> tuple[float, float]:
        """The sides of the smallest rectangle around it."""
        _, sides, _ = cv2.minAreaRect(self.edges.mean(1).astype(np.float32))
        return max(sides), min(sides)

    def _as_line(self) -> tuple[float, float]:
        boundary = 0.0
        for contour in self._region.contours:
            angle, depth = self._view.back_project(*np.r_[contour, contour[:1]].T)
            around = _shortest(np.diff(angle)) * self._view.radius_mm
            boundary += float(np.hypot(around, np.diff(depth)).sum())
        length = boundary / 2
        if not self.is_ring:
            length = max(length - self.area / (length + 1e-9), self._as_patch()[0])
        return length, self.area / length


def measure_regions(frame: PosedFrame, regions: Sequence[Region]) -> list[Measurement]:
    found, setup = frame.estimate, frame.setup
    if found.problem:
        return [Measurement(region.label, region.middle, (found.problem,)) for region in regions]
    errors = found.covariance, setup.focal_error, setup.roll_deg, found.oval_error
    sizes = [measure(frame.view, region, *errors) for region in regions]
    doubt = ("doubtful_pose",) if found.doubts else ()
    return [replace(size, flags=tuple(dict.fromkeys(size.flags + doubt))) for size in sizes]


def measure(
    view: PipeView,
    region: Region,
    covariance: Floats,
    focal_error: float = 0.0,
    roll_deg: float = 0.0,
    oval_error: float = 0.0,
) -> Measurement:
    """Uncertainties cover the errors of the pose, the lens, the oval and the outline."""
    off_axis = _degrees_off_axis(view, region.edges[:, 0])
    too_far = Measurement(region.label, region.middle, ("too_far",))
    if off_axis.min() < NEAREST_TO_AXIS_DEG or region.surrounds(
        view.pose.vanishing_point(view.camera)
    ):
        return too_far
    flat = FlatRegion(view, region)
    as_line = flat.is_line()
    sizes = flat.sizes(as_line)
    from_outline = _outline_error(view, region, flat, sizes, as_line)
    if from_outline[0] > _UNRESOLVED * flat.area and np.median(off_axis) < _FORESHORTENED_DEG:
        return too_far
    shifts = [
        (FlatRegion(more, region).sizes(as_line) - FlatRegion(less, region).sizes(as_line)) / 2
        for more, less in _doubts(view, covariance, focal_error, oval_error)
    ]
    from_view = np.linalg.norm(shifts, axis=0)
    uncertainties = COVERAGE * np.hypot(from_view, from_outline)
    flags = {
        "cut_off": not view.camera.sees(*region.edges[:, 0].T).all(),
        "few_pixels": from_outline[0] > _FEW_PIXELS * flat.area,
        "doubtful_pose": from_view[0] > _DOUBTFUL_POSE * flat.area,
    }
    middle, start, end = (
        clock_position(flat.first_angle + share * flat.span, roll_deg) for share in (0.5, 0, 1)
    )
    depths = flat.edges[..., 1]
    (area, length, width), spreads = sizes.tolist(), uncertainties.tolist()
    return Measurement(
        label=region.label,
        centre_px=region.middle,
        flags=tuple(name for name, raised in flags.items() if raised),
        shape="line" if as_line else "patch",
        area_mm2=area,
        area_uncertainty_mm2=spreads[0],
        length_mm=length,
        length_uncertainty_mm=spreads[1],
        width_mm=width,
        width_uncertainty_mm=spreads[2],
        clock="all round" if flat.is_ring else middle,
        clock_from="12:00" if flat.is_ring else start,
        clock_to="12:00" if flat.is_ring else end,
        distance_mm=float(depths.min() + depths.max()) / 2,
    )


def zoomed(view: PipeView, factor: float) -> PipeView:
    """The view through a lens of another focal length, with the same vanishing point."""
    camera = replace(view.camera, fx=view.camera.fx * factor, fy=view.camera.fy * factor)
    point = view.pose.vanishing_point(view.camera)
    pose = Pose.from_pixel(camera, point, (view.pose.offset_x, view.pose.offset_y))
    return replace(view, camera=camera, pose=pose)


def nearby_views(view: PipeView, covariance: Floats) -> Iterator[tuple[PipeView, PipeView]]:
    """Pairs of views, one standard error to each side, for each independent error of the pose."""
    for step in np.linalg.cholesky(covariance).T:
        more, less = (Pose.from_vector(view.pose.vector + side * step) for side in (1, -1))
        yield replace(view, pose=more), replace(view, pose=less)


def _doubts(
    view: PipeView, covariance: Floats, focal_error: float, oval_error: float
) -> Iterator[tuple[PipeView, PipeView]]:
    yield from nearby_views(view, covariance)
    for step in oval_error * np.eye(6)[4:] if oval_error else ():
        yield view.at(view.vector + step), view.at(view.vector - step)
    if focal_error:
        yield zoomed(view, math.exp(focal_error)), zoomed(view, math.exp(-focal_error))


def _shortest(turn: Floats) -> Floats:
    return (turn + math.pi) % math.tau - math.pi


def _degrees_off_axis(view: PipeView, points: Floats) -> Floats:
    x, y = view.camera.rays(*points.T)
    along = np.c_[x, y, np.ones_like(x)] @ view.pose.rotation[:, 2] / np.sqrt(1 + x * x + y * y)
    return np.asarray(np.degrees(np.arccos(np.minimum(along, 1))))


def _outline_error(
    view: PipeView, region: Region, flat: FlatRegion, sizes: Floats, as_line: bool
) -> Floats:
    """What area, length and width gain when the outline grows by its error."""
    u, v = region.edges[:, 0].T
    here, right, below = (
        np.array(view.wall_points(*view.camera.rays(u + du, v + dv))).T * view.radius_mm
        for du, dv in ((0, 0), (0.01, 0), (0, 0.01))
    )
    pixel_areas = np.linalg.norm(np.cross(right - here, below - here), axis=1) / 0.01**2
    # Stair steps are on average 4 / pi times as long as the line that they stand for.
    lengths = np.abs(np.diff(region.edges, axis=1)).sum((1, 2)) * math.pi / 4
    area = EDGE_ERROR_PX * float(pixel_areas @ lengths)
    _, length, width = sizes
    if as_line:
        return np.array([area, area / length, area / length])
    side = area / flat.area * length * width / (length + width + 1e-9)
    return np.array([area, side, side])
