"""Labelled boxes. `recognise.py` finds a head in a graph, and this holds what the C must know."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from pvc.errors import Refusal
from pvc.tasks.class_names import class_key
from pvc.tasks.prediction import Prediction
from pvc.tasks.scores import is_title, logit, require_numbers, sign_of
from pvc.tasks.task import Evidence, Output, Task, Words, words
from pvc.vision import Box, native
from pvc.vision.encoding import Array, Encoding

MOST_BOXES = 300
CURVES = ("linear", "sigmoid", "sigmoid_squared", "exp", "softmax", "expectation")  # as in the C
Head = Literal[
    "distances",
    "centres",
    "corners",
    "yolov2",
    "yolov3",
    "yolov5",
    "yolox",
    "ssd",
    "blazeface",
    "fastestdet",
]

_ONE, _PIXEL, _UNIT_SLOPE = 1 << 16, 1 << 12, 1 << 20  # the C's fixed points
_LARGEST_REAL = 16_000
_OBJECT_WORDS, _CANDIDATE_WORDS, _TRACK_WORDS, _FIELD_WORDS = 7, 16, 11, 12
_BACKGROUNDS = ("background", "???", "unlabeled", "")
_MOST_LISTED = 8


class Field(NamedTuple):
    """Where one number of every candidate lies. It is `curve(real * slope + shift)`."""

    output: int
    first: int
    cell_step: int
    anchor_step: int
    length: int  # of the scores, or of an expectation's bins
    step: int
    curve: str
    slope: float
    shift: float


class Level(NamedTuple):
    """One grid of candidates, in the input's pixels."""

    rows: int
    columns: int
    anchors: int
    stride: tuple[float, float]  # across and down
    priors: tuple[float, ...]  # four bases and four gains each; the candidates take them in turn
    box: tuple[Field, ...]
    objectness: Field | None
    scores: Field

    @classmethod
    def of(cls, members: Sequence[Any]) -> "Level":
        """From JSON, which keeps no names."""
        level = cls(*members)
        return level._replace(
            box=tuple(Field(*field) for field in level.box),
            objectness=level.objectness and Field(*level.objectness),
            scores=Field(*level.scores),
        )


class Detection(NamedTuple):
    label: str
    confidence: float
    box: Box  # in the frame's pixels


class Tracked(NamedTuple):
    id: int  # from 1; an object keeps it while it is seen
    label: str
    confidence: float
    box: Box  # where it was last seen


@dataclass(frozen=True, eq=False)
class Detections(Prediction):
    boxes: tuple[Detection, ...] = ()  # this frame's own, best first
    tracked: tuple[Tracked, ...] | None = None  # from `step` and `watch`
    crowded: bool = False  # the search stopped at a limit, so weaker objects may be missing


def _field_words(field: Field, encoding: Encoding, least_share: float) -> list[float]:
    """`pvc_field`. A value that gives less than `least_share` is passed over as it is stored."""
    sign = sign_of(encoding)
    zero, slope = (encoding.zero_point + sign, field.slope * encoding.scale)
    step = slope
    if sign < 0:
        zero, slope, step = 0, field.slope, field.slope / _ONE
    least = -math.inf
    if least_share > 0 and field.curve == "softmax":  # above the background's
        least = logit(least_share) / step - 1
    elif least_share > 0:
        real = logit(least_share) if field.curve == "sigmoid" else least_share
        least = zero + (real - field.shift) / step - 1
    scaling = [sign, zero, slope * _UNIT_SLOPE, field.shift * _ONE]
    return [*field[:6], *scaling, CURVES.index(field.curve), least]


