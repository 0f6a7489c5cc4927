"""What a pose network's seven outputs mean. The pose is relative to the view's aim."""

import math

import numpy as np

from pvc_host.pipe.camera import Floats
from pvc_host.pipe.geometry import Pose

AXIS, OFFSET = slice(0, 2), slice(2, 4)
LOG_AXIS_ERROR, LOG_SCALE_ERROR, PIPE_LOGIT = 4, 5, 6
COUNT = 7

AXIS_UNIT = 0.05
"""The axis is given in this unit near the aim, and logarithmically far from it."""
TYPICAL_LEVER = 3.3
"""An error in the offset and one in the axis cancel at a typical defect when they are in this
ratio. What is left of them is the scale error."""


def encode(pose: Pose) -> Floats:
    miss = math.hypot(pose.axis_x, pose.axis_y) + 1e-9
    squeeze = math.asinh(miss / AXIS_UNIT) / miss
    return np.array([pose.axis_x * squeeze, pose.axis_y * squeeze, pose.offset_x, pose.offset_y])


def decode(outputs: Floats) -> Pose:
    size = math.hypot(*outputs[AXIS]) + 1e-9
    stretch = AXIS_UNIT * math.sinh(min(size, 4)) / size
    return Pose.from_vector(np.r_[outputs[AXIS] * stretch, outputs[OFFSET]])
