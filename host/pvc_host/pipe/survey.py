"""Walks images, folders and videos, and gives each frame its lens, its diameter and its pose."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Self, TypeVar

from pvc.data.frames import pixel_aspect, read_frames
from pvc.data.images import is_image, list_images, read_image
from pvc.errors import Refusal
from pvc_host.pipe.annotations import (
    Annotation,
    annotated_frames,
    annotation_path,
    load_annotation,
    readable_annotations,
)
from pvc_host.pipe.camera import Camera, Image
from pvc_host.pipe.estimate import BY_EYE, Estimate, PoseEstimator
from pvc_host.pipe.geometry import PipeView, check_diameter, refit_pose
from pvc_host.pipe.lens import Lens
from pvc_host.pipe.smooth import smoothed

SIDE_RANGE_PX = (32, 16_000)
_SAME_FAR_END = 0.05  # of the frame's width
_NOT_A_FRAME = re.compile(r"\.(unwrapped|overlay|measured|mask|map)$", re.IGNORECASE)

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Still:
    """An image, or one frame of a video."""

    source: Path
    pixels: Image
    index: int | None = None  # within a video
    seconds: float | None = None
    pixel_aspect: float = 1.0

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
class FrameSetup:
    """All that is known of a frame before its pose."""

    camera: Camera
    diameter_mm: float
    focal_error: float
    roll_deg: float


@dataclass(frozen=True)
class Given:
    """What the user says of all frames. Each value overrules that one value of an annotation."""

    diameter_mm: float | None = None
    lens: Lens | None = None
    roll_deg: float | None = None
    underwater: bool | None = None

    def setup(self, still: Still) -> FrameSetup:
        low, high = SIDE_RANGE_PX
        if not low <= min(still.size) <= max(still.size) <= high:
            raise Refusal(f"{still.name}: each side must be {low} to {high:,} pixels")
        return self.applied_to(still.annotation, still.size, still.name, still.pixel_aspect)

    def applied_to(
        self, saved: Annotation | None, size: tuple[int, int], name: str, pixel_aspect: float = 1.0
    ) -> FrameSetup:
        known = self.filled_from([saved] if saved else [])
        if known.diameter_mm is None:
            raise Refusal(f"{name}: the pipe's inner diameter sets the scale: give --diameter-mm")
        if known.lens is None:
            raise Refusal(
                f"{name}: the lens is unknown: give its horizontal field of view with "
                "--fov-deg, or the file from `pvc pipe calibrate` with --calibration"
            )
        camera = replace(known.lens, underwater=bool(known.underwater)).camera(
            *size, name, pixel_aspect
        )
        focal_error = known.lens.focal_error
        if saved and camera.in_air.matches(saved.camera.in_air):
            focal_error = focal_error or saved.focal_error
        return FrameSetup(
            camera, check_diameter(known.diameter_mm), focal_error, known.roll_deg or 0.0
        )

    def filled_from(self, annotations: Sequence[Annotation]) -> Self:
        """With each value that the user left out, and on which the annotations agree."""
        lenses = (Lens(each.camera.in_air, focal_error=each.focal_error) for each in annotations)
        underwater = self.underwater
        if underwater is None and self.lens and self.lens.underwater:
            underwater = True
        return replace(
            self,
            diameter_mm=_agreed(self.diameter_mm, (each.diameter_mm for each in annotations)),
            lens=_agreed(self.lens, lenses),
            roll_deg=_agreed(self.roll_deg, (each.roll_deg for each in annotations)),
            underwater=_agreed(underwater, (each.camera.is_wet for each in annotations)),
        )


def _agreed(given: Value | None, saved: Iterable[Value]) -> Value | None:
    values = set(saved)
    return values.pop() if given is None and len(values) == 1 else given


def with_neighbours(given: Given, sources: Sequence[Path]) -> Callable[[Still], Given]:
    """A frame with no annotation was filmed like the annotated ones of its video or its folder."""

    def run_of(source: Path) -> Path:
        return source.parent if is_image(source) else source

    runs: dict[Path, list[Path]] = {}
    for source in sources:
        frames: Sequence[int | None] = [None] if is_image(source) else annotated_frames(source)
        runs.setdefault(run_of(source), []).extend(annotation_path(source, n) for n in frames)

    @cache
    def filled(run: Path) -> Given:
        saved = list(readable_annotations(runs[run]).values())
        known = given.filled_from(saved)
        if saved and known.underwater is None:
            raise Refusal(
                f"{run}: some of its frames were annotated under water and some in air: give "
                "--underwater or --in-air"
            )
        shared = [each for each in saved if not each.roll_by]
        return replace(known, roll_deg=given.filled_from(shared).roll_deg)

    return lambda still: given if still.annotation else filled(run_of(still.source))


@dataclass(frozen=True, eq=False)
class PosedFrame:
    """A frame with its pose."""

    still: Still
    setup: FrameSetup
    estimate: Estimate

    @property
    def view(self) -> PipeView:
        found = self.estimate
        return PipeView(self.setup.camera, found.pose, self.setup.diameter_mm, found.oval)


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
    left, aspect = None if only is None else set(only), pixel_aspect(source)
    with closing(read_frames(source)) as frames:
        for frame in frames:
            if frame.index % every == 0 if left is None else frame.index in left:
                yield Still(source, frame.pixels, frame.index, frame.seconds, aspect)
            if left is not None:
                left.discard(frame.index)
                if not left:
                    return
    if left:
        raise Refusal(f"{source}: the video ends before frame {min(left)}, which is annotated")


def read_annotated(source: Path) -> Iterator[Still]:
    """An image, or those frames of a video that have annotations."""
    return read_stills(source, only=None if is_image(source) else annotated_frames(source))


def locate(still: Still, given: Given, estimator: PoseEstimator) -> PosedFrame:
    """The frame with the pose that was set or checked for it, or else with the model's."""
    setup, saved = given.setup(still), still.annotation
    if not saved or saved.is_estimate:
        return PosedFrame(still, setup, estimator(still.pixels, setup.camera))
    if saved.state == "no_pipe" or setup.camera.matches(saved.camera):
        return PosedFrame(still, setup, saved.estimate)
    return PosedFrame(still, setup, _through_new_lens(still, saved, setup.camera, estimator))


def _through_new_lens(
    still: Still, saved: Annotation, camera: Camera, estimator: PoseEstimator
) -> Estimate:
    """A pose holds only for the lens under which it was found, so it is found again."""
    covariance = saved.estimate.covariance
    if saved.pose_by == "model":
        again = estimator(still.pixels, camera)
        moved = math.dist(again.pose.vanishing_point(camera), saved.vanishing_point_px)
        if not again.problem and moved < _SAME_FAR_END * camera.width:
            return replace(again, doubts=()) if saved.state == "done" else again
        covariance = covariance + BY_EYE  # only the eye of whoever checked it vouches for it
    return Estimate(refit_pose(saved.estimate.pose, saved.camera, camera), covariance)


def survey(
    sources: Sequence[Path], given: Given, estimator: PoseEstimator, every: int = 1
) -> Iterator[PosedFrame]:
    """Every frame of the sources. A video's estimated poses are smoothed over time."""
    given_for = with_neighbours(given, sources)
    for source in sources:
        stills = read_stills(source, every)
        frames = (locate(still, given_for(still), estimator) for still in stills)
        if is_image(source):
            yield from frames
            continue
        timed = ((frame.still.seconds or 0.0, frame.estimate, frame) for frame in frames)
        for estimate, frame in smoothed(timed):
            yield (
                frame if frame.still.annotation else PosedFrame(frame.still, frame.setup, estimate)
            )
