"""A class for each pixel. One channel tells how likely the second of two classes is."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from pvc.tasks import scores
from pvc.tasks.prediction import Prediction
from pvc.tasks.scores import Scores
from pvc.tasks.task import Evidence, Output, Shape, Task
from pvc.vision import native
from pvc.vision.encoding import Array, Encoding

_MOST_CLASSES = 256
_LONGEST_SIDE = 1600  # so that the C's sums of rows and columns fit 32 bits
_ANSWER_WORDS = 5 + 24 * 24 // 4
_MOST_LISTED = 6


class _Mask(ctypes.Structure):
    _fields_ = native.words("rows columns channels sign least has_classes input_width input_height")


class Area(NamedTuple):
    label: str
    share: float  # of what the model sees of the frame
    x: int  # its centre, in the frame's pixels
    y: int


@dataclass(frozen=True, eq=False)
class Segments(Prediction):
    areas: tuple[Area, ...] = ()  # largest first
    classes_of: Callable[[], Array] = field(default=lambda: np.zeros((0, 0), np.uint8), repr=False)

    @cached_property
    def mask(self) -> Array:
        """The index of each pixel's label, at the output's size. It covers the model's input."""
        return self.classes_of()


def _mask_shape(evidence: Evidence) -> Shape | None:
    """Rows, columns and channels."""
    shape = evidence.shapes[0]
    if not evidence.image or len(shape) not in (3, 4) or shape[0] != 1 or min(shape[1:3]) < 2:
        return None
    return (*shape[1:], 1)[:3]


def _is_within_limits(shape: Shape) -> bool:
    return max(shape[:2]) <= _LONGEST_SIDE and 0 < shape[2] <= _MOST_CLASSES


@dataclass(frozen=True)
class Segment(Task):
    kind: str = "segment"
    scores: Scores = "probabilities"
    shape: tuple[int, ...] = (1, 1, 1)  # rows, columns and channels
    input_size: tuple[int, int] = (1, 1)  # the height and width that the mask covers

    meaning = "it has each pixel's scores for the classes"
    acts_on = "areas"
    acts_how = "Each has a label, its share of the frame, and the x and y of its centre."
    decoding_type = "pvc_mask"
    ranks_channels = True
    prediction_type = Segments

    @property
    def classes(self) -> int:
        return max(self.shape[2], 2)

    @classmethod
    def could_be(cls, evidence: Evidence) -> bool:
        shape = _mask_shape(evidence)
        if not shape or len(evidence.shapes) > 1:
            return False
        is_fine = len(evidence.shapes[0]) == 4 and not scores.has_coarse_cells(evidence)
        return evidence.picks_class or (is_fine and _is_within_limits(shape))

    @classmethod
    def must_be(cls, evidence: Evidence) -> bool:
        """A picture or a depth map has the same shape, but no labels and no softmax."""
        return evidence.picks_class or scores.has_softmax(evidence) or bool(evidence.labels)

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        shape = _mask_shape(evidence)
        if not (shape and evidence.image):
            raise scores.refusal(cls.kind, "an image in, and 1xHxWxCLASSES out", evidence)
        if not _is_within_limits(shape):
            limits = f"at most {_LONGEST_SIDE:,} pixels a side and {_MOST_CLASSES} classes"
            raise scores.refusal(cls.kind, limits, evidence)
        return cls(
            threshold=evidence.threshold,
            scores=scores.scores_of(evidence),
            shape=shape,
            input_size=(evidence.image[0], evidence.image[1]),
        )

    @property
    def usual_pixels(self) -> Mapping[str, Any]:
        return {"resize": "stretch"}  # a crop would leave pixels with no class

    def labels(self, given: tuple[str, ...]) -> tuple[str, ...]:
        if len(given) + 1 == self.classes and given and given[0].lower() != "background":
            return ("background", *given)
        return scores.labels_for(given, self.classes, self.shape[2])

    def summary(
        self, labels: Sequence[str], window: int, listed: Callable[[Sequence[str]], str]
    ) -> str:
        return f"a class for each of {self.shape[0]}x{self.shape[1]} pixels: {listed(labels)}"

    @property
    def _least(self) -> float:
        """The real value from which one channel means the second class."""
        return scores.logit(self.threshold) if self.scores == "logits" else self.threshold

    def mask(self, stored: Array, encoding: Encoding) -> Array:
        """(rows, columns): the index of each pixel's label."""
        stored = stored.reshape(self.shape)
        if self.shape[2] == 1:
            return np.asarray(encoding.decode(stored[..., 0]) >= self._least, np.uint8)
        return np.asarray(stored.argmax(axis=-1), np.uint8)

    def decoding(self, outputs: Sequence[Output]) -> _Mask:
        encoding, sides = outputs[0].encoding, self.input_size[::-1]
        if (sign := scores.sign_of(encoding)) < 0:
            return _Mask(*self.shape[:2], 1, 0, 0, True, *sides)
        least = int(np.sum(encoding.decode(np.arange(256) - sign) < self._least))
        return _Mask(*self.shape, sign, least, False, *sides)

    @property
    def answer_words(self) -> int:
        return _ANSWER_WORDS + 4 * self.classes

    def for_decoder(self, values: Sequence[Array], outputs: Sequence[Output]) -> Sequence[Array]:
        if values[0].dtype in (np.int8, np.uint8):
            return values
        return [self.mask(scores.require_numbers(values[0]), outputs[0].encoding)]

    def members(
        self, answer: dict[str, Any], values: Sequence[Array], outputs: Sequence[Output]
    ) -> dict[str, Any]:
        areas = tuple(Area(**area) for area in answer["areas"])
        return {"areas": areas, "classes_of": lambda: self.mask(values[0], outputs[0].encoding)}

    def describe(self, prediction: Segments, outputs: Sequence[Output]) -> Sequence[str]:
        areas = prediction.areas[:_MOST_LISTED]
        return [f"{label} {share:.1%} at {x},{y}" for label, share, x, y in areas]


TASK = Segment
