"""The link survives a bad line, or fails in time and names the cause."""

import random
import time
from contextlib import ExitStack

import pytest

from pvc.hil.emulated_port import behind_terminal
from pvc.hil.link import Link
from pvc.hil.ports import open_port
from pvc.hil.rig import Rig
from pvc.hil.verification import verify
from pvc.platforms.esp32.platform import Esp32
from support.firmware import light_frame

BOOT_NOISE = b"\xff\xc0\x00\xc1ets Jun  8 2016\r\n\r\nrst:0xf (RTCWDT_BROWN_OUT_RESET)\r\n"


class Line:
    """A port to the firmware, with faults on the way. `on_write` gets the count of packets."""

    baudrate = 10_000_000

    def __init__(self, firmware, stack):
        self._firmware, self._stack = firmware, stack
        self.spoil, self.on_write, self._writes = (lambda data: data), (lambda count: None), 0
        self.reset()

    def reset(self):
        self._stack.close()
        process = self._firmware.start([light_frame(128), "repeat"])
        url = self._stack.enter_context(behind_terminal(process))
        self.port, self._noise = self._stack.enter_context(open_port(url, Esp32.serial)), BOOT_NOISE

    @property
    def in_waiting(self):
        return self.port.in_waiting

    def read(self, size):
        noise, self._noise = self._noise, b""
        return noise + self.spoil(self.port.read(size))

    def write(self, data):
        self._writes += 1
        self.on_write(self._writes)
        self.port.write(self.spoil(data))


@pytest.fixture
def line(firmware):
    with ExitStack() as stack:
        yield Line(firmware, stack)


@pytest.fixture
def trial(firmware):
    def run(port, timeout=30, **options):
        rig = Rig(firmware.build, firmware.build.int8_graph(), Link(port, timeout), wired=True)
        return verify(rig, **options)

    return run


def test_dropped_changed_and_added_bytes_are_survived(line, trial):
    chance = random.Random(0)

    def spoil(byte):
        if chance.random() > 0.005:
            return bytes([byte])
        return chance.choice([b"", chance.randbytes(1), b"cam_hal: EV-VSYNC-OVF\r\n\xc0"])

    line.spoil = lambda data: b"".join(map(spoil, data))
    result = trial(line, vectors=3, soak=20)
    assert result.passed and result.repeats > 5 and result.latency.runs == 23


@pytest.mark.parametrize("packet", [3, 6])
def test_a_reset_among_the_vectors_is_survived_and_reported(line, trial, packet):
    line.on_write = lambda count: count == packet + 6 and line.reset()
    result = trial(line, vectors=8)
    assert (result.passed, result.vectors, len(result.resets)) == (True, 8, 1)
    assert "BROWN_OUT" in result.resets[0]


def test_a_reset_fails_a_soak(line, trial):
    line.on_write = lambda count: count == 60 and line.reset()
    result = trial(line, vectors=1, soak=100)
    assert not result.passed and result.soak_frames < 100
    assert result.failures[0].startswith(
        f"soak frame {result.soak_frames + 1}: the board was reset"
    )


def test_a_board_that_keeps_resetting_fails(line, trial, monkeypatch):
    greet = Rig.greet
    monkeypatch.setattr(Rig, "greet", lambda rig: (greet(rig), line.reset()))
    assert "check its power supply" in trial(line).failures[0]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: b"", "the board is silent"),
        (lambda data: b"\xfe\x80" * 400, "check the baud rate"),
        (lambda data: b"Guru Meditation Error: Core 1 panic'ed\r\n", "said: Guru Meditation"),
    ],
)
def test_a_line_that_dies_in_mid_run_fails_within_the_timeout(line, firmware, spoil, cause):
    rig = Rig(firmware.build, firmware.build.int8_graph(), Link(line, 30))
    rig.greet()
    line.spoil, rig.link.timeout, start = spoil, 0.3, time.monotonic()
    result = verify(rig)
    assert not result.passed and cause in result.failures[0] and time.monotonic() - start < 10


def test_an_unplugged_board_is_named(line, trial):
    line.on_write = lambda count: count == 10 and line.port.close()
    assert "unplugged" in trial(line).failures[0]


def test_a_port_that_echoes_does_not_pass(trial):
    with open_port("loop://", Esp32.serial) as port:
        assert "TX is wired to RX" in trial(port, timeout=0.3).failures[0]
