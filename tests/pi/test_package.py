"""The Pi's package, under Debian's own Python for Arm, with no pvc in reach."""

import json
import os
import shutil
import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from PIL import Image

from pvc import load
from pvc.errors import Refusal
from pvc.hil.emulated_port import behind_terminal
from pvc.runtime import uart
from support import builds, foreign, projects
from support.grower import random_bytes
from support.oracle import run_oracle

SCRIPT = """
import json, numpy as np
from net_vision import Model, Refusal
model = Model()
print(json.dumps([model.run(x).outputs[0].tolist() for x in np.load("inputs.npy")]))
frames = np.load("frames.npy")
print(json.dumps([[p.label, p.confidence, p.smoothed] for p in map(model.step, frames)]))
try:
    model.predict(frames[0] / 255)
except Refusal as refusal:
    print(json.dumps(str(refusal)))
"""


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return builds.classifier(tmp_path_factory.mktemp("with space"), "pi", threshold=0.3)


@pytest.fixture(scope="module")
def follower(tmp_path_factory):
    build = builds.line_follower(tmp_path_factory.mktemp("follower"), "pi")
    (build.folder / "drive").mkdir()
    for index, line_at in enumerate([70, 70, 130, 130, None]):
        Image.fromarray(builds.floor(line_at)).save(build.folder / "drive" / f"{index}.png")
    return build


def python(folder, *arguments, start=(sys.executable,)):
    command = [*start, "-E", *arguments]
    return subprocess.run(
        command, cwd=folder, capture_output=True, text=True, timeout=300, check=False
    )


@pytest.mark.skipif(not foreign.AVAILABLE, reason="needs apt-get and qemu-user")
@pytest.mark.parametrize(
    ("program", "cpu"),
    [
        (foreign.PYTHON_64, "cortex-a72"),
        (foreign.PYTHON_64, "cortex-a76"),
        (foreign.PYTHON_32, "max"),
    ],
    ids=["pi4", "pi5", "32-bit"],
)
def test_it_gives_the_oracles_bytes_on_each_pi(classifier, tmp_path, program, cpu):
    shutil.copytree(classifier.folder / "net_vision", tmp_path / "net_vision")
    graph, frames = classifier.int8_graph(), builds.scenery(6)
    inputs = random_bytes(np.random.default_rng(0), graph.inputs[0], 4)
    np.save(tmp_path / "inputs.npy", inputs)
    np.save(tmp_path / "frames.npy", frames)
    done = python(tmp_path, "-c", SCRIPT, start=program.command(cpu))
    assert done.stderr == ""
    outputs, answers, refusal = map(json.loads, done.stdout.splitlines())
    assert outputs == [run_oracle(graph, [one])[0].tolist() for one in inputs]
    desk = map(load(classifier.folder).step, frames)
    assert answers == [[one.label, one.confidence, one.smoothed] for one in desk]
    assert "a float64 array of shape (120, 160, 3) is no rgb frame" in refusal


def test_it_steers_and_calls_the_robot(follower, tmp_path):
    folder = shutil.copytree(follower.folder, tmp_path / "copy")
    (folder / "robot.py").write_text(
        "import sys\n"
        "def on_result(prediction, frame): print(frame.index, prediction.offset, file=sys.stderr)\n"
        "def on_stop(): print('stopped', file=sys.stderr)\n"
    )
    near, far = os.openpty()
    done = python(folder, "-m", "net_vision", "drive", "--uart", os.ttyname(far))
    assert [json.loads(line)["command"] for line in done.stdout.splitlines()] == list("FFFRS")
    assert done.stderr.split("\n")[1:] == ["1 0", "2 75", "3 75", "4 None", "stopped", ""]
    assert os.read(near, 100)[1::6] == b"FFFRSS"


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT])
def test_systemd_or_a_dropped_link_stops_the_motors(follower, tmp_path, stop):
    folder = shutil.copytree(follower.folder, tmp_path / "copy")
    (folder / "robot.py").write_text(
        "import time\n"
        "def on_result(*_): print('driving', flush=True); time.sleep(60)\n"
        "def on_stop(): print('stopped')\n"
    )
    near, far = os.openpty()
    command = [sys.executable, "-m", "net_vision", "drive", "--uart", os.ttyname(far)]
    default = partial(signal.signal, stop, signal.SIG_DFL)  # a background job ignores SIGQUIT
    options = {"cwd": folder, "stdout": subprocess.PIPE, "text": True, "preexec_fn": default}
    with subprocess.Popen(command, **options) as process:
        assert process.stdout.readline() == "driving\n"
        process.send_signal(stop)
        assert (process.stdout.read(), process.wait()) == ("stopped\n", 0)
    assert os.read(near, 100)[1::6] == b"FS"


