"""The training loss: mean errors of the pose, and how well the network knows their size."""

from typing import Any

from pvc_host.pipe.outputs import (
    AXIS,
    AXIS_UNIT,
    LOG_AXIS_ERROR,
    LOG_SCALE_ERROR,
    OFFSET,
    PIPE_LOGIT,
    TYPICAL_LEVER,
)
from pvc_models.keras_setup import keras

ops = keras.ops


def pose_loss(target: Any, output: Any) -> Any:
    is_pipe = target[:, 4]
    axis_miss = output[:, AXIS] - target[:, AXIS]
    offset_miss = output[:, OFFSET] - target[:, OFFSET]
    axis_error = _length(axis_miss)
    scale_error = _length(offset_miss - TYPICAL_LEVER * AXIS_UNIT * axis_miss)
    # The offset is only read from views that are aimed near the vanishing point.
    near = 1 / (1 + (_length(target[:, AXIS]) / 1.5) ** 4)
    errors = 0.8 * axis_error + near * (2 * _length(offset_miss) + 5 * scale_error)
    doubt = _surprise(AXIS_UNIT * axis_error, output[:, LOG_AXIS_ERROR])
    doubt += near * _surprise(scale_error, output[:, LOG_SCALE_ERROR])
    verdict = ops.binary_crossentropy(is_pipe, output[:, PIPE_LOGIT], from_logits=True)
    return is_pipe * (errors + 0.04 * doubt) + 0.4 * verdict


def _length(vectors: Any) -> Any:
    return ops.sqrt(ops.sum(vectors * vectors, axis=1) + 1e-6)


def _surprise(error: Any, log_expected: Any) -> Any:
    """Zero when the error is as large as the network expected. It does not pull on the pose."""
    log_ratio = ops.log(ops.stop_gradient(error)) - log_expected
    return ops.exp(ops.minimum(log_ratio, 3)) + ops.relu(log_ratio - 3) - log_ratio - 1
