import itertools
import json
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pvc import load
from pvc.data.frames import frame_rate, read_frames
from pvc.data.images import read_image
from pvc.data.video import write_video
from pvc.errors import Refusal
from support import builds
from support.grower import random_bytes
from support.oracle import run_oracle


def column(outcome, key):
    assert outcome.code == 0, outcome.err
    return [frame.get(key) for frame in outcome.json["frames"]]


def test_images_are_labelled_and_a_folder_is_smoothed(pvc, light, images):
    stills = pvc("run", light, images / "light/0.png", images / "dark/0.png", "--json")
    assert column(stills, "label") == ["light", "dark"]
    assert column(stills, "smoothed") == [None, None]
    folder = pvc("run", light, images, "--json", "--frames", 13)
    assert column(folder, "label") == ["dark"] * 10 + ["grey"] * 3
    assert column(folder, "smoothed") == ["dark"] * 11 + ["grey"] * 2
    assert folder.json["latency"]["method"] == "measured"
    text = pvc("run", light, images / "light/0.png")
    assert (
        text.out
        == f"{images / 'light/0.png'}  light {stills.json['frames'][0]['confidence']:.1%}\n"
    )


def test_a_video_gives_an_annotated_video_at_its_own_rate(pvc, light, images, tmp_path):
    with write_video(tmp_path / "in.avi", 5) as append:
        for name in ("dark/0", "dark/1", "light/0"):
            append(read_image(images / f"{name}.png"))
    outcome = pvc("run", light, tmp_path / "in.avi", "--video", tmp_path / "out.mp4", "--json")
    assert column(outcome, "label") == ["dark", "dark", "light"]
    assert column(outcome, "seconds") == pytest.approx([0, 0.2, 0.4])
    first, _, _ = read_frames(tmp_path / "out.mp4")
    assert frame_rate(tmp_path / "out.mp4") == 5
    assert first.pixels[:30].max() > 200 > first.pixels[100:140].max()  # white text on the dark
    again = pvc("run", light, tmp_path / "in.avi", "--video", tmp_path / "in.avi")
    assert again.code == 2 and "this is an input" in again.err


def test_an_array_may_hold_integers_reals_or_frames(pvc, light, images, tmp_path):
    model, frames = load(light), [read_image(images / f"{n}/0.png") for n in ("grey", "dark")]
    stored = np.array([model.preprocessor()(frame) for frame in frames])
    real = model.description.inputs[0].encoding.decode(stored).astype(np.float32)
    expected = [[model.predict(frame).outputs[0].ravel().tolist()] for frame in frames]
    for array in (stored, real, real.transpose(0, 3, 1, 2), np.array(frames)):
        np.save(tmp_path / "x.npy", array)
        assert column(pvc("run", light, tmp_path / "x.npy", "--json"), "outputs") == expected


@pytest.mark.parametrize("target", ["esp32", "openmv-h7", "pi"])
def test_any_targets_build_gives_the_oracles_bytes_here_and_emulated(pvc, tmp_path, target):
    build, random = builds.two_way(tmp_path, target), np.random.default_rng(0)
    graph, paths = build.int8_graph(), [tmp_path / "a.npy", tmp_path / "b.npy"]
    batches = [random_bytes(random, tensor, 3) for tensor in graph.inputs]
    for path, batch in zip(paths, batches, strict=True):
        np.save(path, batch)
    expected = [run_oracle(graph, sample) for sample in zip(*batches, strict=True)]
    for flags in ([], ["--emulate"]):
        outcome = pvc(
            "run", build.folder, *paths, "--outputs", tmp_path / "y.npz", "--json", *flags
        )
        assert column(outcome, "outputs") == [[o[0].tolist() for o in one] for one in expected]
        with np.load(tmp_path / "y.npz") as saved:
            assert saved[saved.files[1]].tolist() == [one[1][0].tolist() for one in expected]
    assert column(outcome, "method") == ["emulated"] * 3
    assert all(500 < count < 20_000 for count in column(outcome, "instructions"))
    alone = pvc("run", build.folder, paths[0])
    assert alone.code == 2 and "give a .npy for each of" in alone.err