# A camera that gives the frames of the drive, and before the last waits for the robot to stop.
STALLING = """
import threading
from pathlib import Path
from net_vision._pvc.data import frames, images
import robot
stopped = threading.Event()
robot.on_stop = stopped.set
def camera(*_):
    first, *_, last, _ = map(images.read_image, sorted(Path("drive").iterdir()))
    yield from [first] * 14
    assert stopped.wait(60)
    yield last
frames.pi_camera = camera
from net_vision.__main__ import main
main()
"""


def test_a_silent_camera_stops_the_motors_and_the_votes_are_forgotten(follower):
    near, far = os.openpty()
    done = python(follower.folder, "-B", "-c", STALLING, "picamera", "--uart", os.ttyname(far))
    assert done.returncode == 0, done.stderr
    assert os.read(near, 200)[1::6].endswith(b"FFFSRS")


@pytest.mark.parametrize(("chip", "device"), [("bcm2712", "ttyAMA0"), ("bcm2711", "serial0")])
def test_the_uart_on_the_gpio_header_is_found_on_each_pi(monkeypatch, tmp_path, chip, device):
    (tmp_path / "compatible").write_text(f"raspberrypi,model-b\0brcm,{chip}\0")
    monkeypatch.setattr(uart, "_CHIP_NAMES", tmp_path / "compatible")
    monkeypatch.setattr(uart.Path, "exists", lambda _: False)
    with pytest.raises(Refusal, match=f"/dev/{device}: .*raspi-config"):
        uart.open_port("gpio", 115_200)


def test_a_missing_camera_and_damaged_weights_are_named(follower, tmp_path):
    folder = shutil.copytree(follower.folder, tmp_path / "copy")
    done = python(folder, "-m", "net_vision")
    assert done.returncode == 2 and "sudo apt install python3-picamera2" in done.stderr
    (folder / "net_vision/weights.bin").write_bytes(b"half")
    done = python(folder, "-m", "net_vision", "drive")
    assert done.returncode == 2 and "weights.bin is missing or damaged" in done.stderr


def test_a_library_that_was_cut_short_is_not_loaded(follower, tmp_path):
    package = shutil.copytree(follower.folder, tmp_path / "copy") / "net_vision"
    (package / "aarch64-linux-gnu.so").write_bytes(b"\x7fELF")
    as_on_a_pi = "import sysconfig; sysconfig.get_config_vars()['MULTIARCH'] = 'aarch64-linux-gnu'"
    done = python(package.parent, "-c", f"{as_on_a_pi}; import net_vision; net_vision.Model()")
    assert "aarch64-linux-gnu.so is damaged" in done.stderr


def test_pvc_hil_passes_over_a_serial_line(follower, pvc):
    relay = subprocess.Popen(
        [sys.executable, "-c", RELAY],
        cwd=follower.folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    with behind_terminal(relay) as port:
        outcome = pvc("hil", follower.folder, "--port", port, "--json")
    assert outcome.code == 0, outcome.err
    assert outcome.json["passed"]


# The package on one end of a terminal, whose other end is this process's input and output.
RELAY = """
import os, sys, threading, tty
from net_vision.__main__ import main
near, far = os.openpty()
tty.setraw(far)
def copy(source, sink):
    while True:
        os.write(sink, os.read(source, 4096))
for way in ((0, near), (near, 1)):
    threading.Thread(target=copy, args=way, daemon=True).start()
sys.argv[1:] = ["--rig", os.ttyname(far)]
main()
"""


@pytest.mark.parametrize("target", ["pi", "host"])
def test_an_onnx_build_is_the_same_package(tmp_path, pvc, target):
    keys = {"runtime": "onnx", "labels": projects.LABELS, "pixel_range": "0:1", "window": 3}
    build = builds.built(tmp_path, projects.float_graph(), target, **keys)
    images = projects.write_images(tmp_path / "images", each=2)
    lines = map(json.loads, python(build.folder, "-m", "net_vision", images).stdout.splitlines())
    assert [line["smoothed"] for line in lines] == ["dark"] * 3 + ["grey"] * 2 + ["light"]
    assert pvc("eval", build.folder, images, "--json").json["accuracy"] == 1
    assert len(list(build.folder.glob("net_vision/*.so"))) == (2 if target == "pi" else 0)
