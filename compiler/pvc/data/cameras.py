"""USB cameras through OpenCV, and the Raspberry Pi's through Picamera2."""

import os
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pvc.data.images import Pixels
from pvc.errors import Refusal

PI_CAMERA_SIZE = (640, 480)
_PATIENCE_SECONDS = 3.0
_VIDEO_FRAME_US = 33_333


@dataclass(frozen=True)
class Sensor:
    warm_up_frames: int = 10  # dropped, while the exposure settles
    exposure: int | None = None  # in microseconds, for a Pi's camera; automatic without it


def opencv() -> Any:
    """OpenCV, loaded only for videos and cameras, and with its own complaints turned off."""
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    try:
        import cv2
    except ImportError as error:
        raise Refusal(
            f"videos and USB cameras need OpenCV ({error}): "
            "install python3-opencv with apt, or opencv-python-headless with pip"
        ) from None
    return cv2


def usb_camera(number: int) -> Generator[Pixels, None, None]:
    cv2, name = opencv(), f"usb:{number}"
    capture = cv2.VideoCapture(number)
    try:
        if not capture.isOpened():
            raise Refusal(
                f"{name}: no camera opens: plug it in, close other programs that use it, and check "
                "that this user may use cameras (on Linux, the `video` group)"
            )
        capture.set(cv2.CAP_PROP_BUFFERSIZE, 1)  # a queued frame is a stale one
        while True:
            received, pixels = capture.read()
            if not received:
                raise Refusal(f"{name}: the camera gave no frame: check its cable and its power")
            yield cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
    finally:
        capture.release()


def pi_camera(number: int, exposure: int | None) -> Generator[Pixels, None, None]:
    name = f"picamera:{number}"
    try:
        from picamera2 import Picamera2
    except ModuleNotFoundError:
        raise Refusal(
            f"{name}: Picamera2 is missing: run `sudo apt install python3-picamera2`, "
            "and make any virtual environment with --system-site-packages"
        ) from None
    except (ImportError, ValueError) as error:  # Pi OS 12 has a simplejpeg that needs NumPy 1
        raise Refusal(
            f"{name}: Picamera2 does not load beside NumPy {np.__version__} ({error}): "
            "run `pip install --upgrade simplejpeg` in this virtual environment"
        ) from None
    try:
        camera = Picamera2(number)
    except (IndexError, RuntimeError) as error:
        raise Refusal(
            f"{name}: no camera opens ({error}): check its ribbon, close other programs that use "
            "it, and see whether `rpicam-hello --list-cameras` finds it"
        ) from None
    controls: dict[str, Any] = {} if exposure is None else {"ExposureTime": exposure}
    if exposure and exposure > _VIDEO_FRAME_US:  # or libcamera cuts it to fit 30 frames a second
        controls["FrameDurationLimits"] = (exposure, exposure + _VIDEO_FRAME_US)
    try:
        camera.configure(
            camera.create_video_configuration(
                # Picamera2 names formats backwards: BGR888 is red, green, blue in memory.
                main={"size": PI_CAMERA_SIZE, "format": "BGR888"},
                # Left to itself it takes the sensor's smallest mode, which is often a narrow crop.
                raw={"size": tuple(side // 2 for side in camera.sensor_resolution)},
                controls=controls,
                queue=False,  # a queued frame is a stale one
            )
        )
        camera.start()
        while True:
            yield np.ascontiguousarray(camera.capture_array("main", wait=_PATIENCE_SECONDS))
    except TimeoutError:
        camera.cancel_all_and_flush()  # or closing would wait for the frame too
        raise Refusal(f"{name}: the camera gave no frame: check its ribbon") from None
    except RuntimeError as error:  # Picamera2 also opens USB cameras, in their own formats
        raise Refusal(
            f"{name}: the camera does not start ({error}): check its ribbon; a USB camera is `usb`"
        ) from None
    finally:
        camera.close()
