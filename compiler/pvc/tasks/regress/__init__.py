"""Named values, such as a steering angle. They are all the outputs' values, in order."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from pvc.errors import Refusal
from pvc.tasks import scores
from pvc.tasks.prediction import Prediction
from pvc.tasks.task import Evidence, Output, Task, Words, words
from pvc.vision.encoding import Array

_MOST_VALUES = 1024
_DIGITS = 6  # of the largest value that an int8 output can give
_FLOAT_PLACES = 5  # for a float output with a scale of 1
_MOST_DIGITS = 10**9
_MOST_LISTED = 8


@dataclass(frozen=True, eq=False)
class Values(Prediction):
    values: dict[str, float] = field(default_factory=dict)  # this frame's own, by label
    smoothed_values: dict[str, float] | None = None  # from `step` and `watch`: their medians


@dataclass(frozen=True)
class Regress(Task):
    kind: str = "regress"
    scale: tuple[float, ...] = ()  # a value is its output * scale + offset
    offset: tuple[float, ...] = ()
    steering: int | None = None  # which value goes to the motor controller
    full_lock: tuple[float, ...] = ()  # that value at the hardest left and right

    meaning = "they are values such as a steering angle"
    acts_on = "smoothed_values"
    acts_how = "Each is the median of the last frames, by its label."
    decoding_type = "int32_t"
    prediction_type = Values

    @classmethod
    def could_be(cls, evidence: Evidence) -> bool:
        count = sum(map(math.prod, evidence.shapes))
        is_few = all(map(scores.is_vector, evidence.shapes)) and count <= _MOST_VALUES
        return is_few and not (scores.has_softmax(evidence) or evidence.picks_class)

    @classmethod
    def must_be(cls, evidence: Evidence) -> bool:
        return bool(evidence.options.get(cls.kind))  # without its table, logits look the same

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        count = sum(map(math.prod, evidence.shapes))
        if count > _MOST_VALUES or any(-1 in shape for shape in evidence.shapes):
            raise scores.refusal(cls.kind, f"at most {_MOST_VALUES:,} values in all", evidence)
        table = evidence.options.get(cls.kind, {})

        def each(key: str, default: float) -> tuple[float, ...]:
            numbers = tuple(table.get(key, (default,)))
            if len(numbers) not in (1, count):
                raise Refusal(f"regress.{key}: {len(numbers)} numbers, for {count} value(s)")
            return numbers * (count // len(numbers))

        name, lock = table.get("steering"), tuple(table.get("full_lock") or ())
        if lock and (len(lock) != 2 or lock[0] == lock[1]):
            raise Refusal("regress.full_lock: give two values, for the hardest left and right")
        labels = _named(evidence.labels, count)
        if (name or (lock and count > 1)) and name not in labels:
            raise Refusal(f"regress.steering: name the value that steers: {', '.join(labels)}")
        steering = (labels.index(name) if name else 0) if lock else None
        return cls(
            scale=each("scale", 1), offset=each("offset", 0), steering=steering, full_lock=lock
        )

    def require_steering(self) -> None:
        if self.steering is None:
            raise Refusal(
                "[uart] needs to know how a value steers: under [regress], give "
                'full_lock = [LEFT, RIGHT] and, with several values, steering = "LABEL"'
            )

    def labels(self, given: tuple[str, ...]) -> tuple[str, ...]:
        labels = _named(given, len(self.scale))
        if len(labels) != len(self.scale):
            raise ValueError(
                f"{len(labels):,} label(s), but the model has {len(self.scale)} values"
            )
        if len(set(labels)) < len(labels):
            raise ValueError("each value needs a label of its own")
        return labels

    def summary(
        self, labels: Sequence[str], window: int, listed: Callable[[Sequence[str]], str]
    ) -> str:
        return f"values: {listed(labels)}; a median over {window} frame{'s' if window > 1 else ''}"

    def _places(self, outputs: Sequence[Output]) -> Iterator[tuple[int, int, int]]:
        """Each value's output, its index there, and the decimal places that the C keeps."""
        places = [(n, i) for n, each in enumerate(outputs) for i in range(math.prod(each.shape))]
        for (number, index), scale, offset in zip(places, self.scale, self.offset, strict=True):
            encoding = outputs[number].encoding
            if scores.sign_of(encoding) >= 0:
                largest, digits = abs(256 * encoding.scale * scale) + abs(offset), _DIGITS - 1
            else:
                largest, digits = max(abs(scale), abs(offset) / 1000), _FLOAT_PLACES
            yield number, index, digits - math.floor(math.log10(largest or 1))

    def decoding(self, outputs: Sequence[Output]) -> Words:
        steering: list[float] = [-1, 0, 0]
        sources: list[float] = []
        for value, (number, index, places) in enumerate(self._places(outputs)):
            encoding, unit = outputs[number].encoding, 10.0**places
            sign = scores.sign_of(encoding)
            step = encoding.scale * self.scale[value] * unit
            offset = self.offset[value] * unit - (encoding.zero_point + sign) * step
            sources += [number, index, sign, 256 * step, offset, places]
            if value == self.steering:
                ends = np.clip(np.multiply(self.full_lock, unit), -_MOST_DIGITS, _MOST_DIGITS)
                steering = [value, *ends]
        return words(steering + sources)

    @property
    def answer_words(self) -> int:
        return 3 * len(self.scale)

    def history_words(self, window: int) -> int:
        return 1 + 2 * window * len(self.scale)

    def ram_bytes(self, window: int) -> int:
        return super().ram_bytes(window) + 12 * len(self.scale)  # the C++ result's list

    def real(self, values: Sequence[Array], outputs: Sequence[Output]) -> Array:
        """All the values, in the units of training."""
        pairs = zip(values, outputs, strict=False)
        joined = np.concatenate([each.encoding.decode(stored).ravel() for stored, each in pairs])
        return np.asarray(joined * self.scale + self.offset)

    def for_decoder(self, values: Sequence[Array], outputs: Sequence[Output]) -> Sequence[Array]:
        if all(stored.dtype in (np.int8, np.uint8) for stored in values):
            return values
        real = scores.require_numbers(self.real(values, outputs))
        digits = real * [10.0**places for _, _, places in self._places(outputs)]
        digits = np.rint(digits.clip(-_MOST_DIGITS, _MOST_DIGITS)).astype(np.int32)
        parts = np.split(digits, np.cumsum([stored.size for stored in values])[:-1])
        return [s if s.itemsize == 1 else part for s, part in zip(values, parts, strict=True)]

    def members(
        self, answer: dict[str, Any], values: Sequence[Array], outputs: Sequence[Output]
    ) -> dict[str, Any]:
        if outputs[0].encoding.is_float:  # the C has only so many digits
            exact = (float(f"{value:.7g}") for value in self.real(values, outputs))
            answer["values"] = dict(zip(answer["values"], exact, strict=False))
        return answer

    def describe(self, prediction: Values, outputs: Sequence[Output]) -> Sequence[str]:
        def listed(values: dict[str, float]) -> list[str]:
            shown = [f"{label} {value:.4g}" for label, value in values.items()][:_MOST_LISTED]
            return shown + ["..."] * (len(values) > _MOST_LISTED)

        smoothed = listed(prediction.smoothed_values or {})
        return listed(prediction.values) + [f"smoothed: {', '.join(smoothed)}"] * bool(smoothed)


def _named(given: tuple[str, ...], count: int) -> tuple[str, ...]:
    if len(given) == count + 1 and scores.is_title(given[0]):
        return given[1:]
    return given or tuple(map(str, range(count)))


TASK = Regress
