"""How a task is scored. One that can be has a `metric.py` in its folder, with a `METRIC`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypeAlias

from pvc.errors import Refusal
from pvc.tasks.prediction import Prediction
from pvc.tasks.task import Task
from pvc.vision.encoding import Array

Examples: TypeAlias = tuple[Sequence[tuple[Path, Any]], list[str]]
"""Each image with its right answer, and notes on the data."""
Corners: TypeAlias = Sequence[float]  # left, top, right and bottom


class ScoredModel(Protocol):
    labels: tuple[str, ...]

    def mask_in_frame(self, prediction: Prediction) -> Array: ...


@dataclass(frozen=True)
class Sketch:
    """What to draw on an image, to show how its answer is wrong."""

    caption: str
    true: Sequence[tuple[str, Corners]] = ()
    found: Sequence[tuple[str, Corners]] = ()
    wrong: Array | None = None  # true for each pixel that has the wrong class


class Metric(ABC):
    """It judges one answer at a time, and then sums up the judgements."""

    gated: ClassVar[str]  # the figure that the gate holds to a limit and to a baseline
    is_error: ClassVar[bool] = False  # less of it is better. Otherwise it is a share.

    def __init__(self, task: Any, model: ScoredModel) -> None:
        self.task, self.model, self.labels = task, model, model.labels

    def scoring_keys(self) -> dict[str, Any]:
        """Keys of the task to change, where the figures need answers that the build would drop."""
        return {}

    @abstractmethod
    def examples(self, data: Path) -> Examples:
        """Raises Refusal, or Unlabelled if `data` holds no right answers at all."""

    def truths(self, targets: Array, place: Path) -> Sequence[Any]:
        """The right answers to a batch of arrays."""
        raise Refusal(f"{place}: the task {self.task.kind} is scored on annotated images")

    @abstractmethod
    def judge(self, prediction: Any, truth: Any) -> Any:
        """What the figures need of one answer. All are kept, so it must be small."""

    @abstractmethod
    def figures(self, judgements: Sequence[Any]) -> dict[str, float]: ...

    def by_label(self, judgements: Sequence[Any]) -> dict[str, dict[str, float | None]]:
        return {}

    def badness(self, judgement: Any) -> float:
        """The worst cases are those with the most. A right answer has none."""
        return 0.0

    def sketch(self, prediction: Any, truth: Any) -> Sketch:
        return Sketch("")


def metric_of(task: Task) -> type[Metric] | None:
    name = f"pvc.tasks.{task.kind}.metric"
    return import_module(name).METRIC if find_spec(name) else None
