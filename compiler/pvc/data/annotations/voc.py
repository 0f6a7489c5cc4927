"""Pascal VOC: an XML file for each image."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from pvc.common.files import read_text
from pvc.data.annotations.faults import Faults
from pvc.data.annotations.folder import DataFolder, spelling
from pvc.data.annotations.shapes import Annotation, Reading, Shape, no_image, numbers
from pvc.errors import Refusal
from pvc.tomlfile import nearest

_SIDES = ("xmin", "ymin", "xmax", "ymax")


def read_voc(folder: DataFolder, faults: Faults) -> Reading:
    labels, annotations = tuple(label_map(folder)), []
    for path in folder.with_suffix(".xml"):
        with faults.caught():
            if annotation := _annotation(path, folder):
                annotations.append(annotation)
    known = set(map(spelling, labels))
    for shape in (shape for one in annotations for shape in one.shapes if labels):
        if spelling(shape.label) not in known:
            advice = nearest(shape.label, labels)
            faults.append(f"{shape.place}: labelmap.txt has no class {shape.label!r}; {advice}")
    return Reading(annotations, labels)


def label_map(folder: DataFolder) -> dict[str, str]:
    """CVAT's `labelmap.txt`, whose lines are `label:r,g,b:parts:actions`: each label's colour."""
    paths = [path for path in folder.files if path.name.lower() == "labelmap.txt"]
    lines = [line for path in paths for line in read_text(path).splitlines()]
    rows = (f"{line}:".split(":") for line in lines if line.strip() and line[0] != "#")
    return {label.strip(): colour for label, colour, *_ in rows}


def _annotation(path: Path, folder: DataFolder) -> Annotation | None:
    """None for XML of another kind."""
    try:
        root = ElementTree.fromstring(read_text(path).lstrip())
    except ElementTree.ParseError as error:
        raise Refusal(f"{path}: this is not valid XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()  # without a namespace
    if root.tag != "annotation":
        return None
    # Files get renamed together, and the name that is written inside then goes stale.
    stated = root.findtext("filename", "").strip()
    own = stated if Path(stated).stem == path.stem else path.stem
    if not (image := folder.image(own, path) or folder.image(stated, path)):
        raise no_image(path, stated or path.stem)
    sides = (root.findtext(f"size/{side}", "").strip() or 0 for side in ("width", "height"))
    width, height = numbers(sides, f"{path}: size")
    objects = enumerate(root.findall("object"), 1)
    shapes = [_shape(element, f"{path}: object {number}") for number, element in objects]
    return Annotation(path, image, shapes, (width, height) if width > 0 < height else None)


def _shape(element: ElementTree.Element, place: str) -> Shape:
    texts = {key: element.findtext(f"bndbox/{key}", "").strip() for key in _SIDES}
    label = element.findtext("name", "").strip()
    if missing := [key for key, text in {"name": label, **texts}.items() if not text]:
        raise Refusal(f"{place} has no {' or '.join(missing)}")
    return Shape(place, label, np.reshape(numbers(texts.values(), place), (2, 2)))
