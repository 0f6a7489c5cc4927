"""The frames that the page offers: a folder's images, or a video's sharpest frames."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np

from pvc.common.progress import progress
from pvc.data.frames import count_frames
from pvc.data.images import is_image, read_image
from pvc.errors import Refusal
from pvc_host.pipe.annotations import annotated_frames, annotation_path
from pvc_host.pipe.camera import Image
from pvc_host.pipe.results import encode_picture
from pvc_host.pipe.spool import Kept, spool
from pvc_host.pipe.survey import Given, Still, find_sources, read_stills, with_neighbours
from pvc_host.pipe.texts import time_text
from pvc_host.pipe.virtual_camera import to_grey

_SHARPNESS_WIDTH = 480


@dataclass(frozen=True)
class AlbumEntry:
    name: str
    source: Path
    copy: Kept | None = None  # of a video's frame, as a PNG
    index: int | None = None
    seconds: float | None = None
    pixel_aspect: float = 1.0

    @property
    def annotation_path(self) -> Path:
        return annotation_path(self.source, self.index)


def _pixels(entry: AlbumEntry) -> Image:
    if not entry.copy:
        return read_image(entry.source)
    stored = np.asarray(cv2.imdecode(np.frombuffer(entry.copy(), np.uint8), cv2.IMREAD_COLOR))
    return np.asarray(cv2.cvtColor(stored, cv2.COLOR_BGR2RGB))


class Album:
    def __init__(self, title: str, entries: list[AlbumEntry]) -> None:
        self.title, self.entries = title, entries
        self._read = lru_cache(maxsize=4)(_pixels)

    def still(self, entry: AlbumEntry) -> Still:
        return Still(
            entry.source, self._read(entry), entry.index, entry.seconds, entry.pixel_aspect
        )


@contextmanager
def open_album(data: Path, given: Given, video_frames: int) -> Iterator[Album]:
    """Refuses at once if nothing is annotated, and `given` leaves the scale unknown."""
    sources = find_sources([data])
    if data.is_dir():
        sources = [path for path in sources if path.resolve().is_relative_to(data.resolve())]
        if not sources:
            raise Refusal(f"{data}: its images are links to other folders; copy them here")
    first = next(read_stills(sources[0]))
    if not any(annotation_path(path).exists() for path in sources if is_image(path)):
        # Without its frame's number, the first frame's own annotation cannot refuse the video.
        with_neighbours(given, sources)(plain := replace(first, index=None)).setup(plain)
    with spool() as keep:
        if is_image(sources[0]):
            root = data if data.is_dir() else data.parent
            entries = [AlbumEntry(path.relative_to(root).as_posix(), path) for path in sources]
        else:
            entries = [_copy(still, keep) for still in sharpest(data, video_frames)]
        yield Album(data.resolve().name, entries)


def sharpest(video: Path, count: int) -> Iterator[Still]:
    """The sharpest frame of each of `count` stretches, and all frames that have annotations."""
    total = count_frames(video) or sum(1 for _ in read_stills(video))
    annotated, stretch = set(annotated_frames(video)), math.ceil(total / count)
    stills = progress(read_stills(video), "Finding sharp frames", total)
    for _, group in groupby(stills, lambda still: (still.index or 0) // stretch):
        yield from _best_of(group, annotated)


def _best_of(stills: Iterable[Still], annotated: set[int]) -> list[Still]:
    kept, best, best_score = {}, None, -1.0
    for still in stills:
        if still.index in annotated:
            kept[still.index] = still
        if (score := sharpness(still.pixels)) > best_score:
            best, best_score = still, score
    if best:
        kept[best.index or 0] = best
    return [kept[index] for index in sorted(kept)]


def sharpness(pixels: Image) -> float:
    """The strength of fine detail, after enough averaging to take out the sensor's noise."""
    grey = cv2.pyrDown(to_grey(pixels))
    while grey.shape[1] > 2 * _SHARPNESS_WIDTH:
        grey = cv2.pyrDown(grey)
    return float(cv2.norm(cv2.Laplacian(grey, cv2.CV_16S), cv2.NORM_L2))


def _copy(still: Still, keep: Callable[[bytes], Kept]) -> AlbumEntry:
    # Seeking in a video is not exact, so the page works on lossless copies.
    copy = keep(encode_picture(still.pixels, ".png"))
    name = f"{time_text(still.seconds or 0)} (frame {still.index})"
    return AlbumEntry(name, still.source, copy, still.index, still.seconds, still.pixel_aspect)
