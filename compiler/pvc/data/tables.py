"""CSV files as people and spreadsheets save them."""

import csv
import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pvc.common.files import read_text
from pvc.errors import Refusal

FILE_COLUMNS = ("file", "filename", "file_name", "image", "path")
_LIMIT = 64 << 20
_HEADER_WITHIN = 20  # lines; a title may come before it


@dataclass(frozen=True)
class Table:
    titles: list[str]
    rows: dict[int, list[str]]  # by line, each with a trimmed cell for each title

    @property
    def keys(self) -> list[str]:
        return [title.casefold() for title in self.titles]


def read_table(path: Path, is_header: Callable[[list[str]], bool], example: str) -> Table:
    """`is_header` gets a row's cells in lower case. `example` is a header that would do."""
    text = read_text(path, _LIMIT)
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        rows = ([cell.strip() for cell in typed] for typed in reader)
        try:
            for titles in rows:
                if is_header([title.casefold() for title in titles]):
                    numbered = ((reader.line_num, cells) for cells in rows)
                    filled = {line: cells for line, cells in numbered if any(cells)}
                    return Table(titles, _as_wide_as(titles, filled, path))
                if reader.line_num > _HEADER_WITHIN:
                    break
        except csv.Error as error:
            raise Refusal(f"{path}:{reader.line_num}: {error}") from None
    raise Refusal(f"{path}: no header: start the file with {example}")


def _as_wide_as(titles: list[str], rows: dict[int, list[str]], path: Path) -> dict[int, list[str]]:
    width = len(titles)
    if not rows:
        raise Refusal(f"{path}: there are no rows under the header")
    for line, cells in rows.items():
        if any(cells[width:]):
            raise Refusal(f"{path}:{line}: more cells than the header has; quote any with a comma")
    return {line: (cells + [""] * width)[:width] for line, cells in rows.items()}
