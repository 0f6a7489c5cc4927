"""An anchor-free detector. Each of three levels gives scores, and distances to a box's sides."""

from collections.abc import Sequence
from typing import Any

from pvc_models.keras_setup import keras
from pvc_models.networks.architecture import Architecture
from pvc_models.networks.classifiers import convolution, mobilenet_body
from pvc_models.type_aliases import KerasModel

layers = keras.layers
STRIDES = (8, 16, 32)
# Each stage halves the image. Whole 3x3s with a ReLU, in sixteens of channels, fill the S3's
# vectors, and a plain chain streams by rows.
_STAGES = ((16,), (16,), (32, 32), (64, 64), (96, 96, 96))
_NECK = (32, 48)  # at the strides 8 and 16
_NORM_MOMENTUM = 0.97
_FIRST_LOGIT = -4.0  # nearly every cell is background
_FIRST_DISTANCE = 1.5  # strides


def build_detector(
    architecture: Architecture, shape: tuple[int, int, int], classes: int
) -> KerasModel:
    pixels = layers.Input(shape, name="pixels")
    body = _pyramid if architecture.family == "pyramid" else _mobilenet
    *finer, coarsest = body(pixels, architecture)
    levels = [coarsest]
    for level, channels in zip(finer[::-1], _NECK[::-1], strict=True):
        above = layers.UpSampling2D()(convolution(levels[0], level.shape[-1], kernel=1))
        levels.insert(0, convolution(layers.Add()([level, above]), _scaled(channels, architecture)))
    network = with_heads(pixels, levels, classes)
    for layer in network.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = _NORM_MOMENTUM
    return network


def with_heads(pixels: Any, levels: Sequence[Any], classes: int) -> KerasModel:
    heads = ("scores", classes, _FIRST_LOGIT), ("boxes", 4, _FIRST_DISTANCE)
    outputs = [
        layers.Conv2D(
            channels,
            1,
            kernel_initializer="zeros",
            bias_initializer=keras.initializers.Constant(bias),
            name=f"{name}_{stride}",
        )(level)
        for stride, level in zip(STRIDES, levels, strict=True)
        for name, channels, bias in heads
    ]
    return keras.Model(pixels, outputs)


def _scaled(channels: int, architecture: Architecture) -> int:
    return max(8, round(channels * architecture.width / 8) * 8)


def _pyramid(x: Any, architecture: Architecture) -> list[Any]:
    levels = []
    for stage in _STAGES:
        for index, channels in enumerate(stage):
            x = convolution(x, _scaled(channels, architecture), stride=1 if index else 2)
        levels.append(x)
    return levels[-len(STRIDES) :]


def _mobilenet(x: Any, architecture: Architecture) -> list[Any]:
    """Without the last blocks, which hold half of the weights and serve ImageNet's classes."""
    body = mobilenet_body(architecture, input_tensor=x, input_shape=x.shape[1:], weights=None)
    if architecture.family == "mobilenet-v1":
        names = [f"conv_pw_{block}_relu" for block in (5, 11, 12)]
    else:
        names = [f"block_{block}_add" for block in (5, 12, 14)]
    *finer, coarsest = (body.get_layer(name).output for name in names)
    return [*finer, convolution(coarsest, _scaled(_STAGES[-1][-1], architecture), kernel=1)]
