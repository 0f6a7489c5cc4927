"""The firmware's own loop: frames from files, through to its lines, its robot and its pins."""

import json

import numpy as np
import pytest
from PIL import Image

from pvc.evaluate.engines import built_model
from pvc.hil.collect import upright
from pvc.hil.rig import RawFrame
from pvc.ir import ops
from pvc.ir.interpreter import run_graph
from support import builds, networks, projects
from support.controller import Controller
from support.firmware import (
    ADDRESSES,
    THREADS,
    Firmware,
    change_a_weight,
    change_an_output,
    compile_program,
    copy_of,
    light_frame,
    light_project,
    portable_build,
    watched_firmware,
)
from support.grower import Grower
from support.projects import HOSTILE

DARK, GREY, LIGHT = (light_frame(level) for level in (45, 128, 210))
WARM_UP = [np.zeros_like(DARK)] * 2


@pytest.fixture(scope="module")
def firmware(tmp_path_factory):
    folder = tmp_path_factory.mktemp("firmware")
    camera = {"warm_up_frames": 2, "lamp": 80, "exposure": 300, "rotation": 90, "mirror": True}
    built = portable_build(out=folder / "out", **light_project(folder, window=3, camera=camera))
    return watched_firmware(built)


def test_each_frame_gives_the_desks_answer_as_a_line_and_to_the_robot(firmware):
    levels = 45, 50, 210, 45, 86, 128, 128, 170, 210, 210
    frames = [light_frame(level, seed) for seed, level in enumerate(levels)]
    output = firmware.run(WARM_UP + frames)
    model = built_model(firmware.build)
    expected = [model.step(frame, "rgb565-high", camera=True) for frame in frames]

    assert output.boot["self_test"] == "passed"
    assert output.boot["build_id"] == firmware.build.report.build_id
    assert output.column("status") == ["ok"] * len(frames)
    assert output.column("label") == [p.label for p in expected]
    assert output.column("confidence") == [p.confidence for p in expected]
    assert output.column("smoothed") == [p.smoothed for p in expected]
    assert (output.column("label")[2], output.column("smoothed")[2]) == (HOSTILE[2], HOSTILE[0])
    assert set(output.column("smoothed")) == set(HOSTILE)
    assert output.notes["robot"] == [[0, HOSTILE.index(p.smoothed)] for p in expected]
    assert min(output.column("preprocess_ms")) > 0 and min(output.column("inference_ms")) > 0


def test_the_camera_is_set_up_for_the_board_and_fills_buffers_during_inference(firmware):
    notes = firmware.run([*WARM_UP, GREY]).notes
    pins, data = [32, -1, 0, 26, 27, 25, 23, 22], [5, 18, 19, 21, 36, 39, 34, 35]
    assert notes["camera"] == [
        {"pins": pins, "data": data, "buffers": 2, "latest": 1, "internal": 1}
    ]
    assert notes["lent"] == [0]
    assert (notes["automatic"], notes["exposure"], notes["lamp"]) == ([0], [300], [[4, 80]])
    assert (notes["level"][0], notes["level"][-1]) == ([33, 1], [33, 0])


def test_a_frame_that_shows_nothing_is_reported_and_votes_unknown(firmware):
    black, white, green = WARM_UP[0], WARM_UP[0] + 255, WARM_UP[0] + np.uint8([4, 0])
    output = firmware.run([*WARM_UP, GREY, GREY, black, white, green])
    assert output.column("status") == ["ok", "ok", "dark", "bright", "blank"]
    assert output.column("label")[2:] == ["unknown"] * 3
    assert output.column("smoothed") == [HOSTILE[1]] * 3 + ["unknown"] * 2


@pytest.mark.parametrize("fault", ["none", "short"])
def test_a_failed_frame_stops_the_robot_and_restarts_the_camera(firmware, fault):
    output = firmware.run([*WARM_UP, DARK, DARK, DARK, fault, *WARM_UP, LIGHT])
    assert "no whole frame" in output.lines[3]["error"]
    assert output.notes["robot"][2:4] == [[0, 0], [5, -1]]
    assert (output.lines[-1]["smoothed"], len(output.notes["camera"])) == (HOSTILE[2], 2)
    assert not output.notes["interrupts lost"]


def test_the_robot_hears_of_a_stalled_camera_before_the_driver_gives_up(firmware):
    output = firmware.run([*WARM_UP, DARK, "stall", *WARM_UP, LIGHT])
    waited = output.column("status")[1:-1]
    assert len(waited) >= 2 and set(waited) == {"no frame"}


def test_a_missing_camera_is_tried_again_quietly_and_keeps_one_status(firmware):
    output = firmware.run(["absent", "slow", "absent", "slow", *WARM_UP, GREY])
    *waiting, boot, last = output.lines
    assert {line["status"] for line in waiting if "status" in line} == {"no frame"}
    assert all("none was found" in line["error"] for line in waiting)
    assert (output.boot["sensor"], boot["sensor"]) == ("none", "OV2640")
    assert last["smoothed"] == HOSTILE[1] and not output.notes["log"]


