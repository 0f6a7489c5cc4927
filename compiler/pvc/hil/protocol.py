"""The rig's packets, as `templates/runtime/pvc_rig.c` reads and writes them."""

import re
import struct
import zlib
from collections import deque
from enum import IntEnum
from typing import NamedTuple

VERSION = 1
CHUNK = 256  # the most bytes of a tensor in one packet
FRAME_REGION = NOT_KNOWN = 0xFFFFFFFF
REPLY_BIT = 0x80
BOARD = 0  # the platform whose times count

_MARK, _ESCAPE, _ESCAPED_BIT = b"\xc0", b"\xc1", 0x20
_HEAD, _TAIL = struct.Struct("<BBH"), struct.Struct("<I")
LONGEST_WIRE = 2 * (_HEAD.size + 8 + CHUNK + _TAIL.size) + 2
_KEPT_LINES = 20


class Kind(IntEnum):
    HELLO = 1
    WRITE = 2
    RUN = 3
    READ = 4
    CAPTURE = 5
    GOODBYE = 6
    REFUSED = 0xFF


class Cause(IntEnum):
    """Why a board refused."""

    NOT_GREETED = 1
    BAD_REQUEST = 2
    NO_FRAME = 3


class Packet(NamedTuple):
    kind: int
    sequence: int
    payload: bytes = b""

    def encode(self) -> bytes:
        body = _HEAD.pack(self.kind, self.sequence, len(self.payload)) + self.payload
        return framed(body + _TAIL.pack(zlib.crc32(body)))


def framed(raw: bytes) -> bytes:
    """Between two marks, with no mark inside, and no Ctrl-C to stop MicroPython."""
    escaped = re.sub(b"[\xc0\xc1\x03]", lambda m: _ESCAPE + bytes([m[0][0] ^ _ESCAPED_BIT]), raw)
    return _MARK + escaped + _MARK


def _decode(wire: bytes) -> Packet | None:
    raw = re.sub(b"\xc1(.)", lambda m: bytes([m[1][0] ^ _ESCAPED_BIT]), wire, flags=re.DOTALL)
    body, tail = raw[: -_TAIL.size], raw[-_TAIL.size :]
    if len(body) < _HEAD.size or tail != _TAIL.pack(zlib.crc32(body)):
        return None
    kind, sequence, length = _HEAD.unpack_from(body)
    return Packet(kind, sequence, body[_HEAD.size :]) if length == len(body) - _HEAD.size else None


class Splitter:
    """Finds packets in a stream, in bounded memory. It keeps the last text between them."""

    def __init__(self) -> None:
        self._pending = b""
        self._lines: deque[str] = deque(maxlen=_KEPT_LINES)

    def feed(self, data: bytes) -> list[Packet]:
        *whole, self._pending = (self._pending + data).split(_MARK)
        packets = []
        for piece in filter(None, whole):
            if packet := _decode(piece):
                packets.append(packet)
            else:
                self._lines += _text_lines(piece)
        if len(self._pending) > LONGEST_WIRE:  # no packet, so all but its last line is past
            past, _, last = self._pending.rpartition(b"\n")
            self._lines += _text_lines(past)
            self._pending = last[-LONGEST_WIRE:]
        return packets

    @property
    def lines(self) -> list[str]:
        return [*self._lines, *_text_lines(self._pending)]

    def forget_lines(self) -> None:
        self._lines.clear()


def _text_lines(piece: bytes) -> list[str]:
    lines = (line.strip() for line in piece.decode(errors="replace").split("\n"))
    return [line[:LONGEST_WIRE] for line in lines if line.isprintable() and _is_text(line)]


def _is_text(line: str) -> bool:
    return len(line) > 3 and "\N{REPLACEMENT CHARACTER}" not in line
