"""What either runtime's half of a build hands to the pipeline."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pvc.emit.project import Overhead
from pvc.runtime.description import Description


@dataclass(frozen=True)
class Product:
    description: Description
    figures: Mapping[str, Any]  # keys of the report
    overhead: Overhead = field(default_factory=Overhead)
    files: Mapping[str, str | bytes] = field(default_factory=dict)  # none if it is over budget
    starters: Mapping[str, str] = field(default_factory=dict)
