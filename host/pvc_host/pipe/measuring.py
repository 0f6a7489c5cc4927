"""`pvc pipe measure` as a function."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from itertools import groupby
from pathlib import Path

from pvc.common.files import write_atomically
from pvc.common.progress import progress
from pvc.data.frames import count_frames
from pvc.data.images import is_image, list_images
from pvc.errors import Refusal
from pvc_host.pipe import draw, results
from pvc_host.pipe.annotations import annotated_frames, annotation_path
from pvc_host.pipe.estimate import PoseEstimator
from pvc_host.pipe.measure import Measurement, measure_regions
from pvc_host.pipe.regions import Region, mask_regions, read_mask
from pvc_host.pipe.report import Report
from pvc_host.pipe.results import Record
from pvc_host.pipe.run import Run
from pvc_host.pipe.spool import spool
from pvc_host.pipe.survey import (
    Given,
    PosedFrame,
    Still,
    find_sources,
    locate,
    read_annotated,
    read_stills,
    survey,
    with_neighbours,
)
from pvc_host.pipe.unwrap import Sheet

FORMAT = 1
_DEFECT_COLUMNS = [field.name for field in fields(Measurement) if field.name != "centre_px"]
_COLUMNS = (
    *results.POSE_COLUMNS[:4],
    "defect",
    *_DEFECT_COLUMNS,
    *results.POSE_COLUMNS[4:],
    *results.CONDITION_COLUMNS,
    "from_start_mm",
    "run_defect",
    "state",
)
Marked = tuple[PosedFrame, list[Region]]


def marked_frames(
    inputs: Sequence[Path],
    masks: Sequence[Path],
    given: Given,
    estimator: PoseEstimator,
    skipped: list[Record] | None = None,
) -> Iterator[Marked]:
    """Frames with their defects: those of the Nth mask or, without masks, of their annotations.

    With `skipped`, a frame whose annotation is broken, or missing and needed, is noted there.
    """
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
                try:
                    regions = still.annotation.regions() if still.annotation else []
                    yield locate(still, given_for(still), estimator), regions
                except Refusal as refusal:
                    if skipped is None:
                        raise
                    skipped.append(_skipped(still, refusal))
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


def _skipped(still: Still, refusal: Refusal) -> Record:
    state = "broken" if annotation_path(still.source, still.index).exists() else "new"
    reason = f"{refusal}" if str(still.source) in str(refusal) else f"{still.name}: {refusal}"
    return {"source": str(still.source), "frame": still.index, "state": state, "reason": reason}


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


def measure_files(
    inputs: Sequence[Path],
    masks: Sequence[Path],
    given: Given,
    estimator: PoseEstimator,
    out: Path | None = None,
) -> Record:
    """Measure every defect. With `out`, leave the report, the tables and the pictures there."""
    sources = find_sources(inputs)
    stems = results.output_stems(sources)
    document: Record = {"format": FORMAT, "frames": [], "runs": [], "skipped": []}
    total = len(sources) if all(map(is_image, sources)) else None
    marked = marked_frames(inputs, masks, given, estimator, document["skipped"])
    with spool() as keep:
        report = Report(keep)
        for source, frames in _by_source(progress(marked, "Measuring", total)):
            run = None if is_image(source) else Run(source, bool(out), carries_outlines=not masks)
            if run and not masks:
                frames = _with_frames_between(frames, run, estimator)  # noqa: PLW2901
            for frame, regions in frames:
                sizes, saved = measure_regions(frame, regions), frame.still.annotation
                marks = list(zip(regions, sizes, strict=True))
                record = run.add(frame, marks) if run else results.frame_record(frame, sizes)
                record["state"] = "masked" if masks else saved.state if saved else "new"
                if out:
                    path = results.picture_path(out, stems[source], frame, "measured.png")
                    record["picture"] = _save_picture(path, frame, marks)
                    report.add(frame, regions, record)
                document["frames"].append(record)
            if run:
                document["runs"].append(run.record(out and results.map_path(out, stems[source])))
            if out:
                report.end_source(document["runs"][-1] if run else None)
    _refuse_if_nothing_is_left(document)
    if out:
        write_atomically(out / "measurements.json", json.dumps(document, indent=2) + "\n")
        write_csv(out / "measurements.csv", document)
        report.write(out / "report.html", document)
    return document


def _refuse_if_nothing_is_left(document: Record) -> None:
    """A frame that nobody looked at is skipped only beside frames that somebody did."""
    if document["skipped"] and all(frame["state"] == "new" for frame in document["frames"]):
        first = min(document["skipped"], key=lambda each: each["state"] != "broken")
        if not document["frames"] or first["state"] == "new":
            raise Refusal(first["reason"])


def _by_source(marked: Iterable[Marked]) -> Iterator[tuple[Path, Iterator[Marked]]]:
    """A video that is named twice in a row is two runs."""
    laps, last = 0, -1

    def key(each: Marked) -> tuple[Path, int]:
        nonlocal laps, last
        index = each[0].still.index or 0
        laps, last = laps + (index <= last), index
        return each[0].still.source, laps

    return ((source, frames) for (source, _), frames in groupby(marked, key))


def _with_frames_between(
    annotated: Iterator[Marked], run: Run, estimator: PoseEstimator
) -> Iterator[Marked]:
    """A video's annotated frames. The others that the run needs are added to it on the way.

    Those take the lens and the diameter of the annotated frame before them, or else of the first.
    """
    upcoming: Marked | None = next(annotated)
    assert upcoming
    setup = upcoming[0].setup
    for still in progress(read_stills(run.source), run.source.name, count_frames(run.source)):
        if upcoming and still.index == upcoming[0].still.index:
            yield upcoming
            setup, upcoming = upcoming[0].setup, next(annotated, None)
        elif run.wants(still) and not annotation_path(run.source, still.index).exists():
            run.add(PosedFrame(still, setup, estimator(still.pixels, setup.camera)))


def write_csv(path: Path, document: Record) -> None:
    """A row for each defect, and one for each frame that has none."""
    with results.csv_rows(path, _COLUMNS) as append:
        for frame in document["frames"]:
            numbered = [each | {"defect": n} for n, each in enumerate(frame["defects"], 1)]
            for defect in numbered or [{}]:
                append(results.pose_row(frame) | defect)
        for frame in document["skipped"]:
            append(frame)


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
