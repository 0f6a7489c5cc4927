"""Reads a set of boxes in any format, and checks them against their images."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pvc.data.annotations.coco import read_coco
from pvc.data.annotations.faults import Faults, Unlabelled, tally
from pvc.data.annotations.folder import DataFolder, spelling
from pvc.data.annotations.parts import Part, part_finder
from pvc.data.annotations.shapes import Annotation, Points, Reading, Shape, bounds
from pvc.data.annotations.voc import read_voc
from pvc.data.annotations.yolo import read_yolo
from pvc.data.images import read_header
from pvc.errors import Refusal

_IMAGE_FOLDERS = ("images", "jpegimages")
_SLACK = 0.01  # of a side: tools round, and count pixels from 0 or from 1
_LEAST_INSIDE = 0.5  # of a box's area


@dataclass(frozen=True)
class BoxedImage:
    """Its shapes are in the pixels of the upright image, which is what `read_image` gives."""

    path: Path
    size: tuple[int, int]  # width and height
    shapes: tuple[Shape, ...]
    part: Part | None = None

    @property
    def corners(self) -> NDArray[np.float64]:
        """A row of left, top, right and bottom for each shape."""
        return np.reshape([shape.corners for shape in self.shapes], (-1, 4))


@dataclass(frozen=True)
class BoxSet:
    labels: tuple[str, ...]  # those that have a box
    images: list[BoxedImage]
    notes: list[str]


def read_boxes(data: Path) -> BoxSet:
    """`data` is a folder, a `data.yaml` or a COCO file. A refusal names all faults together."""
    folder, faults = DataFolder(_root(data)), Faults()
    reading = _read(folder, data, faults)
    annotations = reading.annotations
    if data.is_dir() and data != folder.root:
        annotations = [one for one in annotations if one.image.is_relative_to(data.absolute())]
    sources: dict[Path, Annotation] = {}
    for one in annotations:
        if (first := sources.setdefault(one.image, one)) is not one:
            faults.append(f"{one.image} is annotated twice, in {first.source} and {one.source}")
    placing, part_of = _Placing(annotations, faults), part_finder(folder)
    spellings = _spellings(reading)
    images = []
    for one in annotations:
        with faults.caught():
            size, shapes = placing.place(one)
            shapes = [replace(shape, label=spellings[spelling(shape.label)]) for shape in shapes]
            part = one.part or part_of(one.image, one.source)
            images.append(BoxedImage(one.image, size, tuple(shapes), part))
    faults.refuse()
    used = {shape.label for image in images for shape in image.shapes}
    if not used:
        raise Unlabelled(
            f"{data} holds no boxes: give images with their Pascal VOC, YOLO or COCO annotations"
        )
    places = {image.parent for image in sources}
    unlabelled = [path for path in folder.images if path.parent in places and path not in sources]
    notes = tally("Images with no annotation, which are left out", unlabelled)
    labels = tuple(label for label in spellings.values() if label in used)
    return BoxSet(labels, images, [*reading.notes, *notes, *placing.notes()])


def _root(data: Path) -> Path:
    """The folder that holds both the images and their annotations."""
    whole = data.absolute()
    if data.is_file():
        return whole.parents[1] if whole.parent.name.lower() == "annotations" else data.parent
    if not data.is_dir():
        raise Refusal(f"{data}: no such folder")
    for place in (whole, whole.parent):
        if place.name.lower() in _IMAGE_FOLDERS and any(
            (place.parent / name).is_dir() for name in ("labels", "Annotations", "annotations")
        ):
            return place.parent
    return data


def _read(folder: DataFolder, data: Path, faults: Faults) -> Reading:
    if data.is_file():
        readers = {".json": read_coco, ".yaml": read_yolo, ".yml": read_yolo}
        if data.suffix.lower() not in readers:
            raise Refusal(f"{data}: give the set's folder, its data.yaml or its COCO file")
        return readers[data.suffix.lower()](folder, faults, data)
    for read in (read_coco, read_voc, read_yolo):
        if (reading := read(folder, faults)).annotations or faults:
            break
    return reading


def _spellings(reading: Reading) -> dict[str, str]:
    """Each class's one name, in order. `Cat` and `cat` are one class, spelt the commoner way."""
    counts = Counter(shape.label for one in reading.annotations for shape in one.shapes)
    commonest = {spelling(label): label for label, _ in reversed(counts.most_common())}
    listed = {spelling(label): label for label in reading.labels}
    by_name = sorted(commonest, key=lambda key: key.zfill(9) if key.isdecimal() else key)
    return listed | {key: commonest[key] for key in by_name if key not in listed}


