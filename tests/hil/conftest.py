import pytest

from pvc.build.pipeline import build
from support.firmware import light_project, portable_build, watched_firmware


@pytest.fixture(scope="session")
def light(tmp_path_factory):
    return light_project(tmp_path_factory.mktemp("light"))


@pytest.fixture(scope="session")
def host_build(light, tmp_path_factory):
    return build(out=tmp_path_factory.mktemp("host"), target="host", **light)


@pytest.fixture(scope="session")
def firmware(light, tmp_path_factory):
    """The ESP32's own firmware, which takes itself for a board."""
    camera = {"warm_up_frames": 0, "rotation": 90}
    built = portable_build(out=tmp_path_factory.mktemp("rig") / "out", camera=camera, **light)
    return watched_firmware(built)
