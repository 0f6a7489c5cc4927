"""Draws a task's marks on their frame, for an annotated video."""

import colorsys
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pvc.data.images import Pixels
from pvc.vision.encoding import Array

_LEGIBLE_WIDTH = 320
_COLOURS = {"track": "#00e000", "object": "#ff40ff", "top": "white", "bottom": "white"}
_GOLDEN_TURN, _TINT = 0.382, 128
_UNSURE = "#ffc040"


@cache
def class_colours() -> Array:
    """(256, 3). Hues a golden angle apart stay distinct however many classes there are."""
    hues = (colorsys.hsv_to_rgb(index * _GOLDEN_TURN % 1, 1, 255) for index in range(256))
    return np.array(list(hues), np.uint8)


def _tinted(image: Image.Image, mask: Array) -> Image.Image:
    """Class 0 is the background, and stays bare."""
    colours = Image.fromarray(class_colours()[mask])
    return Image.composite(colours, image, Image.fromarray((mask > 0).astype(np.uint8) * _TINT))


def annotate(
    pixels: Pixels, marks: Iterable[Mapping[str, Any]], mask: Array | None = None
) -> Pixels:
    """A copy of the frame with its answer on it. A small frame is enlarged first.

    `mask` has a class for each of the frame's pixels, and is drawn in place of the marks' areas.
    """
    zoom = -(-_LEGIBLE_WIDTH // max(pixels.shape[:2]))
    image = Image.fromarray(np.ascontiguousarray(pixels)).convert("RGB")
    if mask is not None:
        image = _tinted(image, mask)
    if zoom > 1:
        image = image.resize((image.width * zoom, image.height * zoom), Image.Resampling.NEAREST)
    size = max(image.size) // 22
    draw, font, row = ImageDraw.Draw(image), _font(size), size + 4
    top, bottom = 2, image.height - 2
    for mark in marks:
        if mark["kind"] == "area":
            continue
        colour = _UNSURE if mark.get("unsure") else _COLOURS[mark["kind"]]
        if "box" in mark:
            x, y, width, height = (zoom * number for number in mark["box"])
            corners = (x, y, x + max(width - 1, 0), y + max(height - 1, 0))
            draw.rectangle(corners, outline=colour, width=max(size // 8, 2))
            place = x, max(y - row, 0)
        elif mark["kind"] == "top":
            place, top = (4, top), top + row
        else:
            bottom -= row
            place = 4, bottom
        if text := mark.get("text"):
            draw.rectangle(draw.textbbox(place, text, font, stroke_width=2), "black")
            draw.text(place, text, colour, font)
    return np.asarray(image)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
