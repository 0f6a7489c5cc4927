import shutil

import numpy as np
import pytest

from pvc.data.frames import read_frames
from pvc.data.images import read_image
from pvc.data.video import write_video
from pvc.evaluate.drive import recommend, score_windows


@pytest.fixture
def data(images, tmp_path):
    """The images as a person sorted them: other spellings, and two in the wrong folder."""
    folder = shutil.copytree(images, tmp_path / "data")
    for name in ("0.png", "1.png"):
        (folder / "light" / name).rename(folder / "grey" / f"stray {name.upper()}")
    (folder / "dark").rename(folder / "Dark")
    (folder / ".DS_Store").touch()
    return folder


def test_a_folder_gives_accuracy_confusion_precision_and_recall(pvc, light, data):
    found = pvc("eval", light, data, "--json").json
    assert found["accuracy"] == found["float_accuracy"] == 28 / 30
    assert found["agreement"] == 1 and 0 < found["probability_error"] < 0.05
    assert found["confusion"] == [[10, 0, 0], [0, 10, 2], [0, 0, 8]]
    assert found["classes"][1:] == [
        {"label": "grey", "images": 12, "precision": 1, "recall": 10 / 12},
        {"label": "light", "images": 8, "precision": 0.8, "recall": 1},
    ]
    assert {one["image"] for one in found["mistakes"]} == set(map(str, data.glob("grey/stray*")))
    losses = [layer["loss"] for layer in found["worst_layers"]]
    assert losses == sorted(losses, reverse=True) and losses[0] > 0
    text = pvc("eval", light, data).out
    assert "93.3% right, of 30 images" in text and found["worst_layers"][0]["name"] in text


def test_an_int8_model_without_labels_has_no_float_accuracy(pvc, light, images, tmp_path):
    flags = ["--target", "pi", "--pixel-range", "0:1", "--out", tmp_path / "pi"]
    assert pvc("build", light / "model.int8.tflite", *flags).code == 0
    found = pvc("eval", tmp_path / "pi", images, "--json").json
    assert (found["accuracy"], found["float_accuracy"], found["agreement"]) == (1, None, None)
    assert "alphabetical order" in found["notes"][0]


def test_a_model_that_is_no_classifier_is_compared_with_float(pvc, light, images, tmp_path):
    model, out = light / "model.float.tflite", tmp_path / "raw"
    flags = ["--task", "raw", "--target", "host", "--pixel-range", "0:1", "--out", out]
    assert pvc("build", model, "--calibration", images, *flags).code == 0
    np.save(tmp_path / "x.npy", np.linspace(0, 1, 9).repeat(768).reshape(9, 16, 16, 3))
    for data, count in ((images, 30), (tmp_path / "x.npy", 9)):
        found = pvc("eval", out, data, "--json").json
        [output] = found["outputs"]
        assert (found["samples"], found["accuracy"]) == (count, None)
        assert 0 < output["error"] < output["spread"] / 10
    assert found["worst_layers"][0]["name"] in pvc("eval", out, images).out


def test_bad_folders_are_refused_by_name(pvc, light, data):
    def refusal(folder):
        outcome = pvc("eval", light, folder, "--json")
        assert outcome.code == 2 and list(outcome.json) == ["error"]
        return outcome.err

    assert "no subfolders with images" in refusal(data / "grey")
    (data / "grey/5.png").write_bytes(b"\x89PNG")
    assert "5.png: not an image" in refusal(data)
    (data / "grey").rename(data / "gray")
    assert "'gray' is not one of the model's labels; did you mean" in refusal(data)


SHOWN = ["dark"] * 8 + ["light"] + ["dark"] * 11 + ["grey"] * 20


@pytest.fixture(scope="module")
def drive(images, tmp_path_factory):
    """`frames/` and `drive.avi`, at 10 frames a second. One frame of the first half misleads."""
    folder = tmp_path_factory.mktemp("drive")
    (folder / "frames").mkdir()
    with write_video(folder / "drive.avi", 10) as append:
        for index, label in enumerate(SHOWN):
            shutil.copy(images / label / "0.png", folder / "frames" / f"shot{index}.png")
            append(read_image(images / label / "0.png"))
    return folder


