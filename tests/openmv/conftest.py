import pytest

from support import builds, foreign
from support.openmv import Camera


@pytest.fixture
def camera_for(tmp_path):
    if not foreign.AVAILABLE:
        pytest.skip("needs apt-get and qemu-user")
    return lambda build: Camera(build, tmp_path / "drive")


@pytest.fixture(scope="session")
def classifier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    camera = {"warm_up_frames": 2, "rotation": 90, "mirror": True, "exposure": 8000}
    return builds.classifier(folder, "openmv-h7", threshold=0.3, window=3, camera=camera)


@pytest.fixture(scope="session")
def follower(tmp_path_factory):
    folder = tmp_path_factory.mktemp("follower")
    return builds.line_follower(folder, "openmv-h7", board="h7", camera={"warm_up_frames": 0})
