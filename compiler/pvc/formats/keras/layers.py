"""Keras's layers, as they work at inference. Each is given the tracer, itself and its input."""

import math
import re
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np

from pvc import ops
from pvc.formats.keras.activations import activate, activation_layer
from pvc.formats.keras.file import Layer
from pvc.formats.trace import arithmetic, arrange, layers
from pvc.formats.trace.tracer import Tracer, Value
from pvc.ir.graph import Array
from pvc.ops.base import require

Handler = Callable[[Tracer, Layer, Any], Value]
_HANDLERS: dict[str, Handler] = {}

IDLE = (
    r"(Spatial|Alpha|Gaussian)?Dropout([12]D)?|GaussianNoise|ActivityRegularization|Identity"
    r"|Random(?!Crop)[A-Z][A-Za-z]+|RandAugment|AugMix|MixUp|CutMix|StochasticDepth"
)
"""The layers that change their input only in training."""


def handler_of(kind: str) -> Handler | None:
    return next((h for pattern, h in _HANDLERS.items() if re.fullmatch(pattern, kind[:99])), None)


def _handles(pattern: str) -> Callable[[Handler], Handler]:
    return lambda handler: _HANDLERS.setdefault(pattern, handler)


def _channels_last(handler: Handler) -> Handler:
    @wraps(handler)
    def moved(t: Tracer, layer: Layer, x: Value) -> Value:
        if layer.config.get("data_format") != "channels_first":
            return handler(t, layer, x)
        result = handler(t, layer, arrange.move_axis(t, x, 1, -1))
        return arrange.move_axis(t, result, -1, 1)

    return moved


def _weights(layer: Layer, *present: object) -> list[Any]:
    """The layer's weights in their order, with None for each that it does without."""
    wanted = sum(map(bool, present))
    require(
        len(layer.weights) == wanted,
        f"the file has {len(layer.weights)} arrays of weights for it, where {wanted} belong. "
        "Save the model in float, after it has been built or trained",
    )
    found = iter(layer.weights)
    return [next(found) if has else None for has in present]


def _each(value: int | Sequence[int], count: int) -> list[Any]:
    return [value] * count if isinstance(value, int) else list(value)


def _axes(layer: Layer) -> list[int]:
    return sorted(_each(layer.config.get("axis", -1) or [], 1))


def _activated(t: Tracer, layer: Layer, x: Value) -> Value:
    """Keras applies a layer's own activation in the layout of its output."""
    if layer.config.get("data_format") != "channels_first":
        return activate(t, x, layer.config.get("activation"), layer.version)
    x = activate(t, arrange.move_axis(t, x, -1, 1), layer.config.get("activation"), layer.version)
    return arrange.move_axis(t, x, 1, -1)


_handles(IDLE)(lambda t, layer, x: x)
_handles("Activation")(_activated)
_handles("ReLU|LeakyReLU|ELU|Softmax")(lambda t, k, x: activation_layer(t, x, k.kind, k.config))
_handles("PReLU")(lambda t, layer, x: arithmetic.prelu(t, x, *_weights(layer, True)))
_handles("Add")(lambda t, layer, xs: arithmetic.combine(t, arithmetic.add, _merged(t, xs)))
_handles("Subtract")(lambda t, layer, xs: arithmetic.subtract(t, *_merged(t, xs)))
_handles("Multiply")(lambda t, _, xs: arithmetic.combine(t, arithmetic.multiply, _merged(t, xs)))
_handles("Maximum")(lambda t, _, xs: arithmetic.combine(t, arithmetic.maximum, _merged(t, xs)))
_handles("Minimum")(lambda t, _, xs: arithmetic.combine(t, arithmetic.minimum, _merged(t, xs)))
_handles("Average")(lambda t, layer, xs: arithmetic.average(t, _merged(t, xs)))
_handles("Concatenate")(lambda t, k, xs: arrange.concatenate(t, _listed(xs), k.config["axis"]))
_handles("Reshape")(lambda t, k, x: t.reshape(x, (x.shape[0], *k.config["target_shape"])))
_handles("Permute")(lambda t, layer, x: t.transpose(x, (0, *layer.config["dims"])))
_handles("Flatten")(_channels_last(lambda t, layer, x: t.reshape(x, (x.shape[0], -1))))


def _listed(values: Value | list[Value]) -> list[Value]:
    return values if isinstance(values, list) else [values]


def _merged(t: Tracer, values: Value | list[Value]) -> list[Value]:
    """Merging layers add the missing axes behind the batch axis."""
    rank = max(x.ndim for x in _listed(values))
    return [
        t.reshape(x, (*x.shape[:1], *[1] * (rank - x.ndim), *x.shape[1:])) for x in _listed(values)
    ]


@_handles("Dense")
def _dense(t: Tracer, layer: Layer, x: Value) -> Value:
    kernel, bias = _weights(layer, True, layer.config["use_bias"])
    return _activated(t, layer, layers.dense(t, x, kernel.T, bias))


