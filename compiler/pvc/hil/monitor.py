"""Reads the lines that a board's firmware prints."""

import json
import time
from collections.abc import Iterator
from typing import Any

import serial

from pvc.errors import CheckFailed
from pvc.hil.ports import read_some
from pvc.platforms.base import SerialOptions

_LONGEST_LINE = 65_536
Record = dict[str, Any]


def _parsed(line: bytes) -> Record | str:
    text = line.decode(errors="replace").strip()
    try:
        record = json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text
    is_firmwares = isinstance(record, dict) and ("status" in record or "build_id" in record)
    return record if is_firmwares else text


def read_lines(
    port: serial.Serial, timeout: float, if_silent: str = SerialOptions.if_silent
) -> Iterator[Record | str]:
    """The firmware's records, and other text. Fails after `timeout` seconds with no frame's."""
    pending, deadline = b"", time.monotonic() + timeout
    while time.monotonic() < deadline:
        try:
            *lines, pending = (pending[-_LONGEST_LINE:] + read_some(port)).split(b"\n")
        except OSError as error:
            raise CheckFailed(f"the port failed ({error}): was the board unplugged?") from None
        for line in filter(None, map(_parsed, lines)):
            yield line
            if isinstance(line, dict) and "status" in line:
                deadline = time.monotonic() + timeout
    raise CheckFailed(f"the board gave no result in {timeout:.3g} s: {if_silent}")


def describe(record: Record) -> str:
    """A record as a line for people."""
    if "status" not in record:
        verdict = record.get("error") or f"self-test {record.get('self_test')}"
        return (
            f"{record.get('model')} ({record['build_id']}): {verdict}; "
            f"{record.get('cores')} core(s), {record.get('free_ram')} B free"
        )
    words = [f"{record.get('frame')!s:>6}"]
    if record["status"] != "ok":
        return "  ".join([*words, f"({record['status']})", str(record.get("error", ""))]).rstrip()
    if "smoothed" in record:
        words.append(f"{record['smoothed']}  (this frame: {record.get('label')}")
        words.append(f"{record.get('confidence')})")
    words += [
        json.dumps(record[k], ensure_ascii=False)
        for k in ("smoothed_labels", "confidences", "points", "outputs")
        if k in record
    ]
    return "  ".join([*words, f"{record.get('inference_ms')} ms (measured)"])
