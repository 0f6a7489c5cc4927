"""Label files: one label a line, in the order of the model's outputs."""

import csv
import json
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from pvc.data.images import class_folders
from pvc.errors import Refusal
from pvc.files import read_text

MOST_LABELS = 32_767
LONGEST_LABEL = 200
_NUMBERED = re.compile(r"([0-9]{1,6})(?:\s*[:;,)]\s*|\.?\s+)(.+)")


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


def _from_lines(text: str, is_sheet: bool) -> list[str]:
    trimmed = (line.strip().rstrip(",; " if is_sheet else "") for line in text.split("\n"))
    lines = list(filter(None, trimmed))
    if len(lines) == 1 and (separator := next((s for s in "\t;," if s in lines[0]), None)):
        return next(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    below_title = _by_numbers(lines[1:]) if len(lines) > 2 else None
    labels = _by_numbers(lines) or below_title or lines
    return [",".join(row) for row in csv.reader(labels)] if is_sheet else labels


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
        if path.suffix.lower() == ".json":
            return checked_labels(_from_json(text))
        return checked_labels(_from_lines(text, path.suffix.lower() == ".csv"))
    except (json.JSONDecodeError, RecursionError) as error:
        raise Refusal(f"{path}: this is not valid JSON: {error}") from None
    except (ValueError, csv.Error) as error:
        raise Refusal(f"{path}: {error}") from None
