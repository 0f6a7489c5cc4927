"""A network's twin for training: the same variables, in a graph that a CPU runs faster.

The network itself stays in stock layers, so that the saved file holds no code.
"""

from typing import Any

from pvc_models.keras_setup import keras, tensorflow
from pvc_models.type_aliases import KerasModel

layers = keras.layers


def training_twin(network: KerasModel) -> KerasModel:
    """Batch normalisation becomes one fused kernel, and moves behind a max-pool where it can.

    Without a scale, a normalisation and its ReLU never change which value is largest. So the pool
    may come first, and leaves them a quarter of the work.
    """
    readers: dict[int, list[Any]] = {}
    for layer in network.layers:
        for tensor in keras.tree.flatten(layer.input):
            readers.setdefault(id(tensor), []).append(layer)

    def only_reader(layer: Any, kind: type) -> Any:
        found = readers.get(id(layer.output), []) if layer else []
        return found[0] if len(found) == 1 and isinstance(found[0], kind) else None

    pools = {
        layer: only_reader(only_reader(layer, layers.ReLU), layers.MaxPooling2D)
        for layer in network.layers
        if isinstance(layer, layers.BatchNormalization) and not layer.scale
    }

    def call(layer: Any, *arguments: Any, **keywords: Any) -> Any:
        if layer in pools.values():
            return arguments[0]
        if not _fuses(layer):
            return layer(*arguments, **keywords)
        pool = pools.get(layer)
        return _FusedNorm(layer)(pool(arguments[0]) if pool else arguments[0])

    return keras.models.clone_model(network, clone_function=lambda x: x, call_function=call)


def _fuses(layer: Any) -> bool:
    is_norm = isinstance(layer, layers.BatchNormalization)
    return is_norm and layer.trainable and layer.center and len(layer.output.shape) == 4


class _FusedNorm(layers.Layer):  # type: ignore[misc,name-defined]
    def __init__(self, norm: Any) -> None:
        super().__init__()
        self.norm = norm

    def compute_output_shape(self, shape: Any) -> Any:
        return shape

    def call(self, features: Any) -> Any:
        norm = self.norm
        scale = norm.gamma.value if norm.scale else tensorflow.ones(norm.beta.shape)
        normalised, *statistics = tensorflow.compat.v1.nn.fused_batch_norm(
            features, scale, norm.beta.value, epsilon=norm.epsilon
        )
        for moving, batch in zip((norm.moving_mean, norm.moving_variance), statistics, strict=True):
            moving.assign(moving * norm.momentum + batch * (1 - norm.momentum))
        return normalised
