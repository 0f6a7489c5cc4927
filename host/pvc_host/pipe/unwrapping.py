"""`pvc pipe unwrap` as a function."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pvc.common.progress import progress
from pvc.data.frames import count_frames, frame_rate
from pvc.data.images import is_image
from pvc.data.video import write_video
from pvc.errors import Refusal
from pvc_host.pipe import draw, results
from pvc_host.pipe.camera import Image
from pvc_host.pipe.estimate import PoseEstimator
from pvc_host.pipe.results import Record
from pvc_host.pipe.run import Run
from pvc_host.pipe.survey import Given, PosedFrame, find_sources, survey
from pvc_host.pipe.unwrap import Sheet, unwrap

POSES_FILE = "poses.csv"
_USUAL_FPS = 25.0


@dataclass(frozen=True)
class Style:
    """How to unwrap. None leaves a choice to `Sheet.for_lens`."""

    mm_per_px: float | None = None
    near_mm: float | None = None
    far_mm: float | None = None
    rulers: bool = True
    overlay: bool = False  # also draw the pose over each frame
    every: int = 1  # of a video's frames
    stills: bool = False  # a picture for each of a video's frames, in place of a video

    def sheet(self, frame: PosedFrame) -> Sheet:
        setup, extent = frame.setup, (self.mm_per_px, self.near_mm, self.far_mm)
        return Sheet.for_lens(setup.camera, setup.diameter_mm, setup.roll_deg, *extent)

    def pictures(self, frame: PosedFrame, sheet: Sheet) -> dict[str, Image]:
        pixels, problem = frame.still.pixels, frame.estimate.problem
        if problem:
            wall = draw.with_problem(np.zeros((*sheet.size[::-1], 3), np.uint8), problem)
        else:
            wall = unwrap(pixels, frame.view, sheet)
        pictures = {"unwrapped": draw.with_rulers(wall, sheet) if self.rulers else wall}
        if self.overlay and problem:
            pictures["overlay"] = draw.with_problem(pixels, problem)
        elif self.overlay:
            pictures["overlay"] = draw.overlay(pixels, frame.view, sheet.roll_deg)
        return pictures


def unwrap_files(
    inputs: Sequence[Path], given: Given, estimator: PoseEstimator, out: Path, style: Style
) -> Record:
    """Write each image's wall as a picture, each video's as a video and a map, and all poses."""
    sources = find_sources(inputs)
    stems = results.output_stems(sources)
    images = [source for source in stems if is_image(source)]
    document: Record = {"format": 1, "frames": [], "videos": [], "poses": str(out / POSES_FILE)}
    with results.csv_rows(
        out / POSES_FILE, (*results.POSE_COLUMNS, *results.CONDITION_COLUMNS)
    ) as append:
        for frame in progress(survey(images, given, estimator), "Unwrapping", len(images)):
            record, sheet = results.frame_record(frame), style.sheet(frame)
            append(results.pose_row(record))
            files = _save_stills(frame, sheet, style, out, stems[frame.still.source])
            document["frames"].append(record | _layout(sheet, style) | files)
        for source, stem in stems.items():
            if not is_image(source):
                video = _unwrap_video(source, given, estimator, out, stem, style, append)
                document["videos"].append(video)
    return document


def _layout(sheet: Sheet, style: Style) -> Record:
    corner = [draw.LEFT, draw.TOP] if style.rulers else [0, 0]
    extent = {"from_mm": sheet.near_mm, "to_mm": sheet.far_mm}
    return {"mm_per_px": sheet.mm_per_px, **extent, "wall_px": [*corner, *sheet.size]}


def _save_stills(frame: PosedFrame, sheet: Sheet, style: Style, out: Path, stem: str) -> Record:
    pictures = style.pictures(frame, sheet)
    if frame.estimate.problem:
        del pictures["unwrapped"]
    return {"unwrapped": None} | {
        kind: results.save_picture(results.picture_path(out, stem, frame, f"{kind}.png"), picture)
        for kind, picture in pictures.items()
    }


def _unwrap_video(
    source: Path,
    given: Given,
    estimator: PoseEstimator,
    out: Path,
    stem: str,
    style: Style,
    append: Callable[[Record], None],
) -> Record:
    """Nothing but the map is kept of a frame once it is written."""
    summary: Record = {"source": str(source), "frames": 0, "flagged": 0}
    fps = max((frame_rate(source) or _USUAL_FPS) / style.every, 1)
    total = (count_frames(source) or 0) // style.every or None
    writers: dict[str, Callable[[Image], None]] = {}
    first: Sheet | None = None
    run = Run(source, with_map=True)
    with ExitStack() as stack:
        for frame in progress(survey([source], given, estimator, style.every), source.name, total):
            first = first or style.sheet(frame)
            if frame.setup.diameter_mm != first.diameter_mm:
                raise Refusal(f"{source}: its annotations differ in diameter: give --diameter-mm")
            sheet = replace(first, roll_deg=frame.setup.roll_deg)
            append(results.pose_row(run.add(frame)))
            summary["frames"] += 1
            summary["flagged"] += frame.estimate.problem is not None
            summary |= _layout(sheet, style)
            if style.stills:
                _save_stills(frame, sheet, style, out, stem)
                continue
            for kind, picture in style.pictures(frame, sheet).items():
                if kind not in writers:
                    summary[kind] = str(path := out / f"{stem}.{kind}.mp4")
                    writers[kind] = stack.enter_context(write_video(path, fps))
                # An odd side would make the video's writer rescale the wall.
                padding = [(0, side % 2) for side in picture.shape[:2]]
                odd = any(after for _, after in padding)
                writers[kind](np.pad(picture, [*padding, (0, 0)], "edge") if odd else picture)
    travel = run.record(results.map_path(out, stem))
    return summary | {key: value for key, value in travel.items() if key != "defects"}
