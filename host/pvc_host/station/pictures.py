"""Images as they come from robots, and as they are kept."""

import io
import warnings
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from pvc.data.images import Pixels
from pvc.errors import Refusal
from pvc_host.robot.protocol import MAX_FRAME_PIXELS, encode_jpeg, shrunk_size
from pvc_host.station.segment import Box

_THUMBNAIL_SIDE = 128
_FRAME_SIDE = 640
_FRAME_BYTES = 200_000
_DISTANT_SIDE = 96
_GREY = 160
_MARGIN = 0.12  # of a box's longer side


@dataclass(frozen=True)
class Picture:
    jpeg: bytes
    width: int  # before it was shrunk
    height: int


def decode(encoded: bytes) -> Pixels:
    try:
        with warnings.catch_warnings(action="ignore"):  # of damaged EXIF, and of the size
            image = Image.open(io.BytesIO(encoded), formats=["JPEG", "PNG"])
            if image.width * image.height > MAX_FRAME_PIXELS:
                raise Image.DecompressionBombError
            ImageOps.exif_transpose(image, in_place=True)
            eight_bit = image.point(lambda level: level / 257) if image.mode == "I;16" else image
            return np.asarray(eight_bit.convert("RGB"))
    except Image.DecompressionBombError:
        raise Refusal(f"the image has more than {MAX_FRAME_PIXELS:,} pixels") from None
    except (OSError, ValueError, SyntaxError, EOFError, TypeError):
        raise Refusal("what follows the header is not a whole JPEG or PNG image") from None


def frame_picture(pixels: Pixels, encoded: bytes) -> Picture:
    as_it_is = encoded.startswith(b"\xff\xd8") and len(encoded) <= _FRAME_BYTES
    return Picture(encoded if as_it_is else encode_jpeg(pixels, _FRAME_SIDE), *pixels.shape[1::-1])


def thumbnail(pixels: Pixels) -> Picture:
    return Picture(encode_jpeg(pixels, _THUMBNAIL_SIDE), *pixels.shape[1::-1])


def crop(pixels: Pixels, box: Box) -> Pixels:
    x, y, width, height = box
    margin = round(_MARGIN * max(width, height))
    top, left = max(0, y - margin), max(0, x - margin)
    return pixels[top : y + height + margin, left : x + width + margin]


def alone(pixels: Pixels, mask: NDArray[np.bool_], box: Box) -> Pixels:
    """An object on grey, as small as a robot's camera tends to show it."""
    inner = cv2.erode(mask.astype(np.uint8) * 255, np.ones((3, 3)))
    cover = cv2.resize(cv2.GaussianBlur(inner, (3, 3), 0), pixels.shape[1::-1])
    part, cover = crop(pixels, box), crop(np.asarray(cover, np.uint8), box)
    size = shrunk_size(part, _DISTANT_SIDE)
    small = cv2.resize(np.dstack([part, cover]), size, interpolation=cv2.INTER_AREA)
    share = small[..., 3:] / 255
    return np.asarray(small[..., :3] * share + _GREY * (1 - share), np.uint8)
