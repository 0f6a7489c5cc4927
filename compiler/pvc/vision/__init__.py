"""From a camera's frames to a model's inputs.

The work is done by the C of `templates/runtime/`, which every firmware also holds. So training,
calibration and evaluation see the very bytes that the robot will. This package needs NumPy alone.
"""

from pvc.vision.encoding import FLOAT, Encoding
from pvc.vision.preprocess import Box, Orientation, Preprocessing, Preprocessor, View

__all__ = [
    "FLOAT",
    "Box",
    "Encoding",
    "Orientation",
    "Preprocessing",
    "Preprocessor",
    "View",
]
