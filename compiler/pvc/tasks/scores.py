"""What the tasks share whose first output is a score for each class."""

import ctypes
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pvc.errors import Refusal
from pvc.tasks.class_names import class_key
from pvc.tasks.task import Evidence, Output, Shape, Task
from pvc.vision import native
from pvc.vision.encoding import Array, Encoding

MOST_LABELS = 32_767
Scores = Literal["probabilities", "logits"]

_FINEST_CELL = 4  # pixels
_KINDS = ("probabilities", "logits", "binary", "words")  # in the order of the C enum
_HEADING = re.compile(
    r"#.*|.*:|((class|label|category)[ _-]?)?(labels?|names?|class(es)?|categor(y|ies))",
    re.IGNORECASE,
)


class Decoding(ctypes.Structure):
    """`pvc_decoding`."""

    _fields_ = (
        *native.words("kind classes sign threshold rows columns input_width input_height"),
        ("table", ctypes.c_uint16 * 256),
    )


def is_title(line: str) -> bool:
    """Whether it reads as a column's heading or a comment, and not as the name of a class."""
    return bool(_HEADING.fullmatch(line))


def is_vector(shape: Shape) -> bool:
    return math.prod(shape) == max(shape, default=1) and 0 < math.prod(shape) <= MOST_LABELS


def has_coarse_cells(evidence: Evidence) -> bool:
    """FOMO's cells are much coarser than the image, and a mask's are not."""
    sides = zip(evidence.shapes[0][1:3], evidence.image or (), strict=False)
    return all(_FINEST_CELL * cells <= pixels for cells, pixels in sides)


def has_softmax(evidence: Evidence) -> bool:
    return evidence.endings[0] in ("softmax", "log_softmax")


def has_class_folders(evidence: Evidence) -> bool:
    """Whether the user has images that are sorted into these very classes."""
    classes, known = max(math.prod(evidence.shapes[0]), 2), set(map(class_key, evidence.labels))
    return any(
        len(names) == classes and (not known or set(map(class_key, names)) <= known)
        for names in evidence.folders
    )


def scores_of(evidence: Evidence) -> Scores:
    return "probabilities" if evidence.endings[0] in ("softmax", "sigmoid") else "logits"


def refusal(kind: str, needs: str, evidence: Evidence) -> Refusal:
    shape = "x".join(map(str, evidence.shapes[0]))
    return Refusal(f"--task {kind} needs {needs}; the first output is {shape}")


def labels_for(given: tuple[str, ...], classes: int, values: int) -> tuple[str, ...]:
    """One for each class, where the model gives so many values for each answer."""
    if not given:
        return tuple(map(str, range(classes)))
    if len(given) == classes:
        return given
    if len(given) == classes + 1 and is_title(given[0]):
        return given[1:]
    if values < classes:
        way_out = "its one output tells two classes apart, so name the low one, then the high one"
    elif len(given) + 1 == classes:
        way_out = "if its first class is a background, as in many ImageNet models, name that too"
    elif len(given) == classes + 1:
        way_out = f"if {given[0]!r} is a title, remove it"
    else:
        way_out = "give one label a line, in the order of the model's outputs"
    count = f"{len(given):,} label{'s' if len(given) > 1 else ''}"
    raise ValueError(f"{count}, but the model has {classes} classes; {way_out}")


def logit(share: float) -> float:
    """The inverse of a sigmoid, which stays finite at 0 and 1."""
    return math.log(share / (1 - share)) if 0 < share < 1 else math.copysign(12, share - 0.5)


def sign_of(encoding: Encoding) -> int:
    """What turns a stored byte into 0 to 255, by exclusive or. It is -1 for any other type."""
    return {"int8": 128, "uint8": 0}.get(encoding.dtype, -1)


def require_numbers(values: Array) -> Array:
    if np.isnan(values.min()):
        raise Refusal("the model gave NaN: check its weights and its inputs")
    return values


def smoother_words(classes: int, window: int) -> int:
    """`PVC_SMOOTHER_WORDS`."""
    return 6 + 3 * (classes + 1) + 2 * window


@dataclass(frozen=True)
class ScoredTask(Task):
    scores: Scores = "probabilities"
    values: int = 0  # scores for each answer

    decoding_type = "pvc_decoding"

    @property
    def classes(self) -> int:
        return self.values

    @property
    def _table_kind(self) -> str:
        return self.scores

    @property
    def _cells(self) -> int:
        return 1

    def probabilities(self, stored: Array, encoding: Encoding) -> Array:
        """(answers, classes): for one output, for a batch, or for the cells of a grid."""
        real = encoding.decode(stored).reshape(-1, self.values)
        if self._table_kind == "logits":
            powers = np.exp(real - real.max(axis=-1, keepdims=True))
            return np.asarray(powers / powers.sum(axis=-1, keepdims=True))
        own = self._each_alone(real)
        return np.concatenate([1 - own, own], axis=-1) if self._table_kind == "binary" else own

    def _each_alone(self, real: Array) -> Array:
        sigmoid = np.exp(-np.logaddexp(0, -real)) if self.scores == "logits" else real
        return np.asarray(np.clip(sigmoid, 0, 1))

    def decoding(self, outputs: Sequence[Output]) -> Decoding:
        encoding, threshold = outputs[0].encoding, round(self.threshold * native.CERTAIN)
        if (sign := sign_of(encoding)) < 0:
            return Decoding(_KINDS.index("words"), self.classes, 0, threshold, 1, 1)
        real = encoding.decode(np.arange(256) - sign)
        if self._table_kind == "logits":
            table = 0xFFFF * np.exp(real[0] - real)
        else:
            table = native.CERTAIN * self._each_alone(real)
        words = (ctypes.c_uint16 * 256).from_buffer_copy(np.rint(table).astype(np.uint16))
        kind = _KINDS.index(self._table_kind)
        return Decoding(kind, self.classes, sign, threshold, 1, 1, 0, 0, words)

    def for_decoder(self, values: Sequence[Array], outputs: Sequence[Output]) -> Sequence[Array]:
        first, encoding = values[0], outputs[0].encoding
        if first.size != self.values * self._cells or first.dtype != encoding.dtype:
            raise Refusal(
                f"the output is {self.values * self._cells} of {encoding.dtype}, "
                f"and this is {first.size} of {first.dtype}"
            )
        if sign_of(encoding) >= 0:
            return values
        shares = require_numbers(self.probabilities(first, encoding))
        return [np.rint(shares * (native.CERTAIN << 16)).astype(np.uint32)]

    def labels(self, given: tuple[str, ...]) -> tuple[str, ...]:
        return labels_for(given, self.classes, self.values)

    def _vote_over(self, window: int) -> str:
        return f"a vote over {window} frame{'s' if window > 1 else ''}"
