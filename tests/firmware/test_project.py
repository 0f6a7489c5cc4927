"""The ESP32 project's choices: camera mode, pins, cores and partitions."""

from dataclasses import replace

import pytest

from pvc.backend.compile import compile_graph
from pvc.backend.compiled import Objective
from pvc.build.pipeline import build
from pvc.build.prepare import specs_of
from pvc.device.tools import call
from pvc.errors import Refusal
from pvc.platforms.base import CompiledApp
from pvc.platforms.esp32.camera import camera_for
from pvc.platforms.esp32.platform import Esp32
from pvc.platforms.registry import load_board
from pvc.runtime.app import App, CameraConfig
from pvc.vision import Preprocessing
from support import projects
from support.firmware import light_project

BOARD = load_board("esp32cam")


def app(spec, **camera):
    return App("net", (), (), preprocessing=spec, camera=CameraConfig(**camera))


@pytest.mark.parametrize(
    ("spec", "camera", "mode", "colour", "external"),
    [
        (Preprocessing(96, 96, 1), {}, "96X96", False, False),
        (Preprocessing(32, 32, 3), {}, "96X96", True, False),
        (Preprocessing(48, 48, 3, resize="stretch", binarize="auto"), {}, "QQVGA", False, False),
        (Preprocessing(48, 64, 1), {}, "QQVGA", False, False),
        (Preprocessing(48, 64, 1), {"rotation": 90}, "96X96", False, False),
        (Preprocessing(128, 128, 3), {}, "240X240", True, True),
        (Preprocessing(224, 224, 1, resize="stretch"), {}, "QVGA", False, True),
        (Preprocessing(512, 512, 1), {}, "CIF", False, True),
        (Preprocessing(96, 96, 1), {"frame_size": "qvga"}, "QVGA", False, True),
        (Preprocessing(96, 96, 1), {"frame_size": "160x120"}, "QQVGA", False, False),
    ],
)
def test_the_camera_has_the_field_of_view_of_training(spec, camera, mode, colour, external):
    chosen = camera_for(app(spec, **camera), BOARD)
    assert (chosen.mode.name, chosen.colour, chosen.external) == (mode, colour, external)


def test_frames_come_out_of_the_models_budget():
    def overhead(spec):
        return Esp32().overhead(app(spec), BOARD)

    none, grey = overhead(None), overhead(Preprocessing(96, 96, 1))
    assert grey.ram - none.ram > 2 * 96 * 96 + 24_576
    assert overhead(Preprocessing(96, 96, 3)).ram - grey.ram == 2 * 96 * 96
    assert overhead(Preprocessing(224, 224, 3)).external_ram == 3 * 240 * 240 * 2


@pytest.fixture(scope="module")
def light(tmp_path_factory):
    return light_project(tmp_path_factory.mktemp("light"), target="esp32")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"camera": {"frame_size": "QVG"}}, "camera.frame_size.*QVGA"),
        ({"camera": {"exposure": 5000}}, "0 to 1200"),
        ({"platform": "esp-id"}, "esp-idf"),
        ({"uart": {"pin": 43}, "board": "freenove-s3"}, "GPIO 43 serves the serial port"),
        ({"uart": {"pin": 18}}, "GPIO 18 serves the camera"),
        ({"uart": {"pin": 16}}, "GPIO 16 serves flash and PSRAM"),
        ({"uart": {}, "board": "esp-eye"}, "uart.pin: name the GPIO"),
        ({"uart": {}, "task": "raw"}, "classifier"),
    ],
)
def test_settings_that_the_board_cannot_have_are_refused(light, tmp_path, keys, cause):
    with pytest.raises(Refusal, match=cause):
        build(out=tmp_path, **light, **keys)


@pytest.mark.parametrize(
    ("cycles", "two_core_cycles", "scratch", "cores", "notes"),
    [
        (1e6, 6e5, 1000, 2, ["both cores"]),
        (1e6, 1e6, 1000, 1, ["not make it faster"]),
        (1e6, 6e5, 200_000, 1, ["more RAM"]),
        (2e9, 1e9, 1000, 1, ["could trip its watchdog", "may outlast"]),
    ],
)
def test_the_second_core_works_where_it_pays_fits_and_is_safe(
    cycles, two_core_cycles, scratch, cores, notes
):
    graph = projects.int8_graph(projects.float_graph())
    plain = App("net", *specs_of(graph))
    model = compile_graph(graph, "net", BOARD.machine(), Objective())
    figures = {"cycles": cycles, "two_core_cycles": two_core_cycles, "second_core_scratch": scratch}
    model = replace(model, layers=(replace(model.layers[0], cycles=cycles),), **figures)
    emitted = Esp32().emit(CompiledApp(plain, BOARD, model, 0))
    assert f"#define PVC_CORES {cores}" in emitted.files["src/pvc_settings.h"]
    assert all(part in note for part, note in zip(notes, emitted.notes, strict=True))


def test_a_model_beyond_the_usual_partition_gets_the_whole_chip(light, tmp_path):
    board = tmp_path / "small.toml"
    board.write_text('extends = "esp32cam"\n[memory]\nflash = 1000\n')
    folder = build(out=tmp_path / "out", board=str(board), flash="1MB", **light).folder
    assert "board_build.partitions = partitions.csv" in (folder / "platformio.ini").read_text()
    *_, start, size, _ = (folder / "partitions.csv").read_text().split(",")
    assert int(start, 0) + int(size, 0) == 4 << 20


def test_the_headers_serve_c_and_cpp_and_need_no_sdk(light, tmp_path):
    sources = build(out=tmp_path, **light).folder / "lib/light/src"
    for compiler in (["gcc", "-std=c99", "-x", "c"], ["g++", "-std=c++11", "-x", "c++"]):
        headers = "".join(f'#include "{path.name}"\n' for path in sources.glob("*.h"))
        flags = "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only", f"-I{sources}"
        assert call(*compiler, *flags, "-", text=headers) == ""


def test_a_board_with_no_camera_asks_the_robot_for_its_inputs(light, tmp_path, pvc):
    flags = "--board", "esp32-devkit", "--platform", "esp-idf", "--pixel-range", "0:1"
    built = pvc("build", light["model"], *flags, "--out", tmp_path)
    assert "fill the model's inputs in" in built.out and "main/robot.cpp" in built.out
    assert "robot_fill_inputs" in (tmp_path / "main/robot.cpp").read_text()
    assert not list(tmp_path.glob("main/*camera*"))


def test_a_flag_for_another_target_wins_over_the_platforms_key(light, tmp_path, pvc):
    project = tmp_path / "pvc.toml"
    project.write_text(f'model = "{light["model"]}"\nplatform = "esp-idf"\nout = "out"\n')
    assert pvc("build", project, "--target", "host").code == 0
    refused = pvc("build", project, "--target", "host", "--platform", "esp-idf")
    assert refused.code == 2 and "is for --target esp32" in refused.err


def test_a_rebuild_keeps_the_users_files(light, tmp_path):
    folder = build(out=tmp_path, **light).folder
    for name in ("src/robot.cpp", "user.ini"):
        (folder / name).write_text("mine")
    before = projects.contents(folder)
    assert "src/pvc_settings.h" in build(out=tmp_path, board="xiao-s3", **light).changes.written
    assert all((folder / n).read_bytes() == before[n] for n in ("src/robot.cpp", "user.ini"))
