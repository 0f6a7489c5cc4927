"""A video as one run through a pipe: its travel, its map, and its defects over all frames."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pvc_host.pipe import draw, results
from pvc_host.pipe.measure import COVERAGE, Measurement, measure_regions
from pvc_host.pipe.regions import Region
from pvc_host.pipe.results import Record
from pvc_host.pipe.sightings import RunDefect, Sighting, carried_over, gather
from pvc_host.pipe.survey import PosedFrame, Still
from pvc_host.pipe.travel import TRAVEL_ERROR, Odometer, Position, Strip, find_slide
from pvc_host.pipe.wall_map import WallMap

_STRIDE = 0.15  # radii of travel between the frames that are worth a look
_LONGEST_WAIT = 0.2  # seconds between them
_REACH = 1.1  # radii of travel over which an outline is carried to other frames
_START_ERROR = 0.02  # of a defect's distance from the camera
_MOST_GUESSED = 0.03  # of a distance


@dataclass(frozen=True, eq=False)
class _Followed:
    """A frame whose wall was followed, with its outlines."""

    frame: PosedFrame
    position: Position
    strip: Strip
    marks: Sequence[tuple[Region, Measurement]]


class Run:
    """Give `add` the frames of one video in order, and then take its `record`."""

    def __init__(self, source: Path, with_map: bool, carries_outlines: bool = False) -> None:
        self.source, self._with_map, self._carries = source, with_map, carries_outlines
        self._odometer = Odometer()
        self._map: WallMap | None = None
        self._sightings: list[Sighting] = []
        self._track: list[Record] = []
        self._marked: dict[int, list[Record]] = {}
        self._plain: deque[_Followed] = deque(maxlen=math.ceil(_REACH / _STRIDE))
        self._outlined: deque[_Followed] = deque(maxlen=8)
        self._last: PosedFrame | None = None
        self._gap = 0

    def wants(self, still: Still) -> bool:
        """Whether the camera may have moved far enough since the last frame that was added."""
        if not self._last or not self._odometer.strip:
            return True
        last = self._last.still
        frames = (still.index or 0) - (last.index or 0)
        waited = (still.seconds or 0) - (last.seconds or 0) >= _LONGEST_WAIT
        return waited or frames > self._gap or frames * abs(self._odometer.speed) >= _STRIDE

    def add(self, frame: PosedFrame, marks: Sequence[tuple[Region, Measurement]] = ()) -> Record:
        """Returns the frame's record. Its defects learn their numbers in `record`."""
        index, view = frame.still.index or 0, None if frame.estimate.problem else frame.view
        self._gap = index - (self._last.still.index or 0) if self._last else 0
        self._last, position = frame, self._odometer.follow(index, frame.still.pixels, view)
        record = results.frame_record(frame, [size for _, size in marks], position.travel_mm)
        for defect, (_, size) in zip(record["defects"], marks, strict=True):
            ahead = size.distance_mm
            from_start = None if ahead is None else round(position.travel_mm + ahead, 3)
            defect.update(from_start_mm=from_start, run_defect=None)
            self._marked.setdefault(index, []).append(defect)
        if view is None:
            return record
        if self._with_map:
            self._map = self._map or WallMap(frame)
            self._map.add(frame, position)
        last = self._track[-1]["travel_mm"] if self._track else math.inf
        if abs(position.travel_mm - last) >= view.radius_mm:
            self._track.append({key: record[key] for key in results.TRACK_KEYS})
        for number, (region, size) in enumerate(marks):
            self._see(frame, position, number, region, size)
        if self._carries and (strip := self._odometer.strip):
            self._share_outlines(_Followed(frame, position, strip, marks))
        return record

    def record(self, map_path: Path | None = None) -> Record:
        """The run's figures and defects. With `map_path`, the map is written there."""
        defects, end = gather(self._sightings), self._odometer.position
        for number, defect in enumerate(defects, 1):
            for each in defect.sightings:
                if each.number is not None:
                    self._marked[each.frame][each.number]["run_defect"] = number
        return results.rounded(
            {
                "source": str(self.source),
                "travel_mm": end.travel_mm,
                "travel_uncertainty_mm": self._uncertainty(end),
                "flags": self._flags(end),
                "track": self._track,
                "defects": list(map(self._defect_record, defects)),
            }
        ) | {"map": self._save_map(map_path) if map_path else None}

    def _see(
        self,
        frame: PosedFrame,
        position: Position,
        number: int | None,
        region: Region,
        size: Measurement,
    ) -> None:
        if size.area_mm2:
            place = frame.view, position, frame.setup.roll_deg
            self._sightings.append(
                Sighting.of(frame.still.index or 0, number, size, region, *place)
            )

    def _share_outlines(self, now: _Followed) -> None:
        """Measure each outline again in the frames before and after its own."""
        if now.marks:
            for earlier in self._plain:
                self._carry(now, earlier)
            self._outlined.append(now)
            return
        last = self._plain[-1].position.travel_mm if self._plain else math.inf
        if abs(now.position.travel_mm - last) >= _STRIDE * now.frame.view.radius_mm:
            for outlined in self._outlined:
                self._carry(outlined, now)
            self._plain.append(now)

    def _carry(self, source: _Followed, target: _Followed) -> None:
        view = source.frame.view
        travel = (target.position.travel_mm - source.position.travel_mm) / view.radius_mm
        slide = find_slide(source.strip, target.strip, travel) if abs(travel) < _REACH else None
        if not slide or abs(slide.travel - travel) > _STRIDE:
            return
        for region, own in source.marks:
            if own.flags or (own.distance_mm or 0) > source.strip.far * view.radius_mm:
                continue
            if moved := carried_over(region, view, target.frame.view, slide):
                [size] = measure_regions(target.frame, [moved])
                if not size.flags:
                    self._see(target.frame, target.position, None, moved, _no_surer(size, own))

    def _uncertainty(self, position: Position, ahead_mm: float = 0.0) -> float:
        lens = self._last.setup.focal_error if self._last else 0.0
        errors = TRAVEL_ERROR * position.travel_mm, lens * (position.travel_mm + ahead_mm)
        return COVERAGE * math.hypot(*errors, _START_ERROR * ahead_mm) + position.guessed_mm

    def _flags(self, position: Position) -> list[str]:
        is_lost = position.guessed_mm > _MOST_GUESSED * abs(position.travel_mm)
        return ["travel_lost"] if is_lost else []

    def _defect_record(self, defect: RunDefect) -> Record:
        best, size = defect.sightings[0], defect.size
        _, middle, _, half = defect.box.tolist()
        record = results.defect_record(size)
        del record["centre_px"], record["distance_mm"]
        return record | {
            "flags": [*size.flags, *self._flags(best.position)],
            "from_start_mm": middle,
            "from_start_uncertainty_mm": self._uncertainty(best.position, size.distance_mm or 0),
            "extent_mm": [middle - half, middle + half],
            "frames": sorted(each.frame for each in defect.sound),
            "best_frame": best.frame,
            "outline_mm": np.round(best.outline, 2).tolist(),
        }

    def _save_map(self, path: Path) -> Record | None:
        if not self._map:
            return None
        wall, sheet = self._map.finish()
        return {
            "picture": results.save_picture(path, draw.with_rulers(wall, sheet)),
            "mm_per_px": sheet.mm_per_px,
            "from_mm": sheet.near_mm,
            "to_mm": sheet.far_mm,
            "wall_px": [draw.LEFT, draw.TOP, *sheet.size],
        }


def _no_surer(size: Measurement, own: Measurement) -> Measurement:
    """A copy of an outline has all of its errors, however near the other frame is."""
    keys = "area_uncertainty_mm2", "length_uncertainty_mm", "width_uncertainty_mm"
    return replace(size, **{key: max(getattr(size, key), getattr(own, key)) for key in keys})
