"""How a task is scored. One that can be has a `metric.py` in its folder, with a `METRIC`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

from pvc.tasks.task import Task


class Metric(ABC):
    gated: ClassVar[str]  # the figure that `pvc check --accuracy` holds, where more is better

    @abstractmethod
    def examples(
        self, data: Path, labels: tuple[str, ...]
    ) -> tuple[Sequence[tuple[Path, Any]], list[str]]:
        """Each image with its right answer, and notes on the data. Raises Refusal."""

    @abstractmethod
    def figures(
        self, labels: tuple[str, ...], answers: Iterable[tuple[Any, Any]]
    ) -> dict[str, float]:
        """From each image's prediction and right answer."""


def metric_of(task: Task) -> Metric | None:
    name = f"pvc.tasks.{task.kind}.metric"
    return import_module(name).METRIC if find_spec(name) else None
