"""The loops that take four values at a time, against NumPy."""

import numpy as np
import pytest

from pvc.vision import Encoding, Preprocessing, Preprocessor

FLIPPED = Encoding("int8", 1.0, -128)


@pytest.mark.parametrize("width", [4, 7, 36])
@pytest.mark.parametrize("ratio", [1, 2])
def test_a_grey_frame_of_a_whole_ratio_is_its_rounded_mean(width, ratio):
    frame = np.random.default_rng(0).integers(0, 256, (5 * ratio, width * ratio), np.uint8)
    means = (frame.reshape(5, ratio, width, ratio).mean((1, 3)) + 0.5).astype(int)
    found = Preprocessor(Preprocessing(5, width, 1), FLIPPED)(frame)
    assert np.array_equal(found[..., 0], means - 128)


def test_one_channel_with_another_table_is_not_taken_for_a_flip():
    frame = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
    found = Preprocessor(Preprocessing(8, 8, 3, mean=(0, 0, 1)), FLIPPED)(frame)
    assert np.array_equal(found, (frame - np.array([128, 128, 129])).clip(-128))
