"""Steering commands: their letters, their bytes, and the controller's parser."""

import binascii

import numpy as np
import pytest

from pvc.errors import Refusal
from pvc.platforms.commands import command_letters
from support.controller import Controller, encode


def test_labels_steer_by_their_meaning():
    labels = ["Forward", "turn_left", "RIGHT", "no line", "ball"]
    assert command_letters(labels, {}) == "FLRSS"
    assert command_letters(labels, {"ball": "K", "RIGHT": "left"}) == "FLLSK"


@pytest.mark.parametrize(
    ("chosen", "cause"), [({"lfet": "L"}, "no label.*left"), ({"left": '"'}, "no command")]
)
def test_a_wrong_command_is_refused(chosen, cause):
    with pytest.raises(Refusal, match=cause):
        command_letters(["left", "right"], chosen)


def test_a_message_is_as_documented():
    body = b"\xa5L\x5a\xec"
    assert encode("L", 90, -20) == body + binascii.crc_hqx(body, 0xFFFF).to_bytes(2, "big")
    assert encode("R", 250, -999)[2:4] == b"\x64\x9c"


@pytest.mark.parametrize("start", [0, 2**32 - 100])
def test_silence_stops_the_robot_for_good(start):
    controller = Controller(patience_ms=250)
    assert controller.current(start) == ("S", 0, 0)
    controller.feed(encode("L", 90, -20), start)
    assert controller.current(start + 249) == ("L", 90, -20)
    later = [250, 2**30, 2**31 + 5, 2**32 + 1]
    assert [controller.current(start + ms)[0] for ms in later] == ["S"] * 4
    controller.feed(encode("F", 80, 0), start + 7)
    assert controller.current(start + 8)[0] == "F"


def test_a_damaged_message_costs_only_itself():
    good, other = encode("F", 80, 3), encode("R", 70, 50)
    flipped = [(int.from_bytes(other) ^ 1 << bit).to_bytes(6) for bit in range(48)]
    for damaged in flipped + [other[:at] + other[at + 1 :] for at in range(6)]:
        assert Controller().feed(good + damaged + good, 0) == [("F", 80, 3)] * 2


def test_noise_steers_nothing():
    assert Controller().feed(np.random.default_rng(0).bytes(50_000), 0) == []
