"""Collects a data set's faults, so that one run names them all."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pvc.errors import Refusal

_NAMED_FAULTS, _NAMED_IN_A_NOTE = 20, 3


class Unlabelled(Refusal):
    """The folder holds no annotations at all."""


class Faults(list[str]):
    @contextmanager
    def caught(self) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            self.append(str(refusal))

    def refuse(self) -> None:
        """Raise them together, if there are any."""
        if self:
            rest = len(self) - _NAMED_FAULTS
            more = [f"and {rest:,} more"] if rest > 0 else []
            raise Refusal("\n".join([*self[:_NAMED_FAULTS], *more]))


def tally(what: str, places: Sequence[object]) -> list[str]:
    """A note that counts some places and names the first few, or no note if there are none."""
    named = list(dict.fromkeys(map(str, places)))
    listed = ", ".join(named[:_NAMED_IN_A_NOTE]) + (", ..." if named[_NAMED_IN_A_NOTE:] else "")
    return [f"{what}: {len(places):,} ({listed})."] if places else []
