"""An image, a folder, a video or a camera as a stream of frames."""

import itertools
import re
import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pvc.data.cameras import Sensor, opencv, pi_camera, usb_camera
from pvc.data.images import Pixels, is_image, list_images, read_image
from pvc.errors import Refusal


@dataclass(frozen=True)
class Frame:
    pixels: Pixels  # (height, width, 3): red, green, blue
    source: str  # the image's own path, or the video's or the camera's name
    index: int  # within its folder, video or camera
    seconds: float | None = None  # from the first frame; None for a still image


Stream = Generator[Frame, None, None]


def _camera(source: str | Path) -> re.Match[str] | None:
    if Path(source).is_file() or Path(source).is_dir():
        return None
    return re.fullmatch(r"(usb|picamera)(?::([0-9]{1,3}))?|/dev/video([0-9]{1,3})", str(source))


def is_camera(source: str | Path) -> bool:
    return _camera(source) is not None


def read_frames(source: str | Path, sensor: Sensor | None = None) -> Stream:
    """Frames, one in memory at a time. Closing the stream releases its file or camera.

    A source is a path, or a camera: `usb`, `usb:1`, `/dev/video0`, `picamera` or `picamera:1`.
    """
    path = Path(source)
    if camera := _camera(source):
        number = int(camera[2] or camera[3] or 0)
        kind, sensor = camera[1] or "usb", sensor or Sensor()
        stream = usb_camera(number) if kind == "usb" else pi_camera(number, sensor.exposure)
        return _live(f"{kind}:{number}", stream, sensor.warm_up_frames)
    if path.is_dir():
        if images := list_images(path):
            return _stills(images)
        raise Refusal(f"{path}: the folder holds no images")
    if not path.is_file():
        raise Refusal(f"{path}: no such image, folder or video; a camera is usb[:N] or picamera")
    return _stills([path]) if is_image(path) else _video(path)


def count_frames(source: str | Path) -> int | None:
    """How many frames to expect, for a progress bar. A video's header may be a little out."""
    path = Path(source)
    if path.is_dir():
        return len(list_images(path))
    if not path.is_file():
        return None
    if is_image(path):
        return 1
    return max(0, int(_video_property(path, opencv().CAP_PROP_FRAME_COUNT))) or None


def frame_rate(source: str | Path) -> float | None:
    """A video file's frames a second; None for any other source."""
    path = Path(source)
    if not path.is_file() or is_image(path):
        return None
    return max(0.0, _video_property(path, opencv().CAP_PROP_FPS)) or None


def pixel_aspect(video: Path) -> float:
    """A pixel's width over its height. It is not 1 in PAL and NTSC recordings."""
    cv2 = opencv()
    keys = cv2.CAP_PROP_SAR_NUM, cv2.CAP_PROP_SAR_DEN, cv2.CAP_PROP_ORIENTATION_META
    width, height, turn = (_video_property(video, key) for key in keys)
    if min(width, height) <= 0:
        return 1.0
    return height / width if turn % 180 == 90 else width / height


def _stills(paths: list[Path]) -> Stream:
    for index, path in enumerate(paths):
        yield Frame(read_image(path), str(path), index)


def _open_video(path: Path) -> Any:
    # An absolute path cannot be taken for a protocol, such as `http:`.
    capture = opencv().VideoCapture(str(path.resolve()))
    if not capture.isOpened():
        raise Refusal(f"{path}: not an image or a video that can be read: convert it to MP4 or PNG")
    capture.set(opencv().CAP_PROP_ORIENTATION_AUTO, 1)  # a phone's rotation
    return capture


def _video_property(path: Path, key: int) -> float:
    capture = _open_video(path)
    try:
        return float(capture.get(key))
    finally:
        capture.release()


def _video(path: Path) -> Stream:
    cv2, capture = opencv(), _open_video(path)
    try:
        for index in itertools.count():
            received, pixels = capture.read()
            if not received and not index:
                raise Refusal(f"{path}: the video has no frame that can be decoded")
            if not received:
                return
            seconds = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            yield Frame(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), str(path), index, seconds)
    finally:
        capture.release()


def _live(name: str, camera: Generator[Pixels, None, None], warm_up: int) -> Stream:
    start = None
    with closing(camera):
        for index, pixels in enumerate(itertools.islice(camera, warm_up, None)):
            start = start or time.monotonic()
            yield Frame(pixels, name, index, time.monotonic() - start)
