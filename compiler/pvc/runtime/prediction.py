"""What a model makes of one frame."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from pvc.vision import Box

UNKNOWN = "unknown"


class Found(NamedTuple):
    """An object in a grid model's output. Its place is in the frame's pixels."""

    label: str
    confidence: float
    x: int
    y: int
    box: Box


@dataclass(frozen=True, eq=False)
class Prediction:
    outputs: tuple[
        NDArray[Any], ...
    ]  # as the model stores them; `TensorSpec.encoding` decodes them
    milliseconds: float  # for the model alone: measured or, with `instructions`, emulated
    quality: str = "usable"  # or why the frame votes "unknown": "dark", "bright" or "blank"
    track: Box | None = None  # round the binarised line, in the frame's pixels
    offset: int | None = None  # of that box: -100 is the upright picture's left edge, 100 its right
    points: tuple[Found, ...] | None = None  # for a grid model
    instructions: int | None = None  # counted, under an emulator
    # For a multilabel model, which also has `probabilities`.
    labels: tuple[str, ...] | None = None  # those that are present; none in an unusable frame
    confidences: dict[str, float] | None = None  # of every label
    smoothed_labels: tuple[str, ...] | None = None  # from `step` and `watch`
    # The rest is for a classifier.
    label: str | None = None  # the likeliest
    index: int | None = None  # of that label
    confidence: float | None = None
    trusted: bool = False  # the frame is usable, and the confidence reaches the threshold
    probabilities: NDArray[Any] | None = None  # in the order of the labels
    smoothed: str | None = None  # from `step` and `watch`: a label, or "unknown"

    @property
    def vote(self) -> int | None:
        return self.index if self.trusted else None

    def as_json(self) -> dict[str, Any]:
        """The answer, without the outputs and the probabilities."""
        points = self.points and [point._asdict() for point in self.points]
        fields = {
            "label": self.label,
            "confidence": self.confidence,
            "trusted": None if self.label is None else self.trusted,
            "smoothed": self.smoothed,
            "labels": self.labels,
            "confidences": self.confidences,
            "smoothed_labels": self.smoothed_labels,
            "points": points,
            "track": self.track,
            "quality": self.quality,
            "ms": round(self.milliseconds, 3),
            "method": "measured" if self.instructions is None else "emulated",
            "instructions": self.instructions,
        }
        return {key: value for key, value in fields.items() if value is not None}
