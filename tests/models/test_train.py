import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tomlkit
from PIL import Image

from pvc.data.images import list_images, read_image
from pvc.project.settings import load_settings
from pvc.vision import Preprocessing, Preprocessor
from pvc_models.keras_setup import keras
from pvc_models.training import run
from pvc_models.training.classify.classifier_job import ClassifierJob, mirrored_classes
from pvc_models.training.job import Options
from pvc_models.training.pose import pose_job

QUICK = {"architecture": "conv2", "size": 16, "epochs": 2, "batch_size": 8}
FLAGS = [part for key, value in QUICK.items() for part in (f"--{key.replace('_', '-')}", value)]


@pytest.fixture(scope="module")
def original(tmp_path_factory, write_bars):
    """Options, and the model that they give."""
    home = tmp_path_factory.mktemp("original")
    options = Options(write_bars(home / "data", {"a": "left", "b": "right"}), **QUICK)
    run.train("classifier", options, home / "model")
    return options, home / "model"


@pytest.fixture
def model(original, tmp_path):
    return Path(shutil.copytree(original[1], tmp_path / "my model"))


def weights(folder):
    return [part.tolist() for part in keras.saving.load_model(folder / "model.keras").get_weights()]


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and ".training" not in path.parts)
    return {path.relative_to(folder): path.read_bytes() for path in found}


def test_a_trained_folder_builds_with_no_flags_wherever_it_is_moved(pvc, model, monkeypatch):
    monkeypatch.chdir(model)
    built = pvc("build", "--json").json
    assert built["labels"] == ["a", "b"]
    scores = pvc("eval", built["folder"], "held-out", "--json").json
    assert scores["accuracy"] == scores["float_accuracy"] == 1


def test_curves_and_a_confusion_matrix_are_left(model):
    summary = json.loads((model / "training.json").read_text())
    assert summary["training_images"] == [8, 8]
    assert summary["confusion"] == [[2, 0], [0, 2]]
    assert summary["history"][1]["loss"] < summary["history"][0]["loss"]
    for name in ("curves.png", "confusion.png"):
        assert np.ptp(read_image(model / name)) > 100


def test_an_interrupted_run_resumes_to_the_very_same_model(original, tmp_path):
    def interrupt(line):
        if line.startswith("Epoch 1/"):
            raise KeyboardInterrupt

    (options, finished), out, heard = original, tmp_path / "out", []
    with pytest.raises(KeyboardInterrupt):
        run.train("classifier", options, out, interrupt)
    assert files(out) == {}
    run.train("classifier", options, out, heard.append)
    assert [line[:9] for line in heard if line.startswith("Epoch")] == ["Epoch 2/2"]
    assert weights(out) == weights(finished)
    assert not (out / ".training").exists()


def test_other_data_or_another_seed_is_another_run(original, tmp_path):
    def fingerprint(**changes):
        options = replace(original[0], **changes)
        job = run.prepare_job("classifier", options, tmp_path / "out")
        return run.fingerprint(job, "classifier", options)

    moved = Path(shutil.copytree(original[0].data, tmp_path / "moved"))
    assert fingerprint() == fingerprint(data=moved) != fingerprint(seed=1)
    (moved / "a/3.png").unlink()
    assert fingerprint() != fingerprint(data=moved)


