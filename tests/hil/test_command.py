"""`pvc hil`, on emulated cores and on the ESP32's own firmware."""

import json
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image

from pvc.build.pipeline import build
from pvc.device import toolchain
from pvc.device.toolchain import toolchain_for
from pvc.hil.emulated_port import behind_terminal, rig_files
from pvc.hil.monitor import read_lines
from pvc.hil.ports import open_port, read_some
from pvc.hil.result import RigResult
from pvc.platforms.esp32.platform import Esp32
from pvc.vision import Preprocessor
from support import projects
from support.firmware import change_a_weight, change_an_output, copy_of, light_frame, rgb565

FRAMES = [light_frame(128), "repeat"]


@pytest.mark.parametrize("target", ["esp32", "openmv-h7", "pi", "host"])
def test_the_emulator_passes_and_measures_no_time(pvc, light, tmp_path, target):
    build(out=tmp_path, target=target, **light)
    done = pvc("hil", tmp_path, "--port", "emulator", "--soak", 5, "--json")
    assert done.code == 0, done.err
    keys = "passed", "emulated", "vectors", "soak_frames", "latency", "free_ram"
    assert [done.json[key] for key in keys] == [True, True, 10, 5, None, None]


@pytest.mark.parametrize("target", ["esp32", "openmv-h7"])
def test_one_changed_weight_fails(pvc, light, tmp_path, target):
    change_a_weight(build(out=tmp_path / "out", target=target, **light))
    result = tmp_path / "rig.json"
    result.write_text('{"passed": true}')
    done = pvc("hil", tmp_path / "out", "--port", "emulator", "--result", result)
    assert done.code == 1 and "FAILED" in done.out and "weights on the board" in done.err
    assert json.loads(result.read_text())["passed"] is False


@pytest.mark.parametrize(
    ("target", "name"),
    [("openmv-h7", "camera/light_weights.bin"), ("pi", "light_vision/arm-linux-gnueabihf.so")],
)
def test_a_damaged_file_that_the_board_would_run_fails(pvc, light, tmp_path, target, name):
    path = build(out=tmp_path, target=target, **light).folder / name
    path.write_bytes(path.read_bytes()[:-200])
    done = pvc("hil", tmp_path, "--port", "emulator")
    assert done.code == 1 and f"{path.name} is not as it was built" in done.err


def test_a_wrong_byte_is_named(pvc, host_build, tmp_path):
    built = copy_of(host_build, tmp_path)
    change_an_output(built)
    done = pvc("hil", built.folder, "--port", "emulator")
    assert done.code == 1 and "vector 1: " in done.err and "1 of 3 values: value 2 is" in done.err


def test_the_users_own_data_is_sent(pvc, host_build, tmp_path):
    images = projects.write_images(tmp_path / "images", each=2)
    done = pvc("hil", host_build.folder, "--port", "emulator", "--data", images)
    assert done.code == 0 and "6 with every byte equal" in done.out and "not measured" in done.out


def test_a_board_gives_its_timing_and_headroom_and_then_drives_again(
    pvc, firmware, tmp_path, monkeypatch
):
    folder, result = firmware.build.folder, tmp_path / "rig.json"
    with behind_terminal(firmware.start(FRAMES, heap=150_000)) as port:
        done = pvc("hil", folder, "--port", port, "--real-board", "--soak", 30, "--result", result)
        with open_port(port, Esp32.serial) as line:
            records = (record for record in read_lines(line, 30) if isinstance(record, dict))
            assert any(record.get("status") == "ok" for record in records)
    found = json.loads(result.read_text())
    latency = found["latency"]
    assert done.code == 0 and "(measured, 40 runs)" in done.out
    assert "Modelled" in done.out and "on one core" in done.out
    assert 0 < latency["median_ms"] <= latency["p95_ms"] <= latency["worst_ms"]
    assert firmware.notes()["robot"].count([6, -1]) == 1  # paused, with no label to steer by
    assert found["free_stack"] == 4321
    assert 70_000 < found["free_ram"] <= 150_000 - sum(firmware.build.report.ram.blocks)
    monkeypatch.setattr(toolchain, "which", lambda tool: None)  # this firmware is not Xtensa code
    assert "rig" in pvc("check", folder, "--rig", result).out


def test_a_pyserial_url_reaches_a_board_elsewhere(pvc, host_build):
    program = toolchain_for("sanitized").build(
        rig_files(host_build), ["-Wall", "-Wextra", "-Werror"]
    )

    def serve():
        with server.accept()[0] as line:
            subprocess.run([program], stdin=line, stdout=line, check=False, timeout=120)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        url = f"socket://127.0.0.1:{server.getsockname()[1]}"
        done = pvc("hil", host_build.folder, "--port", url, "--json")
    assert done.code == 0
    assert (done.json["emulated"], done.json["latency"]) == (True, None)  # as the far end says


