"""Checks what a file says before pvc acts on it. Any other exception in a reader is pvc's fault."""

import reprlib
import traceback
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from pvc.errors import Refusal
from pvc.ir.ops.base import require

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")

Integer = Annotated[int, Field(ge=-(2**63), lt=2**63)]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Positive = Annotated[int, Field(gt=0, lt=2**63)]


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def checked(value: object, kind: Any, what: str) -> Any:
    """`value` as the type `kind`."""
    try:
        return _adapter(kind).validate_python(value)
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Input ")
        raise Refusal(f"its {what} is {reprlib.repr(value)} ({cause})") from None


@dataclass(frozen=True)
class Attributes:
    """A layer's attributes. Each is checked against its type when it is read."""

    values: Mapping[str, Any]
    types: Mapping[str, Any]

    def __getitem__(self, name: str) -> Any:
        require(name in self.values, f"its {name} is missing")
        return self.get(name)

    def get(self, name: str, default: Any = None) -> Any:
        kind = self.types[name]
        return checked(self.values[name], kind, name) if name in self.values else default

    def unknown(self) -> list[str]:
        """Those that pvc has never heard of, and that may change the result."""
        return [
            name
            for name, value in self.values.items()
            if name not in self.types and value is not None and value is not False
        ]


def named(items: Mapping[Key, Item], name: Key, what: str) -> Item:
    """Follow a reference from one part of a file to another."""
    if name not in items:
        raise Refusal(f"the model refers to the {what} {name!r}, which it does not have")
    return items[name]


def in_order(needs: Mapping[Key, Iterable[Key]]) -> list[Key]:
    """Each key after those that it needs."""
    try:
        return [key for key in TopologicalSorter(needs).static_order() if key in needs]
    except CycleError:
        raise Refusal("the model's layers feed one another in a circle") from None


@contextmanager
def parsed_by(*libraries: str, problem: str) -> Iterator[None]:
    """Refuse the file if one of these libraries fails on its bytes.

    They raise errors of every class, so an error is judged by where it arose. One that arose in
    pvc's own code passes through.
    """
    try:
        yield
    except Exception as error:
        frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
        packages = [frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames]
        last_own = max(place for place, package in enumerate(packages) if package == "pvc")
        if set(packages[last_own + 1 :][:1]).isdisjoint(libraries):
            raise
        raise Refusal(problem) from error
