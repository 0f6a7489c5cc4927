"""The line is found whatever the light, the floor and its own colour."""

import numpy as np
import pytest

from pvc.vision import Preprocessing, Preprocessor

Y, X = np.mgrid[:48, :64]
LINE = abs(X - 20 - Y / 4) < 3
LIGHTS = {
    "even": 1.0,
    "dim": 0.25,
    "gradient": 0.3 + 0.7 * X / 64,
    "shadow": np.where(Y < 24, 1, 0.4),
    "spot": 0.35 + 0.65 * np.exp(-((X - 32) ** 2 + (Y - 30) ** 2) / 900),
}


def seen(frame, mode="auto", channels=1):
    noisy = frame + np.random.default_rng(0).normal(0, 1.5, LINE.shape)
    spec = Preprocessing(48, 64, channels, binarize=mode)
    return Preprocessor(spec).picture(noisy.clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize("light", LIGHTS)
@pytest.mark.parametrize(("line", "floor", "mode"), [(40, 200, "dark"), (230, 70, "light")])
def test_the_line_is_white_on_black(light, line, floor, mode):
    frame = np.where(LINE, line, floor) * LIGHTS[light]
    picture, quality, track = seen(frame)
    assert set(np.unique(picture)) == {0, 255}
    assert np.mean((picture[..., 0] > 0) != LINE) < 0.04
    assert quality == "usable"
    assert track.x <= 18 and track.x + track.width >= 34 and track.height == 48
    assert np.array_equal(seen(frame, mode).values, picture)


@pytest.mark.parametrize("light", ["even", "dim", "gradient", "spot"])
def test_a_bare_floor_has_no_track(light):
    picture, _, track = seen(np.full(LINE.shape, 180) * LIGHTS[light])
    assert track is None and not picture.any()


def test_the_box_is_tight_and_leaves_specks_out():
    frame = np.full(LINE.shape, 200)
    frame[20:44, 30:35] = frame[15, 5] = 30
    assert seen(frame).track == (30, 20, 5, 24)


def test_a_colour_model_gets_three_equal_channels():
    frame = np.where(LINE, 40, 200)
    assert np.array_equal(seen(frame, channels=3).values, np.repeat(seen(frame).values, 3, axis=2))


@pytest.mark.parametrize("left", range(14, 26))
def test_a_line_may_be_three_eighths_of_the_frame_wide(left):
    line = np.isin(X, range(left, left + 64 * 3 // 8))
    assert np.mean((seen(np.where(line, 40, 200)).values[..., 0] > 0) != line) < 0.04
