import sys
from contextlib import closing
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest

from pvc.data.cameras import Sensor
from pvc.data.frames import frame_rate, read_frames
from pvc.data.video import write_video
from pvc.errors import Refusal

COLOURS = [(220, 30, 30), (30, 220, 30), (30, 30, 220)]


@pytest.mark.parametrize("name", ["a b.mp4", "видео.AVI"])
def test_a_video_keeps_its_colours_and_its_times(tmp_path, name):
    with write_video(tmp_path / name, 12.5) as append:
        for colour in COLOURS:
            append(np.full((47, 63, 3), colour, np.uint8))
    frames = list(read_frames(tmp_path / name))
    assert np.allclose([frame.pixels.mean(axis=(0, 1)) for frame in frames], COLOURS, atol=8)
    assert [frame.seconds for frame in frames] == pytest.approx([0, 0.08, 0.16])
    assert frame_rate(tmp_path / name) == 12.5


def test_an_interrupted_video_leaves_the_earlier_one(tmp_path):
    (path := tmp_path / "out.mp4").write_bytes(b"earlier")
    with pytest.raises(KeyboardInterrupt), write_video(path, 10) as append:
        append(np.zeros((32, 32, 3), np.uint8))
        raise KeyboardInterrupt
    assert [one.read_bytes() for one in tmp_path.iterdir()] == [b"earlier"]


def test_what_is_no_video_and_no_camera_is_named(tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    with pytest.raises(Refusal, match=r"notes\.mp4: not an image or a video"):
        list(read_frames(tmp_path / "notes.mp4"))
    with pytest.raises(Refusal, match="usb:987: no camera opens: plug it in"):
        list(read_frames("usb:987"))


class Picamera2:
    """What picamera2/picamera2.py and request.py do with the calls that pvc makes."""

    sensor_resolution = (3280, 2464)
    last = None

    def __init__(self, camera_num=0):
        [{"Num": 0}][camera_num]
        self.taken, self.state, Picamera2.last = 0, "open", self

    def create_video_configuration(self, main, raw, controls, queue=True):
        return {"main": main, "raw": raw, "controls": controls, "queue": queue}

    def configure(self, configuration):
        self.configuration = configuration

    def start(self):
        self.state = "started"

    def capture_array(self, name="main", wait=None):
        self.taken += 1
        if self.taken > 5:
            self.state = "stuck"
            raise TimeoutError
        width, height = self.configuration[name]["size"]
        order = {"BGR888": [0, 1, 2], "RGB888": [2, 1, 0]}[self.configuration[name]["format"]]
        padded = np.full((height, width + 32, 3), (200, self.taken, 0), np.uint8)
        return padded[:, :width, order]

    def cancel_all_and_flush(self):
        self.state = "started"

    def close(self):
        assert self.state != "stuck", "it would wait for ever"
        self.state = "closed"


def test_a_pi_camera_gives_fresh_rgb_frames_of_its_whole_view(monkeypatch):
    monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=Picamera2))
    with closing(read_frames("picamera", Sensor(warm_up_frames=3, exposure=900))) as frames:
        assert [tuple(f.pixels[-1, -1]) for f in islice(frames, 2)] == [(200, 4, 0), (200, 5, 0)]
        with pytest.raises(Refusal, match="gave no frame: check its ribbon"):
            next(frames)
    camera = Picamera2.last
    assert camera.state == "closed" and camera.configuration["queue"] is False
    assert camera.configuration["raw"] == {"size": (1640, 1232)}
    assert camera.configuration["controls"] == {"ExposureTime": 900}
    with pytest.raises(Refusal, match="picamera:1: no camera opens"):
        next(read_frames("picamera:1"))


def test_a_picamera2_that_was_built_for_numpy_1_is_explained(monkeypatch, tmp_path):
    (tmp_path / "picamera2.py").write_text("raise ValueError('numpy.dtype size changed')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(Refusal, match="pip install --upgrade simplejpeg"):
        next(read_frames("picamera"))


def test_a_pi_camera_slows_down_for_a_long_exposure_and_a_failed_start_is_named(monkeypatch):
    def refuse(camera):
        raise RuntimeError("Failed to start camera: Invalid argument")

    monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=Picamera2))
    monkeypatch.setattr(Picamera2, "start", refuse)
    with pytest.raises(Refusal, match=r"does not start \(Failed to start"):
        next(read_frames("picamera", Sensor(exposure=100_000)))
    assert min(Picamera2.last.configuration["controls"]["FrameDurationLimits"]) == 100_000
    assert Picamera2.last.state == "closed"
