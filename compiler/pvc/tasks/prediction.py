"""What a model makes of one frame."""

from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from pvc.vision import Box
from pvc.vision.encoding import Array

UNKNOWN = "unknown"


class Found(NamedTuple):
    """An object. Its place is in the frame's pixels."""

    label: str
    confidence: float
    x: int
    y: int
    box: Box


def _plain(member: Any) -> Any:
    """For JSON, where each object of a list has its members by name."""
    if isinstance(member, tuple) and member and hasattr(member[0], "_asdict"):
        return [each._asdict() for each in member]
    return member


@dataclass(frozen=True, eq=False)
class Prediction:
    """Every prediction has these members. A task with further ones subclasses it."""

    outputs: tuple[Array, ...]  # as the model stores them; a tensor's `encoding` decodes them
    milliseconds: float  # for the model alone: measured or, with `instructions`, emulated
    quality: str = "usable"  # or why the frame has no answer: "dark", "bright" or "blank"
    track: Box | None = None  # round the binarised line, in the frame's pixels
    offset: int | None = None  # of that box: -100 is the upright picture's left edge, 100 its right
    instructions: int | None = None  # counted, under an emulator
    must_stop: bool = False  # by the stop rule: the frame shows nothing, or no line
    command: str | None = None  # from `step` and `watch`, with [uart]: the motors' letter
    points: tuple[Found, ...] | None = None
    label: str | None = None  # the likeliest
    index: int | None = None  # of that label
    confidence: float | None = None
    trusted: bool = False  # the frame is usable, and the confidence reaches the threshold
    probabilities: Array | None = None  # in the order of the labels
    smoothed: str | None = None  # from `step` and `watch`: a label, or "unknown"
    smoothed_index: int | None = None
    state: bytes = field(default=b"", repr=False)  # the frame loop's, to smooth and draw it later

    @property
    def vote(self) -> int | None:
        return self.index if self.trusted else None

    def as_json(self) -> dict[str, Any]:
        """The answer, without the outputs and the probabilities."""
        added = fields(self)[len(fields(Prediction)) :]
        members = {
            "label": self.label,
            "confidence": self.confidence,
            "trusted": None if self.label is None else self.trusted,
            "smoothed": self.smoothed,
            "points": _plain(self.points),
            **{member.name: _plain(getattr(self, member.name)) for member in added if member.repr},
            "track": self.track,
            "quality": self.quality,
            "command": self.command,
            "ms": round(self.milliseconds, 3),
            "method": "measured" if self.instructions is None else "emulated",
            "instructions": self.instructions,
        }
        return {key: value for key, value in members.items() if value is not None}
