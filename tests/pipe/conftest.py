from contextlib import ExitStack
from functools import cache

import numpy as np
import pytest

from pvc.data.video import write_video
from pvc_host.pipe.annotate.album import open_album
from pvc_host.pipe.annotate.corrections import correct_annotations
from pvc_host.pipe.annotate.routes import create_page
from pvc_host.pipe.estimate import PoseEstimator
from pvc_host.pipe.lens import Lens
from pvc_host.pipe.survey import Given
from support.plain_pipe import plain_frame

GIVEN = Given(60, Lens(80))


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


@pytest.fixture
def folder(shot, tmp_path):
    for seed in (0, 1):
        shot(seed).save(tmp_path / "data", f"f{seed}")
    return tmp_path / "data"


@pytest.fixture
def open_page(estimator):
    """Starts the annotator as `pvc pipe annotate` does."""
    with ExitStack() as stack:

        def page(data, frames=60, given=GIVEN):
            album = stack.enter_context(open_album(data, given, frames))
            correct_annotations(album, given, estimator)
            return create_page(album, given, estimator)

        yield page