def test_the_boot_line_waits_for_the_cameras_memory_but_the_robot_does_not(firmware):
    output = firmware.run(["slow", *WARM_UP, GREY], heap=200_000)
    assert output.notes["robot"][0] == [4, -1]
    camera = 30_720 + 2 * GREY.nbytes
    assert output.boot["free_ram"] <= 200_000 - sum(firmware.build.report.ram.blocks) - camera


def test_only_a_camera_that_lacks_memory_blames_memory(firmware):
    heap = sum(firmware.build.report.ram.blocks)
    crowded = firmware.run([GREY], heap=heap, loops=1).lines[0]["error"]
    assert "too little memory" in crowded and "power" not in crowded
    assert "memory" not in firmware.run(["failing", GREY], loops=1).lines[0]["error"]


def test_the_robot_gets_each_frame_and_can_save_it_upright(firmware):
    output = firmware.run([*WARM_UP, LIGHT, "none", *WARM_UP, GREY])
    assert [written == told for written, told in output.notes["saved"]] == [True, True]
    expected = upright(RawFrame(GREY, "rgb565-high", firmware.build.report.orientation))
    assert np.array_equal(Image.open(firmware.folder / "image.bmp"), expected)


def test_frames_go_to_psram_if_the_heap_has_no_piece_for_them(firmware):
    output = firmware.run([*WARM_UP, GREY], heap=sum(firmware.build.report.ram.blocks) + 45_000)
    assert [start["internal"] for start in output.notes["camera"]] == [1, 0]
    assert output.column("status") == ["ok"]


def test_too_little_memory_gives_the_bytes_wanted_and_found(firmware):
    output, wanted = firmware.run(heap=100, loops=1), max(firmware.build.report.ram.blocks)
    assert f"wants {wanted} bytes of internal RAM" in output.boot["error"]
    assert "largest free is 100" in output.lines[0]["error"]
    assert output.notes["robot"] == [[7, -1]]


def test_without_memory_for_the_second_core_one_does_the_work(firmware):
    output = firmware.run([LIGHT], heap=sum(firmware.build.report.ram.blocks), loops=1)
    assert (output.boot["cores"], output.boot["self_test"]) == (1, "passed")


@pytest.mark.parametrize(
    ("spoil", "cause"), [(change_a_weight, "weights in flash"), (change_an_output, "is wrong")]
)
def test_a_failed_self_test_keeps_the_robot_still(firmware, tmp_path, spoil, cause):
    built = copy_of(firmware.build, tmp_path)
    spoil(built)
    output = watched_firmware(built).run([GREY, "repeat"], loops=2)
    assert cause in output.boot["error"] and "self_test" not in output.boot
    assert output.notes["robot"] == [[7, -1]] * 2


def test_a_wrong_answer_from_vector_kernels_names_the_way_round_them(firmware, tmp_path):
    built = copy_of(firmware.build, tmp_path)
    change_an_output(built)
    settings = built.folder / "src" / "pvc_settings.h"
    settings.write_text(settings.read_text().replace("VECTOR_KERNELS 0", "VECTOR_KERNELS 1"))
    assert "--kernels scalar" in watched_firmware(built).run([GREY], loops=1).boot["error"]


def test_a_slow_model_lets_core_0_rest_before_its_watchdog_fires(firmware):
    output = firmware.run([*WARM_UP, *[GREY] * 30], clock_step=300_000)
    assert len(output.lines) == 30 and output.notes["rest"]


def test_the_library_works_in_a_sketch_of_the_users(firmware, tmp_path):
    library = firmware.build.folder / "lib/light"
    sources = [library / "examples/SelfTest/SelfTest.ino", *sorted(library.glob("src/*.c"))]
    sketch = Firmware(firmware.build, program=compile_program(tmp_path, sources, ADDRESSES))
    printed, _ = sketch.start(loops=1).communicate(timeout=60)
    verdict, answer = printed.decode().splitlines()
    assert verdict == "self-test passed" and json.loads(answer)["label"] in HOSTILE


def test_the_same_firmware_runs_as_a_project_of_esp_idf(tmp_path):
    keys = light_project(tmp_path, camera={"warm_up_frames": 0}, platform="ESP_IDF")
    built = portable_build(out=tmp_path / "out", **keys)
    assert not any("Arduino.h" in path.read_text() for path in built.folder.glob("main/*"))
    output = Firmware(built).run([DARK, LIGHT])
    assert (output.boot["self_test"], output.column("label")) == ("passed", list(HOSTILE[::2]))


