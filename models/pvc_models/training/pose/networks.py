"""The pose networks: the light default, and ResNet-18 to ResNet-101."""

import math
from typing import Any

import numpy as np

from pvc_host.pipe import outputs
from pvc_host.pipe.virtual_camera import POLAR_SHAPE
from pvc_models.keras_setup import keras
from pvc_models.type_aliases import KerasModel

LIGHT = "light"
RESNET_SIZE = 224
_RESNET_BLOCKS = {
    "resnet18": (2, 2, 2, 2),
    "resnet34": (3, 4, 6, 3),
    "resnet50": (3, 4, 6, 3),
    "resnet101": (3, 4, 23, 3),
}
ARCHITECTURES = (LIGHT, *_RESNET_BLOCKS)
_SECTORS, _SECTOR_CHANNELS = 16, 128
layers = keras.layers


def build_network(architecture: str, size: int = RESNET_SIZE) -> KerasModel:
    return _light() if architecture == LIGHT else _resnet(architecture, size)


def _light() -> KerasModel:
    """Convolutions that wrap around the polar view, so what is learnt at one angle holds at all."""
    x = view = keras.Input(POLAR_SHAPE, name="view")
    for channels, strides in ((32, 2), (32, 1), (56, 2), (56, 1), (80, (2, 1))):
        x = _relu(_convolve(_wrap(x, 2, 1, 1), channels, 3, strides))
    x = _relu(_convolve(x, _SECTOR_CHANNELS, (x.shape[1], 1)))
    for _ in range(2):
        # Each sector meets those a quarter, a half and three quarters of a turn away...
        quarters = layers.Reshape((4, _SECTORS // 4, _SECTOR_CHANNELS))(x)
        mixed = _relu(_convolve(_wrap(quarters, 1, 0, 3), _SECTOR_CHANNELS, (4, 1)))
        # ...and then its neighbours.
        mixed = _wrap(layers.Reshape(x.shape[1:])(mixed), 2, 1, 1)
        x = _relu(layers.Add()([x, _convolve(mixed, _SECTOR_CHANNELS, (1, 3), gain=0.3)]))
    votes = layers.Conv2D(outputs.COUNT, 1, kernel_initializer="zeros")(x)
    tally = layers.Dense(outputs.COUNT, use_bias=False, trainable=False, name="pose")
    network = keras.Model(view, tally(layers.Flatten()(votes)), name=LIGHT)
    tally.set_weights([_tally_weights()])
    return network


def _tally_weights() -> Any:
    """Each sector votes in its own frame, outwards and around. This turns and averages them."""
    weights = np.tile(np.eye(outputs.COUNT), (_SECTORS, 1, 1))
    for sector, block in enumerate(weights):
        angle = math.tau * sector / _SECTORS
        turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
        block[outputs.AXIS, outputs.AXIS] = 3 * turn
        block[outputs.OFFSET, outputs.OFFSET] = 0.6 * turn
    return weights.reshape(-1, outputs.COUNT) / _SECTORS


def _resnet(architecture: str, size: int) -> KerasModel:
    view = keras.Input((size, size, 3), name="view")
    x = _relu(_convolve(view, 64, 7, 2, "same"))
    x = layers.MaxPooling2D(3, 2, "same")(x)
    bottleneck = architecture in ("resnet50", "resnet101")
    for stage, blocks in enumerate(_RESNET_BLOCKS[architecture]):
        for block in range(blocks):
            x = _residual(x, 64 << stage, 2 if stage and not block else 1, bottleneck)
    pose = layers.Dense(outputs.COUNT, name="pose")(layers.GlobalAveragePooling2D()(x))
    return keras.Model(view, pose, name=architecture)


def _residual(x: Any, channels: int, strides: int, bottleneck: bool) -> Any:
    inner = _relu(_convolve(x, channels, 1)) if bottleneck else x
    inner = _relu(_convolve(inner, channels, 3, strides, "same"))
    width, kernel = (4 * channels, 1) if bottleneck else (channels, 3)
    inner = _convolve(inner, width, kernel, 1, "same", gain=0.1)
    if inner.shape != x.shape:
        x = _convolve(x, width, 1, strides)
    return _relu(layers.Add()([x, inner]))


def _convolve(
    x: Any, channels: int, kernel: Any, strides: Any = 1, padding: str = "valid", gain: float = 1.0
) -> Any:
    x = layers.Conv2D(channels, kernel, strides, padding, use_bias=False)(x)
    start = keras.initializers.Constant(gain)
    return layers.BatchNormalization(momentum=0.97, gamma_initializer=start)(x)


def _relu(x: Any) -> Any:
    return layers.ReLU()(x)


def _wrap(x: Any, axis: int, before: int, after: int) -> Any:
    """Pad an axis with its own other end."""

    def crop(head: int, tail: int) -> Any:
        return layers.Cropping2D([(head, tail) if axis == n else (0, 0) for n in (1, 2)])(x)

    length = x.shape[axis]
    head = [crop(length - before, 0)] if before else []
    return layers.Concatenate(axis)([*head, x, crop(0, length - after)])