def test_firmware_that_takes_itself_for_a_board_is_not_timed_over_a_socket_or_terminal(
    pvc, firmware, tmp_path
):
    folder, result = firmware.build.folder, tmp_path / "rig.json"

    def require_untimed(port):
        done = pvc("hil", folder, "--port", port, "--vectors", 1, "--result", result)
        assert done.code == 0 and "--real-board" in done.out
        assert json.loads(result.read_text())["latency"] is None
        assert pvc("check", folder, "--rig", result).code == 2

    def relay(port):
        with server.accept()[0] as line, open_port(port, Esp32.serial) as board, suppress(OSError):
            line.setblocking(False)
            while True:
                with suppress(BlockingIOError):
                    if not board.write(line.recv(4096)):
                        return
                line.sendall(read_some(board))

    with behind_terminal(firmware.start(FRAMES)) as port:
        require_untimed(port)
        with socket.create_server(("127.0.0.1", 0)) as server:
            thread = threading.Thread(target=relay, args=[port], daemon=True)
            thread.start()
            require_untimed(f"socket://127.0.0.1:{server.getsockname()[1]}")
            thread.join()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_gives_the_board_back_to_its_robot(firmware, number):
    def pauses():
        return firmware.notes().get("robot", []).count([6, -1])

    program = [sys.executable, "-c", "from pvc.cli.main import main; main()"]
    with behind_terminal(firmware.start(FRAMES)) as port:
        options = "hil", firmware.build.folder, "--port", port, "--soak", "100000000"
        with subprocess.Popen([*program, *options]) as host:
            while not pauses() and host.poll() is None:
                time.sleep(0.05)
            host.send_signal(number)
        with open_port(port, Esp32.serial) as line:
            records = (record for record in read_lines(line, 30) if isinstance(record, dict))
            assert (host.returncode, next(records)["status"]) == (130, "ok")


def test_a_result_of_format_1_still_opens():
    text = """{"format": 1, "passed": true, "name": "net", "target": "esp32", "board": "esp32cam",
        "build_id": "0123456789abcdef", "emulated": false, "vectors": 10, "soak_frames": 0,
        "failures": [], "resets": [], "repeats": 0, "free_ram": 9000, "free_stack": 800, "latency":
        {"method": "measured", "runs": 10, "median_ms": 1.5, "p95_ms": 2.5, "worst_ms": 3.5}}"""
    assert RigResult.model_validate_json(text).latency.p95_ms == 2.5


def test_a_board_with_another_build_fails(pvc, firmware, host_build):
    with behind_terminal(firmware.start(FRAMES)) as port:
        done = pvc("hil", host_build.folder, "--port", port, "--json")
    assert done.code == 1 and (done.json["passed"], done.json["vectors"]) == (False, 0)
    assert f"runs the build {firmware.build.report.build_id}" in done.err


def test_a_board_that_cannot_start_is_quoted(pvc, firmware):
    with behind_terminal(firmware.start(heap=10)) as port:
        done = pvc("hil", firmware.build.folder, "--port", port, "--timeout", 1.5)
    assert done.code == 1 and "memory: the model wants" in done.err


def test_frames_are_added_upright_to_a_class_folder(pvc, firmware, tmp_path):
    rgb = np.random.default_rng(0).choice(np.uint8([0, 255]), (96, 96, 3))
    folder, seen = tmp_path / "données" / "t junction", tmp_path / "seen"
    folder.mkdir(parents=True)
    (folder / "frame-00007.png").write_text("mine")
    with behind_terminal(firmware.start([rgb565(rgb), "repeat"])) as port:
        options = "--capture", folder, "--frames", 2, "--seen", seen, "--json"
        done = pvc("hil", firmware.build.folder, "--port", port, *options)
    paths = [folder / f"frame-0000{number}.png" for number in (8, 9)]
    assert done.json["frames"] == [{"path": str(path), "quality": "usable"} for path in paths]
    assert (folder / "frame-00007.png").read_text() == "mine"
    saved = np.asarray(Image.open(paths[1]))
    assert np.array_equal(saved, np.rot90(rgb, -1))
    for_training = Preprocessor(firmware.build.report.preprocessing).picture(saved).values
    assert np.abs(np.asarray(Image.open(seen / paths[1].name), int) - for_training).max() <= 2


def test_a_capture_without_a_camera_names_the_cause(pvc, firmware, tmp_path):
    with behind_terminal(firmware.start(["absent", "repeat"])) as port:
        done = pvc("hil", firmware.build.folder, "--port", port, "--capture", tmp_path)
    assert done.code == 1 and "camera gave no frame" in done.err and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--port", "no-such-port"], "does not open"),
        (["--port", "nonsense://x"], "does not open"),
        (["--port", "emulator", "--flash"], "no flashing"),
        (["--port", "emulator", "--capture", "x"], "no camera"),
        (["--port", "emulator", "--frames", 3], "--frames needs --capture"),
        (["--port", "emulator", "--data", "absent"], "absent"),
    ],
)
def test_a_wrong_call_is_refused(pvc, host_build, options, cause):
    done = pvc("hil", host_build.folder, *options)
    assert done.code == 2 and cause in done.err


@pytest.mark.parametrize("target", ["esp32", "openmv-h7"])
def test_a_real_model_passes_on_the_emulator(pvc, corpus, tmp_path, target):
    build(corpus / "models/vww_96_int8.tflite", out=tmp_path, target=target, pixel_range="0:1")
    assert pvc("hil", tmp_path, "--port", "emulator", "--vectors", 4).code == 0
