"""What every task provides. `docs/architecture.md` has the recipe for a new one."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol, Self, TypeAlias

from pvc.errors import Refusal
from pvc.tasks.prediction import Prediction
from pvc.vision.encoding import Array, Encoding

Shape = tuple[int, ...]
Ending = Literal["softmax", "log_softmax", "sigmoid", "linear", "other"]
"""The last step before an output that decides what its values are."""


Words: TypeAlias = "ctypes.Array[ctypes.c_int32]"


def words(numbers: Iterable[float]) -> Words:
    """A C array of `int32_t`. Each number is rounded, and held to that type's range."""
    held = [round(min(max(number, 1 - 2**31), 2**31 - 1)) for number in numbers]
    return (ctypes.c_int32 * len(held))(*held)


class Output(Protocol):
    @property
    def shape(self) -> Shape: ...
    @property
    def encoding(self) -> Encoding: ...


@dataclass(frozen=True)
class Evidence:
    """What is known of a model when its task is chosen."""

    shapes: tuple[Shape, ...]  # of every output
    endings: tuple[Ending, ...]  # likewise
    image: Shape | None = None  # the input's height, width and channels
    labels: tuple[str, ...] = ()
    labels_are_its_own: bool = False  # they come from the model's file
    folders: tuple[tuple[str, ...], ...] = ()  # the class names in each folder of the user's images
    threshold: float = 0.5
    picks_class: bool = False  # the file ends in an arg-max over the first output's last axis
    options: Mapping[str, Any] = field(default_factory=dict)  # the tables of `pvc.toml`, by name


@dataclass(frozen=True)
class Task(ABC):
    """Its fields go into `report.json`, so they hold only numbers, text and tuples.

    The C in the task's folder makes each answer. This class gives that C its constants, and hands
    its answers to Python. A Pi's package carries it, so it imports only NumPy and `pvc.vision`.
    """

    kind: str  # the folder's name
    threshold: float = 0.5

    meaning: ClassVar[str]  # completes "give --task KIND if ..."
    acts_on: ClassVar[str]  # the member of a result that a robot should use
    acts_how: ClassVar[str]  # a sentence on what that member holds
    decoding_type: ClassVar[str]  # the C type of `decoding`
    uses: ClassVar[tuple[str, ...]] = ()  # other tasks, whose C this one's calls
    ranks_channels: ClassVar[bool] = False  # only which channel is highest counts, not each value
    prediction_type: ClassVar[type[Prediction]] = Prediction

    # Recognising a model.

    @classmethod
    @abstractmethod
    def could_be(cls, evidence: Evidence) -> bool:
        """Whether the outputs have this task's form. pvc then offers it to the user."""

    @classmethod
    @abstractmethod
    def must_be(cls, evidence: Evidence) -> bool:
        """Whether outputs of that form can mean nothing else. pvc then takes it without asking."""

    @classmethod
    @abstractmethod
    def of(cls, evidence: Evidence) -> Self:
        """Raises Refusal if the model cannot do this task."""

    def notes(self, evidence: Evidence) -> Sequence[str]:
        """What the summary says when pvc took this task without being told."""
        return ()

    @property
    def usual_pixels(self) -> Mapping[str, Any]:
        """The keys of the preprocessing that stand where neither the file nor the user says."""
        return {}

    def require_steering(self) -> None:
        """Raises Refusal unless its C has a `steer` that can fill a [uart]'s commands."""
        raise Refusal("[uart]: commands come from a classifier or a regressor; remove that table")

    @abstractmethod
    def labels(self, given: tuple[str, ...]) -> tuple[str, ...]:
        """All its labels, from those given, if any. Raises ValueError if they do not fit."""

    @abstractmethod
    def summary(
        self, labels: Sequence[str], window: int, listed: Callable[[Sequence[str]], str]
    ) -> str:
        """Its line in the build's summary. `listed` shortens a list of labels."""

    # Its C.

    @abstractmethod
    def decoding(self, outputs: Sequence[Output]) -> "ctypes.Structure | Words":
        """The constants that its C reads. They hold no pointers, so they suit every target.

        Where their number varies with the model, they are `words`.
        """

    @property
    @abstractmethod
    def answer_words(self) -> int:
        """The size of one answer, in words of 32 bits."""

    def history_words(self, window: int) -> int:
        """The size of its smoother's state, in words of 16 bits."""
        return 0

    def ram_bytes(self, window: int) -> int:
        return 4 * self.answer_words + 2 * self.history_words(window)

    # Its answers in Python.

    def for_decoder(self, values: Sequence[Array], outputs: Sequence[Output]) -> Sequence[Array]:
        """The arrays that its C reads. C takes no floats, so an ONNX model's are converted here."""
        return values

    def members(
        self,
        answer: dict[str, Any],
        values: Sequence[Array],
        outputs: Sequence[Output],
    ) -> dict[str, Any]:
        """A prediction's members, from the JSON that its C wrote."""
        return answer

    @abstractmethod
    def describe(self, prediction: Any, outputs: Sequence[Output]) -> Sequence[str]:
        """A prediction in a few words, for `pvc run`."""
