import csv
from itertools import groupby

import numpy as np
import pytest

from pvc.data.images import class_folders, read_image
from pvc_models.scenes import pipes
from pvc_models.scenes.pipes import LABELS, FrameFormat, pipe_drive, pipe_stills
from pvc_models.scenes.tracks import track_frames

TINY = FrameFormat(16, 16)


def test_stills_come_in_a_folder_per_class_with_their_conditions(pvc, tmp_path):
    out = tmp_path / "new folder"
    size = ("--width", 40, "--height", 30, "--colour")
    summary = pvc("pipe", "simulate", "--out", out, "--count", 12, *size, "--json").json
    assert summary["classes"] == dict.fromkeys(LABELS, 2)
    assert list(class_folders(out)) == list(LABELS)
    for row in csv.DictReader((out / "labels.csv").read_text().splitlines()):
        image = read_image(out / row["file"])
        assert row["file"].startswith(row["label"])
        assert image.shape == (30, 40, 3)
        assert np.ptp(image, axis=2).any()


def test_old_frames_are_never_mixed_with_new(pvc, tmp_path):
    (tmp_path / "mine.png").write_bytes(b"mine")
    assert pvc("pipe", "simulate", "--out", tmp_path, "--count", 1).code == 2
    assert [path.name for path in tmp_path.iterdir()] == ["mine.png"]


def test_held_out_pipes_share_every_condition_but_no_material():
    seen, unseen = ([f.conditions for f in pipe_stills(60, 0, h, TINY)] for h in (False, True))
    assert {one.material for one in seen}.isdisjoint(one.material for one in unseen)
    for conditions in (seen, unseen):
        assert {one.diameter_mm for one in conditions} == {110, 160}
        assert {one.lamps for one in conditions} == {"both", "left", "right"}
        assert {one.debris for one in conditions} == {one.blurred for one in conditions} == {0, 1}


@pytest.mark.parametrize("frames", [pipe_stills, pipe_drive, track_frames])
def test_a_seed_decides_the_frames(frames):
    def pixels(seed, held_out=False):
        return [frame[0].tobytes() for frame in frames(2, seed, held_out)]

    assert pixels(3) == pixels(3)
    assert set(pixels(3)).isdisjoint(pixels(4) + pixels(3, held_out=True))


def test_a_drive_meets_each_feature_after_plain_pipe():
    labels = (frame.label for frame in pipe_drive(1000, 0, shape=TINY))
    stretches = [label for label, _ in groupby(labels) if label][:10]
    assert set(stretches[::2]) == {"plain"}
    assert {"plain", *stretches[1::2]} == set(LABELS)


def test_a_simulated_line_lies_on_the_side_that_its_label_names():
    from pvc.vision import Preprocessing, Preprocessor

    binarize = Preprocessor(Preprocessing(48, 48, 1, resize="stretch", binarize="auto"))
    sums = {}
    for frame, label in track_frames(100, 0):
        sums[label] = sums.get(label, 0) + binarize(frame)[24:29].sum(axis=(0, 2))
    thirds = {label: int(row.reshape(3, 16).sum(axis=1).argmax()) for label, row in sums.items()}
    assert [thirds[label] for label in ("left", "straight", "right")] == [0, 1, 2]


def test_only_training_has_hard_frames(monkeypatch):
    def pixels(held_out):
        return [frame.pixels.tobytes() for frame in pipe_stills(18, 0, held_out, TINY)]

    training, held_out = pixels(False), pixels(True)
    monkeypatch.setattr(pipes, "_harder", lambda *given: given[:3])
    assert pixels(True) == held_out
    assert sum(a != b for a, b in zip(pixels(False), training, strict=True)) == 6