def test_a_full_disk_loses_neither_the_old_model_nor_the_run(pvc, original, model, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    toml = model / "pvc.toml"
    toml.write_text(toml.read_text() + "window = 9  # mine\n")
    before = files(model)
    command = ("train", "classifier", original[0].data, *FLAGS, "--seed", 1, "--out", model)
    with monkeypatch.context() as patch:
        patch.setattr(run, "draw_curves", full)
        assert pvc(*command).code == 2
    assert files(model) == before

    outcome = pvc(*command, "--json")
    assert "Epoch" not in outcome.err
    assert outcome.json["seed"] == 1
    assert files(model / "earlier/1") == before
    assert "window = 9  # mine" in toml.read_text()
    assert weights(model) != weights(model / "earlier/1")


def test_another_recipes_model_leaves_with_its_settings(original, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    (out / "training.json").write_text('{"recipe": "pipe-pose"}')
    (out / "model.onnx").touch()
    old = {"model": "model.onnx", "stop_at": 3, "window": 9, **pose_job.SETTINGS}
    (out / "pvc.toml").write_text(tomlkit.dumps(old))
    run.train("classifier", original[0], out)
    keys, fresh = (tomlkit.parse((f / "pvc.toml").read_text()) for f in (out, original[1]))
    assert keys.unwrap() == fresh.unwrap() | {"window": 9}
    assert list(out.rglob("*.onnx")) == [out / "earlier/1/model.onnx"]


def test_the_build_gives_the_held_out_figure_and_none_from_training_images(pvc, model):
    summary = json.loads((model / "training.json").read_text())
    (model / "training.json").write_text(json.dumps(summary | {"accuracy": 0.625}))
    done = pvc("build", model, "--target", "host", "--out", model / "out")
    for text in (done.out, (model / "out/report.html").read_text()):
        assert f"62.5% of {sum(summary['held_out_images'])} held-out images" in text
        assert "labelled images" not in text


def test_a_diverged_run_leaves_the_old_model(pvc, original, model, monkeypatch):
    inputs, before = ClassifierJob.inputs, files(model)
    monkeypatch.setattr(ClassifierJob, "inputs", lambda *given: inputs(*given) * np.nan)
    outcome = pvc("train", "classifier", original[0].data, *FLAGS, "--out", model)
    assert (outcome.code, "diverged" in outcome.err) == (1, True)
    assert files(model) == before


def test_an_earlier_model_keeps_what_it_knew_of_a_class(model, tmp_path, write_bars):
    data = write_bars(tmp_path / "more", {"0new": "middle", "A": "left", "b": "right"}, seed=5)
    job = run.prepare_job("classifier", Options(data, start=str(model)), tmp_path / "out")
    known = job.training.classes > 0
    answers = np.argmax(job.network(job.inputs(job.training.pictures[known])), axis=1)
    assert answers.tolist() == job.training.classes[known].tolist()


@pytest.mark.parametrize(("recipe", "size"), [("pipe-features", 96), ("line-follow", 48)])
def test_training_sees_the_firmwares_pixels(recipe, size, bars, tmp_path):
    job = run.prepare_job(recipe, Options(bars, validation=bars), tmp_path / "out")
    assert "fine-tuning the shipped" in job.config.description
    line = {"resize": "stretch", "binarize": "auto"} if recipe == "line-follow" else {}
    firmware = Preprocessor(Preprocessing(size, size, 1, (0, 1), **line))
    expected = [firmware(read_image(path)) for path in list_images(bars)]
    np.testing.assert_array_equal(job.inputs(job.held_out.pictures), expected)


def test_a_mirror_image_swaps_left_and_right_however_they_are_named():
    labels = ["Straight", "turn_left", "Right", "no line", "sharp-left"]
    assert mirrored_classes(labels).tolist() == [0, 2, 1, 3, -1]


def test_augmentation_keeps_the_line_on_the_side_that_its_label_names(tmp_path, write_bars):
    data = write_bars(tmp_path / "d", {"LEFT": "left", "forward": "middle", "go right": "right"})
    job = run.prepare_job("line-follow", Options(data, batch_size=4), tmp_path / "out")
    for inputs, targets in job.batches(np.random.default_rng(0)):
        assert set(np.unique(inputs)) == {0, 1}
        thirds = inputs.reshape(4, 48, 3, 16).sum(axis=(1, 3))
        assert thirds.argmax(axis=1).tolist() == targets.argmax(axis=1).tolist()


def test_a_line_that_differs_only_in_hue_is_trained_on_in_colour(bars, tmp_path):
    for path in list_images(bars):
        line = read_image(path) < 100
        Image.fromarray(np.where(line, (220, 50, 50), (30, 145, 60)).astype(np.uint8)).save(path)
    job = run.prepare_job("line-follow", Options(bars), tmp_path / "out")
    assert (job.config.spec.binarize, job.config.spec.channels) == ("off", 3)
    assert "finds no line in 100%" in job.notes[0]


def test_a_line_model_learns_another_track_from_the_starter(pvc, tmp_path, write_bars):
    # The starter would call each of these by another name.
    data = write_bars(tmp_path / "d", {"Straight": "right", "stop": "middle"}, count=30)
    flags = ("--no-mirror", "--epochs", 5, "--batch-size", 8, "--json")
    outcome = pvc("train", "line-follow", data, "--out", tmp_path / "out", *flags)
    assert outcome.json["accuracy"] == 1
    settings = load_settings(tmp_path / "out")
    assert (settings.target, settings.binarize, settings.resize) == ("openmv-h7", "auto", "stretch")
    assert settings.uart is not None


def test_without_data_a_recipe_trains_on_its_simulator(tmp_path):
    job = run.prepare_job("pipe-features", Options(samples=48), tmp_path / "out")
    # Worn sewers are mostly plain pipe, and add to that class in training alone.
    assert (job.training.counts(), job.held_out.counts()) == ([7, 7, 7, 15, 6, 6], [2] * 6)
    assert "from scratch" in job.config.description
