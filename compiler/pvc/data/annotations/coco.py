"""COCO: one JSON file for many images."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from pvc.common.files import read_text
from pvc.data.annotations.faults import Faults
from pvc.data.annotations.folder import DataFolder
from pvc.data.annotations.shapes import Annotation, Reading, Shape, bounds, no_image
from pvc.errors import Refusal

_LIMIT = 512 << 20
_OTHER_TASKS = ("captions_", "person_keypoints_", "stuff_", "panoptic_", "image_info_", "labels_")


class _Record(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


class _Image(_Record):
    id: str
    file_name: str
    width: float | None = None
    height: float | None = None


class _Category(_Record):
    id: str
    name: str


class _Object(_Record):
    image_id: str
    category_id: str
    bbox: tuple[float, float, float, float] | tuple[()] | None = None
    segmentation: list[list[float]] | dict[str, Any] | None = None
    iscrowd: bool | None = False


class _Document(_Record):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Object]


def read_coco(folder: DataFolder, faults: Faults, only: Path | None = None) -> Reading:
    labels: list[str] = []
    annotations: list[Annotation] = []
    paths = [path for path in folder.with_suffix(".json") if not path.name.startswith(_OTHER_TASKS)]
    for path in [only] if only else paths:
        with faults.caught():
            if document := _document(path):
                labels += (category.name.strip() for category in document.categories)
                annotations += _annotations(document, path, folder, faults)
    return Reading(annotations, tuple(labels))


def _document(path: Path) -> _Document | None:
    """None for JSON of another kind."""
    text = read_text(path, _LIMIT)
    if '"images"' not in text:
        return None
    try:
        content = json.loads(text)
        is_coco = isinstance(content, dict) and {"images", "annotations"} <= content.keys()
        return _Document.model_validate(content) if is_coco else None
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][:3]))
        raise Refusal(f"{path}: {place}: {first['msg'].lower()}") from None
    except (ValueError, RecursionError) as error:
        raise Refusal(f"{path}: this is not valid JSON: {error}") from None


def _annotations(
    document: _Document, path: Path, folder: DataFolder, faults: Faults
) -> list[Annotation]:
    names = {category.id: category.name.strip() for category in document.categories}
    shapes: dict[str, list[Shape]] = {image.id: [] for image in document.images}
    if len(shapes) < len(document.images):
        raise Refusal(f"{path}: two images have the same id, so their boxes cannot be told apart")
    for index, one in enumerate(document.annotations):
        place = f"{path}: annotations.{index}"
        with faults.caught():
            if one.image_id not in shapes:
                raise Refusal(f"{place}: no image has the id {one.image_id}")
            if one.category_id not in names:
                raise Refusal(f"{place}: no category has the id {one.category_id}")
            shapes[one.image_id].append(_shape(one, names[one.category_id], place))
    annotations = []
    for image in document.images:
        with faults.caught():
            if not (found := folder.image(image.file_name, path)):
                raise no_image(path, image.file_name)
            size = (image.width, image.height) if image.width and image.height else None
            annotations.append(Annotation(path, found, shapes[image.id], size))
    return annotations


def _shape(one: _Object, label: str, place: str) -> Shape:
    polygons = one.segmentation if isinstance(one.segmentation, list) else []
    outlines = tuple(np.reshape(p, (-1, 2)) for p in polygons if p and len(p) % 2 == 0)
    if one.bbox:
        corners = np.reshape(one.bbox, (2, 2)).cumsum(axis=0)
    elif outlines:
        corners = bounds(np.concatenate(outlines))
    else:
        raise Refusal(f"{place} has no bbox")
    return Shape(place, label, corners, outlines, bool(one.iscrowd))
