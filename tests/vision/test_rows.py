"""An input that is made a few rows at a time is the one that is made whole."""

import ctypes

import numpy as np
import pytest

from pvc.vision import Encoding, Orientation, Preprocessing, Preprocessor, native


@pytest.mark.parametrize("pixel_format", native.FORMATS)
def test_rows_and_their_quality_are_those_of_the_whole_input(pixel_format):
    random, library, qualities = np.random.default_rng(0), native.runtime_library(), set()
    for _ in range(150):
        sides = random.integers(1, 90, 2).tolist()
        spec = Preprocessing(
            *sides,
            int(random.choice([1, 3])),
            channel_order=random.choice(["rgb", "bgr", "yuv"]),
            resize=random.choice(["crop", "stretch", "letterbox"]),
        )
        size = sides if random.random() < 0.3 else random.integers(1, 200, 2)
        low, high = random.choice([(0, 256), (0, 256), (0, 1), (255, 256), (99, 100)])
        frame = random.integers(low, high, (*size, native.FORMATS[pixel_format]), np.uint8)
        turned = Orientation(90 * int(random.integers(4)), *(random.random(2) < 0.5))
        preprocess = Preprocessor(spec, Encoding("int8", 1.0, -128), turned)
        whole, (frame, described) = (
            preprocess.view(frame, pixel_format),
            preprocess.describe(frame, pixel_format),
        )
        given = ctypes.byref(preprocess.struct), ctypes.byref(described)
        rows, band, view = np.zeros_like(whole.values), int(random.integers(1, 4)), native.View()
        for first in range(0, spec.height, band):
            part = rows[first : first + band]
            library.pvc_preprocess_rows(*given, first, len(part), ctypes.c_void_p(part.ctypes.data))
        library.pvc_judge(*given, ctypes.byref(view))
        assert np.array_equal(rows, whole.values)
        assert native.QUALITIES[view.quality] == whole.quality
        qualities.add(whole.quality)
    assert qualities == set(native.QUALITIES)
