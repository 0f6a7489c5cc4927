"""One picture of the images that a model got most wrong."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from pvc.common.files import replacing
from pvc.data.images import read_image
from pvc.evaluate.figures import Case

FILE_NAME = "worst-cases.png"
_COLUMNS, _SIZE, _LINE, _GAP = 4, (400, 300), 17, 6
_TRUE, _FOUND = "#00e000", "#ff40ff"


def draw_worst_cases(cases: Sequence[Case], path: Path) -> None:
    """True boxes are green. The model's boxes, and its wrong pixels, are magenta."""
    width, height = _SIZE[0] + _GAP, _SIZE[1] + 2 * _LINE + _GAP
    sheet = Image.new(
        "RGB", (width * min(len(cases), _COLUMNS), height * -(-len(cases) // _COLUMNS))
    )
    for index, case in enumerate(cases):
        row, column = divmod(index, _COLUMNS)
        sheet.paste(_tile(case), (column * width, row * height))
    with replacing(path) as file:
        sheet.save(file, "PNG", compress_level=1)


def _tile(case: Case) -> Image.Image:
    whole, sketch = Image.fromarray(read_image(Path(case.source))), case.sketch
    image = ImageOps.contain(whole, _SIZE)
    if sketch.wrong is not None:
        cover = Image.fromarray(sketch.wrong * np.uint8(150)).resize(image.size)
        image.paste(_FOUND, mask=cover)
    tile = Image.new("RGB", (_SIZE[0], _SIZE[1] + 2 * _LINE))
    tile.paste(image)
    draw, font = ImageDraw.Draw(tile), ImageFont.load_default(_LINE - 4)
    for boxes, colour, anchor in ((sketch.true, _TRUE, "ld"), (sketch.found, _FOUND, "la")):
        for label, corners in boxes:
            left, top, right, bottom = np.multiply(corners, image.width / whole.width).tolist()
            draw.rectangle((left, top, right, bottom), outline=colour, width=2)
            place = left + 3, top if anchor == "la" else bottom
            draw.text(place, label, colour, font, anchor, stroke_width=1, stroke_fill="black")
    draw.text((2, image.height + 1), Path(case.source).name, "silver", font)
    draw.text((2, image.height + _LINE), sketch.caption, "white", font)
    return tile
