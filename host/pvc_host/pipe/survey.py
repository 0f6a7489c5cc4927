"""Walks images, folders and videos, and gives each frame its lens, its diameter and its pose."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pvc.data.frames import read_frames
from pvc.data.images import is_image, list_images, read_image
from pvc.errors import Refusal
from pvc_host.pipe.annotations import Annotation, annotated_frames, annotation_path, load_annotation
from pvc_host.pipe.camera import Camera, Image
from pvc_host.pipe.estimate import Estimate, PoseEstimator
from pvc_host.pipe.geometry import PipeView, check_diameter
from pvc_host.pipe.lens import Lens
from pvc_host.pipe.smooth import smoothed

SIDE_RANGE_PX = (32, 16_000)
_NOT_A_FRAME = re.compile(r"\.(unwrapped|overlay|measured|mask)$", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Still:
    """An image, or one frame of a video."""

    source: Path
    pixels: Image
    index: int | None = None  # within a video
    seconds: float | None = None

    @property
    def name(self) -> str:
        return f"{self.source}" + ("" if self.index is None else f", frame {self.index}")

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    @cached_property
    def annotation(self) -> Annotation | None:
        path = annotation_path(self.source, self.index)
        saved = load_annotation(path)
        if saved and (saved.camera.width, saved.camera.height) != self.size:
            raise Refusal(
                f"{path}: it was made on a frame of {saved.camera.width}x{saved.camera.height}, "
                f"but {self.name} is {self.size[0]}x{self.size[1]}; remove it, or restore the frame"
            )
        return saved


@dataclass(frozen=True)
class Setting:
    """All that is known of a frame before its pose."""

    camera: Camera
    diameter_mm: float
    focal_error: float
    roll_deg: float

    @property
    def lens(self) -> Lens:
        return Lens(self.camera, self.camera.underwater, self.focal_error)


@dataclass(frozen=True)
class Given:
    """What the user says of all frames. It overrules what their annotations say."""

    diameter_mm: float | None = None
    lens: Lens | None = None
    roll_deg: float | None = None

    def setting(self, still: Still) -> Setting:
        low, high = SIDE_RANGE_PX
        if not low <= min(still.size) <= max(still.size) <= high:
            raise Refusal(f"{still.name}: each side must be {low} to {high:,} pixels")
        saved = still.annotation
        diameter = saved.diameter_mm if saved and self.diameter_mm is None else self.diameter_mm
        if diameter is None:
            raise Refusal(
                f"{still.name}: the pipe's inner diameter sets the scale: give --diameter-mm"
            )
        if self.lens:
            camera, focal_error = self.lens.camera(*still.size, still.name), self.lens.focal_error
        elif saved:
            camera, focal_error = saved.camera, saved.focal_error
        else:
            raise Refusal(
                f"{still.name}: the lens is unknown: give its horizontal field of view with "
                "--fov-deg, or the file from `pvc pipe calibrate` with --calibration"
            )
        roll = self.roll_deg if self.roll_deg is not None else saved.roll_deg if saved else 0.0
        return Setting(camera, check_diameter(diameter), focal_error, roll)


@dataclass(frozen=True, eq=False)
class Located:
    """A frame with its pose."""

    still: Still
    setting: Setting
    estimate: Estimate

    @property
    def view(self) -> PipeView:
        return PipeView(self.setting.camera, self.estimate.pose, self.setting.diameter_mm)


def find_sources(inputs: Iterable[Path]) -> list[Path]:
    """The images and videos that `inputs` name. A folder gives its frames, less pvc's pictures."""
    sources = []
    for path in inputs:
        if path.is_dir():
            frames = [image for image in list_images(path) if not _NOT_A_FRAME.search(image.stem)]
            if not frames:
                raise Refusal(f"{path}: the folder holds no images; name a video by its own path")
            sources += frames
        elif path.is_file():
            sources.append(path)
        else:
            raise Refusal(f"{path}: no such image, folder or video")
    return sources


def read_stills(
    source: Path, every: int = 1, only: Collection[int] | None = None
) -> Iterator[Still]:
    """An image, or a video's frames one at a time: every so many, or `only` those."""
    if is_image(source):
        yield Still(source, read_image(source))
        return
    left = None if only is None else set(only)
    with closing(read_frames(source)) as frames:
        for frame in frames:
            if frame.index % every == 0 if left is None else frame.index in left:
                yield Still(source, frame.pixels, frame.index, frame.seconds)
            if left is not None:
                left.discard(frame.index)
                if not left:
                    return
    if left:
        raise Refusal(f"{source}: the video ends before frame {min(left)}, which is annotated")


def read_annotated(source: Path) -> Iterator[Still]:
    """An image, or those frames of a video that have annotations."""
    return read_stills(source, only=None if is_image(source) else annotated_frames(source))


def locate(still: Still, given: Given, estimator: PoseEstimator) -> Located:
    """The frame with the pose that was set or checked for it, or else with the model's."""
    setting, saved = given.setting(still), still.annotation
    if saved and not saved.is_estimate:
        return Located(still, setting, saved.estimate(setting.camera))
    return Located(still, setting, estimator(still.pixels, setting.camera))


def survey(
    sources: Sequence[Path], given: Given, estimator: PoseEstimator, every: int = 1
) -> Iterator[Located]:
    """Every frame of the sources. A video's estimated poses are smoothed over time."""
    for source in sources:
        frames = (locate(still, given, estimator) for still in read_stills(source, every))
        if is_image(source):
            yield from frames
            continue
        timed = ((frame.still.seconds or 0.0, frame.estimate, frame) for frame in frames)
        for estimate, frame in smoothed(timed):
            yield frame if frame.still.annotation else Located(frame.still, frame.setting, estimate)
