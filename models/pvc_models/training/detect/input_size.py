"""Chooses a detector's input from the shape of the images and the size of their objects."""

from collections.abc import Sequence

import numpy as np

from pvc.data.annotations.boxes import BoxedImage
from pvc.errors import Refusal
from pvc_models.networks.architecture import LARGEST_SIZE
from pvc_models.networks.detectors import STRIDES

# Short and long sides, in three steps of cost. With the last, `pyramid` stays under 40 M MACs.
_STEPS = (
    ((128, 128), (96, 192)),
    ((160, 160), (128, 160), (128, 192)),
    ((160, 192), (128, 224), (128, 256)),
)
_AMPLE_SIDE = 24  # pixels. A smaller object is found better at a larger size.
_SMALLEST_SIZE = 64


def input_size(images: Sequence[BoxedImage], longer_side: int | None) -> tuple[int, int]:
    """The height and the width."""
    step, wideness = STRIDES[-1], float(np.median([np.log(np.divide(*i.size)) for i in images]))
    if longer_side is None:
        shapes = [min(s, key=lambda s: abs(np.log(s[1] / s[0]) - abs(wideness))) for s in _STEPS]
        ample = (s for s in shapes if small_side(images, *s) >= _AMPLE_SIDE)
        short, long = next(ample, shapes[-1])
    elif longer_side in range(_SMALLEST_SIZE, LARGEST_SIZE + 1, step):
        long = longer_side
        short = max(int(long / np.exp(abs(wideness)) / step + 0.51), 1) * step
    else:
        raise Refusal(
            f"a detector's --size is a multiple of {step} from {_SMALLEST_SIZE} to {LARGEST_SIZE}, "
            f"not {longer_side}"
        )
    return (short, long) if wideness >= 0 else (long, short)


def small_side(images: Sequence[BoxedImage], height: int, width: int) -> float:
    """The side, in the input's pixels, that a quarter of the smallest class's objects are under."""
    shares: dict[str, list[float]] = {}
    for image in images:
        for shape in image.shapes:
            area = np.prod(np.ptp(shape.corners, axis=0) / image.size)
            shares.setdefault(shape.label, []).append(float(area))
    return float(np.sqrt(min(np.quantile(s, 0.25) for s in shares.values()) * height * width))