def _convolve(t: Tracer, layer: Layer, x: Value, kernel: Array, bias: Array | None) -> Value:
    """The kernel is (*window, inputs of a group, outputs)."""
    config, window = layer.config, kernel.shape[:-2]
    stride = _each(config["strides"], len(window))
    dilation = _each(config.get("dilation_rate", 1), len(window))
    widths = _widths(layer, x, window, stride, dilation)
    return layers.convolve(t, x, np.moveaxis(kernel, -1, 0), bias, stride, dilation, widths)


def _widths(
    layer: Layer, x: Value, window: layers.Sizes, stride: layers.Sizes, dilation: layers.Sizes
) -> layers.Widths:
    return {
        "same": layers.same_widths(x, window, stride, dilation),
        "valid": [(0, 0)] * len(window),
        "causal": [(dilation[0] * (window[0] - 1), 0)],
    }[layer.config["padding"].lower()]


def _one_input_each(kernel: Array) -> Array:
    return kernel.reshape(*kernel.shape[:-2], 1, -1)


@_handles("(Depthwise)?Conv(olution)?[12]D")
@_channels_last
def _convolution(t: Tracer, layer: Layer, x: Value) -> Value:
    kernel, bias = _weights(layer, True, layer.config["use_bias"])
    if layer.kind.startswith("Depthwise"):
        kernel = _one_input_each(kernel)
    return _activated(t, layer, _convolve(t, layer, x, kernel, bias))


@_handles("SeparableConv(olution)?[12]D")
@_channels_last
def _separable(t: Tracer, layer: Layer, x: Value) -> Value:
    depthwise, pointwise, bias = _weights(layer, True, True, layer.config["use_bias"])
    x = _convolve(t, layer, x, _one_input_each(depthwise), None)
    ones = [1] * (x.ndim - 2)
    x = layers.convolve(t, x, np.moveaxis(pointwise, -1, 0), bias, ones, ones, [])
    return _activated(t, layer, x)


@_handles("Conv(olution)?[12]DTranspose")
@_channels_last
def _transposed(t: Tracer, layer: Layer, x: Value) -> Value:
    config, count = layer.config, x.ndim - 2
    kernel, bias = _weights(layer, True, config["use_bias"])
    stride, dilation = _each(config["strides"], count), _each(config.get("dilation_rate", 1), count)
    extra = config.get("output_padding")
    extras = [None] * count if extra is None else _each(extra, count)
    same = config["padding"].lower() == "same"
    sizes = []
    for axis, (step, more) in enumerate(zip(stride, extras, strict=True)):
        reach = (kernel.shape[axis] - 1) * dilation[axis] + 1
        if more is None:
            last = step if same else max(reach, step)
        else:
            last = (reach % 2 if same else reach) + more
        sizes.append((x.shape[1 + axis] - 1) * step + last)
    kernel = np.moveaxis(kernel, -2, 0)
    crop = layers.crop_to(x, sizes, kernel.shape[1:-1], stride, dilation, centred=same)
    return _activated(
        t, layer, layers.convolve_transposed(t, x, kernel, bias, stride, dilation, crop)
    )


@_handles("(Max|Average|Avg)Pool(ing)?[12]D")
@_channels_last
def _pool(t: Tracer, layer: Layer, x: Value) -> Value:
    window = _each(layer.config["pool_size"], x.ndim - 2)
    stride = _each(layer.config.get("strides") or window, x.ndim - 2)
    kind = ops.MaxPool2D if layer.kind.startswith("Max") else ops.AveragePool2D
    return layers.pool(t, kind, x, window, stride, _widths(layer, x, window, stride, [1]))


@_handles("Global(Max|Average|Avg)Pool(ing)?[12]D")
@_channels_last
def _global_pool(t: Tracer, layer: Layer, x: Value) -> Value:
    kind = ops.ReduceMax if "Max" in layer.kind else ops.Mean
    return arithmetic.reduction(
        t, kind, x, range(1, x.ndim - 1), layer.config.get("keepdims", False)
    )


@_handles("(ZeroPadding|Cropping)[12]D")
@_channels_last
def _border(t: Tracer, layer: Layer, x: Value) -> Value:
    sign, key = (-1, "cropping") if layer.kind.startswith("Cropping") else (1, "padding")
    sides = [layer.config[key]] if x.ndim == 3 else _each(layer.config[key], 2)
    widths = [[sign * width for width in _each(side, 2)] for side in sides]
    return arrange.pad(t, x, [(0, 0), *widths, (0, 0)])


@_handles("UpSampling1D")
def _repeat(t: Tracer, layer: Layer, x: Value) -> Value:
    return arrange.repeat(t, x, layer.config["size"], 1)


