"""An input that internal RAM cannot hold comes by rows from the camera's frame."""

import numpy as np
import pytest

from pvc.evaluate.engines import built_model
from pvc.hil.emulated_port import behind_terminal
from pvc.project.summary import summary_rows
from support import projects
from support.firmware import portable_build, rgb565, watched_firmware

SIDE, FRAME_BYTES = 201, 240 * 240 * 2


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streaming")
    graph = projects.int8_graph(projects.float_graph(SIDE, width=2))
    model, camera = projects.save(graph, folder / "light.tflite"), {"warm_up_frames": 0}
    return portable_build(model, folder / "out", pixel_range="0:1", camera=camera)


@pytest.fixture(scope="module")
def firmware(built):
    return watched_firmware(built)


def test_the_firmware_answers_as_the_desk_does_with_only_frames_in_psram(built, firmware):
    ram = built.report.ram
    assert ram.external_blocks == (ram.input_block,)
    noise = np.random.default_rng(0).integers(-40, 40, (240, 240, 3))
    frames = [rgb565(level + noise) for level in (45, 86, 170)]
    output = firmware.run([*frames, frames[0] * 0], psram=3 * FRAME_BYTES)
    model = built_model(built)
    expected = [model.step(frame, "rgb565-high", camera=True) for frame in frames]
    assert (output.boot["self_test"], output.boot["cores"]) == ("passed", 2)
    assert output.column("status") == ["ok", "ok", "ok", "dark"]
    assert output.column("label")[:3] == [p.label for p in expected]
    assert output.column("confidence")[:3] == [p.confidence for p in expected]
    assert output.notes["lent"] == [0, 0, 0]


def test_the_rig_gets_a_block_for_its_vectors(pvc, built, firmware):
    with behind_terminal(firmware.start([np.zeros(FRAME_BYTES, np.uint8), "repeat"])) as port:
        done = pvc("hil", built.folder, "--port", port, "--vectors", 1, "--soak", 1, "--json")
    assert done.code == 0 and done.json["passed"], done.err


def test_the_report_adds_up_the_frame_and_keeps_to_the_cameras_rate(built):
    frame = built.report.frame
    parts = frame.preprocess_ms, frame.model_ms, frame.decode_ms
    assert min(parts) > 0 and frame.ms == pytest.approx(sum(parts), abs=0.02)
    assert frame.fps == pytest.approx(min(1000 / frame.ms, 12.5), abs=0.01)
    assert "modelled" in dict(summary_rows(built.report))["Frame"]
