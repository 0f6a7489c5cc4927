"""Letterbox, a region of the frame, and YUV."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pvc.errors import Refusal
from pvc.project.settings import Settings
from pvc.vision import Box, Orientation, Preprocessing, Preprocessor


def noise(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def picture(frame, spec, orientation=None):
    return Preprocessor(spec, orientation=orientation).picture(frame).values


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    st.tuples(*[st.integers(1, 12)] * 2, *[st.integers(1, 30)] * 2, *[st.sampled_from([1, 3])] * 2),
    st.builds(Orientation, st.sampled_from([0, 90, 180, 270]), st.booleans(), st.booleans()),
)
def test_a_letterbox_is_the_upright_region_between_bars(sizes, turn):
    rows, columns, height, width, depth, channels = sizes
    upright = noise(4 * rows, 4 * columns, depth)
    frame = np.rot90(
        upright[:: -1 if turn.flip else 1, :: -1 if turn.mirror else 1], turn.rotation // 90
    )
    region = upright[2 * rows :, columns : 4 * columns]
    scale = min(height / region.shape[0], width / region.shape[1])
    inner = [max(int(side * scale + 0.5 + 1e-9), 1) for side in region.shape[:2]]
    top, left = (height - inner[0]) // 2, (width - inner[1]) // 2
    wanted = np.full((height, width, channels), 7)
    wanted[top : top + inner[0], left : left + inner[1]] = picture(
        region, Preprocessing(*inner, channels, resize="stretch")
    )
    spec = Preprocessing(
        height, width, channels, resize="letterbox", region=(0.25, 0.5, 1, 1), padding=7
    )
    assert np.abs(picture(frame, spec, turn) - wanted).max() <= 6

    preprocessor = Preprocessor(spec, orientation=turn)
    described = preprocessor.describe(frame, None)[1]
    x, y, across, down = preprocessor.to_frame(Box(left, top, *inner[::-1]), described)
    assert sorted(frame[y : y + down, x : x + across].flat) == sorted(region.flat)


def test_bars_do_not_make_a_dark_frame_usable():
    spec = Preprocessing(32, 32, 3, resize="letterbox")
    assert Preprocessor(spec).picture(np.zeros((10, 40, 3), np.uint8)).quality == "dark"


def test_yuv_is_opencvs():
    frame = noise(64, 64, 3)
    found = picture(frame, Preprocessing(32, 64, 3, channel_order="yuv", region=(0, 0.5, 1, 1)))
    assert np.array_equal(found, cv2.cvtColor(frame[32:], cv2.COLOR_RGB2YUV))


@pytest.mark.parametrize(
    "typed", ["0,0.5,1,1", "0; 50%; 100%; 1", "0 .5 1 1", [0, 0.5, 1, 1], "Bottom"]
)
def test_a_region_as_people_type_it(typed):
    assert Settings().with_flags(region=typed).region == (0, 0.5, 1, 1)


@pytest.mark.parametrize("typed", ["0,60,320,135", "0.5,0,0.5,1", "0,1", ""])
def test_what_is_no_region_is_refused(typed):
    with pytest.raises(Refusal, match="shares of the frame"):
        Settings().with_flags(region=typed)
