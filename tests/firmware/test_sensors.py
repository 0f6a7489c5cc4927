"""Each sensor that the boards ship with, found by its ID at boot."""

import numpy as np
import pytest
from PIL import Image

from support import networks, projects
from support.firmware import portable_build, watched_firmware
from support.grower import Grower

IDS = {"OV2640": 0x26, "OV3660": 0x3660, "OV5640": 0x5640, "GC2145": 0x2145, "GC0308": 0x9B}


def firmware_for(folder, board, **keys):
    g = Grower(0)
    graph = g.finish(networks.conv(g, g.input((1, 8, 8, 1)), 2))
    model = projects.save(graph, folder / "net.tflite")
    camera = {"warm_up_frames": 0, "exposure": 300, "flip": True}
    keys |= {"pixel_range": "0:1", "task": "raw"}
    return watched_firmware(
        portable_build(model, folder / "out", board=board, camera=camera, **keys)
    )


@pytest.fixture(scope="module")
def upright(tmp_path_factory):
    return firmware_for(tmp_path_factory.mktemp("upright"), "esp32cam")


@pytest.fixture(scope="module")
def upside_down(tmp_path_factory):
    return firmware_for(tmp_path_factory.mktemp("turned"), "freenove-s3", resize="stretch")


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width), np.uint8)


def word(registers, address):
    return registers[address] << 8 | registers[address + 1]


@pytest.mark.parametrize(
    ("sensor", "mirror", "flip"),
    [("OV2640", 0, 0), ("OV3660", 0, 1), ("OV5640", 0, 1), ("GC2145", 0, 0), ("GC0308", 0, 0)],
)
def test_each_sensor_is_named_turned_upright_and_exposed(
    upright, upside_down, sensor, mirror, flip
):
    square, wide = ((240, 240), (240, 320)) if sensor == "GC2145" else ((96, 96), (120, 160))
    for firmware, shape, turned in ((upright, square, 0), (upside_down, wide, 1)):
        output = firmware.run([noise(*shape)], sensor=IDS[sensor])
        notes, registers = output.notes, dict(output.notes["register"])
        assert (output.boot["sensor"], output.column("status")[-1]) == (sensor, "ok")
        starts_mirrored = sensor == "GC0308"
        assert (notes["mirror"] or [starts_mirrored]) == [mirror ^ turned]
        assert (notes["flip"] or [0]) == [flip ^ turned]
        assert (notes["exposure"] or [word(registers, 0x03)]) == [300]
        assert np.array_equal(Image.open(firmware.folder / "image.bmp"), noise(*shape)[::-1])


def test_a_gc2145_sees_all_that_the_others_do(upright, upside_down):
    for firmware, width, left in ((upright, 240, 200), (upside_down, 320, 0)):
        registers = dict(firmware.run([noise(240, width)], sensor=0x2145).notes["register"])
        window = [word(registers, address) for address in (0x09, 0x0B, 0x0D, 0x0F)]
        assert window == [0, left, 1200 + 8, 1600 - 2 * left + 16]
        assert registers[0x99] == 0x55  # one pixel in five
