"""Draws a prediction on its frame, for an annotated video."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pvc.data.images import Pixels
from pvc.runtime.prediction import UNKNOWN, Prediction
from pvc.vision import Box

_LEGIBLE_WIDTH = 320
_TRACK, _POINT, _TEXT, _DOUBT = "#00e000", "#ff40ff", "white", "#ffc040"


def annotate(pixels: Pixels, prediction: Prediction) -> Pixels:
    """A copy of the frame with its answer on it. A small frame is enlarged first."""
    zoom = -(-_LEGIBLE_WIDTH // max(pixels.shape[:2]))
    image = Image.fromarray(np.ascontiguousarray(pixels)).convert("RGB")
    if zoom > 1:
        image = image.resize((image.width * zoom, image.height * zoom), Image.Resampling.NEAREST)
    size = max(image.size) // 22
    draw, font = ImageDraw.Draw(image), _font(size)

    def write(x: int, y: int, text: str, colour: str) -> None:
        draw.rectangle(draw.textbbox((x, y), text, font, stroke_width=2), "black")
        draw.text((x, y), text, colour, font)

    def outline(box: Box, colour: str) -> None:
        x, y, width, height = (zoom * number for number in box)
        corners = (x, y, x + max(width - 1, 0), y + max(height - 1, 0))
        draw.rectangle(corners, outline=colour, width=max(size // 8, 2))

    if prediction.track:
        outline(prediction.track, _TRACK)
    for point in prediction.points or ():
        outline(point.box, _POINT)
        above = max(zoom * point.box.y - size - 4, 0)
        write(zoom * point.box.x, above, f"{point.label} {point.confidence:.0%}", _POINT)
    if prediction.labels is not None:
        smoothed = prediction.smoothed_labels
        write(4, 2, ", ".join(prediction.labels if smoothed is None else smoothed), _TEXT)
    if prediction.label is not None:
        answer = prediction.smoothed or (prediction.label if prediction.trusted else UNKNOWN)
        write(4, 2, answer, _DOUBT if answer == UNKNOWN else _TEXT)
        raw = f"this frame: {prediction.label} {prediction.confidence:.0%}"
        write(4, image.height - size - 6, raw, _TEXT if prediction.trusted else _DOUBT)
    return np.asarray(image)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
