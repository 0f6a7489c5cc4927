"""YOLO: a text file for each image, and one that names the classes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import yaml

from pvc.common.files import read_text
from pvc.data.annotations.faults import Faults, tally
from pvc.data.annotations.folder import DataFolder
from pvc.data.annotations.parts import Part, part_named
from pvc.data.annotations.shapes import Annotation, Reading, Shape, bounds, no_image, numbers
from pvc.errors import Refusal

_NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", "labels.txt")
_ROW = re.compile(r"\s*[0-9.]+([ \t,;]+[-+0-9.,eE]+){4}")
_FOLDERS_ABOVE = 2


@dataclass(frozen=True)
class _Description:
    path: Path | None = None
    names: dict[int, str] = field(default_factory=dict)
    parts: dict[Path, Part] = field(default_factory=dict)  # by folder
    has_keypoints: bool = False

    def part(self, image: Path) -> Part | None:
        above = image.absolute().parents
        return next((self.parts[folder] for folder in above if folder in self.parts), None)


def read_yolo(folder: DataFolder, faults: Faults, only: Path | None = None) -> Reading:
    """`only` is the `data.yaml` to go by. An image with no text file shows no object."""
    description = _from_yaml(only) if only else next(_descriptions(folder), None)
    description, annotations = description or _Description(), []
    for path in folder.with_suffix(".txt"):
        with faults.caught():
            if image := folder.image(path.stem, path):
                lines = enumerate(read_text(path).splitlines(), 1)
                rows = {n: row for n, line in lines if (row := line.partition("#")[0].strip())}
                shapes = [_shape(row, f"{path}:{n}", description) for n, row in rows.items()]
                annotations.append(Annotation(path, image, shapes, in_shares=True))
            elif not part_named([path.stem]) and _ROW.match(read_text(path)):
                raise no_image(path, path.stem)
    # Only beside annotated images: elsewhere lie plots, and parts that nobody has labelled.
    annotated = {one.image for one in annotations}
    places = {image.parent for image in annotated}
    empty = [path for path in folder.images if path.parent in places and path not in annotated]
    annotations += (Annotation(path, path) for path in empty)
    return Reading(
        [replace(one, part=description.part(one.image)) for one in annotations],
        tuple(name for _, name in sorted(description.names.items())),
        (*tally("Images with no text file, which count as showing no object", empty),),
    )


def _descriptions(folder: DataFolder) -> Iterator[_Description]:
    """The nearest first. One part of a set, such as `test`, has its own in a folder above."""
    above = folder.root.absolute().parents[:_FOLDERS_ABOVE]
    outer = [place / name for place in above for name in ("data.yaml", "dataset.yaml", "obj.names")]
    own = sorted(folder.files, key=lambda path: (len(path.parts), path.suffix != ".yaml"))
    for path in (*own, *filter(Path.is_file, outer)):
        if path.suffix.lower() in (".yaml", ".yml"):
            yield from filter(None, [_from_yaml(path)])
        elif path.name.lower() in _NAME_FILES:
            names = filter(None, map(str.strip, read_text(path).splitlines()))
            yield _Description(path, dict(enumerate(names)))


def _from_yaml(path: Path) -> _Description | None:
    try:
        # This loader builds only text, so a class `no` stays a name.
        content = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise Refusal(f"{path}: this is not valid YAML: {' '.join(str(error).split())}") from None
    content = {key.lower(): v for key, v in content.items()} if isinstance(content, dict) else {}
    if not (names := content.get("names")):
        return None
    names = dict(enumerate(names)) if isinstance(names, list) else names
    if not isinstance(names, dict) or not all(
        str(key).isdecimal() and isinstance(name, str) for key, name in names.items()
    ):
        raise Refusal(f"{path}: `names` must be a list, or have lines such as `0: cat`")
    parts: dict[Path, Part] = {}
    for key in ("train", "val", "valid", "test"):
        places = content.get(key)
        for place in places if isinstance(places, list) else [places]:
            if isinstance(place, str) and place and (part := part_named([key])):
                parts.setdefault((path.parent / place).absolute(), part)
    numbered = {int(key): name.strip() for key, name in names.items()}
    return _Description(path, numbered, parts, "kpt_shape" in content)


def _shape(row: str, place: str, description: _Description) -> Shape:
    cells = re.split(r"[,;]?\s+|;", row) if re.search(r"[\s;]", row) else row.split(",")
    index, *values = numbers(cells, place)
    names = description.names
    if index not in names and (names or index < 0 or index % 1):
        known = f"{description.path} has {min(names)} to {max(names)}" if names else "use 0, 1, 2"
        raise Refusal(f"{place}: there is no class {index:g}: {known}")
    label = names.get(int(index), str(int(index)))
    if len(values) in (4, 5) or (description.has_keypoints and len(values) > 4):
        centre, size = np.reshape(values[:4], (2, 2))  # a fifth is a track's number, or a score
        return Shape(place, label, np.array([centre - size / 2, centre + size / 2]))
    if len(values) < 6 or len(values) % 2:
        raise Refusal(f"{place}: give `class x y width height`, or a class and a polygon's points")
    outline = np.reshape(values, (-1, 2))
    return Shape(place, label, bounds(outline), (outline,))
