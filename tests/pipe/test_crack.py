import cv2
import numpy as np
import pytest

from pvc.errors import Refusal
from pvc_host.pipe.annotate.crack import trace_crack
from support.cracks import with_crack

ENDS = np.array([(30.0, 40.0), (270.0, 150.0)])


def wall(seed):
    """Mottled, noisy, and lit from one side."""
    rng = np.random.default_rng(seed)
    grey = np.linspace(90, 190, 300) * (
        1 + cv2.GaussianBlur(rng.normal(0, 0.4, (200, 300)), (0, 0), 3)
    )
    return np.uint8((grey + rng.normal(0, 3, grey.shape)).clip(0, 255))[..., None].repeat(3, 2)


@pytest.mark.parametrize("width", [1, 1.7, 3, 6, 12])
def test_a_crack_gets_its_path_and_its_width_from_two_careless_clicks(width):
    pixels, line = with_crack(wall(0), ENDS, width)
    outline = trace_crack(pixels, *(ENDS + np.array([(-1, 3), (1, -3)])))
    middle = (outline + outline[::-1]) / 2
    assert np.median(np.linalg.norm(middle[:, None] - line, axis=2).min(1)) < 0.7
    length = np.linalg.norm(np.diff(line, axis=0), axis=1).sum()
    assert cv2.contourArea(np.float32(outline)) / length == pytest.approx(width, rel=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_a_wall_without_a_crack_gets_none(seed):
    with pytest.raises(Refusal, match="no dark line"):
        trace_crack(wall(seed), *ENDS)
