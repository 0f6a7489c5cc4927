import os
import signal
import subprocess
import sys

import pytest

from pvc.runtime import signals

PROGRAM = """
import pathlib, runpy, signal, sys, time
for name in ("INT", "QUIT", "HUP", "TSTP"):
    signal.signal(getattr(signal, "SIG" + name), signal.SIG_DFL)
if sys.argv[2] == "nohup":
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
with runpy.run_path(sys.argv[1])["interrupt_on_signals"]():
    try:
        while True:
            print("forward", flush=True)
            time.sleep(0.01)
    finally:
        print("stop", flush=True)
        time.sleep(0.1)
        pathlib.Path("stopped").touch()
"""


def driving(folder, mode=""):
    command = [sys.executable, "-S", "-c", PROGRAM, signals.__file__, mode]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "QUIT", "USR1", "ALRM", "XCPU", "TSTP"])
def test_a_signal_lets_the_clean_up_finish_even_when_it_comes_twice(name, tmp_path):
    with driving(tmp_path) as process:
        process.stdout.readline()
        process.send_signal(getattr(signal, f"SIG{name}"))
        assert b"stop\n" in process.stdout
        process.send_signal(getattr(signal, f"SIG{name}"))
        process.wait(60)
    assert (tmp_path / "stopped").exists()


def test_a_lost_output_ends_the_program_and_does_not_break_its_clean_up(tmp_path):
    with driving(tmp_path) as process:
        process.stdout.readline()
        process.stdout.close()
        process.wait(60)
    assert (tmp_path / "stopped").exists()


def test_a_signal_that_nohup_ignores_stays_ignored(tmp_path):
    with driving(tmp_path, "nohup") as process:
        process.stdout.readline()
        os.kill(process.pid, signal.SIGHUP)
        lines = [process.stdout.readline() for _ in range(20)]
        process.terminate()
    assert lines == [b"forward\n"] * 20
