from functools import cache

import numpy as np
import pytest

from pvc.data.video import write_video
from pvc_host.pipe.estimate import PoseEstimator
from support.plain_pipe import plain_frame


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def estimator():
    return PoseEstimator.load()


@pytest.fixture(scope="session")
def shot():
    """Frames of one 60 mm pipe through one 80 degree lens, by their seeds."""
    return cache(lambda seed: plain_frame(seed, (480, 360), fov_deg=80, diameter_mm=60))


@pytest.fixture
def film(tmp_path):
    def write(frames, name="run.avi"):
        with write_video(tmp_path / name, 10) as append:
            for pixels in frames:
                append(np.ascontiguousarray(pixels))
        return tmp_path / name

    return write
