"""The real PlatformIO on the project, offline: only the platform and its compiler are stand-ins."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest
import serial
from platformio.dependencies import get_core_dependencies

from pvc.build.pipeline import build
from pvc.device.tools import call, write_files
from pvc.errors import CheckFailed
from pvc.hil.emulated_port import behind_terminal
from pvc.hil.monitor import read_lines
from pvc.hil.ports import open_port
from pvc.platforms.base import SerialOptions
from pvc.platforms.esp32.firmware import PLATFORM
from support.firmware import Firmware, light_frame, light_project, portable_build, sdk_files
from support.projects import HOSTILE

FIX = "-mfix-esp32-psram-cache-issue"
BOARD_FLAGS = {
    "esp32cam": f"-DBOARD_HAS_PSRAM {FIX}",
    "esp-wrover-kit": "",
    "seeed_xiao_esp32s3": "-DBOARD_HAS_PSRAM",
}


def package(kind, name, version, **more):
    spec = {"owner": "platformio", "id": 1, "name": name, "requirements": None, "uri": None}
    installed = {"type": kind, "name": name, "version": version, "spec": spec}
    manifest = "platform.json" if kind == "platform" else "package.json"
    files = {".piopm": installed, manifest: {"name": name, "version": version, **more}}
    return {file: json.dumps(content) for file, content in files.items()}


def install_boards(home, flags):
    for board, extra in flags.items():
        about = {"name": board, "url": "", "vendor": "", "frameworks": ["arduino"]}
        about["upload"] = {"maximum_ram_size": 327_680, "maximum_size": 4 << 20}
        text = json.dumps(about | {"build": {"extra_flags": extra}})
        write_files(home / "platforms/espressif32", {f"boards/{board}.json": text})


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path / "platformio"
    builder = (Path(__file__).parent / "platform/main.py").read_text()
    about = {"title": "Stand-in", "frameworks": {"arduino": {}}}
    platform = package("platform", "espressif32", PLATFORM.split("@")[1], **about)
    write_files(home / "platforms/espressif32", platform | {"builder/main.py": builder})
    scons = package("tool", "tool-scons", get_core_dependencies()["tool-scons"].lstrip("~"))
    script = "import SCons.Script\nSCons.Script.main()\n"
    write_files(home / "packages/tool-scons", scons | {"scons.py": script})
    write_files(home / "sdk", sdk_files())
    monkeypatch.setenv("STAND_IN_SDK", str(home / "sdk"))
    monkeypatch.setenv("PLATFORMIO_CORE_DIR", str(home))
    monkeypatch.setenv("PLATFORMIO_SETTING_ENABLE_TELEMETRY", "no")
    monkeypatch.setenv("PLATFORMIO_DISABLE_UPGRADE_CHECK", "true")
    return home


@pytest.mark.parametrize("board", ["esp32cam", "esp-eye", "wrover-kit", "xiao-s3"])
def test_every_source_is_found_and_gets_its_flags(home, tmp_path, board):
    install_boards(home, BOARD_FLAGS)
    built = build(out=tmp_path / "a project", board=board, **light_project(tmp_path))
    (built.folder / "user.ini").write_text(
        "[env:firmware]\nbuild_flags = ${env.build_flags} -DMINE"
    )
    call(sys.executable, "-m", "platformio", "run", "-t", "compiledb", cwd=built.folder)
    entries = json.loads((built.folder / "compile_commands.json").read_text())
    flags = {Path(entry["file"]).name: shlex.split(entry["command"]) for entry in entries}

    sources = [*built.folder.glob("src/*.cpp"), *built.folder.glob("lib/light/src/*.[cS]")]
    assert {path.name for path in sources} == flags.keys() - {"sdk.cpp", "gpio.cpp"}
    assert {"-Os", "-DBOARD_HAS_PSRAM", "-DMINE"} <= set(flags["main.cpp"])
    assert (FIX in flags["main.cpp"]) == (board != "xiao-s3")
    assert "-O2" in flags["light.c"] and not {"-Os", FIX} & set(flags["light.c"])


def test_flash_builds_uploads_and_shows_the_results(home, tmp_path, pvc):
    install_boards(home, {"esp32cam": ""})
    keys = light_project(tmp_path, camera={"warm_up_frames": 0}, uart={})
    built = portable_build(out=tmp_path / "out", **keys)
    uploaded = pvc("flash", built.folder, "--port", "COM7", "--frames", 0)
    assert uploaded.code == 0 and "uploaded .pio/build/firmware/firmware to COM7" in uploaded.err

    firmware = Firmware(built, program=built.folder / ".pio/build/firmware/firmware")
    with behind_terminal(firmware.start([light_frame(210), "repeat"])) as port:
        shown = pvc("flash", built.folder, "--port", port, "--no-upload", "--frames", 3)
        listed = pvc("flash", built.folder, "--port", port, "--no-upload", "--json")
    assert shown.code == 0 and shown.out.count("ms (measured)") == 3 and HOSTILE[2] in shown.out
    assert [frame["smoothed"] for frame in listed.json["frames"]] == [HOSTILE[2]] * 10

    with behind_terminal(firmware.start(heap=10)) as port:
        failed = pvc("flash", built.folder, "--port", port, "--no-upload")
    assert failed.code == 1 and "memory: the model wants" in failed.err

    (built.folder / "user.ini").write_text("[env:firmware]\nbuild_flags = -DMINE")
    replaced = pvc("flash", built.folder, "--port", "COM7", "--frames", 0)
    assert replaced.code == 1 and "${env.build_flags} YOURS" in replaced.err

    shutil.move(built.folder / "user.ini", built.folder / "src/robot.cpp")
    broken = pvc("hil", built.folder, "--port", "COM7", "--flash")
    assert broken.code == 1 and "robot.cpp:1" in broken.err and "PlatformIO failed" in broken.err


def test_flash_uses_idf_py_where_esp_idf_is_set_up(tmp_path, pvc, monkeypatch):
    built = portable_build(out=tmp_path / "out", platform="esp-idf", **light_project(tmp_path))
    write_files(tmp_path, {"idf/tools/idf.py": "import sys; print(*sys.argv[1:])"})
    monkeypatch.setenv("IDF_PATH", str(tmp_path / "idf"))
    monkeypatch.setenv("IDF_PYTHON_ENV_PATH", sys.prefix)
    assert "--port COM7 flash" in pvc("flash", built.folder, "--port", "COM7", "--frames", 0).err


def test_a_board_that_resets_while_its_camera_starts_is_given_up_on():
    boot = '{"build_id": "0"}\n{"frame": 0, "status": "starting"}\nBrownout detector was triggered'
    looping = f"import time\nwhile True: print({boot!r}, flush=True); time.sleep(0.01)"
    process = subprocess.Popen([sys.executable, "-c", looping], stdin=PIPE, stdout=PIPE)
    with behind_terminal(process) as url, open_port(url, SerialOptions(dtr=False)) as port:
        port.timeout = 30
        port.readline()
        with pytest.raises(CheckFailed, match=r"keeps resetting.*Brownout"):
            list(read_lines(port, 1))


@pytest.mark.skipif(sys.platform == "win32", reason="it sets both lines at once")
def test_opening_a_port_never_passes_through_reset(monkeypatch):
    lines, states = {"dtr": True, "rts": True}, []  # as Linux leaves them

    def update(name):
        return lambda port: (lines.update({name: getattr(port, name)}), states.append(dict(lines)))

    for name in lines:
        monkeypatch.setattr(serial.Serial, f"_update_{name}_state", update(name))
    near, far = os.openpty()
    open_port(os.ttyname(far), SerialOptions(dtr=False)).close()
    os.close(near), os.close(far)
    assert {"dtr": False, "rts": True} not in states and not any(lines.values())


@pytest.mark.parametrize("path", ["lib/light/src/light.c", ".pvc-unfinished/pvc-manifest.json"])
def test_a_mixture_of_two_builds_is_not_uploaded(tmp_path, pvc, path):
    built = portable_build(out=tmp_path / "out", **light_project(tmp_path))
    (built.folder / path).parent.mkdir(exist_ok=True)
    (built.folder / path).write_text("from another build")
    refused = pvc("flash", built.folder, "--port", "COM7", "--frames", 0)
    assert refused.code == 2 and "`pvc build` again" in refused.err


def test_another_targets_build_says_how_it_is_installed(tmp_path, pvc):
    built = build(out=tmp_path / "out", target="host", **light_project(tmp_path))
    refused = pvc("flash", built.folder)
    assert refused.code == 2 and "pvc run" in refused.err
