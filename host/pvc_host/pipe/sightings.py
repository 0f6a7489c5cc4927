"""A defect that several frames of a video see: finding it again, and joining its sizes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from pvc_host.pipe.camera import Floats
from pvc_host.pipe.geometry import PipeView
from pvc_host.pipe.measure import COVERAGE, FlatRegion, Measurement
from pvc_host.pipe.regions import Region
from pvc_host.pipe.travel import Position, Slide

_SIZES = (("area", "mm2"), ("length", "mm"), ("width", "mm"))
_SLACK = 0.06  # radii by which two sightings of one point differ, for each radius of their depth
_MOST_AREA_RATIO = 2.5
_OUTLINE_POINTS = 200


@dataclass(frozen=True, eq=False)
class Sighting:
    """A defect with a size, in one frame. Its place is on the run's map."""

    frame: int
    number: int | None  # among the frame's defects; None if the outline came from another frame
    size: Measurement
    position: Position
    radius_mm: float
    box: Floats  # in millimetres: its middle and then its half sizes, around and along the pipe
    outline: Floats  # rows of millimetres around and along the pipe

    @classmethod
    def of(
        cls,
        frame: int,
        number: int | None,
        size: Measurement,
        region: Region,
        view: PipeView,
        position: Position,
        roll_deg: float,
    ) -> Self:
        flat, radius = FlatRegion(view, region), view.radius_mm
        top = math.radians(roll_deg) + position.roll
        depths = flat.edges[..., 1] + position.travel_mm
        around = (flat.first_angle + flat.span / 2 - top) % math.tau * radius
        middle, half = (depths.max() + depths.min()) / 2, np.ptp(depths) / 2
        contour = max(region.contours, key=len)
        angle, depth = view.back_project(*contour[:: 1 + len(contour) // _OUTLINE_POINTS].T)
        outline = np.c_[(angle - top) % math.tau * radius, depth + position.travel_mm]
        box = np.array([around, middle, flat.span * radius / 2, half])
        return cls(frame, number, size, position, radius, box, outline)

    @property
    def is_whole(self) -> bool:
        return "cut_off" not in self.size.flags

    @property
    def area(self) -> float:
        return self.size.area_mm2 or 0.0

    @property
    def rank(self) -> tuple[int, bool, float]:
        """Lowest for the view that tells most. Of those that are cut off, that is the largest."""
        if not self.is_whole:
            return 2, self.number is None, -self.area
        doubt = (self.size.area_uncertainty_mm2 or 0) / self.area
        return bool(self.size.flags), self.number is None, doubt


@dataclass(eq=False)
class RunDefect:
    """The sightings of one defect, the best first."""

    sightings: list[Sighting]
    box: Floats
    frames: set[int] = field(default_factory=set)

    @property
    def size(self) -> Measurement:
        """The weighted mean of the sightings that are as sound as the best.

        Frames that look alike err alike, so the uncertainty is no less than that of the surest.
        """
        best = self.sightings[0]
        label = next((each.size.label for each in self.sightings if each.size.label), "")
        joined: dict[str, Any] = {}
        for name, unit in _SIZES if best.is_whole else ():
            keys = f"{name}_{unit}", f"{name}_uncertainty_{unit}"
            alike = [each for each in self.sound if each.size.shape == best.size.shape]
            values, errors = (np.array([getattr(s.size, key) for s in alike]) for key in keys)
            weights = (values / errors) ** 2
            mean = float(np.average(values, weights=weights))
            scatter = math.sqrt(np.average((values - mean) ** 2, weights=weights))
            least = float((errors / values).min()) * mean
            joined |= dict(zip(keys, (mean, max(least, COVERAGE * scatter)), strict=True))
        return replace(best.size, label=label, **joined)

    @property
    def sound(self) -> list[Sighting]:
        return [each for each in self.sightings if each.rank[0] == self.sightings[0].rank[0]]

    def add(self, sighting: Sighting) -> None:
        self.sightings.append(sighting)
        self.frames.add(sighting.frame)
        if not self.sightings[0].is_whole:  # such as a crack that is longer than any frame shows
            ends = [box[1] + side * box[3] for box in (self.box, sighting.box) for side in (-1, 1)]
            self.box[[1, 3]] = (max(ends) + min(ends)) / 2, (max(ends) - min(ends)) / 2

    def could_be(self, sighting: Sighting) -> bool:
        best = self.sightings[0]
        labels = {each.size.label.strip().casefold() for each in (best, sighting)} - {""}
        is_sound = sighting.number is not None and not sighting.size.flags
        ratio = sighting.area / best.area if is_sound else 1
        in_size = 1 / _MOST_AREA_RATIO < ratio < _MOST_AREA_RATIO
        return in_size and len(labels) < 2 and sighting.frame not in self.frames


def gather(sightings: Sequence[Sighting]) -> list[RunDefect]:
    """The defects in their order along the pipe. Each is begun by its best sighting."""
    defects: list[RunDefect] = []
    boxes = np.zeros((len(sightings), 4))  # each defect's `box` is a row of it
    for sighting in sorted(sightings, key=lambda each: (each.number is None, each.rank)):
        known, round_mm = boxes[: len(defects)], math.tau * sighting.radius_mm
        apart = np.abs(known[:, :2] - sighting.box[:2])
        apart[:, 0] = np.minimum(apart[:, 0], np.abs(round_mm - apart[:, 0]))
        halves = known[:, 2:] + sighting.box[2:]
        slack = _SLACK * np.array([2 * sighting.radius_mm, abs(sighting.size.distance_mm or 0)])
        gaps = (apart / (halves * (0.5 if sighting.is_whole else 1) + slack)).max(1, initial=0)
        near = sorted(np.flatnonzero(gaps < 1), key=lambda row: gaps[row])
        if same := next((defects[row] for row in near if defects[row].could_be(sighting)), None):
            same.add(sighting)
        elif sighting.number is not None:
            boxes[len(defects)] = sighting.box
            defects.append(RunDefect([sighting], boxes[len(defects)], {sighting.frame}))
    return sorted(defects, key=lambda defect: defect.box[1])


def carried_over(region: Region, source: PipeView, target: PipeView, slide: Slide) -> Region | None:
    """A region of one frame as it lies in another, or None if a part of it is out of sight."""

    def moved(points: Floats) -> Floats:
        angle, depth = source.back_project(points[..., 0], points[..., 1])
        angle, depth = slide(angle, depth / source.radius_mm)
        return np.stack(target.project(angle, depth * target.radius_mm), -1)

    edges = moved(region.edges)
    if not target.camera.sees(edges[..., 0], edges[..., 1]).all():
        return None
    u, v = edges.mean((0, 1)).tolist()
    return Region(region.label, edges, tuple(map(moved, region.contours)), (u, v))
