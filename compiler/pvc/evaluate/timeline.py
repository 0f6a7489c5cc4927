"""The CSV file that says what each frame of a drive shows."""

import bisect
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from pvc.data.tables import FILE_COLUMNS, read_table
from pvc.errors import Refusal

_FRAME_COLUMNS = ("frame", *FILE_COLUMNS, "index")
_TIME_COLUMNS = ("seconds", "time", "time_s", "t")
_LABEL_COLUMNS = ("label", "class")


class Row(NamedTuple):
    line: int
    start: str  # a file's name, a frame's number or a time
    label: str


@dataclass(frozen=True)
class Timeline:
    """Each row's label holds from its frame until the next row's."""

    path: Path
    timed: bool
    rows: tuple[Row, ...]

    def by_frame(self, names: Sequence[str], seconds: Sequence[float]) -> list[str]:
        """A label for each frame. `names` are the files' paths within their folder, if any."""
        starts = self._at_times(seconds) if self.timed else self._at_frames(names, len(seconds))
        changes: dict[int, Row] = {}
        for frame, row in sorted(zip(starts, self.rows, strict=True)):
            if frame >= len(seconds):
                raise self._fault(row, f"the drive ends before {row.start}: is it the right file?")
            if frame in changes and changes[frame].label != row.label:
                raise self._fault(row, f"line {changes[frame].line} gives this frame another label")
            changes[frame] = row
        if 0 not in changes:
            raise self._fault(changes[min(changes)], "no row gives the label of the first frame, 0")
        labels: list[str] = []
        for frame in range(len(seconds)):
            labels.append(changes[frame].label if frame in changes else labels[-1])
        return labels

    def _at_frames(self, names: Sequence[str], count: int) -> list[int]:
        files = _file_index(names)
        starts = [row.start.replace("\\", "/").casefold() for row in self.rows]
        starts = [re.sub(r"^([0-9]+)[.,]0$", r"\1", start) for start in starts]  # as pandas writes
        named = [files.get(start, files.get(PureWindowsPath(start).name)) for start in starts]
        if None not in named:
            return [frame for frame in named if frame is not None]
        for row, start, frame in zip(self.rows, starts, named, strict=True):
            if not (start.isdecimal() and len(start) < 12) and frame is None:
                raise self._fault(row, f"{row.start!r} is not the name or the number of one frame")
        if not all(start.isdecimal() for start in starts):
            raise self._fault(self.rows[named.index(None)], "a number among names of files")
        numbers = [int(start) for start in starts]
        counts_from_one = min(numbers) == 1 and max(numbers) == count
        return [number - counts_from_one for number in numbers]

    def _at_times(self, times: Sequence[float]) -> list[int]:
        rounding = 0.005  # of times written to two decimals
        return [bisect.bisect_left(times, self._seconds(row) - rounding) for row in self.rows]

    def _seconds(self, row: Row) -> float:
        try:
            parts = [float(part) for part in row.start.replace(",", ".").split(":")]
        except ValueError:
            parts = [math.nan]
        if len(parts) > 3 or not all(0 <= part < math.inf for part in parts):
            raise self._fault(row, f"{row.start!r} is not a time, such as 12.5 or 1:02")
        return math.fsum(part * 60**place for place, part in enumerate(reversed(parts)))

    def _fault(self, row: Row, cause: str) -> Refusal:
        return Refusal(f"{self.path}:{row.line}: {cause}")


def _file_index(names: Sequence[str]) -> dict[str, int | None]:
    """Frames by path, name and stem. One that several frames share gives None."""
    index: dict[str, int | None] = {}
    for frame, name in enumerate(names):
        path = Path(name.casefold())
        for key in {path.as_posix(), path.name, path.stem}:
            index[key] = None if key in index else frame
    return index


def read_timeline(path: Path) -> Timeline:
    example = "`frame,label` or `seconds,label`"
    table = read_table(path, lambda keys: _columns(keys) is not None, example)
    columns = _columns(table.keys)
    assert columns
    for line, cells in table.rows.items():
        for column in columns:
            if not cells[column]:
                raise Refusal(f"{path}:{line}: the cell under {table.titles[column]} is empty")
    start, label = columns
    rows = (Row(line, cells[start], cells[label]) for line, cells in table.rows.items())
    return Timeline(path, table.keys[start] in _TIME_COLUMNS, tuple(rows))


def _columns(keys: list[str]) -> tuple[int, int] | None:
    start = next((name for name in (*_FRAME_COLUMNS, *_TIME_COLUMNS) if name in keys), None)
    label = next((name for name in _LABEL_COLUMNS if name in keys), None)
    return None if start is None or label is None else (keys.index(start), keys.index(label))
