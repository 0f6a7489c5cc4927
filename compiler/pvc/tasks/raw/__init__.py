"""Outputs that are handed on as they are."""

import ctypes
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from pvc.tasks.prediction import Prediction
from pvc.tasks.task import Evidence, Output, Task

_OUTPUTS = _VALUES = 16  # PVC_RAW_OUTPUTS and PVC_RAW_VALUES
_SCALE_DIGITS = 7
_MOST_SCALE = 2**31 // 256  # so that its product with a byte fits 32 bits
_VALUES_IN_TEXT = 8


class _Decoding(ctypes.Structure):
    _fields_ = (
        ("outputs", ctypes.c_int32),
        *(
            (key, ctypes.c_int32 * _OUTPUTS)
            for key in ("values", "sign", "zero", "digits", "places")
        ),
    )


@dataclass(frozen=True)
class Raw(Task):
    kind: str = "raw"

    meaning = "the values are to be handed on"
    acts_on = "outputs"
    acts_how = "They hold the bytes of the model's outputs."
    decoding_type = "pvc_raw_decoding"

    @classmethod
    def could_be(cls, evidence: Evidence) -> bool:
        return False  # it is what remains when no other task fits

    @classmethod
    def must_be(cls, evidence: Evidence) -> bool:
        return False

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        return cls(threshold=evidence.threshold)

    def labels(self, given: tuple[str, ...]) -> tuple[str, ...]:
        return ()

    def summary(
        self,
        labels: Sequence[str],
        window: int,
        listed: Callable[[Sequence[str]], str],
    ) -> str:
        return "handed on as it is"

    def decoding(self, outputs: Sequence[Output]) -> _Decoding:
        decoding = _Decoding(min(len(outputs), _OUTPUTS))
        for n, output in enumerate(outputs[:_OUTPUTS]):
            encoding = output.encoding
            if encoding.dtype not in ("int8", "uint8") or -1 in output.shape:
                continue  # only ONNX Runtime has these, and it has no serial line
            sign = 128 if encoding.dtype == "int8" else 0
            places = _SCALE_DIGITS - 1 - math.floor(math.log10(encoding.scale))
            if round(encoding.scale * 10**places) >= _MOST_SCALE:
                places -= 1
            decoding.values[n] = min(math.prod(output.shape), _VALUES)
            decoding.sign[n], decoding.zero[n] = sign, encoding.zero_point + sign
            decoding.digits[n], decoding.places[n] = round(encoding.scale * 10**places), places
        return decoding

    @property
    def answer_words(self) -> int:
        return 1 + _OUTPUTS * _VALUES // 4

    def describe(self, prediction: Prediction, outputs: Sequence[Output]) -> Sequence[str]:
        words = []
        for output, stored in zip(outputs, prediction.outputs, strict=True):
            values = output.encoding.decode(stored.ravel()[:_VALUES_IN_TEXT])
            more = f" ... of {stored.size:,}" if stored.size > _VALUES_IN_TEXT else ""
            words.append(f"[{' '.join(f'{value:.4g}' for value in values)}{more}]")
        return words


TASK = Raw
