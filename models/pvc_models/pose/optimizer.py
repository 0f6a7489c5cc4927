"""Muon for convolutions. Keras's own leaves four-dimensional kernels to Adam."""

from typing import Any

from pvc_models.training.backend import keras

ops = keras.ops
_MOMENTUM = 0.93
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ADAM_STEP_SIZE = 0.2  # the usual root mean square of Adam's update, so that both take one rate
_FEWEST_CHANNELS = 16


class ConvolutionMuon(keras.optimizers.AdamW):  # type: ignore[misc]
    """Steps each hidden kernel along its orthogonalised momentum, and the rest as AdamW does."""

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        if len(variable.shape) != 4 or variable.shape[-1] < _FEWEST_CHANNELS:
            super().update_step(gradient, variable, learning_rate)
            return
        momentum = self._momentums[self._get_variable_index(variable)]
        moved = _MOMENTUM * momentum + gradient
        self.assign(momentum, moved)
        ahead = ops.reshape(gradient + _MOMENTUM * moved, (-1, variable.shape[-1]))
        size = learning_rate * _ADAM_STEP_SIZE * max(ahead.shape) ** 0.5
        self.assign_sub(variable, size * ops.reshape(_orthogonalised(ahead), variable.shape))


def _orthogonalised(matrix: Any) -> Any:
    """The matrix with all its singular values brought near to one."""
    if matrix.shape[0] < matrix.shape[1]:
        return ops.transpose(_orthogonalised(ops.transpose(matrix)))
    a, b, c = _NEWTON_SCHULZ
    matrix /= ops.sqrt(ops.sum(matrix * matrix)) + 1e-12
    for _ in range(4):
        gram = ops.transpose(matrix) @ matrix
        matrix = a * matrix + matrix @ (b * gram + c * gram @ gram)
    return matrix
