"""Reads the lines that a board's firmware prints."""

import json
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

import serial

from pvc.errors import CheckFailed
from pvc.hil.link import last_words
from pvc.hil.ports import read_some
from pvc.platforms.base import SerialOptions

_LONGEST_LINE = 65_536
_SHOWN_OTHERWISE = {"frame", "status", "smoothed", "label", "confidence"}
_SHOWN_OTHERWISE |= {"wait_ms", "preprocess_ms", "inference_ms"}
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
    """The firmware's records, and other text. Fails after `timeout` seconds with no progress.

    A board that resets while its camera starts says "starting" for ever, but counts from 0 again.
    """
    texts: deque[str] = deque(maxlen=50)
    furthest, boots = -1, 0
    pending, deadline = b"", time.monotonic() + timeout
    while time.monotonic() < deadline:
        try:
            *lines, pending = (pending[-_LONGEST_LINE:] + read_some(port)).split(b"\n")
        except OSError as error:
            raise CheckFailed(f"the port failed ({error}): was the board unplugged?") from None
        for line in filter(None, map(_parsed, lines)):
            yield line
            if isinstance(line, str):
                texts.append("".join(filter(str.isprintable, line[:200])))
            elif "status" not in line:
                boots += 1
            elif line["status"] != "starting":
                deadline, furthest, boots = time.monotonic() + timeout, -1, 0
            elif isinstance(frame := line.get("frame"), int) and frame > furthest:
                deadline, furthest = time.monotonic() + timeout, frame
    resets = max(boots, sum(text.startswith("rst:") for text in texts))
    advice = "it keeps resetting, so check its power supply" if resets > 2 else if_silent
    raise CheckFailed(f"the board gave no result in {timeout:.3g} s: {advice}{last_words(texts)}")


def describe(record: Record) -> str:
    """A record as a line for people."""
    if "status" not in record:
        verdict = record.get("error") or f"self-test {record.get('self_test')}"
        return (
            f"{record.get('model')} ({record['build_id']}): {verdict}; "
            f"sensor {record.get('sensor', 'not named')}, "
            f"{record.get('cores')} core(s), {record.get('free_ram')} B free"
        )
    words = [f"{record.get('frame')!s:>6}"]
    if record["status"] != "ok":
        return "  ".join([*words, f"({record['status']})", str(record.get("error", ""))]).rstrip()
    if "smoothed" in record:
        words.append(f"{record['smoothed']}  (this frame: {record.get('label')}")
        words.append(f"{record.get('confidence')})")
    answer = {key: value for key, value in record.items() if key not in _SHOWN_OTHERWISE}
    words += [json.dumps(answer, ensure_ascii=False)[1:-1]] if answer else []
    return "  ".join([*words, f"{record.get('inference_ms')} ms (measured)"])
