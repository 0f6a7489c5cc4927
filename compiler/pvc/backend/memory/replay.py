"""An independent check of a plan: it replays every read and write, byte by byte."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np


class OverlapError(AssertionError):
    """A fault in the planner, never in the user's model."""


@dataclass(frozen=True)
class Access:
    """The bytes from `start` to `end` of a tensor, which wraps round a buffer of `capacity`."""

    tensor: Hashable
    block: int
    offset: int
    capacity: int
    start: int
    end: int

    def pieces(self) -> Iterable[tuple[slice, Hashable]]:
        for lap in range(self.start // self.capacity, -(-self.end // self.capacity)):
            first = max(self.start - lap * self.capacity, 0)
            end = min(self.end - lap * self.capacity, self.capacity)
            yield slice(self.offset + first, self.offset + end), (self.tensor, lap)


@dataclass(frozen=True)
class Event:
    """Its reads and writes happen in any order, and on any core."""

    name: str
    reads: Sequence[Access] = ()
    writes: Sequence[Access] = ()


def replay(blocks: Sequence[int], events: Iterable[Event]) -> None:
    """Raises OverlapError, naming the first event that finds other bytes than it should."""
    memory = [np.zeros(size, np.int32) for size in blocks]
    tags: dict[Hashable, int] = {}
    for event in events:
        for access in event.writes:
            if access.offset < 0 or access.offset + access.capacity > blocks[access.block]:
                raise OverlapError(f"{event.name} writes {access.tensor} outside its block")
            for where, content in access.pieces():
                memory[access.block][where] = tags.setdefault(content, len(tags) + 1)
        for access in (*event.reads, *event.writes):
            for where, content in access.pieces():
                if (memory[access.block][where] != tags.get(content, -1)).any():
                    raise OverlapError(
                        f"at {event.name}, {access.tensor} is missing or overwritten"
                    )
