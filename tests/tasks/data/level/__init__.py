"""The smallest whole task: one value, smoothed by the mean of two frames."""

import ctypes
import math
from dataclasses import dataclass

from pvc.tasks.prediction import Prediction
from pvc.tasks.task import Task


class Decoding(ctypes.Structure):
    _fields_ = (("position", ctypes.c_int32),)


@dataclass(frozen=True, eq=False)
class Reading(Prediction):
    level: int = 0
    mean: int | None = None


@dataclass(frozen=True)
class Level(Task):
    kind: str = "level"
    position: int = 0

    meaning = "its last value is a level"
    acts_on = "mean"
    acts_how = "It is that of the last two frames."
    decoding_type = "pvc_level_decoding"
    prediction_type = Reading
    answer_words = 2

    @classmethod
    def could_be(cls, evidence):
        return False

    must_be = could_be

    @classmethod
    def of(cls, evidence):
        return cls(position=math.prod(evidence.shapes[0]) - 1)

    def labels(self, given):
        return ()

    def summary(self, labels, window, listed):
        return "a level"

    def decoding(self, outputs):
        return Decoding(self.position)

    def history_words(self, window):
        return 1

    def describe(self, prediction, outputs):
        return [f"level {prediction.level}"]


TASK = Level
