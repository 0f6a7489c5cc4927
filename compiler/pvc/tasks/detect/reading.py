"""What a head's recogniser is given, and what it finds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pvc.ir import Array
from pvc.ir.tail import TOP_K, Step
from pvc.tasks.detect.levels import Candidates
from pvc.tasks.detect.terms import Curve, Ending, Terms


@dataclass(frozen=True)
class Subject:
    ending: Ending
    size: Array  # the input's width and height
    tail: tuple[Step, ...] = ()
    labels: tuple[str, ...] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)
    anchors: tuple[float, ...] = ()  # the user's widths and heights
    is_asked: bool = False  # the user says that it is a detector

    @property
    def may_drop(self) -> bool:
        """Whether outputs beside the boxes, such as keypoints, may be left out."""
        return self.is_asked or bool(self.tail)

    @property
    def is_end_to_end(self) -> bool:
        """Trained to give one box for each object, so that none need be suppressed."""
        is_told = str(self.metadata.get("end2end")) == "True"
        return is_told or any(step.kind == TOP_K for step in self.tail)


@dataclass(frozen=True)
class Reading:
    family: str
    candidates: Candidates
    keys: Mapping[str, Any] = field(default_factory=dict)  # of `Detect`
    least: float = 0.0  # the file's own threshold
    notes: tuple[str, ...] = ()


def tables_of(terms: Terms) -> Iterator[Terms]:
    """An output as (terms, candidates, values), in each way that it could be, likeliest first."""
    sides = [side for side in terms.shape[1:] if side > 1]
    if len(sides) != 2:
        yield terms.reshape(len(terms), -1, sides[-1] if len(sides) > 2 else 1)
        return
    table = terms.reshape(len(terms), *sides)
    yield from sorted((table, table.swapaxes(1, 2)), key=lambda each: each.shape[2])


def are_scores(table: Terms) -> Array:
    """For each column of single terms, whether it holds probabilities."""
    is_share = (table["curve"] == Curve.SIGMOID) | (table["curve"] == Curve.SOFTMAX)
    is_plain = (np.abs(table["gain"] - 1) < 0.02) & (np.abs(table["offset"]) < 0.01)
    return np.asarray((is_share & is_plain).all(axis=(0, 1)))
