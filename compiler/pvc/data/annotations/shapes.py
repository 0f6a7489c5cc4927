"""One image's annotation, as the readers of each format give it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from pvc.data.annotations.parts import Part
from pvc.errors import Refusal

Points: TypeAlias = NDArray[np.float64]  # a row of x and y for each


@dataclass(frozen=True, eq=False)
class Shape:
    place: str  # in its file, for messages
    label: str
    corners: Points  # two opposite ones
    outlines: tuple[Points, ...] = ()
    crowd: bool = False  # COCO's mark for a region of many objects, which is not scored


@dataclass(frozen=True)
class Annotation:
    source: Path
    image: Path
    shapes: list[Shape] = field(default_factory=list)
    size: tuple[float, float] | None = None  # the width and height that the file states
    in_shares: bool = False  # of the image's sides, and not in pixels
    part: Part | None = None


@dataclass(frozen=True)
class Reading:
    annotations: list[Annotation]
    labels: tuple[str, ...] = ()  # in order, where the set lists them
    notes: tuple[str, ...] = ()


def numbers(values: Iterable[object], place: str) -> list[float]:
    """Tools on a computer that is set to German write a decimal comma."""
    found = []
    for value in values:
        try:
            found.append(float(str(value).replace(",", ".")))
        except ValueError:
            found.append(math.nan)
        if not math.isfinite(found[-1]):
            raise Refusal(f"{place}: {str(value)[:40]!r} stands where a number should")
    return found


def bounds(points: Points) -> Points:
    return np.array([points.min(axis=0), points.max(axis=0)])


def no_image(place: object, name: str) -> Refusal:
    return Refusal(f"{place}: there is no image {name!r}: add it, or remove its annotation")
