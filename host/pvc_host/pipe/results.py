"""Results as JSON records, CSV rows and picture files."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pvc.common.files import replacing, write_atomically
from pvc_host.pipe.camera import Image
from pvc_host.pipe.measure import COVERAGE, Measurement
from pvc_host.pipe.survey import PosedFrame
from pvc_host.pipe.texts import describe_lens

Record = dict[str, Any]
POSE_COLUMNS = (
    "source", "frame", "seconds", "problem", "pose_by", "diameter_mm",
    "vanishing_u_px", "vanishing_v_px", "offset_x_mm", "offset_y_mm",
)  # fmt: skip
CONDITION_COLUMNS = ("doubts", "ovality_percent", "ovality_uncertainty_percent", "travel_mm")
TRACK_KEYS = ("frame", "seconds", "travel_mm", "ovality_percent", "ovality_uncertainty_percent")


def frame_record(
    frame: PosedFrame, defects: Sequence[Measurement] | None = None, travel_mm: float | None = None
) -> Record:
    """`travel_mm` is for a frame of a video: how far the camera has come since the start."""
    still, view, saved = frame.still, frame.view, frame.still.annotation
    errors = COVERAGE * np.sqrt(np.diag(frame.estimate.covariance))
    pose = {
        "vanishing_point_px": view.pose.vanishing_point(view.camera),
        "tilt_deg": view.pose.tilt_deg,
        "tilt_uncertainty_deg": float(np.degrees(errors[:2].max())),
        "offset_mm": (view.pose.vector[2:] * view.radius_mm).tolist(),
        "offset_uncertainty_mm": float(errors[2:].max() * view.radius_mm),
    }
    ovality, oval_error = frame.estimate.ovality, COVERAGE * frame.estimate.oval_error
    record = rounded(
        {
            "source": str(still.source),
            "frame": still.index,
            "seconds": still.seconds,
            "problem": frame.estimate.problem,
            "pose_by": saved.pose_by if saved else "model",
            "diameter_mm": view.diameter_mm,
            "lens": describe_lens(view.camera),
            "underwater": view.camera.is_wet,
            "focal_error": frame.setup.focal_error or None,
            **(dict.fromkeys(pose) if frame.estimate.problem else pose),
            "doubts": frame.estimate.doubts,
            "ovality_percent": None if ovality is None else 100 * ovality,
            "ovality_uncertainty_percent": None if ovality is None else 100 * oval_error,
            "travel_mm": travel_mm,
        }
    )
    return record if defects is None else record | {"defects": list(map(defect_record, defects))}


def defect_record(measurement: Measurement) -> Record:
    return rounded(asdict(measurement))


def pose_row(record: Record) -> Record:
    """A frame's record with one value for each of `POSE_COLUMNS`."""
    pairs = [*(record["vanishing_point_px"] or [None] * 2), *(record["offset_mm"] or [None] * 2)]
    return record | dict(zip(POSE_COLUMNS[-4:], pairs, strict=True))


def rounded(record: Record) -> Record:
    return {key: _rounded(value) for key, value in record.items()}


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return rounded(value)
    if isinstance(value, list | tuple):
        return [_rounded(inner) for inner in value]
    return round(value, 3) if isinstance(value, float) else value


@contextmanager
def csv_rows(path: Path, columns: Sequence[str]) -> Iterator[Callable[[Record], None]]:
    """Give a function that appends a row. The file appears only when it is whole."""

    def cell(value: Any) -> Any:
        value = " ".join(value) if isinstance(value, list) else value
        is_formula = isinstance(value, str) and value.lstrip().startswith(tuple("=+-@"))
        return f"'{value}" if is_formula else value

    with replacing(path) as file:
        # Excel takes a file for UTF-8 only if it starts with a byte-order mark.
        text = io.TextIOWrapper(file, "utf-8-sig", "backslashreplace", "", write_through=True)
        try:
            writer = csv.writer(text)
            writer.writerow(columns)
            yield lambda record: writer.writerow([cell(record.get(name)) for name in columns])
        finally:
            text.detach()


def encode_picture(pixels: Image, suffix: str) -> bytes:
    return cv2.imencode(suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()


def save_picture(path: Path, pixels: Image) -> str:
    write_atomically(path, encode_picture(pixels, path.suffix))
    return str(path)


def output_stems(sources: Sequence[Path]) -> dict[Path, str]:
    """A name for each source's pictures. Those of two folders may share one, and get numbers."""
    stems: dict[Path, str] = {}
    taken: set[str] = set()
    numbers: dict[str, Iterator[int]] = {}
    for source in dict.fromkeys(sources):
        stem = source.stem
        while stem.casefold() in taken:
            stem = f"{source.stem}-{next(numbers.setdefault(source.stem, count(2)))}"
        taken.add(stem.casefold())
        stems[source] = stem
    return stems


def picture_path(out: Path, stem: str, frame: PosedFrame, ending: str) -> Path:
    index = frame.still.index
    return out / f"{stem}{'' if index is None else f'.{index:06}'}.{ending}"


def map_path(out: Path, stem: str) -> Path:
    return out / f"{stem}.map.jpg"
