"""The frame loop from Python: its stop rule, its JSON, and errors inside its hook."""

import signal

import numpy as np
import pytest

from pvc import load
from pvc.runtime.app import App, TensorSpec
from pvc.runtime.loop import Loop
from pvc.runtime.model import Model
from support import builds
from support.builds import floor

BLACK = np.zeros((120, 160), np.uint8)


@pytest.fixture(scope="module")
def follower(tmp_path_factory):
    return builds.line_follower(tmp_path_factory.mktemp("follower"), "host")


def test_a_frame_without_a_line_stops_the_motors_before_the_vote_changes(follower):
    model = load(follower.folder)
    frames = [floor(70), floor(70), floor(), floor(70), floor(70), BLACK]
    answers = list(map(model.step, frames))
    assert "".join(one.command for one in answers) == "FFSFFS"
    assert {one.smoothed for one in answers} == {"Straight"}
    assert (answers[-1].label, answers[-1].index, answers[-1].quality) == ("unknown", None, "dark")


def test_a_single_dark_image_still_has_its_likeliest_label(follower):
    prediction = load(follower.folder).predict(BLACK)
    assert prediction.index == prediction.probabilities.argmax()
    assert (prediction.trusted, prediction.command) == (False, None)


def test_the_marks_show_the_track_the_vote_and_the_frames_own_answer(follower):
    model = load(follower.folder)
    *_, last = map(model.step, [floor(70), floor(70), floor(10)])
    track, top, bottom = Loop(follower.report).marks(last)
    assert (track["box"], top["text"], bottom["text"]) == (list(last.track), "Straight", "left 99%")


class Engine:
    def __init__(self, run):
        self.run = run


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (lambda: signal.raise_signal(signal.SIGINT), KeyboardInterrupt),
        (lambda: 1 / 0, ZeroDivisionError),
    ],
)
def test_ctrl_c_or_an_error_in_the_hook_reaches_the_caller(fault, error):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    specs, faults = (TensorSpec("x", (2,), "int8"),), [fault]
    engine = Engine(lambda inputs: faults.pop()() if faults else inputs)
    model = Model(engine, App("net", specs, specs))
    with pytest.raises(error):
        model.run(np.int8([1, 2]))
    assert model.run(np.int8([1, 2])).outputs[0].tolist() == [1, 2]
