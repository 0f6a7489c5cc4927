import pytest

from pvc.build.pipeline import build
from support import projects


@pytest.fixture(scope="session")
def light(tmp_path_factory):
    """A build that pvc quantised from float, beside its `images/`."""
    folder = tmp_path_factory.mktemp("light 光")
    model = projects.save(projects.float_graph(), folder / "light.tflite")
    keys = {"labels": projects.LABELS, "pixel_range": "0:1", "window": 3}
    images = projects.write_images(folder / "images")
    return build(model, target="host", out=folder / "build", calibration=images, **keys).folder


@pytest.fixture(scope="session")
def images(light):
    return light.parent / "images"
