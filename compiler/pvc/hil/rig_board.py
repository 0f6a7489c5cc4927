"""A board as a test sees it. The pytest fixture `pvc_board` gives one."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pvc.errors import CheckFailed
from pvc.hil import verification
from pvc.hil.collect import upright
from pvc.hil.result import RigResult
from pvc.hil.rig import Rig
from pvc.ir.graph import Array
from pvc.runtime.model import Model
from pvc.tasks.detect import Detection
from pvc.tasks.prediction import Found, Prediction
from pvc.tasks.segment import Area


class Answer(NamedTuple):
    outputs: tuple[Array, ...]
    label: str | None  # a classifier's likeliest
    confidence: float | None
    points: tuple[Found, ...] | None  # a grid model's
    milliseconds: float | None  # by the board's clock; an emulator has none
    boxes: tuple[Detection, ...] | None = None  # a detector's
    values: dict[str, float] | None = None  # a regressor's
    labels: tuple[str, ...] | None = None  # those that a multilabel model finds
    areas: tuple[Area, ...] | None = None  # a mask's


class RigBoard:
    """Each call compares every byte with the desk's, and raises CheckFailed if one differs."""

    def __init__(self, rig: Rig) -> None:
        self.rig, self.build = rig, rig.build
        self._model = Model(rig, rig.build.report)
        rig.greet()

    @property
    def emulated(self) -> bool:
        return not self.rig.is_board

    def predict(self, image: Array | str | Path) -> Answer:
        """An image file or its pixels, preprocessed here as the firmware would."""
        return self._answer(self._model.predict(image))

    def run(self, *inputs: Array) -> Answer:
        """Tensors of the model's own type, or real numbers to quantise."""
        return self._answer(self._model.run(*inputs))

    def capture(self) -> Array:
        """A new, upright frame from the board's camera, which `predict` takes."""
        return upright(self.rig.capture())

    def verify(
        self, vectors: int | None = None, soak: int = 0, data: Sequence[str | Path] = ()
    ) -> RigResult:
        """All that `pvc hil` does. The result has passed."""
        result = verification.verify(self.rig, vectors, soak, [str(source) for source in data])
        if not result.passed:
            raise CheckFailed("\n".join(result.failures))
        return result

    def _answer(self, found: Prediction) -> Answer:
        milliseconds = None if self.emulated else self.rig.runs[-1].microseconds / 1000
        members = {key: getattr(found, key, None) for key in Answer._fields}
        return Answer(**members | {"milliseconds": milliseconds})  # type: ignore[arg-type]
