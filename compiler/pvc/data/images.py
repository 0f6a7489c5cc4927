"""Reads images as people save them, and finds them in folders."""

import os
import re
import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from pvc.errors import Refusal

Pixels = NDArray[np.uint8]

MAX_PIXELS = 128_000_000
# Pillow knows more formats, but hands some of them to other programs.
_USUAL_FORMATS, _RARE_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM"), ("TIFF", "WEBP", "AVIF")
_UNREADABLE_SUFFIXES = {".heic", ".heif"}  # listed all the same, so that none is left out unsaid
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".pbm", ".pgm", ".ppm", ".pnm"}
    | {".tif", ".tiff", ".webp", ".avif", *_UNREADABLE_SUFFIXES}
)
_ORIENTATION_TAG = 0x0112
# Whether each orientation transposes the pixels, then mirrors them, and flips them upside down.
_TURNS = {
    2: (0, 1, 0), 3: (0, 1, 1), 4: (0, 0, 1),
    5: (1, 0, 0), 6: (1, 1, 0), 7: (1, 1, 1), 8: (1, 0, 1),
}  # fmt: skip

# Of damaged EXIF, and of sizes that are checked here. A filter per call is unsafe in threads.
warnings.filterwarnings("ignore", module=r"PIL\.")


@dataclass(frozen=True)
class Header:
    """An image's size, and how its stored pixels are turned upright."""

    stored_size: tuple[int, int]  # width and height
    orientation: int  # EXIF's

    @property
    def is_turned(self) -> bool:
        return self.orientation in _TURNS

    @property
    def size(self) -> tuple[int, int]:
        return self.stored_size[::-1] if self._turn[0] else self.stored_size

    @property
    def _turn(self) -> tuple[int, int, int]:
        return _TURNS.get(self.orientation, (0, 0, 0))

    def upright(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """Rows of x and y, as shares of the sides."""
        transposed, *flipped = self._turn
        points = points[:, ::-1] if transposed else points
        return np.where(flipped, 1 - points, points)

    def upright_pixels(self, pixels: NDArray[Any]) -> NDArray[Any]:
        transposed, mirrored, flipped = self._turn
        pixels = pixels.swapaxes(0, 1) if transposed else pixels
        return pixels[:: -1 if flipped else 1, :: -1 if mirrored else 1]


def read_header(path: Path) -> Header:
    with _opened(path) as image:
        is_upright = image.format == "TIFF"  # Pillow turns these itself
        return Header(image.size, 1 if is_upright else image.getexif().get(_ORIENTATION_TAG, 1))


def read_image(path: Path) -> Pixels:
    """The upright picture as (height, width, 3) bytes, in the order red, green, blue.

    Alpha is dropped, as the loaders of Keras and PyTorch drop it.
    """
    from PIL import ImageOps

    with _opened(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "F" or image.mode.startswith("I"):
            return _deep_grey(np.asarray(image))
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    from PIL import Image, UnidentifiedImageError

    with path.open("rb") as file:
        try:
            image = _open(file)
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
        except Image.DecompressionBombError:
            raise Refusal(f"{path}: more than {MAX_PIXELS:,} pixels: scale it down") from None
        except UnidentifiedImageError:
            raise Refusal(
                f"{path}: not an image that can be read: save it as JPEG or PNG, or remove it"
            ) from None
        except (OSError, ValueError, SyntaxError, EOFError, TypeError) as error:
            raise Refusal(f"{path}: the image is broken ({error}): replace or remove it") from None


def _open(file: IO[bytes]) -> Any:
    from PIL import Image, UnidentifiedImageError

    try:
        return Image.open(file, formats=_USUAL_FORMATS)
    except UnidentifiedImageError:
        Image.init()  # which takes as long as reading a thousand small images
        return Image.open(file, formats=[name for name in _RARE_FORMATS if name in Image.OPEN])


def _deep_grey(levels: NDArray[np.generic]) -> Pixels:
    white = 1.0 if levels.dtype.kind == "f" else 65535.0
    scaled = np.nan_to_num(levels.astype(np.float32)) * np.float32(255 / white)
    return np.repeat(np.rint(scaled).clip(0, 255).astype(np.uint8)[..., None], 3, axis=2)


def is_image(path: PurePath) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts `frame2` before `frame10`."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        shown = [entry for entry in entries if not entry.name.startswith((".", "__MACOSX"))]
    return sorted(shown, key=lambda entry: natural_order(entry.name))


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in above:  # a link to a folder that holds it
        return
    for entry in _visible(folder):
        path = folder / entry.name
        if entry.is_dir():
            yield from _walk(path, above | {real})
        else:
            yield path


def list_files(folder: Path) -> list[Path]:
    """The files in and below a folder, in natural order. Hidden ones are left out."""
    return list(_walk(folder, frozenset()))


def list_images(folder: Path) -> list[Path]:
    return list(filter(is_image, _walk(folder, frozenset())))


def class_folders(folder: Path) -> dict[str, list[Path]]:
    """Each subfolder's name and images, sorted by name as Keras and PyTorch sort them.

    A class may be empty, and a folder with no subfolders gives no classes.
    """
    names = sorted(entry.name for entry in _visible(folder) if entry.is_dir())
    return {unicodedata.normalize("NFC", name): list_images(folder / name) for name in names}
