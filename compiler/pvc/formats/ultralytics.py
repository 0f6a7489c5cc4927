"""What Ultralytics's exporter writes into a model: its task, sizes and the names of its classes."""

import ast
import json
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pvc.formats.loaded import Metadata

_MAX_TEXT = 1 << 20


def literal(text: str) -> Any:
    """A value in JSON or as Python prints it. Anything else stays text; nothing is run."""
    for parse in (json.loads, ast.literal_eval):
        with (
            warnings.catch_warnings(action="ignore"),
            suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
        ):
            return parse(text[:_MAX_TEXT].strip())
    return text


def read_ultralytics(entries: Any) -> Metadata | None:
    """YOLOv5 names no author."""
    if not isinstance(entries, Mapping):
        return None
    if entries.get("author") != "Ultralytics" and not {"stride", "names"} <= entries.keys():
        return None
    names = entries.get("names")
    names = names.values() if isinstance(names, Mapping) else names
    labels = () if names is None or isinstance(names, str | int | float) else tuple(map(str, names))
    return Metadata({"pixel_range": (0.0, 1.0)}, labels, dict(entries))
