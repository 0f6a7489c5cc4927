"""Attention blocks, made of stock layers so that a saved model holds no code."""

from typing import Any

import numpy as np

from pvc_models.keras_setup import keras

layers = keras.layers


def squeeze_excite(features: Any) -> Any:
    """SE: weigh each channel by a small network over all channels' means."""
    squeeze, excite = _bottleneck(features)
    means = layers.GlobalAveragePooling2D(keepdims=True)(features)
    return _gate(features, excite(squeeze(means)))


def efficient_channel(features: Any) -> Any:
    """ECA: weigh each channel by a short convolution along the channels' means."""
    channels = features.shape[-1]
    taps = int((np.log2(channels) + 1) / 2) | 1
    means = layers.Reshape((1, channels, 1))(layers.GlobalAveragePooling2D()(features))
    mixed = layers.Conv2D(1, (1, max(taps, 3)), padding="same", use_bias=False)(means)
    return _gate(features, layers.Reshape((1, 1, channels))(mixed))


def channel_then_spatial(features: Any) -> Any:
    """CBAM: weigh the channels by their means and maxima, then the positions, through a 7x7."""
    squeeze, excite = _bottleneck(features)
    pools = layers.GlobalAveragePooling2D(keepdims=True), layers.GlobalMaxPooling2D(keepdims=True)
    features = _gate(features, layers.Add()([excite(squeeze(pool(features))) for pool in pools]))
    maps = [reduce(features, axis=-1, keepdims=True) for reduce in (keras.ops.mean, keras.ops.max)]
    return _gate(features, layers.Conv2D(1, 7, padding="same")(layers.Concatenate()(maps)))


def _bottleneck(features: Any) -> tuple[Any, Any]:
    channels = features.shape[-1]
    return layers.Conv2D(max(channels // 8, 4), 1, activation="relu"), layers.Conv2D(channels, 1)


def _gate(features: Any, logits: Any) -> Any:
    return layers.Multiply()([features, layers.Activation("sigmoid")(logits)])


ATTENTION = {"se": squeeze_excite, "eca": efficient_channel, "cbam": channel_then_spatial}
