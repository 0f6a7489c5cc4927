"""Each fault is named before any training, and leaves no model."""

import shutil

import pytest
from PIL import Image


@pytest.fixture
def refusal(pvc, tmp_path):
    def call(*arguments, command="train"):
        outcome = pvc(command, *arguments, "--out", tmp_path / "out")
        assert outcome.code == 2
        assert "Epoch" not in outcome.err
        assert not (tmp_path / "out").exists()
        return outcome.err

    return call


def test_empty_and_one_image_classes_are_named_together(refusal, bars):
    (bars / "bare").mkdir()
    (bars / "lone").mkdir()
    shutil.copy(bars / "a/0.png", bars / "lone")
    message = refusal("classifier", bars)
    assert "bare holds no images" in message
    assert "lone holds one image" in message


def test_two_folders_with_one_name(refusal, bars):
    shutil.copytree(bars / "a", bars / " A")
    assert "' A' and 'a' are one name" in refusal("classifier", bars)


def test_a_single_class(refusal, bars):
    shutil.rmtree(bars / "b")
    assert "only the class 'a'" in refusal("classifier", bars)
    assert "no subfolders" in refusal("classifier", bars / "a")


@pytest.mark.parametrize("recipe", ["classifier", "line-follow"])
def test_all_broken_images_are_named(refusal, bars, recipe):
    (bars / "a/0.png").write_bytes((bars / "a/0.png").read_bytes()[:200])
    (bars / "b/notes.jpg").write_text("not a picture")
    message = refusal(recipe, bars)
    assert str(bars / "a/0.png") in message
    assert str(bars / "b/notes.jpg") in message


def test_a_folder_that_is_already_split(refusal, tmp_path, write_bars):
    for part in ("Train", "valid"):
        write_bars(tmp_path / "data" / part, {"a": "left", "b": "right"}, 2)
    assert "already split" in refusal("classifier", tmp_path / "data")


def test_validation_images_of_an_unknown_class(refusal, bars, tmp_path, write_bars):
    other = write_bars(tmp_path / "other", {"A": "left", "c": "right"}, 2)
    assert f"{other / 'c'} is not among" in refusal("classifier", bars, "--validation", other)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--architecture", "conv9"], "no architecture 'conv9'"),
        (["--architecture", "conv6", "--size", 32], "from 64 to 512"),
        (["--architecture", "compact-90"], "width must lie between"),
        (["--architecture", "conv3", "--from", "imagenet"], "MobileNets"),
        (["--architecture", "mobilenet-v2-0.3", "--from", "imagenet"], "at the widths"),
        (["--from", "shipped"], "no model is shipped"),
        (["--from", "nowhere"], "a folder that `pvc train` left"),
        (["--from", "nowhere", "--size", 32], "leave out --size"),
        (["--colour", "--binarize", "dark"], "no colour"),
        (["--samples", 100], "either it or DATA"),
        (["--size", 512, "--batch-size", 4096], "--batch-size"),
    ],
)
def test_flags_that_cannot_work(refusal, bars, flags, cause):
    assert cause in refusal("classifier", bars, *flags)


def test_the_general_recipe_needs_data(refusal):
    assert "needs DATA" in refusal("classifier")


def test_a_model_may_not_go_among_its_images(pvc, bars):
    outcome = pvc("train", "classifier", bars, "--out", bars / "model")
    assert (outcome.code, (bars / "model").exists()) == (2, False)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--family", "mobilnet"], "did you mean `mobilenet`"),
        (["--architecture", "conv2", "--architecture", "resnet"], "no architecture 'resnet'"),
        (["--family", "depth", "--from", "imagenet"], "this sweep has none"),
        (["--ram", "lots"], "--ram"),
        (["--board", "h7", "--target", "esp32"], "is for --target openmv-h7"),
    ],
)
def test_a_sweep_checks_everything_first(refusal, bars, flags, cause):
    assert cause in refusal("classifier", bars, *flags, command="sweep")


def test_a_sweep_needs_something_to_hold_out(refusal, bars):
    for path in bars.glob("*/*.png"):
        Image.new("L", (8, 8), 99).save(path)
    assert "--validation" in refusal("classifier", bars, command="sweep")
