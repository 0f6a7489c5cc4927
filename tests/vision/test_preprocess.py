"""Frames to inputs, against NumPy and Pillow."""

import ctypes

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from pvc.device.toolchain import toolchain_for
from pvc.errors import Refusal
from pvc.vision import Box, Encoding, Orientation, Preprocessing, Preprocessor, native
from pvc.vision.sources import IMAGE, runtime_files
from support.programs import run_program

quickly = settings(max_examples=150, deadline=None, derandomize=True, database=None)


def noise(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def picture(frame, spec, pixel_format=None, orientation=None):
    return Preprocessor(spec, orientation=orientation).picture(frame, pixel_format).values


def box_weights(size, count):
    """Each output's share of each input: a box of its own size, and at least one pixel wide."""
    width = max(size / count, 1)
    starts = np.clip((np.arange(count) + 0.5) * size / count - width / 2, 0, size - width)[:, None]
    edges = np.arange(size)
    return (np.minimum(starts + width, edges + 1) - np.maximum(starts, edges)).clip(0) / width


@quickly
@given(st.tuples(*[st.integers(1, 90)] * 2, *[st.integers(1, 40)] * 2), st.sampled_from([1, 3]))
def test_resizing_is_the_mean_under_each_pixel(sizes, channels):
    frame = noise(*sizes[:2], channels)
    rows, columns = box_weights(sizes[0], sizes[2]), box_weights(sizes[1], sizes[3])
    exact = np.einsum("yh,hwc,xw->yxc", rows, frame, columns, optimize=True)
    found = picture(frame, Preprocessing(*sizes[2:], channels, resize="stretch"))
    assert np.abs(found - exact).max() <= 3  # weights and edges are in 256ths


@pytest.mark.parametrize(("width", "count"), [(1000, 700), (1000, 90), (5000, 3), (130, 1000)])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_rows_longer_than_the_line_buffer(width, count, channels):
    ramp = np.linspace(0, 255, width)[None, :, None] * np.linspace(1, 0.4, channels)
    frame = np.repeat(ramp, 2, axis=0).astype(np.uint8)
    exact = box_weights(width, count) @ frame[0, :, :3]
    found = picture(frame, Preprocessing(1, count, min(channels, 3), resize="stretch"))
    assert np.abs(found[0] - exact).max() <= 1


def test_the_default_crops_the_centre():
    frame = noise(48, 64, 3)
    assert np.array_equal(picture(frame, Preprocessing(48, 48, 3)), frame[:, 8:56])
    assert np.array_equal(picture(frame, Preprocessing(16, 64, 3)), frame[16:32])


@pytest.mark.parametrize("side", [24, 12])
def test_grey_is_pillows(side):
    frame = noise(24, 24, 3)
    expected = np.asarray(Image.fromarray(frame).convert("L").reduce(24 // side), int)
    assert np.abs(picture(frame, Preprocessing(side, side, 1))[..., 0] - expected).max() <= 1


@pytest.mark.parametrize("side", [4, 2])
@pytest.mark.parametrize(
    ("pixel_format", "orange"),
    [
        ("rgb", [255, 130, 0]),
        ("bgr", [0, 130, 255]),
        ("rgbx", [255, 130, 0, 9]),
        ("bgrx", [0, 130, 255, 9]),
        ("rgb565-high", [0xFC, 0x00]),
        ("rgb565-low", [0x00, 0xFC]),
    ],
)
def test_each_format_names_its_order_of_bytes(pixel_format, orange, side):
    frame = np.tile(np.uint8(orange), (4, 4, 1))
    for order, expected in ("rgb", [255, 130, 0]), ("bgr", [0, 130, 255]):
        spec = Preprocessing(side, side, 3, channel_order=order)
        assert (picture(frame, spec, pixel_format) == expected).all()
    assert (picture(frame, Preprocessing(side, side, 1), pixel_format) == 153).all()


@pytest.mark.parametrize("side", [256, 100])
def test_every_rgb565_value_spans_the_whole_range(side):
    words = np.arange(1 << 16).reshape(256, 256)
    red, green, blue = words >> 11, words >> 5 & 63, words & 31
    rgb = np.dstack([red << 3 | red >> 2, green << 2 | green >> 4, blue << 3 | blue >> 2])
    spec, packed = Preprocessing(side, side, 3), words.astype(">u2")[..., None].view(np.uint8)
    assert np.array_equal(picture(packed, spec, "rgb565-high"), picture(rgb.astype("B"), spec))


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize(("mirror", "flip"), [(0, 0), (1, 0), (0, 1), (1, 1)])
@pytest.mark.parametrize("scale", [1, 2])
def test_orientation_turns_then_mirrors(rotation, mirror, flip, scale):
    frame, orientation = noise(12, 20, 3), Orientation(rotation, mirror, flip)
    upright = np.rot90(frame, -rotation // 90)[:: -1 if flip else 1, :: -1 if mirror else 1]
    spec = Preprocessing(upright.shape[0] // scale, upright.shape[1] // scale, 3)
    assert np.array_equal(picture(frame, spec, None, orientation), picture(upright, spec))
    preprocessor = Preprocessor(spec, orientation=orientation)
    _, described = preprocessor.describe(np.zeros((12, 20), np.uint8), None)
    x, y, w, h = preprocessor.to_frame(Box(1, 2, 3, 1), described)
    inside = upright[2 * scale : 3 * scale, scale : 4 * scale]
    assert sorted(frame[y : y + h, x : x + w].ravel()) == sorted(inside.ravel())


def test_padded_and_reversed_rows():
    frame, spec = noise(30, 50, 3)[::-1, :40], Preprocessing(16, 16, 3)
    assert np.array_equal(picture(frame, spec), picture(frame.copy(), spec))


@pytest.mark.parametrize("encoding", [Encoding("int8", 0.02, -14), Encoding("uint8", 0.02, 114)])
def test_the_input_is_what_training_computed_then_quantised(encoding):
    mean, std = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    frame, spec = noise(9, 9, 3), Preprocessing(9, 9, 3, (0, 1), mean, std)
    real = (frame / 255 - mean) / std
    assert np.allclose(Preprocessor(spec)(frame), real, atol=1e-6)
    assert np.array_equal(Preprocessor(spec, encoding)(frame), encoding.encode(real))


@pytest.mark.parametrize(
    ("frame", "quality"),
    [
        (noise(32, 32, 3), "usable"),
        (noise(32, 32, 3) // 16, "dark"),
        (255 - noise(32, 32, 3) // 64, "bright"),
        (np.tile(np.uint8([0, 140, 0]), (32, 32, 1)), "blank"),
        (np.pad(noise(8, 8), 12), "usable"),
    ],
)
def test_a_frame_that_shows_nothing_is_named(frame, quality):
    assert Preprocessor(Preprocessing(32, 32, 3)).view(frame).quality == quality


@pytest.mark.parametrize(
    ("frame", "pixel_format"),
    [
        (np.zeros((4, 4, 3), np.float32), None),
        (noise(4, 4, 2), None),
        (noise(4), None),
        (noise(4, 4, 3), "yuv"),
        (noise(0, 4, 3), None),
        (noise(1, 20_000), None),
    ],
)
def test_what_is_no_frame_is_refused(frame, pixel_format):
    with pytest.raises(Refusal, match="frame"):
        Preprocessor(Preprocessing(4, 4, 3))(frame, pixel_format)


PROGRAM = """
#include <stddef.h>
#include "pvc_image.h"
int read(int, void *, size_t), write(int, const void *, size_t);
static int take(void *to, int count) {
    for (int got; count; to = (char *)to + got, count -= got)
        if ((got = read(0, to, count)) <= 0) return 0;
    return 1;
}
static uint8_t pixels[1 << 16], input[1 << 13];
int main(void) { /* both end where their arrays do, so that a sanitizer sees an overrun */
    static pvc_preprocessing spec;
    pvc_frame frame;
    pvc_view view;
    while (take(&spec, sizeof spec) && take(&frame.width, 7 * sizeof(int32_t))) {
        int given = frame.stride * frame.height, made = spec.width * spec.height * spec.channels;
        frame.pixels = pixels + sizeof pixels - given;
        take(pixels + sizeof pixels - given, given);
        pvc_preprocess(&spec, &frame, input + sizeof input - made, &view);
        write(1, input + sizeof input - made, made);
    }
    return 0;
}
"""


@pytest.mark.parametrize("core", ["sanitized", "esp32", "cortex-m7"])
def test_every_core_gives_the_desks_bytes(core):
    random = np.random.default_rng(1)
    sent, expected = bytearray(), bytearray()
    for case in range(250):
        code = int(random.integers(len(native.FORMATS)))
        name, depth = list(native.FORMATS.items())[code]
        size = [int(side) for side in random.integers(1, 50, 2)]
        shape = [size, (2, 3000), random.integers(1, 120, 2), random.integers(1, 5, 2)][case % 4]
        frame = random.integers(0, 256, (*shape, depth), np.uint8)
        spec = Preprocessing(
            *size,
            int(random.choice([1, 3])),
            resize=random.choice(["crop", "stretch", "letterbox"]),
            channel_order=random.choice(["rgb", "bgr", "yuv"]),
            region=(0, 0, 1, 1)
            if case % 3
            else tuple(random.uniform([0, 0, 0.5, 0.5], [0.5, 0.5, 1, 1])),
            binarize=random.choice(["off", "off", *native.BINARIZE_MODES]),
        )
        encoding = Encoding("int8", 1.3, -100) if case % 5 < 2 else Encoding("int8", 1.0, -128)
        orientation = Orientation(90 * (case % 3), case % 5 == 0, case % 7 == 0)
        words = *frame.shape[1::-1], frame.shape[1] * depth, code, *orientation.words
        sent += bytes(spec.as_struct(encoding)) + bytes((ctypes.c_int32 * 7)(*words))
        sent += frame.tobytes()
        expected += Preprocessor(spec, encoding, orientation)(frame, name).tobytes()
    files = {**runtime_files(*IMAGE), "main.c": PROGRAM}
    assert run_program(toolchain_for(core), files, bytes(sent)) == expected
