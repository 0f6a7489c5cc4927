"""What either runtime's half of a build hands to the pipeline."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pvc.emit.project import Overhead
from pvc.project.settings import Settings
from pvc.runtime.description import Description


@dataclass(frozen=True)
class Product:
    description: Description
    figures: Mapping[str, Any]  # keys of the report
    overhead: Overhead = field(default_factory=Overhead)
    files: Mapping[str, str | bytes] = field(default_factory=dict)  # none if it is over budget
    starters: Mapping[str, str] = field(default_factory=dict)
    # The same model under other budgets. It is None where no figure depends on them.
    replan: "Callable[[Settings], Product] | None" = None