class _Placing:
    """Moves shapes into their upright image's pixels, and keeps count of what it mended."""

    def __init__(self, annotations: list[Annotation], faults: Faults) -> None:
        self._faults, self._headers = faults, {}
        for one in annotations:
            with faults.caught():
                self._headers[one.image] = read_header(one.image)
        self._empty, self._cut, self._scaled = list[str](), list[str](), list[Path]()
        self._assumed = list[Path]()
        # Where its own size cannot tell, an image was labelled as the others were.
        self._usually_stored = {self._is_stored(one) for one in annotations} - {None} == {True}

    def _is_stored(self, one: Annotation) -> bool | None:
        """Whether the tool ignored the EXIF rotation. Only a quarter turn shows in the size."""
        header = self._headers.get(one.image)
        if not (header and one.size and header.size != header.stored_size):
            return None
        return (one.size[0] > one.size[1]) == (header.stored_size[0] > header.stored_size[1])

    def place(self, one: Annotation) -> tuple[tuple[int, int], list[Shape]]:
        if not (header := self._headers.get(one.image)):
            return (0, 0), []
        if (stored := self._is_stored(one)) is None:
            stored = self._usually_stored
            if header.is_turned and one.shapes and not stored:
                self._assumed.append(one.image)
        seen = header.stored_size if stored else header.size
        stated = np.array(one.size or seen, float)
        if np.ptp(np.log(np.abs(stated) / seen)) > 2 * _SLACK:
            raise Refusal(
                f"{one.source} is for an image of {stated[0]:g}x{stated[1]:g}, and {one.image} "
                f"is {seen[0]}x{seen[1]}: label that image again, or correct the size"
            )
        if np.abs(stated - seen).max() > 1:
            self._scaled.append(one.image)

        def upright(points: Points) -> Points:
            shares = points if one.in_shares else points / stated
            return (header.upright(shares) if stored else shares) * header.size

        shapes = []
        for shape in one.shapes:
            corners, outlines = bounds(upright(shape.corners)), tuple(map(upright, shape.outlines))
            with self._faults.caught():
                if (inside := self._inside(corners, shape.place, one, header.size)) is not None:
                    shapes.append(replace(shape, corners=inside, outlines=outlines))
        return header.size, shapes

    def _inside(
        self, corners: Points, place: str, one: Annotation, size: tuple[int, int]
    ) -> Points | None:
        inside = corners.clip(0, size)
        area, area_inside = (np.ptp(box, axis=0).prod() for box in (corners, inside))
        if area and (np.abs(inside - corners) > _SLACK * np.array(size) + 1).any():
            if area_inside < _LEAST_INSIDE * area:
                (left, top), (right, bottom) = corners
                raise Refusal(
                    f"{place}: the box from ({left:.0f}, {top:.0f}) to ({right:.0f}, {bottom:.0f}) "
                    f"lies outside {one.image.name}, which is {size[0]}x{size[1]}"
                    + (": YOLO's numbers are shares, from 0 to 1" if one.in_shares else "")
                )
            self._cut.append(place)
        if not area_inside:
            self._empty.append(place)
        return inside if area_inside else None

    def notes(self) -> list[str]:
        return [
            *tally("Boxes of no area, which are skipped", self._empty),
            *tally("Boxes that reach outside their image, and are cut at its edge", self._cut),
            *tally("Images that were resized after labelling, whose boxes follow", self._scaled),
            *tally("Images with an EXIF rotation, taken as labelled upright", self._assumed),
        ]
