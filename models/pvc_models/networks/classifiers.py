"""Makes a Keras classifier from an architecture's name."""

from collections.abc import Callable
from typing import Any, TypeAlias

from pvc_models.keras_setup import keras
from pvc_models.networks.architecture import Architecture
from pvc_models.networks.attention import ATTENTION
from pvc_models.type_aliases import KerasModel

layers = keras.layers
Attend: TypeAlias = Callable[[Any], Any]
STACK_CHANNELS = (16, 32, 64, 128, 256, 256)
COMPACT_CHANNELS = (16, 16, 32, 48, 64)
# Keras's default of 0.99 leaves the running statistics far behind in a run of a few hundred steps.
NORM_MOMENTUM = 0.9
DROPOUT = 0.2
HEAD = "scores"


def build_classifier(
    architecture: Architecture,
    shape: tuple[int, int, int],
    classes: int,
    activation: str | None = "softmax",
) -> KerasModel:
    """With no `activation`, it is a regressor of that many values."""
    pixels = layers.Input(shape, name="pixels")
    attend = ATTENTION[architecture.attention] if architecture.attention else lambda x: x
    features = _BODIES[architecture.family](pixels, architecture, attend)
    return with_head(pixels, layers.Dropout(DROPOUT)(features), classes, activation)


def with_head(pixels: Any, features: Any, classes: int, activation: str | None) -> KerasModel:
    scores = layers.Dense(classes, activation, kernel_initializer="zeros", name=HEAD)
    return keras.Model(pixels, scores(features))


def _normalised(x: Any) -> Any:
    # The next layer makes a scale redundant, and `training_twin` is faster without one.
    return layers.ReLU()(layers.BatchNormalization(momentum=NORM_MOMENTUM, scale=False)(x))


def convolution(x: Any, channels: int, kernel: int = 3, stride: int = 1) -> Any:
    return _normalised(layers.Conv2D(channels, kernel, stride, "same", use_bias=False)(x))


def _stack(x: Any, architecture: Architecture, attend: Attend) -> Any:
    """3x3 convolutions, whole or depthwise-separable, each with a 2x2 max-pool."""
    for index, channels in enumerate(STACK_CHANNELS[: architecture.depth]):
        if architecture.family == "separable" and index:
            x = _normalised(layers.DepthwiseConv2D(3, padding="same", use_bias=False)(x))
            x = convolution(x, channels, kernel=1)
        else:
            x = convolution(x, channels)
        x = layers.MaxPooling2D()(x)
    return layers.Flatten()(attend(x))


def _compact(x: Any, architecture: Architecture, attend: Attend) -> Any:
    """A strided stem, then the layers that pvc runs fastest: whole 3x3s under a max-pool.

    It flattens, and does not average, so the head knows where in the frame a thing lies.
    """
    stem, *pooled, last = (max(4, round(c * architecture.width / 4) * 4) for c in COMPACT_CHANNELS)
    x = convolution(x, stem, stride=2)
    for channels in pooled:
        x = layers.MaxPooling2D()(convolution(x, channels))
    return layers.Flatten()(attend(convolution(x, last)))


def mobilenet_body(architecture: Architecture, **arguments: Any) -> KerasModel:
    first = architecture.family == "mobilenet-v1"
    make = keras.applications.MobileNet if first else keras.applications.MobileNetV2
    return make(alpha=architecture.width, include_top=False, **arguments)


def _mobilenet(x: Any, architecture: Architecture, attend: Attend) -> Any:
    """Attention follows V1's last block, or V2's last bottleneck."""
    body = mobilenet_body(architecture, input_tensor=x, input_shape=x.shape[1:], weights=None)
    for layer in body.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = NORM_MOMENTUM
    tail = [] if architecture.family == "mobilenet-v1" else body.layers[-3:]
    x = attend(tail[0].input if tail else body.output)
    for layer in tail:
        x = layer(x)
    return layers.GlobalAveragePooling2D()(x)


_BODIES = {
    "conv": _stack,
    "separable": _stack,
    "compact": _compact,
    "mobilenet-v1": _mobilenet,
    "mobilenet-v2": _mobilenet,
}