@dataclass(frozen=True)
class Detect(Task):
    kind: str = "detect"
    threshold: float = 0.25
    family: str = ""  # for people to read
    levels: tuple[Level, ...] = ()
    corners: bool = False  # a box is its left, top, right and bottom; or else its centre and size
    background: bool = False  # the first score is that of no object
    geometric: bool = False  # the confidence is objectness^0.6 * score^0.4
    overlap: float = 0.5  # of the union; a weaker box that overlaps by more is suppressed
    any_label: bool = False  # boxes suppress those of other labels too
    blends: bool = False  # a box is the weighted mean of those that it suppresses
    most_boxes: int = 32
    resize: str = "letterbox"  # these two are as its family is usually trained
    padding: int = 114

    meaning = "they are a detector's boxes and scores"
    acts_on = "tracked"
    acts_how = "Each has an id, a label, a confidence and a box, in the frame's pixels."
    decoding_type = "int32_t"
    ranks_channels = True  # a class that calibration never shows is no collapse
    prediction_type = Detections

    def __post_init__(self) -> None:
        object.__setattr__(self, "levels", tuple(map(Level.of, self.levels)))

    @property
    def classes(self) -> int:
        return self.levels[0].scores.length - self.background

    @classmethod
    def could_be(cls, evidence: Evidence) -> bool:
        return False  # shapes do not tell a head: `recognise` reads the graph itself

    @classmethod
    def must_be(cls, evidence: Evidence) -> bool:
        return False

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        raise Refusal("--task detect needs an image in, and a detector's boxes and scores out")

    @property
    def usual_pixels(self) -> Mapping[str, Any]:
        return {"resize": self.resize, "padding": self.padding}

    def labels(self, given: tuple[str, ...]) -> tuple[str, ...]:
        if not given:
            return tuple(map(str, range(self.classes)))
        is_no_class = self.background or is_title(given[0]) or class_key(given[0]) in _BACKGROUNDS
        if len(given) == self.classes + 1 and is_no_class:
            return given[1:]
        if len(given) != self.classes:
            raise ValueError(
                f"{len(given):,} label(s), but the detector has {self.classes} class(es); give "
                "one label a line, in the order of its scores"
            )
        return given

    def summary(
        self, labels: Sequence[str], window: int, listed: Callable[[Sequence[str]], str]
    ) -> str:
        return (
            f"up to {self.most_boxes} boxes ({self.family}), from {self.threshold * 100:g}%: "
            f"{listed(labels)}; tracked over {window} frame{'s' if window > 1 else ''}"
        )

    def decoding(self, outputs: Sequence[Output]) -> Words:
        shares = (share * native.CERTAIN for share in (self.threshold, self.overlap))
        head = [len(self.levels), self.background, self.corners, self.geometric, *shares]
        head += [self.any_label, self.blends, self.most_boxes]
        priors = (number * _PIXEL for level in self.levels for number in level.priors)
        return words([*head, *self._level_words(outputs), *priors])

    def _level_words(self, outputs: Sequence[Output]) -> Iterator[float]:
        first_prior, least = 0, self.threshold - 1 / native.CERTAIN
        powers = (0.6, 0.4) if self.geometric else (1, 1)
        for level in self.levels:
            count = len(level.priors) // 8
            yield from (*level[:3], *(_PIXEL * side for side in level.stride), first_prior, count)
            first_prior += count
            shares = [0, 0, 0, 0, *(max(least, 0) ** (1 / power) for power in powers)]
            if level.scores.curve == "softmax" and not self.background:
                shares[-1] = 0
            fields = (*level.box, level.objectness, level.scores)
            for field, share in zip(fields, shares, strict=True):
                if field:
                    yield from _field_words(field, outputs[field.output].encoding, share)
                else:
                    yield from [-1] * _FIELD_WORDS

    @property
    def answer_words(self) -> int:
        return 4 + self.most_boxes * (_OBJECT_WORDS + _CANDIDATE_WORDS)

    def history_words(self, window: int) -> int:
        return 2 + 2 * self.most_boxes * (_TRACK_WORDS + math.ceil(window / 16))

    def for_decoder(self, values: Sequence[Array], outputs: Sequence[Output]) -> Sequence[Array]:
        def stored(array: Array) -> Array:
            if array.dtype.kind != "f":
                return array
            real = np.clip(require_numbers(array), -_LARGEST_REAL, _LARGEST_REAL, dtype=np.float32)
            real *= _ONE
            return np.asarray(real, np.int32)

        return list(map(stored, values))

    def members(
        self, answer: dict[str, Any], values: Sequence[Array], outputs: Sequence[Output]
    ) -> dict[str, Any]:
        lists = {
            key: tuple(kind(**each | {"box": Box(*each["box"])}) for each in answer[key])
            for key, kind in (("boxes", Detection), ("tracked", Tracked))
            if key in answer
        }
        return answer | lists

    def describe(self, prediction: Detections, outputs: Sequence[Output]) -> Sequence[str]:
        said = [
            f"{label} {confidence:.0%} at {x},{y} {width}x{height}"
            for label, confidence, (x, y, width, height) in prediction.boxes[:_MOST_LISTED]
        ]
        if len(prediction.boxes) > _MOST_LISTED:
            said.append(f"and {len(prediction.boxes) - _MOST_LISTED} more")
        said = said or ["nothing found"]
        if tracked := [f"{each.label} {each.id}" for each in prediction.tracked or ()]:
            said.append(f"tracked: {', '.join(tracked)}")
        return said


TASK = Detect