def test_a_grid_is_decoded_and_drawn(pvc, tmp_path):
    build = builds.detector(tmp_path, "host")
    np.save(tmp_path / "frames.npy", builds.scenery(2))
    outcome = pvc(
        "run", build.folder, tmp_path / "frames.npy", "--video", tmp_path / "v.avi", "--json"
    )
    points = [point for frame in column(outcome, "points") for point in frame]
    assert points and {point["label"] for point in points} <= {"cup", "ball"}
    assert all(20 <= point["x"] < 140 and 0 <= point["y"] < 120 for point in points)
    assert len(list(read_frames(tmp_path / "v.avi"))) == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (np.zeros((2, 9, 9, 3), np.int8), "its shape is (2, 9, 9, 3)"),
        (np.zeros((2, 16, 16, 3), np.int64), "is int8 (or float)"),
        (np.full((2, 16, 16, 3), np.nan), "NaN"),
        (np.zeros((0, 16, 16, 3)), "no samples"),
        (np.array([{}]), "not a .npy file of numbers"),
    ],
)
def test_a_bad_array_is_named_and_nothing_is_written(pvc, light, tmp_path, content, cause):
    np.save(tmp_path / "x.npy", content)
    outcome = pvc("run", light, tmp_path / "x.npy", "--outputs", tmp_path / "y.npy")
    assert outcome.code == 2 and cause in outcome.err and "x.npy" in outcome.err
    assert [path.name for path in tmp_path.iterdir()] == ["x.npy"]


def test_bad_calls_are_refused(pvc, light, images, tmp_path):
    for arguments, cause in [
        ([tmp_path / "gone.png"], "gone.png: no such file"),
        ([tmp_path], "holds no images"),
        (["usb:987"], "no camera opens"),
        ([images, "--emulate"], "this build runs here as it is"),
        ([images, "--video", tmp_path / "out.txt"], "must end in"),
    ]:
        outcome = pvc("run", light, *arguments)
        assert (outcome.code, outcome.out) == (2, "") and cause in outcome.err


def test_a_report_that_does_not_match_the_code_is_refused_before_it_runs(light, tmp_path):
    folder = shutil.copytree(light, tmp_path / "build")
    report = json.loads((folder / "report.json").read_text())
    report["ram"]["blocks"] = [16] * len(report["ram"]["blocks"])
    (folder / "report.json").write_text(json.dumps(report))
    with pytest.raises(Refusal, match="run `pvc build` again"):
        load(folder)


def test_threads_share_a_model_and_the_same_input_gives_the_same_output(light):
    model, frames = load(light), builds.scenery(8) * 20
    with ThreadPoolExecutor(4) as pool:
        together = [one.outputs[0].tolist() for one in pool.map(model.predict, frames)]
    assert together == [model.predict(frame).outputs[0].tolist() for frame in frames]


def test_opencvs_channel_order_is_named_and_a_wrong_frame_is_refused(tmp_path):
    model, [frame] = load(builds.classifier(tmp_path, "host").folder), builds.scenery(1)
    rgb = model.predict(frame).outputs[0]
    assert np.array_equal(model.predict(frame[..., ::-1], "bgr").outputs[0], rgb)
    assert not np.array_equal(model.predict(frame[..., ::-1]).outputs[0], rgb)
    for wrong in (frame / 255, frame.transpose(2, 0, 1), frame[None], frame[:0], None):
        with pytest.raises(Refusal, match="frame"):
            model.predict(wrong)


def test_ctrl_c_ends_a_camera_and_keeps_its_video(pvc, light, tmp_path, monkeypatch):
    def camera(number):
        for index in itertools.count():
            if index == 12:  # the third after the warm-up
                signal.raise_signal(signal.SIGINT)
            yield builds.scenery(1)[0]

    monkeypatch.setattr("pvc.data.frames.usb_camera", camera)
    outcome = pvc("run", light, "usb", "--video", tmp_path / "seen.avi", "--json")
    assert column(outcome, "index") == [0, 1, 2]
    assert len(list(read_frames(tmp_path / "seen.avi"))) == 3
