"""The class of each pixel, from PNG masks or from the polygons of COCO and YOLO."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from pvc.data.annotations.boxes import BoxedImage, read_boxes
from pvc.data.annotations.faults import Faults, Unlabelled, tally
from pvc.data.annotations.folder import DataFolder
from pvc.data.annotations.parts import Part, part_finder
from pvc.data.annotations.shapes import no_image
from pvc.data.annotations.voc import label_map
from pvc.data.images import read_header
from pvc.data.tables import read_table
from pvc.errors import Refusal

Mask: TypeAlias = NDArray[np.int32]
Match: TypeAlias = Callable[[list[str]], Mapping[str, int]]
"""Gives the model's index for each of some class names."""
UNSCORED = -1
_VOID, _VOID_COLOUR = 255, 0xE0E0C0  # Pascal VOC's, along the edges of objects
_SUFFIX = re.compile(r"[-_.](mask|map|seg)$", re.IGNORECASE)


@dataclass(frozen=True)
class MaskedImage:
    path: Path
    mask: Callable[[], Mask]  # reads it, at the upright image's size
    part: Part | None = None


def read_masks(data: Path, classes: int, match: Match) -> tuple[list[MaskedImage], list[str]]:
    """The images with their masks, and notes. Class 0 is the background."""
    folder = DataFolder(data) if data.is_dir() else None
    if folder is None or not folder.masks:
        return _from_polygons(data, match)
    faults, part_of, images = Faults(), part_finder(folder), []
    legend = _Legend(folder, classes, match)
    for path in folder.masks:
        if "segmentationobject" in folder.parts(path):  # these number objects, and not classes
            continue
        with faults.caught():
            name = _SUFFIX.sub("", path.stem)
            if not (image := folder.image(path.stem, path) or folder.image(name, path)):
                raise no_image(path, name)
            images.append(
                MaskedImage(image, partial(legend.read, path, image), part_of(image, path))
            )
    faults.refuse()
    masked = {image.path for image in images}
    unmasked = [path for path in folder.images if path not in masked]
    return images, tally("Images with no mask, which are left out", unmasked)


class _Legend:
    """What a mask's colours and levels mean, by CVAT's `labelmap.txt` or Roboflow's table."""

    def __init__(self, folder: DataFolder, classes: int, match: Match) -> None:
        self._classes, self._match = classes, match
        self._colours = {
            int.from_bytes(bytes(min(int(level), 255) for level in levels)): name
            for name, colour in label_map(folder).items()
            if len(levels := re.findall("[0-9]{1,3}", colour)) == 3
        }
        self._levels = {
            int(level): name
            for path in folder.files
            if path.name.lower() == "_classes.csv"
            for level, name, *_ in read_table(
                path, lambda keys: keys[:2] == ["pixel value", "class"], "`Pixel Value, Class`"
            ).rows.values()
            if level.isdecimal()
        }

    def read(self, path: Path, image: Path) -> Mask:
        header = read_header(image)
        read_header(path)
        try:
            with Image.open(path) as file:
                picture = file.convert("RGB") if self._colours or file.mode == "RGBA" else file
                values = np.asarray(picture).astype(np.int32)
        except (OSError, ValueError, SyntaxError) as error:
            raise Refusal(f"{path}: the mask is broken ({error}): replace it") from None
        if self._colours:
            values = values @ np.array([1 << 16, 1 << 8, 1], np.int32)
        elif values.ndim == 3:
            if np.ptp(values[..., :3], axis=2).any() and self._classes > 2:
                raise Refusal(f"{path}: a mask in colours needs a labelmap.txt that names them")
            values = values[..., :3].max(axis=2) if values.shape[2] > 2 else values[..., 0]
        if values.shape[::-1] == header.stored_size != header.size:
            values = header.upright_pixels(values)
        if values.shape[::-1] != header.size:
            raise Refusal(f"{path}: this mask does not have the size of {image}")
        present, places = np.unique(values, return_inverse=True)
        indices = [self._index(int(value), int(present[-1]), path) for value in present]
        return np.array(indices, np.int32)[places].reshape(values.shape)

    def _index(self, value: int, highest: int, path: Path) -> int:
        if name := (self._colours or self._levels).get(value):
            return 0 if name.lower() == "background" else self._match([name])[name]
        if self._classes == 2 and not (self._colours or self._levels):
            return int(value > highest / 2)  # 0 and 1, or black and white with soft edges
        if value == (_VOID_COLOUR if self._colours else _VOID):
            return UNSCORED
        if self._colours or self._levels or value >= self._classes:
            shown = f"colour #{value:06x}" if self._colours else f"level {value}"
            raise Refusal(f"{path}: the {shown} stands for none of the {self._classes} classes")
        return value


def _from_polygons(data: Path, match: Match) -> tuple[list[MaskedImage], list[str]]:
    try:
        boxes = read_boxes(data)
    except Unlabelled:
        raise Unlabelled(
            f"{data} holds no masks: give PNG files in a folder `masks`, or polygons in the "
            "formats of COCO or YOLO"
        ) from None
    Faults(
        f"{shape.place} has no polygon: export the masks as PNG files"
        for image in boxes.images
        for shape in image.shapes
        if not (shape.outlines or shape.crowd)
    ).refuse()
    indices = match(list(boxes.labels))
    images = [MaskedImage(i.path, partial(_filled, i, indices), i.part) for i in boxes.images]
    return images, boxes.notes


def _filled(image: BoxedImage, indices: Mapping[str, int]) -> Mask:
    mask = Image.new("I", image.size)
    draw = ImageDraw.Draw(mask)
    for shape in sorted(image.shapes, key=lambda shape: bool(shape.outlines)):
        if not shape.outlines:
            draw.rectangle(shape.corners.ravel().tolist(), UNSCORED)
        for outline in (outline for outline in shape.outlines if len(outline) > 2):
            draw.polygon(outline.ravel().tolist(), indices[shape.label])
    return np.asarray(mask, np.int32)
