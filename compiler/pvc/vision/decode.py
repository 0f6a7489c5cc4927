"""A model's output to an answer: a label with its probability, or labelled points."""

import ctypes
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from pvc.errors import Refusal
from pvc.vision import native
from pvc.vision.encoding import FLOAT, Array, Encoding
from pvc.vision.preprocess import Box


@dataclass(frozen=True)
class Task:
    """What a model's first output means. The outputs of a "raw" model are handed on as they are."""

    kind: Literal["classify", "multilabel", "grid", "raw"] = "raw"
    scores: Literal["probabilities", "logits"] = "probabilities"
    values: int = 0  # for each answer; a single one tells how likely the second of two classes is
    grid: tuple[int, int] = (1, 1)  # rows and columns; class 0 is then the background
    input_size: tuple[int, int] = (0, 0)  # the height and width that the grid covers
    threshold: float = 0.5

    @property
    def classes(self) -> int:
        return 2 if self.values == 1 and self.kind != "multilabel" else self.values

    def probabilities(self, real: Array) -> Array:
        """From the model's real values, (..., values), to (..., classes)."""
        if self.kind == "multilabel":
            return self._each_alone(real)
        if self.values == 1:
            second = self._each_alone(real)
            return np.concatenate([1 - second, second], axis=-1)
        if self.scores == "probabilities":
            return np.asarray(np.clip(real, 0, 1))
        powers = np.exp(real - real.max(axis=-1, keepdims=True))
        return np.asarray(powers / powers.sum(axis=-1, keepdims=True))

    def _each_alone(self, real: Array) -> Array:
        sigmoid = np.exp(-np.logaddexp(0, -real)) if self.scores == "logits" else real
        return np.asarray(np.clip(sigmoid, 0, 1))

    def as_struct(self, encoding: Encoding) -> native.Decoding:
        """The C value. It holds no pointers, so its bytes suit every target."""
        sign = 128 if encoding.dtype == "int8" else 0
        kind: str = "binary" if self.values == 1 else self.scores
        kind = "independent" if self.kind == "multilabel" else kind
        real = encoding.decode(np.arange(256) - sign)
        if kind == "logits":
            table = 0xFFFF * np.exp(real[0] - real)
        else:
            table = native.CERTAIN * self._each_alone(real)
        return native.Decoding(
            native.SCORE_KINDS.index(kind),
            self.classes,
            sign,
            round(self.threshold * native.CERTAIN),
            *self.grid,
            *reversed(self.input_size),
            (ctypes.c_uint16 * 256).from_buffer_copy(np.rint(table).astype(np.uint16)),
        )


class Classification(NamedTuple):
    label: int  # the likeliest
    confidence: float
    vote: int | None  # the label, or None below the threshold

    @classmethod
    def of(cls, found: native.Class) -> "Classification":
        vote = None if found.vote == native.UNKNOWN else found.vote
        return cls(found.label, found.confidence / native.CERTAIN, vote)


class Point(NamedTuple):
    label: int
    confidence: float
    x: int  # in the input's pixels, as is the box
    y: int
    box: Box


class Decoder:
    """Decodes the first output of one inference, as the firmware does."""

    def __init__(
        self, task: Task, encoding: Encoding = FLOAT, library: ctypes.CDLL | None = None
    ) -> None:
        self.task = task
        self.encoding = encoding
        self._library = library or native.runtime_library()
        if encoding.is_float:  # a float grid reaches the C code as bytes of probability
            task = replace(task, scores="probabilities", values=task.classes)
        self._bytes = Encoding("uint8", 1 / 255) if encoding.is_float else encoding
        self._struct = ctypes.pointer(task.as_struct(self._bytes))

    def probabilities(self, output: Array) -> Array:
        """Those of all classes, (answers, classes): for a batch, or for the cells of a grid."""
        return self.task.probabilities(self.encoding.decode(output).reshape(-1, self.task.values))

    def classify(self, output: Array) -> Classification:
        if self.encoding.is_float:
            (probabilities,) = self.probabilities(output)
            label = int(probabilities.argmax())
            confidence = float(probabilities[label])
            return Classification(
                label, confidence, label if confidence >= self.task.threshold else None
            )
        found = native.Class()
        self._library.pvc_classify(self._struct, self._checked(output), ctypes.byref(found))
        return Classification.of(found)

    def classify_labels(self, output: Array) -> list[Classification]:
        """A multilabel model's answer for each label. Those that are present have a vote."""
        if self.encoding.is_float:
            (probabilities,) = self.probabilities(output).tolist()
            least = self.task.threshold
            return [
                Classification(i, p, i if p >= least else None) for i, p in enumerate(probabilities)
            ]
        stored, found, answers = self._checked(output), native.Class(), []
        for label in range(self.task.classes):
            self._library.pvc_classify_label(self._struct, stored, label, ctypes.byref(found))
            answers.append(Classification.of(found))
        return answers

    def points(self, output: Array) -> list[Point]:
        """The objects in a grid, best first."""
        found = (native.Point * native.MOST_POINTS)()
        count = self._library.pvc_find_points(
            self._struct, self._checked(output), found, len(found)
        )
        return [
            Point(p.label, p.confidence / native.CERTAIN, p.x, p.y, Box.of(p.box))
            for p in found[:count]
        ]

    def _checked(self, output: Array) -> bytes:
        size = self.task.values * self.task.grid[0] * self.task.grid[1]
        if output.size != size or not (self.encoding.is_float or output.dtype == self._bytes.dtype):
            raise Refusal(
                f"the output is {size} of {self.encoding.dtype}, "
                f"and this is {output.size} of {output.dtype}"
            )
        if self.encoding.is_float:
            output = self._bytes.encode(self.probabilities(output))
        return output.tobytes()
