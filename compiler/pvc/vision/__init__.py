"""What stands round a model: frames to inputs, outputs to answers, and the vote over time.

The work is done by the C of `templates/runtime/`, which every firmware also holds. So training,
calibration and evaluation see the very bytes that the robot will. This package needs NumPy alone.
"""

from pvc.vision.decode import Classification, Decoder, Point, Task
from pvc.vision.encoding import FLOAT, Encoding
from pvc.vision.preprocess import Box, Orientation, Preprocessing, Preprocessor, View
from pvc.vision.smoother import Smoother

__all__ = [
    "FLOAT",
    "Box",
    "Classification",
    "Decoder",
    "Encoding",
    "Orientation",
    "Point",
    "Preprocessing",
    "Preprocessor",
    "Smoother",
    "Task",
    "View",
]
