"""Label files: one label a line, in the order of the model's outputs."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from pvc.common.files import read_text
from pvc.data.images import class_folders
from pvc.errors import Refusal
from pvc.tasks.scores import MOST_LABELS

LONGEST_LABEL = 200
_NUMBERED = re.compile(r"([0-9]{1,6})(?:\s*[:;,)]\s*|\.?\s+)(.+)")
_LABEL_TITLE = re.compile(r"(label|name|class|category)$", re.IGNORECASE)


def checked_labels(labels: Sequence[str]) -> tuple[str, ...]:
    """The labels, trimmed. Raises ValueError for what no firmware can hold."""
    if not 0 < len(labels) <= MOST_LABELS:
        raise ValueError(f"there are {len(labels):,} labels; pvc takes 1 to {MOST_LABELS:,}")
    trimmed = tuple(unicodedata.normalize("NFC", label.strip()) for label in labels)
    for number, label in enumerate(trimmed, 1):
        if not 0 < len(label) <= LONGEST_LABEL:
            raise ValueError(f"label {number} must have 1 to {LONGEST_LABEL} characters")
        if any(c != "\t" and unicodedata.category(c) in ("Cc", "Cs") for c in label):
            raise ValueError(f"label {number}, {label!r}, holds a control character")
    return trimmed


def _by_numbers(lines: list[str]) -> list[str] | None:
    """Teachable Machine and Coral write `0 cat`. There the numbers, not the lines, give order."""
    matches = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    numbered = sorted((int(match[1]), match[2]) for match in matches)
    if [number for number, _ in numbered] != list(range(len(lines))):
        return None
    labels = [label for _, label in numbered]
    # In `0 fingers` and `2 fingers` the number is the name. ImageNet repeats only a few names.
    return labels if len(set(labels)) >= 0.9 * len(labels) else None


def _from_lines(text: str) -> list[str]:
    lines = list(filter(None, map(str.strip, text.split("\n"))))
    if len(lines) == 1 and (separator := next((s for s in "\t;," if s in lines[0]), None)):
        return next(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    below_title = _by_numbers(lines[1:]) if len(lines) > 2 else None
    return _by_numbers(lines) or below_title or lines


def _from_sheet(text: str) -> list[str]:
    """One row, one column, or a table with a column that numbers its rows from 0."""
    cells = csv.reader(io.StringIO(text), delimiter=max(",;\t", key=text.count))
    rows = [filled for row in cells if (filled := list(filter(None, map(str.strip, row))))]
    if len(rows) == 1:
        return rows[0]
    if all(len(row) == 1 for row in rows):
        return [row[0] for row in rows]
    width = len(rows[-1])
    table = [row for row in rows if len(row) == width]  # without any lines of title
    for titles, body in (([], table), (table[0], table[1:])):
        columns = dict(enumerate(zip(*body, strict=True)))
        counting = [str(number) for number in range(len(body))]
        for place, numbers in columns.items():
            others = [other for other in columns if other != place]
            named = [o for o in others if titles and _LABEL_TITLE.search(titles[o])]
            if set(numbers) == set(counting) and len(chosen := named or others) == 1:
                by_number = dict(zip(numbers, columns[chosen[0]], strict=True))
                return [by_number[number] for number in counting]
    raise ValueError(
        "give one label a line, or a column that numbers them from 0 beside one titled `label`"
    )


def _from_json(text: str) -> list[str]:
    """A list of names, or a map between names and indices in either direction."""
    document = json.loads(text)
    if isinstance(document, dict):
        by_name = all(type(value) is int for value in document.values())
        names = {str(v): k for k, v in document.items()} if by_name else document
        document = [names.get(str(index)) for index in range(len(document))]
    if not isinstance(document, list) or not all(isinstance(name, str) for name in document):
        raise ValueError('give ["cat", "dog"], {"0": "cat", "1": "dog"} or {"cat": 0, "dog": 1}')
    return document


def read_labels(path: Path) -> tuple[str, ...]:
    """From a file, or from a folder's subfolders in the order that Keras and PyTorch give them."""
    try:
        if path.is_dir():
            return checked_labels(list(class_folders(path)))
        text = read_text(path)
        readers = {".json": _from_json, ".csv": _from_sheet, ".tsv": _from_sheet}
        return checked_labels(readers.get(path.suffix.lower(), _from_lines)(text))
    except (json.JSONDecodeError, RecursionError) as error:
        raise Refusal(f"{path}: this is not valid JSON: {error}") from None
    except (ValueError, csv.Error) as error:
        raise Refusal(f"{path}: {error}") from None