@pytest.mark.parametrize(
    ("source", "table"),
    [
        (
            "frames",
            "frame,label\n" + "".join(f"{n},{'dark' if n < 20 else 'grey'}\n" for n in range(40)),
        ),
        ("frames", "frame,label\n" + "".join(f"{n + 1},{n // 20}\n" for n in range(40))),
        (
            "frames",
            "\ufeffDrive 7\r\n\r\nLabel;File\r\nDARK;shot0.png\r\n;\r\nGrey ;C:\\a\\SHOT20.PNG\r\n",
        ),
        ("drive.avi", "frame\tlabel\n20.0\tgrey\n0.0\tdark\n"),
        ("drive.avi", "seconds;label\n0;dark\n2,0;grey\n"),
        ("drive.avi", "Time,Class\n0:00,dark\n0:02,grey\n"),
    ],
    ids=["each frame", "from one", "spreadsheet", "unsorted", "decimal comma", "minutes"],
)
def test_a_drive_scores_each_window(pvc, light, drive, tmp_path, source, table):
    (tmp_path / "labels.csv").write_bytes(table.encode())
    flags = ["--labels", tmp_path / "labels.csv", "--fps", 10, "--json"]
    found = pvc("eval", light, drive / source, *flags).json
    assert found["accuracy"] == found["float_accuracy"] == 39 / 40
    rows = [
        (w["window"], w["accuracy"], w["steady_errors"], w["delay_ms"]) for w in found["windows"]
    ]
    assert rows[:3] == [(1, 39 / 40, 1, 0), (3, 39 / 40, 0, 100), (5, 38 / 40, 0, 200)]
    assert found["recommended_window"] == 3


def test_a_videos_labels_are_found_beside_it(pvc, light, drive, tmp_path):
    video = shutil.copy(drive / "drive.avi", tmp_path)
    assert "in drive.csv" in pvc("eval", light, video).err
    (tmp_path / "Drive.CSV").write_text("frame,label\n0,dark\n18,-\n22,grey\n")
    text = pvc("eval", light, video, "--video", tmp_path / "seen.mp4").out
    assert "of 36 frames" in text and "Recommended: --window 3, which this build has" in text
    assert len(list(read_frames(tmp_path / "seen.mp4"))) == 40


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("0,dark\n", "no header"),
        ("frame,label\n0,drak\n", "did you mean `dark`"),
        ("frame,label\n5,dark\n", ":2: no row gives the label of the first frame"),
        ("frame,label\n0,dark\n40,grey\n", ":3: the drive ends before 40"),
        ("frame,label\n0,dark\n0,grey\n", ":3: line 2 gives this frame another label"),
        ("frame,label\n0,dark\nshot99.png,grey\n", "'shot99.png' is not the name"),
        ("frame,label\n0,\n", ":2: the cell under label is empty"),
        ("frame,label\n0,-\n", "no row has a label"),
        ("seconds,label\n0,dark\n", "give --fps"),
    ],
)
def test_a_bad_table_is_refused_at_its_line(pvc, light, drive, tmp_path, table, cause):
    (tmp_path / "labels.csv").write_text(table)
    outcome = pvc("eval", light, drive / "frames", "--labels", tmp_path / "labels.csv")
    assert outcome.code == 2 and cause in outcome.err


def test_a_window_that_swallows_short_features_is_not_recommended():
    truth = ([0] * 30 + [1] * 3) * 3 + [0] * 30
    votes = [2 if 10 <= index % 33 < 14 else label for index, label in enumerate(truth)]
    scores = score_windows(truth, votes, 3)
    assert [(one.missed, one.steady_errors) for one in scores if one.window in (5, 9)] == [
        (0, 16),
        (3, 0),
    ]
    assert recommend(scores) < 7
