"""Post-processing that a reader has cut off a graph's end, for a task's decoder to take over."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pvc.ir.graph import Array

ARG_MAX = "ArgMax"  # options: axis, of the graph's output and not negative
TOP_K = "TopK"  # options: k
NON_MAX_SUPPRESSION = "NonMaxSuppression"
# SSD's. It reads box encodings, scores and anchors, and its options are the file's own.
DETECTION_POST_PROCESS = "DetectionPostProcess"


@dataclass(frozen=True, eq=False)
class Step:
    kind: str  # one of the above, or the file's own name for an operator that follows them
    name: str
    # The index of an output of the graph, the name of an earlier step's, or real constants.
    inputs: tuple[int | str | Array | None, ...]
    outputs: tuple[str, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
