"""Draws a task's marks on their frame, for an annotated video."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pvc.data.images import Pixels

_LEGIBLE_WIDTH = 320
_COLOURS = {"track": "#00e000", "object": "#ff40ff", "top": "white", "bottom": "white"}
_UNSURE = "#ffc040"


def annotate(pixels: Pixels, marks: Iterable[Mapping[str, Any]]) -> Pixels:
    """A copy of the frame with its answer on it. A small frame is enlarged first."""
    zoom = -(-_LEGIBLE_WIDTH // max(pixels.shape[:2]))
    image = Image.fromarray(np.ascontiguousarray(pixels)).convert("RGB")
    if zoom > 1:
        image = image.resize((image.width * zoom, image.height * zoom), Image.Resampling.NEAREST)
    size = max(image.size) // 22
    draw, font, row = ImageDraw.Draw(image), _font(size), size + 4
    top, bottom = 2, image.height - 2
    for mark in marks:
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
