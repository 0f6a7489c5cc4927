"""What a user knows of a lens: its field of view, or a calibration file."""

import math
import re
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from pvc.common.files import read_text, write_atomically
from pvc.errors import Refusal
from pvc_host.pipe.camera import FOV_RANGE_DEG, Camera, Floats

FORMAT = 1
_LARGEST_FILE = 4_000_000
_MOST_BRACKETS = 5000  # OpenCV's parsers recurse without a limit
_SAME_SHAPE = 0.015
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?")
# The names that OpenCV's samples and tutorials, and ROS, give to each entry, without case or `_`.
_MATRIX = ("cameramatrix", "k", "mtx", "intrinsicmatrix", "intrinsics", "m1")
_DISTORTION = ("distortioncoefficients", "distcoeffs", "distcoeff", "distortion", "dist", "d", "d1")

Entries = dict[str, Floats | str]


@dataclass(frozen=True)
class Lens:
    """A lens for frames of any size."""

    known: float | Camera  # a horizontal field of view in air, or a calibration
    underwater: bool = False
    focal_error: float = 0.0  # the standard error of the focal length, as a share of it

    @classmethod
    def from_fov(cls, fov_deg: float, underwater: bool = False, error_deg: float = 0.0) -> Self:
        Camera.from_fov(1, 1, fov_deg)
        return cls(fov_deg, underwater, math.radians(error_deg) / math.sin(math.radians(fov_deg)))

    def camera(
        self, width: int, height: int, name: str = "the frame", pixel_aspect: float = 1.0
    ) -> Camera:
        """`pixel_aspect` is a pixel's width over its height, which a calibration holds already."""
        if not isinstance(known := self.known, Camera):
            square = Camera.from_fov(width, height, known, self.underwater)
            return replace(square, fy=square.fy * pixel_aspect)
        if abs(width / height * known.height / known.width - 1) > _SAME_SHAPE:
            raise Refusal(
                f"{name} is {width}x{height}, but the lens was calibrated at "
                f"{known.width}x{known.height}, which is another shape: calibrate in this mode"
            )
        if known.includes_water and not self.underwater:
            raise Refusal(f"{name}: the lens was calibrated under water; calibrate again in air")
        refracts = self.underwater and not known.includes_water
        return replace(known.resized(width, height), underwater=refracts)


def fov_error_deg(fov_deg: float, focal_error: float) -> float:
    return math.degrees(focal_error * math.sin(math.radians(fov_deg)))


