"""The fixture `pvc_board`, in a pytest run of a user's."""

import os
import subprocess
import sys

import pytest

from pvc.hil.connect import connect
from pvc.hil.emulated_port import behind_terminal
from pvc.hil.rig_board import RigBoard
from support import projects
from support.firmware import light_frame

RIG_TEST = f"""
def test_a_light_frame(pvc_board):
    answer = pvc_board.predict("images/light/0.png")
    assert answer.label == {projects.HOSTILE[2]!a} and answer.milliseconds is None
    assert pvc_board.verify(vectors=2, soak=3).soak_frames == 3
"""


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        (["--pvc-port", "emulator"], 0, "1 passed"),
        ([], 1, "no board: give --pvc-port"),
        (["--pvc-port", "loop://", "--pvc-timeout", "0.2"], 1, "no answer to HELLO"),
    ],
)
def test_only_a_board_or_an_emulator_that_was_asked_for_passes(
    host_build, tmp_path, options, code, said
):
    projects.write_images(tmp_path / "images", each=1)
    (tmp_path / "test_rig.py").write_text(RIG_TEST)
    (tmp_path / "pytest.ini").write_text(f"[pytest]\npvc_build = {host_build.folder}\n")
    environment = {key: value for key, value in os.environ.items() if key != "PVC_PORT"}
    command = [sys.executable, "-m", "pytest", "-p", "no:hypothesispytest", *options]
    done = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == code and said in done.stdout, done.stdout + done.stderr


def test_a_board_sees_through_its_own_camera(firmware):
    process = firmware.start([light_frame(45), "repeat"])
    with behind_terminal(process) as port, connect(firmware.build, port, real_board=True) as rig:
        board = RigBoard(rig)
        answer = board.predict(board.capture())
    assert answer.label == projects.HOSTILE[0] and answer.milliseconds > 0
