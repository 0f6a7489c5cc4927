"""AdamW, or Muon for the convolutions, on a one-cycle schedule."""

from typing import Any

from pvc_models.keras_setup import keras, tensorflow
from pvc_models.training.job import Job

WARM_UP_SHARE = 0.12
_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # from Jordan et al., "Muon" (2024)
_ITERATIONS = 4
_ADAM_STEP = 0.25  # the RMS of Adam's usual update, so that one learning rate serves both
_FEWEST_CHANNEL_PAIRS = 128


def make_optimizer(job: Job) -> Any:
    steps = job.epochs * job.steps_per_epoch
    warm_up = int(steps * WARM_UP_SHARE)
    schedule = keras.optimizers.schedules.CosineDecay(
        job.learning_rate / 20,
        steps - warm_up,
        alpha=0.005,
        warmup_target=job.learning_rate,
        warmup_steps=warm_up,
    )
    kind = Muon if job.orthogonal_steps else keras.optimizers.AdamW
    optimizer = kind(schedule, weight_decay=job.weight_decay)
    optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
    optimizer.build(job.network.trainable_variables)
    return optimizer


class Muon(keras.optimizers.AdamW):  # type: ignore[misc]
    """Steps a convolution along the orthogonal matrix nearest to its momentum; the rest by Adam.

    Keras's own Muon is made for dense layers.
    """

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        shape = variable.shape
        if len(shape) != 4 or min(shape[2:]) < 4 or shape[2] * shape[3] < _FEWEST_CHANNEL_PAIRS:
            super().update_step(gradient, variable, learning_rate)
            return
        momentum = self._momentums[self._get_variable_index(variable)]
        momentum.assign(momentum * _MOMENTUM + gradient)
        matrix = tensorflow.reshape(gradient + _MOMENTUM * momentum, (-1, shape[3]))
        size = learning_rate * _ADAM_STEP * max(matrix.shape) ** 0.5
        variable.assign_sub(size * tensorflow.reshape(_orthogonalised(matrix), shape))


def _orthogonalised(matrix: Any) -> Any:
    if matrix.shape[0] < matrix.shape[1]:
        return tensorflow.transpose(_orthogonalised(tensorflow.transpose(matrix)))
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix /= tensorflow.norm(matrix) + 1e-7
    for _ in range(_ITERATIONS):
        gram = tensorflow.matmul(matrix, matrix, transpose_a=True)
        matrix = linear * matrix + matrix @ (cubic * gram + quintic * gram @ gram)
    return matrix
