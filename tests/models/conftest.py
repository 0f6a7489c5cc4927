import numpy as np
import pytest
from PIL import Image


def _bar(kind, random):
    """A dark bar on a mottled floor, unlike any other that this returns."""
    floor = Image.fromarray(random.integers(150, 240, (6, 8), np.uint8)).resize((64, 48))
    pixels = np.array(floor)
    centre = {"left": 10, "middle": 32, "right": 54}[kind] + random.integers(-4, 5)
    pixels[random.integers(8) :, centre - 3 : centre + 3] = 30
    return Image.fromarray(pixels)


@pytest.fixture(scope="session")
def write_bars():
    """Write a folder of images per class. `kinds` gives each class's bar its place."""

    def write(folder, kinds, count=10, seed=0):
        random = np.random.default_rng(seed)
        for name, kind in kinds.items():
            (folder / name).mkdir(parents=True)
            for index in range(count):
                _bar(kind, random).save(folder / name / f"{index}.png")
        return folder

    return write


@pytest.fixture
def bars(tmp_path, write_bars):
    return write_bars(tmp_path / "données 写真", {"a": "left", "b": "right"})
