"""Which of a data set's images are for training, for validation and for testing."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, Protocol, TypeVar

from pvc.common.files import read_text
from pvc.data.annotations.folder import DataFolder
from pvc.errors import Refusal

Part = Literal["training", "validation", "test"]
_NAMES: dict[str, Part] = {
    **dict.fromkeys(("train", "training"), "training"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# Such as `valid`, `train2017`, `obj_Train_data` and `instances_val`, but not `train_station`.
_PART = re.compile(
    rf"(?:obj_|instances_)?({'|'.join(_NAMES)})\d*(?:[-_ ]?(?:data|set|images|labels))?"
)
_LIST_LIMIT = 64 << 20


class InPart(Protocol):
    @property
    def part(self) -> Part | None: ...


Example = TypeVar("Example", bound=InPart)


def part_named(names: Iterable[str]) -> Part | None:
    matches = (_PART.fullmatch(name.casefold()) for name in names)
    return next((_NAMES[match[1]] for match in matches if match), None)


def part_finder(folder: DataFolder) -> Callable[[Path, Path], Part | None]:
    """Gives an image's part, from it and the file that annotates it.

    Lists such as `val.txt` decide, then the names of the folders, and then that file's name.
    """
    listed: dict[Path | None, Part] = {}
    for path in folder.with_suffix(".txt"):
        if part := part_named([path.stem]):
            for line in filter(None, map(str.strip, read_text(path, _LIST_LIMIT).splitlines())):
                with suppress(Refusal):  # a name that fits several images says nothing
                    listed.setdefault(folder.image(line, path), part)

    def find(image: Path, source: Path) -> Part | None:
        names = *folder.parts(image)[:-1], *folder.parts(source)[:-1]
        whole_set = [] if source.stem == image.stem else [source.stem]
        return listed.get(image) or part_named([*names, *whole_set])

    return find


def for_scoring(examples: Sequence[Example]) -> tuple[list[Example], list[str]]:
    """Of a set in several parts, the one that training did not see. With a note that says so."""
    for part in ("test", "validation"):
        chosen = [one for one in examples if one.part == part]
        if 0 < len(chosen) < len(examples):
            return chosen, [f"Of {len(examples):,} images, the {part} part was scored."]
    return list(examples), []


def for_training(examples: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    """Those to train on, and those that the set itself holds out, if any."""
    training = [one for one in examples if one.part in (None, "training")]
    if not training:
        return list(examples), []
    validation = [one for one in examples if one.part == "validation"]
    return training, validation or [one for one in examples if one.part == "test"]
