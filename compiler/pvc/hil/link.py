"""Requests and replies over a serial line that may lose or change any byte."""

import random
import time
from collections.abc import Sequence

import serial

from pvc.errors import CheckFailed
from pvc.hil.ports import read_some
from pvc.hil.protocol import LONGEST_WIRE, REPLY_BIT, Cause, Kind, Packet, Splitter

_TURNAROUND = 0.05  # seconds, for a USB bridge's buffering and the board's polling
_BITS_A_BYTE = 10
_TELLING = ("error", "brownout", "watchdog", "panic", "guru", "rst:")


class LinkError(CheckFailed):
    """The board cannot be reached, or its replies make no sense."""


class BoardReset(LinkError):
    """The board has forgotten the greeting."""


def last_words(lines: Sequence[str]) -> str:
    """The end of a message: what the board printed that best tells why it failed."""
    telling = [line for line in lines if any(word in line.lower() for word in _TELLING)]
    return f" (it said: {(telling or lines)[-1]})" if lines else ""


class Link:
    """One request at a time, sent again until it is answered or `timeout` seconds have passed.

    A board answers a repeat from memory, so nothing is done twice.
    """

    def __init__(self, port: serial.Serial, timeout: float) -> None:
        self.port, self.timeout = port, timeout
        self.repeats = 0
        self._splitter = Splitter()
        self._sequence = random.randrange(256)  # so that an earlier host's replies do not match
        self._repeat_after = _TURNAROUND + LONGEST_WIRE * _BITS_A_BYTE / port.baudrate

    def request(self, kind: Kind, payload: bytes = b"", work: float = 0) -> bytes:
        """The reply's payload. `work` is the seconds that the board may need beside the timeout."""
        self._sequence = (self._sequence + 1) % 256
        try:
            reply = self._exchange(Packet(kind, self._sequence, payload), work)
        except OSError as error:
            raise LinkError(
                f"the port failed ({error}): the board was unplugged, or reset its USB port"
                f"{last_words(self._splitter.lines)}"
            ) from None
        if reply.kind != Kind.REFUSED:
            self._splitter.forget_lines()
            return reply.payload
        cause = int.from_bytes(reply.payload, "little")
        if cause == Cause.NOT_GREETED:
            raise BoardReset(f"the board was reset{last_words(self._splitter.lines)}")
        if cause == Cause.NO_FRAME:
            raise LinkError("the board's camera gave no frame: check its ribbon and the power")
        raise LinkError(f"the board refused a {kind.name} request: flash it again")

    def _exchange(self, packet: Packet, work: float) -> Packet:
        wire, answers = packet.encode(), (packet.kind | REPLY_BIT, Kind.REFUSED)
        pause = self._repeat_after
        start, heard, echoed = time.monotonic(), 0, False
        self.port.write(wire)
        due = start + pause
        while (now := time.monotonic()) < start + self.timeout + work:
            if now >= due:
                self.port.write(wire)
                self.repeats += not work
                pause = min(2 * pause, self.timeout / 8) if work else pause  # it cannot listen
                due = now + pause
            data = read_some(self.port)
            heard += len(data)
            for reply in self._splitter.feed(data):
                if reply.sequence == packet.sequence and reply.kind in answers:
                    return reply
                echoed |= reply == packet
        raise LinkError(
            f"no answer to {Kind(packet.kind).name} in {self.timeout + work:.3g} s: "
            f"{self._why_not(heard, echoed)}{last_words(self._splitter.lines)}"
        )

    def _why_not(self, heard: int, echoed: bool) -> str:
        if echoed:
            return "the port gives back what is sent, so TX is wired to RX, or no firmware runs"
        if not heard:
            return "the board is silent; check its power and the port, or flash it"
        if self._splitter.lines:
            return "the board prints text and no packets; is pvc's firmware running?"
        return f"{heard:,} bytes came, and no sound reply; check the baud rate and the cable"
