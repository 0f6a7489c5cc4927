"""A frame's annotation: a JSON file beside its image or video, for training and `measure`."""

import glob
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from pvc.common.files import read_text, write_atomically
from pvc.data.images import natural_order
from pvc.errors import Refusal
from pvc.tomlfile import explain
from pvc_host.pipe.camera import Camera
from pvc_host.pipe.estimate import BY_EYE, Doubt, Estimate
from pvc_host.pipe.geometry import DIAMETER_RANGE_MM, MAX_OVALITY, Pose
from pvc_host.pipe.regions import Region, outline_region

FORMAT = 2
SUFFIX = ".pipe.json"
MOST_POINTS = 5000
MOST_DEFECTS = 200

Coordinate = Annotated[float, Field(ge=-1e5, le=1e5)]
Point = tuple[Coordinate, Coordinate]
Share = Annotated[float, Field(ge=-1, le=1)]
Stretch = Annotated[float, Field(ge=-MAX_OVALITY, le=MAX_OVALITY)]
Row = tuple[float, float, float, float]


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Outline(_Record):
    label: str = Field(default="", max_length=200)
    outline: list[Point] = Field(min_length=3, max_length=MOST_POINTS)


class Annotation(_Record):
    format: Literal[1, 2] = 1  # the first has no oval and no doubts
    state: Literal["draft", "done", "no_pipe"] = "draft"  # training leaves out the drafts
    frame: int | None = None  # within a video, from 0
    seconds: float | None = None
    diameter_mm: float = Field(ge=DIAMETER_RANGE_MM[0], le=DIAMETER_RANGE_MM[1])
    camera: Camera
    focal_error: float = Field(default=0.0, ge=0, le=1)
    vanishing_point_px: Point
    offset: tuple[Share, Share]  # of the camera, right of and below the axis, in radii
    pose_by: Literal["model", "person", "simulation"] = "person"
    covariance: tuple[Row, Row, Row, Row] | None = None  # of the axis's ray and the offset
    # These three come with the model's pose, and count for nothing once a person has moved it.
    oval: tuple[Stretch, Stretch] = (0.0, 0.0)
    oval_error: float = Field(default=0.0, ge=0, le=1)
    doubts: tuple[Doubt, ...] = ()
    roll_deg: float = Field(default=0.0, ge=-360, le=360)
    roll_by: Literal["person"] | None = None  # set if the roll was given for this frame alone
    defects: list[Outline] = Field(default=[], max_length=MOST_DEFECTS)

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        camera = self.camera
        if min(camera.width, camera.height, camera.fx, camera.fy) <= 0:
            raise ValueError("the camera's size and focal lengths must be above 0")
        for defect in self.defects:
            u, v = np.array(defect.outline).T
            if not camera.sees(u, v, margin=-1).all():
                raise ValueError(f"an outline leaves the frame of {camera.width}x{camera.height}")
        if self.covariance and np.linalg.eigvalsh(self.covariance).min() <= 0:
            raise ValueError("the covariance is not positive; remove it")
        return self

    @property
    def is_estimate(self) -> bool:
        """Whether the pose is the model's, and is to be estimated again since nobody checked it.

        Outlines of format 1 keep the pose of the model of their day, and with it their sizes.
        """
        is_kept = self.format == 1 and self.defects and self.covariance
        return self.pose_by == "model" and self.state == "draft" and not is_kept

    @property
    def estimate(self) -> Estimate:
        """The pose, which holds for the stored camera only."""
        pose = Pose.from_pixel(self.camera, self.vanishing_point_px, self.offset)
        covariance = np.array(self.covariance) if self.covariance else BY_EYE
        has_no_pose = self.state == "no_pipe" or (self.is_estimate and not self.covariance)
        if has_no_pose or self.pose_by == "person":
            return Estimate(pose, covariance, "no_pipe" if has_no_pose else None)
        doubts = self.doubts if self.state == "draft" else ()
        return Estimate(pose, covariance, None, self.oval, self.oval_error, doubts)

    def regions(self) -> list[Region]:
        return [outline_region(np.array(each.outline), each.label) for each in self.defects]


def annotation_path(source: Path, frame: int | None = None) -> Path:
    """`wall.jpg.pipe.json` for an image, and `run.mp4.000120.pipe.json` for a video's frame."""
    return source.with_name(source.name + ("" if frame is None else f".{frame:06}") + SUFFIX)


def annotated_frames(video: Path) -> list[int]:
    pattern = re.compile(rf"{re.escape(video.name)}\.([0-9]{{6,9}}){re.escape(SUFFIX)}")
    beside = video.parent.glob(f"{glob.escape(video.name)}.*{SUFFIX}")
    return sorted(int(match[1]) for path in beside if (match := pattern.fullmatch(path.name)))


def annotated_sources(folder: Path) -> list[Path]:
    """The images and videos in and below a folder that have annotations, in natural order."""
    ending = re.compile(rf"(\.[0-9]{{6,9}})?{re.escape(SUFFIX)}$")
    names = {ending.sub("", str(path)) for path in folder.rglob(f"[!.]*{SUFFIX}")}
    return [Path(name) for name in sorted(names, key=natural_order) if Path(name).is_file()]


def parse_annotation(values: object, place: str) -> Annotation:
    try:
        return Annotation.model_validate(values)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        key = ".".join(map(str, error["loc"]))
        raise Refusal(": ".join(filter(None, (place, key, explain(error, Annotation))))) from None


def load_annotation(path: Path) -> Annotation | None:
    """None if there is no such file."""
    if not path.exists():
        return None
    try:
        values = json.loads(read_text(path, limit=64_000_000))
    except (ValueError, RecursionError) as error:
        raise Refusal(f"{path}: this is not JSON ({error}); mend or remove it") from None
    return parse_annotation(values, str(path))


def readable_annotations(paths: Iterable[Path]) -> dict[Path, Annotation]:
    """Leaves out the broken ones, which are refused when their own frames are read."""
    found = {}
    for path in paths:
        with suppress(Refusal):
            if annotation := load_annotation(path):
                found[path] = annotation
    return found


def save_annotation(path: Path, annotation: Annotation) -> None:
    later = {"oval", "oval_error", "doubts"} if annotation.format == 1 else None
    entries = annotation.model_dump(exclude=later, exclude_none=True).items()
    lines = (f'  "{key}": {json.dumps(value, ensure_ascii=False)}' for key, value in entries)
    write_atomically(path, "{\n" + ",\n".join(lines) + "\n}\n")
