"""Matches the class names in a user's data to a model's labels."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence

from pvc.errors import Refusal
from pvc.tasks.class_names import class_key
from pvc.tomlfile import nearest


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _folded(name: str) -> str:
    return _composed(name).casefold()


def match_labels(names: Iterable[str], labels: Sequence[str], place: object) -> dict[str, int]:
    """Each name's index among the labels: by spelling, then by meaning, then as a number."""
    tables: list[tuple[Callable[[str], str], dict[str, list[int]]]] = []
    for key in (_composed, _folded, class_key):
        table: dict[str, list[int]] = {}
        for index, label in enumerate(labels):
            table.setdefault(key(label), []).append(index)
        tables.append((key, table))
    # Where labels are numbers themselves, a number is a name and never a position.
    by_position = all(not label.isdecimal() or label == str(i) for i, label in enumerate(labels))

    def match(name: str) -> int:
        for key, table in tables:
            if len(found := table.get(key(name), [])) == 1:
                return found[0]
            if found:
                raise Refusal(f"{place}: {name!r} fits {len(found)} labels: use the label's number")
        if by_position and name.isdecimal() and int(name) < len(labels):
            return int(name)
        raise Refusal(
            f"{place}: {name!r} is not one of the model's labels; {nearest(name, labels)}"
        )

    return {name: match(name) for name in names}