def grey_frames(count, shape=(96, 96)):
    patches = np.random.default_rng(0).integers(0, 256, (count, 8, 8), np.uint8)
    return list(patches.repeat(shape[0] // 8, 1).repeat(shape[1] // 8, 2))


def build_of(graph, folder, **keys):
    model = projects.save(graph, folder / "net.tflite")
    return portable_build(model, folder / "out", camera={"warm_up_frames": 0}, **keys)


def test_two_cores_find_a_grids_points_without_a_race(tmp_path):
    g = Grower(3)
    x = networks.conv(g, g.input((1, 48, 48, 1)), 8, stride=2)
    x = networks.inverted_residual(g, networks.separable(g, x, 8, True), 8, False)
    graph = g.finish(g.add(ops.Softmax(), networks.conv(g, x, 3, 1, activation=networks.LINEAR)))
    built = build_of(graph, tmp_path, labels=["ball", "goal"], pixel_range="-1:1", threshold=0.4)
    frames = grey_frames(6)
    output = Firmware(built, THREADS).run(frames)

    assert (output.boot["cores"], output.boot["self_test"]) == (2, "passed")
    model = built_model(built)
    for line, frame in zip(output.lines, frames, strict=True):
        points = model.run(model.preprocessor()(frame)).points
        assert line["count"] == len(points) > 0
        assert [tuple(point.values()) for point in line["points"]] == [p[:4] for p in points[:8]]


def test_independent_labels_are_each_voted_on_as_on_the_desk(tmp_path):
    built = build_of(builds.quarters(), tmp_path, **builds.QUARTERS)
    frames = [builds.lit_quarters(lit) for lit in builds.LIT]
    output = Firmware(built, ADDRESSES).run(frames)
    assert output.column("labels") == [list(lit) for lit in builds.LIT]
    assert output.column("smoothed_labels") == builds.MOSTLY_LIT
    assert output.lines[0]["confidences"] == built_model(built).predict(frames[0]).confidences


def test_a_line_follower_steers_the_controller_and_stops_without_a_line(tmp_path):
    graph, sides = projects.GraphBuilder(), np.tile(np.arange(32) - 15.5, 24) / 100
    x = graph.reshape(graph.input("image", (1, 24, 32, 1)), (1, 768))
    weights, bias = graph.constant([-sides, 0 * sides, sides]), graph.constant([0.0, 3, 0])
    scores = graph.add(ops.Softmax(), graph.add(ops.FullyConnected(), x, weights, bias))
    keys = {"binarize": "auto", "resize": "stretch", "uart": {"baud": 57600}, "window": 1}
    keys |= {"labels": ["left", "Forward", "right"], "pixel_range": "0:1"}
    built = build_of(projects.int8_graph(graph.finish([scores])), tmp_path, **keys)

    def floor(line_at):
        return np.tile(np.where(abs(np.arange(160) - line_at + 0.5) < 10, 30, 190), (120, 1))

    script = [*(floor(at).astype(np.uint8) for at in (30, 80, 130, -99, 80)), "none"]
    output = Firmware(built).run(script)
    assert (output.notes["tx"], output.notes["baud"]) == ([14], [57600])
    commands = Controller().feed(bytes(output.notes["uart"]), 0)
    assert "".join(letter for letter, _, _ in commands) == "LFRSFS"
    assert [offset for letter, _, offset in commands if letter != "S"] == [-62, 0, 62, 0]
    assert output.lines[0]["track"] == [4, 0, 4, 24]


def test_a_model_with_no_image_takes_the_robots_inputs_and_hands_back_its_outputs(tmp_path):
    g = Grower(0)
    total = g.add(ops.Add(), g.input((1, 6)), g.input((1, 6)))
    graph = g.finish(networks.dense(g, total, 20), networks.dense(g, total, 2))
    built = build_of(graph, tmp_path)
    assert not (built.folder / "src/pvc_camera.cpp").exists()
    assert Firmware(built).run(loops=2).lines == []  # no answer until there are inputs
    robot = built.folder / "src/robot.cpp"
    last = built.report.outputs[1]
    heard = f'note("by name", "%d", (int)result.output("{last.name}")->stored(1));'
    fill = "for (int i = 0; i < 12; i++) inputs[i / 6].set(i % 6, 0.3f * (i % 6) - 0.5f);"
    edited = robot.read_text().replace("return false;", f"{fill}\n    return true;")
    robot.write_text(edited.replace("// result.outputs[0]", f"{heard} //"))
    output = Firmware(built).run(loops=2)

    inputs = [end.encoding.encode([0.3 * np.arange(6) - 0.5]) for end in built.report.inputs]
    expected = run_graph(graph, inputs)
    assert output.notes["by name"] == [expected[1][0, 1]] * 2
    for printed, end, values in zip(
        output.lines[1]["outputs"], built.report.outputs, expected, strict=True
    ):
        assert printed == pytest.approx(end.encoding.decode(values)[0, :16], rel=1e-4)
