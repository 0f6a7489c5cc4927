"""Both ends of the protocol, on packets that are wrong in every way but often pass the checksum."""

import os
import random
import struct
import zlib
from contextlib import suppress

from pvc.device.toolchain import toolchain_for
from pvc.errors import CheckFailed
from pvc.hil.emulated_port import rig_files
from pvc.hil.link import Link
from pvc.hil.protocol import LONGEST_WIRE, REPLY_BIT, Kind, Packet, Splitter, framed
from pvc.hil.rig import Rig
from pvc.hil.verification import verify
from support.programs import run_program

ROUNDS = int(os.environ.get("PVC_FUZZ_ROUNDS", "1"))
EDGES = [0, 1, 2, 3, 255, 256, 257, 512, 767, 768, 769, 2**31, 2**32 - 256, 2**32 - 1, *[0] * 6]
WORDS = {Kind.WRITE: 2, Kind.READ: 3, Kind.RUN: 1}


def words(chance, count):
    return struct.pack(f"<{count}I", *chance.choices(EDGES, k=count))


def wild_request(chance):
    kind = chance.choice([*Kind, Kind.HELLO, *[Kind.WRITE, Kind.READ] * 3, chance.randrange(256)])
    count = chance.choice([WORDS.get(kind, 0)] * 3 + [chance.randrange(4)])
    extra = chance.choice([0, 0, 0, 1, 255, 256, 257, 260, 600])
    payload = words(chance, count) + chance.randbytes(extra)
    length = chance.choice([len(payload)] * 6 + [0, len(payload) + 1, 272, 0xFFFF])
    body = struct.pack("<BBH", kind, chance.randrange(256), length) + payload
    wire = framed(body + struct.pack("<I", zlib.crc32(body)))
    cut = chance.randrange(len(wire))
    return chance.choice([wire] * 8 + [wire[:cut], wire[:cut] + chance.randbytes(9) + wire[cut:]])


def on_board(build, sent):
    return Splitter().feed(run_program(toolchain_for("sanitized"), rig_files(build), sent))


def test_no_request_overruns_the_board_or_stops_it_answering(host_build):
    for seed in range(ROUNDS):
        chance = random.Random(seed)
        sent = b"".join(wild_request(chance) for _ in range(10_000))
        replies = on_board(host_build, sent + Packet(Kind.HELLO, 7, b"last").encode())
        assert {reply.kind & ~REPLY_BIT for reply in replies} == {1, 2, 3, 4, 6, 0x7F}
        assert replies[-1].sequence == 7
        assert replies[-1].payload.endswith(host_build.report.build_id.encode())


def test_a_packet_with_a_false_length_gets_no_answer(host_build):
    def with_length(length, payload):
        body = struct.pack("<BBH", Kind.HELLO, 0, length) + payload
        return framed(body + struct.pack("<I", zlib.crc32(body)))

    false = with_length(0xFFFF, b"x") + with_length(0, b"x") + with_length(60_000, bytes(60_000))
    assert on_board(host_build, false) == []
    assert len(on_board(host_build, false + with_length(1, b"x"))) == 1


class WildBoard:
    """It greets as the build does, most of the time, and answers all else with nonsense."""

    baudrate, in_waiting = 115_200, 1

    def __init__(self, report, chance):
        self._hello = struct.pack("<III", 1, 0, report.weights_crc) + report.build_id.encode()
        self._chance, self._splitter, self._due = chance, Splitter(), b""

    def write(self, data):
        chance, [(kind, sequence, payload)] = self._chance, self._splitter.feed(data)
        sizes = {Kind.RUN: 16, Kind.CAPTURE: 28, Kind.READ: int.from_bytes(payload[8:12], "little")}
        reply = self._hello if kind == Kind.HELLO else words(chance, 64)[: sizes.get(kind, 0)]
        if kind == Kind.CAPTURE:
            reply = struct.pack("<4I", *chance.choices([0, 1, 3, 9, 2**31], k=4)) + words(chance, 3)
        if chance.random() < 0.05:
            kind = chance.choice([kind, Kind.REFUSED])
            reply = chance.choice([reply[:-1], words(chance, 1), chance.randbytes(28)])
        self._due += chance.randbytes(20) + Packet(kind | REPLY_BIT, sequence, reply).encode()

    def read(self, _):
        data, self._due = self._due, b""
        return data


def test_no_reply_makes_the_host_crash_or_pass(host_build):
    graph, causes = host_build.int8_graph(), set()
    for seed in range(300 * ROUNDS):
        rig = Rig(host_build, graph, Link(WildBoard(host_build.report, random.Random(seed)), 30))
        result = verify(rig, vectors=4)
        assert not result.passed and result.failures[0].isprintable()
        causes.add(result.failures[0].split(": ")[-1][:9])
        with suppress(CheckFailed):
            assert rig.capture().pixels.size
    assert len(causes) >= 3


def test_endless_noise_takes_bounded_memory():
    splitter, chance = Splitter(), random.Random(0)
    for piece in (b"x" * 4000, b"a line\n" * 500, chance.randbytes(4000)):
        for _ in range(50):
            assert splitter.feed(piece) == []
        assert sum(map(len, splitter.lines)) < 40 * LONGEST_WIRE
    packet = Packet(Kind.READ | REPLY_BIT, 3, bytes(range(256)))
    assert [found for byte in packet.encode() for found in splitter.feed(bytes([byte]))] == [packet]
    assert b"\x03" not in packet.encode()
