"""`pvc pipe measure` as a function."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path

from pvc.common.files import write_atomically
from pvc.common.progress import progress
from pvc.data.images import is_image, list_images
from pvc.errors import Refusal
from pvc_host.pipe import draw, results
from pvc_host.pipe.annotations import annotated_frames
from pvc_host.pipe.estimate import PoseEstimator
from pvc_host.pipe.measure import Measurement, measure
from pvc_host.pipe.regions import Region, mask_regions, read_mask
from pvc_host.pipe.results import Record
from pvc_host.pipe.survey import (
    Given,
    PosedFrame,
    find_sources,
    locate,
    read_annotated,
    survey,
    with_neighbours,
)
from pvc_host.pipe.unwrap import Sheet

FORMAT = 1
_DEFECT_COLUMNS = [field.name for field in fields(Measurement) if field.name != "centre_px"]
_COLUMNS = (*results.POSE_COLUMNS[:4], "defect", *_DEFECT_COLUMNS, *results.POSE_COLUMNS[4:])


def marked_frames(
    inputs: Sequence[Path], masks: Sequence[Path], given: Given, estimator: PoseEstimator
) -> Iterator[tuple[PosedFrame, list[Region]]]:
    """Frames with their defects: those of the Nth mask or, without masks, of their annotations."""
    sources = find_sources(inputs)
    if not masks:
        given_for = with_neighbours(given, sources)
        for source in sources:
            if not is_image(source) and not annotated_frames(source):
                next(survey([source], given, estimator))  # an unreadable file is the likelier cause
                raise Refusal(
                    f"{source}: no frame of it is annotated: outline defects with "
                    "`pvc pipe annotate`, or give --mask with a mask for each frame"
                )
            for still in read_annotated(source):
                regions = still.annotation.regions() if still.annotation else []
                yield locate(still, given_for(still), estimator), regions
        return
    files = [file for path in masks for file in (list_images(path) if path.is_dir() else [path])]
    if not all(map(is_image, [*inputs, *masks])):
        files = _in_step(files, sources)
    mismatch = f"the Nth mask goes with the Nth frame, but the masks number {len(files)}, and the"
    if all(map(is_image, sources)) and len(files) != len(sources):
        raise Refusal(f"{mismatch} frames {len(sources)}")
    count = 0
    for count, frame in enumerate(survey(sources, given, estimator), 1):
        if count > len(files):
            raise Refusal(f"{mismatch} frames more")
        file = files[count - 1]
        yield frame, mask_regions(read_mask(file, frame.view.camera, frame.still.name), str(file))
    if count < len(files):
        raise Refusal(f"{mismatch} frames {count}")


def _in_step(masks: list[Path], sources: Sequence[Path]) -> list[Path]:
    """Masks in the order of the frames, by the numbers in their names, if those settle it.

    A shell lists 10 before 2, whereas a folder or a video gives 2 first.
    """

    def numbers(path: Path) -> tuple[int, ...]:
        return tuple(map(int, re.findall("[0-9]+", path.stem)))

    numbered = {numbers(mask): mask for mask in masks}
    is_video = len(sources) == 1 and not is_image(sources[0])
    wanted = sorted(numbered) if is_video else [numbers(source) for source in sources]
    if len(numbered) == len(masks) and sorted(wanted) == sorted(numbered):
        return [numbered[key] for key in wanted]
    return masks


def measure_regions(frame: PosedFrame, regions: Sequence[Region]) -> list[Measurement]:
    if problem := frame.estimate.problem:
        return [Measurement(region.label, region.middle, (problem,)) for region in regions]
    doubts = frame.estimate.covariance, frame.setup.focal_error
    return [measure(frame.view, region, *doubts, frame.setup.roll_deg) for region in regions]


def measure_files(
    inputs: Sequence[Path],
    masks: Sequence[Path],
    given: Given,
    estimator: PoseEstimator,
    out: Path | None = None,
) -> Record:
    """Measure every defect. With `out`, leave the JSON, a CSV and a picture of each frame there."""
    sources = find_sources(inputs)
    stems, records = results.output_stems(sources), []
    total = len(sources) if all(map(is_image, sources)) else None
    for frame, regions in progress(
        marked_frames(inputs, masks, given, estimator), "Measuring", total
    ):
        found = measure_regions(frame, regions)
        record = results.frame_record(frame) | {"defects": list(map(results.defect_record, found))}
        if out:
            path = results.picture_path(out, stems[frame.still.source], frame, "measured.png")
            record["picture"] = _save_picture(path, frame, list(zip(regions, found, strict=True)))
        records.append(record)
    document = {"format": FORMAT, "frames": records}
    if out:
        write_atomically(out / "measurements.json", json.dumps(document, indent=2) + "\n")
        write_csv(out / "measurements.csv", document)
    return document


def write_csv(path: Path, document: Record) -> None:
    """A row for each defect, and one for each frame that has none."""
    with results.csv_rows(path, _COLUMNS) as append:
        for frame in document["frames"]:
            numbered = [each | {"defect": n} for n, each in enumerate(frame["defects"], 1)]
            for defect in numbered or [{}]:
                append(results.pose_row(frame) | defect)


def sheet_holding(
    frame: PosedFrame, defects: Sequence[tuple[Region, Measurement]], mm_per_px: float | None = None
) -> Sheet:
    """A sheet that is long enough for each defect that has a size."""
    view = frame.view
    sheet = Sheet.for_lens(view.camera, view.diameter_mm, frame.setup.roll_deg, mm_per_px)
    sized = [region.edges[:, 0] for region, found in defects if found.area_mm2 is not None]
    return sheet.reaching([view.back_project(*points.T)[1] for points in sized])


def _save_picture(path: Path, frame: PosedFrame, defects: list[tuple[Region, Measurement]]) -> str:
    pixels, view = frame.still.pixels, frame.view
    if frame.estimate.problem:
        return results.save_picture(path, draw.with_problem(pixels, frame.estimate.problem))
    sheet = sheet_holding(frame, defects)
    return results.save_picture(path, draw.measured_picture(pixels, view, sheet, defects))
