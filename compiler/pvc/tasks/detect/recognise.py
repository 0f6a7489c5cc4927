"""Finds a detector's head by its structure. What a file does not tell is never guessed."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from pvc.ir import Graph
from pvc.tasks.detect import Detect, Head, decoded, undecoded
from pvc.tasks.detect.cutting import cut
from pvc.tasks.detect.levels import Unrecognised, expect, in_plain_form, levels_of
from pvc.tasks.detect.reading import Reading, Subject

_MOST_VALUES = 1 << 24  # in one tensor of the ending
_MANY_CANDIDATES, _BOXES_OF_MANY = 2000, 100
_BY_STRUCTURE = (
    decoded.ssd_operator,
    decoded.in_graph,
    undecoded.yolox,
    undecoded.blazeface,
    undecoded.fastestdet,
    undecoded.ultralytics,
)


@dataclass(frozen=True)
class Recognised:
    graph: Graph  # up to the last convolutions
    task: Detect
    notes: tuple[str, ...]


def _recognised(subject: Subject, read: Callable[[Subject], Reading]) -> Recognised:
    reading = read(subject)
    candidates = in_plain_form(reading.candidates)
    graph, levels = cut(subject.ending, levels_of(subject.ending, candidates, subject.size))
    task = Detect(family=reading.family, levels=levels, corners=candidates.corners)
    if candidates.box.shape[1] > _MANY_CANDIDATES:
        task = replace(task, most_boxes=_BOXES_OF_MANY)
    threshold = max(task.threshold, round(float(reading.least), 4))
    return Recognised(graph, replace(task, threshold=threshold, **reading.keys), reading.notes)


def recognise(subject: Subject, head: Head | None = None) -> Recognised:
    """Raises Unrecognised, with the cause if `head` was given."""
    expect(subject.ending.effort <= _MOST_VALUES, f"an output has over {_MOST_VALUES:,} values")
    if head:
        return _recognised(subject, undecoded.HEADS[head])
    for read in _BY_STRUCTURE:
        is_told = read in (decoded.ssd_operator, decoded.in_graph)
        try:
            return _recognised(subject if is_told else replace(subject, is_asked=False), read)
        except Unrecognised:
            continue
    raise Unrecognised("it has no head that pvc knows by its structure")
