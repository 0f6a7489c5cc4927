"""The training loop, with a checkpoint after each epoch."""

import io
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pvc.common.files import write_atomically
from pvc.common.progress import progress
from pvc.errors import CheckFailed
from pvc_models.keras_setup import keras, tensorflow
from pvc_models.training.job import Job
from pvc_models.training.optimizer import make_optimizer
from pvc_models.training.twin import training_twin
from pvc_models.type_aliases import KerasModel, Predict

Epoch: TypeAlias = dict[str, float]
PREDICT_BATCH = 64


def fit(
    job: Job,
    checkpoint: Path | None = None,
    seed: int = 0,
    report: Callable[[Epoch], None] = lambda epoch: None,
) -> list[Epoch]:
    """Train `job.network`, from `checkpoint` if that exists, and return each epoch's figures.

    The last epoch's weights are kept, not the best's, so held-out data chooses nothing.
    """
    optimizer = make_optimizer(job)
    state = [*job.network.variables, *optimizer.variables]
    history = _restore(checkpoint, state) if checkpoint and checkpoint.exists() else []
    step, predict = _training_step(job, optimizer), predictor(job.network)
    for number in range(len(history) + 1, job.epochs + 1):
        started, job.epoch = time.perf_counter(), number
        batches = job.batches(np.random.default_rng([seed, number]))
        losses = [
            float(step(inputs, targets))
            for inputs, targets in progress(
                batches, f"Epoch {number}/{job.epochs}", job.steps_per_epoch
            )
        ]
        # A max-pool can hide broken weights from the loss.
        if not all(np.isfinite(part).all() for part in (losses, *job.network.get_weights())):
            raise CheckFailed(f"training diverged in epoch {number}: lower --learning-rate")
        figures = {"epoch": number, "loss": float(np.mean(losses)), **job.validate(predict)}
        history.append(figures | {"seconds": time.perf_counter() - started})
        if checkpoint:
            _save(checkpoint, state, history)
        report(history[-1])
    return history


def predictor(network: KerasModel) -> Predict:
    """The network as a function of any number of inputs."""
    signature = [tensorflow.TensorSpec(network.input_shape)]
    forward = tensorflow.function(lambda x: network(x, training=False), signature, autograph=False)

    def predict(inputs: NDArray[Any]) -> Any:
        starts = range(0, len(inputs), PREDICT_BATCH)
        parts = (inputs[start : start + PREDICT_BATCH].astype(np.float32) for start in starts)
        return keras.tree.map_structure(lambda *each: np.concatenate(each), *map(forward, parts))

    return predict


def _training_step(job: Job, optimizer: Any) -> Any:
    network, weights = training_twin(job.network), job.network.trainable_variables

    def step(inputs: Any, targets: Any) -> Any:
        with tensorflow.GradientTape() as tape:
            loss = tensorflow.reduce_mean(job.loss(targets, network(inputs, training=True)))
        optimizer.apply(tape.gradient(loss, weights), weights)
        return loss

    # A detector's targets have a row for each object, so their shape changes with every batch.
    return tensorflow.function(step, autograph=False, reduce_retracing=True)


def _save(checkpoint: Path, state: list[Any], history: list[Epoch]) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, *(variable.numpy() for variable in state), history=json.dumps(history))
    write_atomically(checkpoint, buffer.getvalue())


def _restore(checkpoint: Path, state: list[Any]) -> list[Epoch]:
    with np.load(checkpoint) as saved:
        for index, variable in enumerate(state):
            variable.assign(saved[f"arr_{index}"])
        history: list[Epoch] = json.loads(saved["history"].item())
    return history
