"""What preprocessing a frame takes. The prices are fitted to `benchmarks/preprocessing.py`."""

from pvc.vision.preprocess import Preprocessing

# Instructions on an ESP32, for a grey frame and for one in RGB565.
_COPIED = (1.8, 13.5)  # a pixel, where the crop has the input's size
_READ = (3.4, 16.7)  # a pixel of the frame, each time that it is blended into a row
_WRITTEN = (19, 46)  # a resized pixel
_HALVED = 12.7  # a pixel, where a grey crop has twice the input's size
_SPREAD = 6  # a grey pixel, over three channels
_BINARISED = (26, 70_000)  # a pixel, and a frame


def preprocessing_instructions(spec: Preprocessing, width: int, height: int, colour: bool) -> int:
    """For a frame of this size when it is upright."""
    left, top, right, bottom = spec.region
    across, down = width * (right - left) / spec.width, height * (bottom - top) / spec.height
    pixels = float(spec.width * spec.height)
    if spec.resize == "letterbox":
        pixels *= min(across, down) / max(across, down)
    if spec.resize != "stretch":
        across = down = (min if spec.resize == "crop" else max)(across, down)
    if across == down == 1:
        each = _COPIED[colour]
    elif across == down == 2 and not colour:
        each = _HALVED
    else:
        rows = down if down % 1 == 0 else max(down, 1) + (0.5 if down % 0.5 else 0) + 0.5
        each = _READ[colour] * across * rows + _WRITTEN[colour]
    each += _SPREAD if spec.channels == 3 and not colour else 0
    binarising = 0 if spec.binarize == "off" else _BINARISED[0] * pixels + _BINARISED[1]
    return round(each * pixels + binarising)
