"""Writes frames to a video file."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pvc.data.cameras import opencv
from pvc.data.frames import count_frames
from pvc.data.images import Pixels
from pvc.errors import Refusal

_CODECS = {".mp4": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}


@contextmanager
def write_video(path: Path, fps: float) -> Iterator[Callable[[Pixels], None]]:
    """Give a function that appends an RGB frame. All frames are scaled to the first one's size.

    The file appears only when it is whole.
    """
    codec = _CODECS.get(path.suffix.lower())
    if codec is None:
        raise Refusal(f"{path}: a video's name must end in one of {', '.join(_CODECS)}")
    cv2 = opencv()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.resolve().with_name(f".partial-{os.getpid()}-{id(path)}{path.suffix.lower()}")
    writer: Any = None
    size, written = (0, 0), 0

    def append(pixels: Pixels) -> None:
        nonlocal writer, size, written
        if writer is None:
            height, width = pixels.shape[:2]
            size = (width + width % 2, height + height % 2)  # the codecs want even sizes
            writer = cv2.VideoWriter(str(partial), cv2.VideoWriter_fourcc(*codec), fps, size)
            if not writer.isOpened():
                raise Refusal(f"{path}: cannot be written: check the folder, or try .avi")
        if pixels.shape[1::-1] != size:
            pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
        writer.write(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
        written += 1

    try:
        yield append
        if writer is None:
            raise Refusal(f"{path}: there were no frames to write")
        writer.release()
        if not _holds(partial, written):
            raise Refusal(f"{path}: the video could not be written whole: is the disk full?")
        partial.replace(path)
    finally:
        if writer is not None:
            writer.release()
        partial.unlink(missing_ok=True)


def _holds(video: Path, frames: int) -> bool:
    """OpenCV reports no failed write, so ask the finished file."""
    try:
        return (count_frames(video) or 0) >= frames
    except Refusal:
        return False
