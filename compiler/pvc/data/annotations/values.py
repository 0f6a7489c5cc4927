"""A table with a row for each image: a column `file`, and a column for each value."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from pvc.data.annotations.faults import Faults, Unlabelled, tally
from pvc.data.annotations.folder import DataFolder, spelling
from pvc.data.annotations.parts import Part, part_finder
from pvc.data.annotations.shapes import no_image
from pvc.data.tables import FILE_COLUMNS, Table, read_table
from pvc.errors import Refusal
from pvc.tomlfile import nearest

VALUES_FILE = "values.csv"
_TABLES = (VALUES_FILE, "_classes.csv")  # the second is Roboflow's, for several labels an image
_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_LARGEST = 1e15
_STARTS_A_NUMBER = re.compile(r"\W{0,2}\d")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class ValuedImage:
    path: Path
    values: tuple[float, ...]
    part: Part | None = None


@dataclass(frozen=True)
class ValueSet:
    names: tuple[str, ...]
    images: list[ValuedImage]  # in the order of the rows
    notes: list[str]


def read_values(data: Path, names: tuple[str, ...] = ()) -> ValueSet:
    """`data` is the table, or a folder with one in it or in each part. `names` picks columns."""
    folder, faults = DataFolder(data.parent if data.is_file() else data), Faults()
    paths = [data] if data.is_file() else [p for p in folder.files if p.name.lower() in _TABLES]
    if not paths:
        raise Unlabelled(
            f"{data} holds no {VALUES_FILE}: write one with a column `file`, and one for each value"
        )
    part_of, images, notes = part_finder(folder), dict[Path, ValuedImage](), list[str]()
    for path in paths:
        table = read_table(path, _is_header, "`file`, and then the name of each value")
        file = table.keys.index(next(key for key in FILE_COLUMNS if key in table.keys))
        columns = _columns(table, file, names, path)
        if not names:
            remarks = [column for column in columns if not _has_numbers(table, column)]
            notes += tally(
                "Columns with no number, which are left out", [table.titles[c] for c in remarks]
            )
            if not (columns := [column for column in columns if column not in remarks]):
                raise Refusal(f"{path}: no column holds numbers")
        names = names or tuple(table.titles[column] for column in columns)
        commas = [_has_decimal_commas(table, column) for column in columns]
        for line, cells in table.rows.items():
            with faults.caught():
                if not (image := folder.image(cells[file], path)):
                    raise no_image(f"{path}:{line}", cells[file])
                values = tuple(
                    _number(cells[column], comma, f"{path}:{line}: {table.titles[column]}")
                    for column, comma in zip(columns, commas, strict=True)
                )
                found = ValuedImage(image, values, part_of(image, path))
                if images.setdefault(image, found).values != values:
                    raise Refusal(f"{path}:{line}: an earlier row gives {image.name} other values")
    faults.refuse()
    unlisted = [] if data.is_file() else [path for path in folder.images if path not in images]
    notes += tally("Images with no row, which are left out", unlisted)
    return ValueSet(names, list(images.values()), notes)


def _is_header(keys: list[str]) -> bool:
    return not set(keys).isdisjoint(FILE_COLUMNS) and sum(map(bool, keys)) > 1


def _columns(table: Table, file: int, names: tuple[str, ...], path: Path) -> list[int]:
    """A column with no title, such as the index that pandas writes, holds no value."""
    titled = [column for column, title in enumerate(table.titles) if title and column != file]
    by_name = {spelling(table.titles[column]): column for column in titled}
    if len(by_name) < len(titled):
        raise Refusal(f"{path}: two columns have the same title")
    is_unnamed = names == tuple(map(str, range(len(titled)))) and "0" not in by_name
    if not names or is_unnamed:
        return titled
    for name in names:
        if spelling(name) not in by_name:
            titles = (table.titles[column] for column in titled)
            raise Refusal(f"{path}: there is no column {name!r}; {nearest(name, titles)}")
    return [by_name[spelling(name)] for name in names]


def _has_numbers(table: Table, column: int) -> bool:
    cells = (row[column].lower() for row in table.rows.values())
    return any(cell in _WORDS or _STARTS_A_NUMBER.match(cell) for cell in cells)


def _has_decimal_commas(table: Table, column: int) -> bool:
    """`1,250` could have a thousands separator, unless a neighbour such as `0,5` says not."""
    cells = [row[column] for row in table.rows.values() if "," in row[column]]
    return not all(map(_THOUSANDS.fullmatch, cells))


def _number(cell: str, decimal_comma: bool, place: str) -> float:
    text = cell.replace("\N{MINUS SIGN}", "-")
    try:
        value = float(_WORDS.get(text.lower(), text.replace(",", ".") if decimal_comma else text))
    except ValueError:
        value = math.nan
    if not abs(value) < _LARGEST:
        found = f"is {cell[:40]!r}" if cell else "is empty"
        raise Refusal(f"{place} {found}: give a plain number, such as -1250.5")
    return value