def write_calibration(path: Path, camera: Camera, focal_error: float) -> None:
    """Write an OpenCV FileStorage file."""
    kind = path.suffix.lower() if path.suffix.lower() in (".json", ".xml") else ".yaml"
    storage = cv2.FileStorage(kind, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    storage.write("format", FORMAT)
    storage.write("image_width", camera.width)
    storage.write("image_height", camera.height)
    matrix = [[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]]
    storage.write("camera_matrix", np.array(matrix, float))
    storage.write("distortion_coefficients", np.array([camera.distortion or (0.0,) * 5], float))
    storage.write("fisheye_model", int(camera.fisheye))
    storage.write("focal_error", focal_error)
    storage.write("underwater", int(camera.underwater))
    storage.write("includes_water", int(camera.includes_water))
    write_atomically(path, storage.releaseAndGetString())


def read_calibration(path: Path) -> Lens:
    """OpenCV's YAML, XML or JSON, ROS's YAML, or a NumPy .npz."""
    entries = _read_npz(path) if path.suffix.lower() == ".npz" else _read_storage(path)

    def numbers(*names: str) -> Floats | None:
        found = (entries[name] for name in names if name in entries)
        return next((value for value in found if not isinstance(value, str)), None)

    def number(*names: str) -> float:
        values = numbers(*names)
        return float(values[0]) if values is not None and len(values) else 0.0

    if number("format") > FORMAT:
        raise Refusal(f"{path}: a later pvc wrote this calibration; upgrade pvc")
    matrix, distortion = numbers(*_MATRIX), numbers(*_DISTORTION)
    if matrix is None or len(matrix) != 9 or min(matrix[[0, 4]]) <= 0 or matrix[8] != 1:
        raise Refusal(f"{path}: there is no `camera_matrix` of [fx 0 cx, 0 fy cy, 0 0 1] in it")
    if distortion is None or len(distortion) not in (4, 5, 8, 12, 14) or distortion[8:].any():
        raise Refusal(
            f"{path}: `distortion_coefficients` must be k1 k2 p1 p2 [k3 [k4 k5 k6]], with decimal "
            "points; write zeros for a lens without distortion"
        )
    size = numbers("imagesize", "cameraresolution", "resolution", "dim")
    if size is None or len(size) != 2:
        size = np.array([number("imagewidth", "width"), number("imageheight", "height")])
    if min(size) < 1:
        raise Refusal(f"{path}: add `image_width` and `image_height`: the calibration images' size")
    model = str(entries.get("distortionmodel", "")).lower()
    fisheye = bool(number("fisheyemodel")) or model in ("equidistant", "fisheye")
    fx, _, cx, _, fy, cy = matrix[:6].tolist()
    terms = tuple(distortion[: 4 if fisheye else 8].tolist())
    camera = Camera(int(size[0]), int(size[1]), fx, fy, cx, cy, terms, fisheye)
    if not (
        0 < cx < camera.width and 0 < cy < camera.height and camera.fov_deg >= FOV_RANGE_DEG[0]
    ):
        raise Refusal(f"{path}: the matrix is not for images of {camera.width}x{camera.height}")
    camera = replace(camera, includes_water=bool(number("includeswater")))
    underwater = camera.includes_water or bool(number("underwater"))
    return Lens(camera, underwater, abs(number("focalerror")))


def _plain(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def _checked(path: Path, entries: Entries) -> Entries:
    for name, value in entries.items():
        if not isinstance(value, str) and not np.isfinite(value).all():
            raise Refusal(f"{path}: `{name}` holds something that is not a number")
    return {_plain(name): value for name, value in entries.items()}


def _read_npz(path: Path) -> Entries:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _LARGEST_FILE:
                raise ValueError("it is too large")
        with np.load(path) as arrays:
            return _checked(path, {n: arrays[n].astype(float).ravel() for n in arrays})
    except (ValueError, zipfile.BadZipFile) as error:
        raise Refusal(f"{path}: this is not a calibration saved by NumPy: {error}") from None


def _read_storage(path: Path) -> Entries:
    text = read_text(path, _LARGEST_FILE).strip()
    if sum(map(text.count, "[{<")) > _MOST_BRACKETS:
        raise Refusal(f"{path}: over {_MOST_BRACKETS} nested values; is it a calibration file?")
    # ROS leaves out the line by which OpenCV knows YAML.
    header = "" if text.startswith(("%YAML", "<", "{")) else "%YAML:1.0\n"
    storage = cv2.FileStorage()
    try:
        storage.open(f"{header}{text}\n", cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        root = storage.root()
        nodes = {key: root.getNode(key) for key in list(root.keys())}
        entries = {k: n.string() if _is_word(n) else np.array(_flat(n)) for k, n in nodes.items()}
    except (cv2.error, RecursionError) as error:
        place = isinstance(error, cv2.error) and re.search(r"\((\d+)\): (.*)", error.func)
        cause = f": line {int(place[1]) - len(header.splitlines())}: {place[2]}" if place else ""
        raise Refusal(
            f"{path}: this is not a calibration in YAML, XML or JSON that OpenCV reads{cause}"
        ) from None
    return _checked(path, entries)


def _is_word(node: cv2.FileNode) -> bool:
    return node.isString() and not _NUMBER.fullmatch(node.string())


def _flat(node: cv2.FileNode) -> list[float]:
    if node.isMap():
        return _flat(node.getNode("data"))
    if node.isSeq():
        return [value for index in range(node.size()) for value in _flat(node.at(index))]
    if node.isString():
        return [math.nan if _is_word(node) else float(node.string())]
    return [] if node.empty() or node.isNone() else [node.real()]