@_handles("RepeatVector")
def _repeat_vector(t: Tracer, layer: Layer, x: Value) -> Value:
    return arrange.tile(t, arrange.expand_dims(t, x, [1]), (1, layer.config["n"], 1))


def resize(t: Tracer, x: Value, size: Sequence[int], method: str) -> Value:
    kinds = {"nearest": ops.ResizeNearest, "bilinear": ops.ResizeBilinear}
    require(method in kinds, f"it resizes by {method}, and pvc by nearest or bilinear only")
    return layers.resize(t, kinds[method]((int(size[0]), int(size[1])), half_pixel=True), x)


@_handles("UpSampling2D")
@_channels_last
def _upsampling(t: Tracer, layer: Layer, x: Value) -> Value:
    size = np.multiply(x.shape[1:3], layer.config["size"]).tolist()
    return resize(t, x, size, layer.config.get("interpolation", "nearest"))


@_handles("Resizing|CenterCrop|RandomCrop")
@_channels_last
def _to_size(t: Tracer, layer: Layer, x: Value) -> Value:
    config = layer.config
    size, given = (config["height"], config["width"]), x.shape[1:3]
    if size == given:
        return x
    spare = [have - want for have, want in zip(given, size, strict=True)]
    if layer.kind == "CenterCrop" and min(spare) >= 0:
        return arrange.pad(t, x, [(0, 0), *((-(n // 2), n // 2 - n) for n in spare), (0, 0)])
    keeps_shape = config.get("crop_to_aspect_ratio") or config.get("pad_to_aspect_ratio")
    require(
        layer.kind == "Resizing"
        and not config.get("antialias")
        and not (keeps_shape and given[0] * size[1] != given[1] * size[0]),
        f"pvc cannot resize in this way inside a model. Give the model an input of {list(size)}",
    )
    return resize(t, x, size, config["interpolation"])


@_handles("Rescaling")
def _rescaling(t: Tracer, layer: Layer, x: Value) -> Value:
    scale, offset = (np.asarray(layer.config[key], np.float32) for key in ("scale", "offset"))
    if scale.ndim == 1 and x.ndim == 4 and x.shape[1] == scale.size != x.shape[3]:
        scale = scale.reshape(-1, 1, 1)
    return arithmetic.add(t, arithmetic.multiply(t, x, scale), offset)


@_handles("Normalization")
def _normalization(t: Tracer, layer: Layer, x: Value) -> Value:
    config, axes = layer.config, _axes(layer)
    given = config.get("mean") is not None
    statistics = [config["mean"], config["variance"]] if given else layer.weights[:2]
    sizes = [x.shape[axis] for axis in axes]
    mean, variance = (np.broadcast_to(np.squeeze(value), sizes) for value in statistics)
    deviation = np.maximum(np.sqrt(variance), 1e-7)
    if config.get("invert"):
        return arithmetic.scale_and_shift(t, x, axes, deviation, mean)
    return arithmetic.scale_and_shift(t, x, axes, 1 / deviation, -mean / deviation)


@_handles("(Sync)?BatchNormalization(V1)?")
def _batch_norm(t: Tracer, layer: Layer, x: Value) -> Value:
    config = layer.config
    renorm = [config.get("renorm")] * 3
    gamma, beta, mean, variance, *_ = _weights(
        layer, config["scale"], config["center"], True, True, *renorm
    )
    gamma = np.ones_like(mean) if gamma is None else gamma
    beta = np.zeros_like(mean) if beta is None else beta
    return arithmetic.batch_norm(
        t, x, _axes(layer), (gamma, beta, mean, variance), config["epsilon"]
    )


@_handles("LayerNormalization")
def _layer_norm(t: Tracer, layer: Layer, x: Value) -> Value:
    config, axes = layer.config, _axes(layer)
    require(not config.get("rms_scaling"), "pvc lacks its rms_scaling")
    x = arithmetic.standardize(t, x, axes, config["epsilon"])
    return arithmetic.scale_and_shift(
        t, x, axes, *_weights(layer, config["scale"], config["center"])
    )


@_handles("GroupNormalization")
def _group_norm(t: Tracer, layer: Layer, x: Value) -> Value:
    config = layer.config
    groups = x.shape[config["axis"]] if config["groups"] == -1 else config["groups"]
    moved = arrange.move_axis(t, x, config["axis"], -1)
    split = t.reshape(moved, (x.shape[0], math.prod(moved.shape[1:-1]), groups, -1))
    moved = t.reshape(arithmetic.standardize(t, split, (1, 3), config["epsilon"]), moved.shape)
    x = arrange.move_axis(t, moved, -1, config["axis"])
    weights = _weights(layer, config["scale"], config["center"])
    return arithmetic.scale_and_shift(t, x, [config["axis"]], *weights)


@_handles("UnitNormalization")
def _unit_norm(t: Tracer, layer: Layer, x: Value) -> Value:
    return arithmetic.l2_normalize(t, x, _axes(layer))
