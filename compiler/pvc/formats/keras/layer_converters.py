"""Keras's layers, as they work at inference. Each is given the tracer, itself and its input."""

import math
import re
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np

from pvc.formats.keras.activations import activate, activation_layer
from pvc.formats.keras.config import Border
from pvc.formats.keras.parse import KerasLayer, has_weights
from pvc.formats.trace import arithmetic, arrange, nn
from pvc.formats.trace.constants import rearranged
from pvc.formats.trace.strided_view import StridedView
from pvc.formats.trace.tracer import (
    Tracer,
    Value,
    as_value,
    broadcast_shape,
    integer,
    require_axes,
    require_length,
)
from pvc.formats.validate import Integer, checked
from pvc.ir import ops
from pvc.ir.compose import axis_of
from pvc.ir.graph import Array
from pvc.ir.ops.base import require

Converter = Callable[[Tracer, KerasLayer, Any], Value]
_CONVERTERS: dict[str, Converter] = {}

# The layers that change their input only in training. A name that is not here may be anything.
IDLE = frozenset(
    [
        "ActivityRegularization",
        "AlphaDropout",
        "AugMix",
        "CutMix",
        "Dropout",
        "GaussianDropout",
        "GaussianNoise",
        "Identity",
        "MixUp",
        "RandAugment",
        "RandomBrightness",
        "RandomColorDegeneration",
        "RandomColorJitter",
        "RandomContrast",
        "RandomElasticTransform",
        "RandomErasing",
        "RandomFlip",
        "RandomGaussianBlur",
        "RandomGrayscale",
        "RandomHeight",
        "RandomHue",
        "RandomInvert",
        "RandomPerspective",
        "RandomPosterization",
        "RandomRotation",
        "RandomSaturation",
        "RandomSharpness",
        "RandomShear",
        "RandomTranslation",
        "RandomWidth",
        "RandomZoom",
        "SpatialDropout1D",
        "SpatialDropout2D",
    ]
)
_MERGING = ("Add", "Subtract", "Multiply", "Maximum", "Minimum", "Average", "Concatenate", "Dot")


def is_tensor(x: object) -> bool:
    return isinstance(x, StridedView | np.ndarray | np.generic)


def apply_layer(t: Tracer, layer: KerasLayer, inputs: Any) -> Value:
    converter = converter_of(layer.kind)
    assert converter
    if layer.kind not in IDLE:
        # An .h5 file does not tell Keras's classes from the user's own of the same name.
        unknown = layer.unknown_settings()
        require(not unknown, f"pvc does not know its setting {', '.join(unknown)[:200]}")
        require(has_weights(layer) or not layer.weights, "it has weights, and Keras's has none")
    values = [as_value(x) for x in (inputs if isinstance(inputs, list) else [inputs])]
    require(values and all(x.ndim for x in values), "it has no input with a batch axis")
    if layer.kind in _MERGING:
        return converter(t, layer, values)
    require(len(values) == 1, f"it has {len(values)} inputs")
    return converter(t, layer, values[0])


def converter_of(kind: str) -> Converter | None:
    return next((h for pattern, h in _CONVERTERS.items() if re.fullmatch(pattern, kind[:99])), None)


def _converts(pattern: str) -> Callable[[Converter], Converter]:
    return lambda converter: _CONVERTERS.setdefault(pattern, converter)


def _channels_last(converter: Converter) -> Converter:
    @wraps(converter)
    def moved(t: Tracer, layer: KerasLayer, x: Value) -> Value:
        if layer.config.get("data_format") != "channels_first":
            return converter(t, layer, x)
        result = converter(t, layer, arrange.move_axis(t, x, 1, -1))
        return arrange.move_axis(t, result, -1, 1)

    return moved


def _weights(layer: KerasLayer, *present: object) -> list[Any]:
    """The layer's weights in their order, with None for each that it does without."""
    wanted = sum(map(bool, present))
    require(
        len(layer.weights) == wanted,
        f"the file has {len(layer.weights)} arrays of weights for it, where {wanted} belong. "
        "Save the model in float, after it has been built or trained",
    )
    found = iter(layer.weights)
    return [next(found) if has else None for has in present]


def _each(value: int | Sequence[Any] | None, count: int) -> list[Any]:
    values = [value] * count if isinstance(value, int) else list(value or ())
    require_length(values, count, "size, stride or padding")
    return values


def _axes(layer: KerasLayer, x: Value) -> list[int]:
    axis = layer.config.get("axis", -1)
    return sorted(axis_of(a, x.ndim) for a in ([axis] if isinstance(axis, int) else axis or []))


def _flag(layer: KerasLayer, name: str) -> bool:
    return bool(checked(layer.config[name], bool, name))


def _require_float(layer: KerasLayer) -> None:
    """For the layers that cast their result to their dtype."""
    require("int" not in str(layer.config.get("dtype")), "it rounds its result to integers")


def _activated(t: Tracer, layer: KerasLayer, x: Value) -> Value:
    """Keras applies a layer's own activation in the layout of its output."""
    if layer.config.get("data_format") != "channels_first":
        return activate(t, x, layer.config.get("activation"), layer.version)
    x = activate(t, arrange.move_axis(t, x, -1, 1), layer.config.get("activation"), layer.version)
    return arrange.move_axis(t, x, 1, -1)


_converts("|".join(IDLE))(lambda t, layer, x: x)
_converts("Activation")(_activated)
_converts("ReLU|LeakyReLU|ELU|Softmax")(lambda t, k, x: activation_layer(t, x, k.kind, k.config))
_converts("PReLU")(lambda t, layer, x: arithmetic.prelu(t, x, *_weights(layer, True)))
_converts("Add")(lambda t, layer, xs: arithmetic.combine(t, arithmetic.add, _merged(t, xs)))
_converts("Subtract")(lambda t, layer, xs: arithmetic.subtract(t, *_each(_merged(t, xs), 2)))
_converts("Multiply")(lambda t, _, xs: arithmetic.combine(t, arithmetic.multiply, _merged(t, xs)))
_converts("Maximum")(lambda t, _, xs: arithmetic.combine(t, arithmetic.maximum, _merged(t, xs)))
_converts("Minimum")(lambda t, _, xs: arithmetic.combine(t, arithmetic.minimum, _merged(t, xs)))
_converts("Average")(lambda t, layer, xs: arithmetic.average(t, _merged(t, xs)))
_converts("Concatenate")(
    lambda t, k, xs: arrange.concatenate(t, xs, integer(k.config["axis"], "axis"))
)
_converts("Reshape")(lambda t, k, x: t.reshape(x, (x.shape[0], *k.config["target_shape"])))
_converts("Permute")(lambda t, layer, x: t.transpose(x, (0, *layer.config["dims"])))
_converts("Flatten")(_channels_last(lambda t, layer, x: t.reshape(x, (x.shape[0], -1))))


def _merged(t: Tracer, values: list[Value]) -> list[Value]:
    """Merging layers add the missing axes behind the batch axis."""
    rank = max(x.ndim for x in values)
    return [t.reshape(x, (*x.shape[:1], *[1] * (rank - x.ndim), *x.shape[1:])) for x in values]


@_converts("Dense")
def _dense(t: Tracer, layer: KerasLayer, x: Value) -> Value:
    kernel, bias = _weights(layer, True, layer.config["use_bias"])
    return _activated(t, layer, nn.dense(t, x, t.transpose(kernel), bias))


@_converts("EinsumDense")
def _einsum_dense(t: Tracer, layer: KerasLayer, x: Value) -> Value:
    equation, axes = layer.config["equation"], layer.config.get("bias_axes")
    kernel, bias = _weights(layer, True, axes)
    x = nn.einsum(t, equation, [x, kernel])
    require(not (axes and equation.endswith("...")), "pvc lacks a bias before an ellipsis")
    return _activated(t, layer, x if bias is None else arithmetic.add(t, x, bias))


@_converts("Dot")
def _dot(t: Tracer, layer: KerasLayer, xs: list[Value]) -> Value:
    terms = []
    for n, (x, given) in enumerate(zip(_each(xs, 2), _each(layer.config["axes"], 2), strict=True)):
        axis = axis_of(given, x.ndim)
        require(axis and x.ndim <= 6, "it multiplies along the batch, or has too many axes")
        names = ["b", *("ijklm", "pqrst")[n][: x.ndim - 1]]
        terms.append("".join(names).replace(names[axis], "z"))
        xs[n] = arithmetic.l2_normalize(t, x, [axis]) if layer.config.get("normalize") else x
    result = nn.einsum(t, f"{','.join(terms)}->{(terms[0] + terms[1][1:]).replace('z', '')}", xs)
    return result if result.ndim > 1 else t.reshape(result, (-1, 1))


def _convolve(t: Tracer, layer: KerasLayer, x: Value, kernel: Array, bias: Array | None) -> Value:
    """The kernel is (*window, inputs of a group, outputs)."""
    config, window = layer.config, kernel.shape[:-2]
    nn.require_geometry(x, window)
    stride = _each(config["strides"], len(window))
    dilation = _each(config.get("dilation_rate", 1), len(window))
    widths = _widths(layer, x, window, stride, dilation)
    return nn.convolve(t, x, arrange.move_axis(t, kernel, -1, 0), bias, stride, dilation, widths)


def _widths(
    layer: KerasLayer, x: Value, window: nn.Sizes, stride: nn.Sizes, dilation: nn.Sizes
) -> nn.Widths:
    padding = layer.config["padding"]
    if padding == "same":
        return nn.same_widths(x, window, stride, dilation)
    if padding == "causal" and len(window) == 1:
        return [(dilation[0] * (window[0] - 1), 0)]
    require(padding == "valid", f"its padding is {padding}")
    return [(0, 0)] * len(window)


def _one_input_each(kernel: Array) -> Array:
    require(kernel.size, "its weights are empty")
    return rearranged(kernel, lambda array: array.reshape(*array.shape[:-2], 1, -1))


@_converts("(Depthwise)?Conv(olution)?[12]D")
@_channels_last
def _convolution(t: Tracer, layer: KerasLayer, x: Value) -> Value:
    kernel, bias = _weights(layer, True, layer.config["use_bias"])
    if layer.kind.startswith("Depthwise"):
        kernel = _one_input_each(kernel)
    return _activated(t, layer, _convolve(t, layer, x, kernel, bias))


@_converts("SeparableConv(olution)?[12]D")
@_channels_last
def _separable(t: Tracer, layer: KerasLayer, x: Value) -> Value:
    depthwise, pointwise, bias = _weights(layer, True, True, layer.config["use_bias"])
    x = _convolve(t, layer, x, _one_input_each(depthwise), None)
    ones = [1] * (x.ndim - 2)
    x = nn.convolve(t, x, arrange.move_axis(t, pointwise, -1, 0), bias, ones, ones, [])
    return _activated(t, layer, x)


@_converts("Conv(olution)?[12]DTranspose")
@_channels_last
def _transposed(t: Tracer, layer: KerasLayer, x: Value) -> Value:
    config, count = layer.config, x.ndim - 2
    kernel, bias = _weights(layer, True, config["use_bias"])
    nn.require_geometry(x, kernel.shape[:-2])
    stride, dilation = _each(config["strides"], count), _each(config.get("dilation_rate", 1), count)
    extra = config.get("output_padding")
    extras = [None] * count if extra is None else _each(extra, count)
    same = config["padding"] == "same"
    sizes = []
    for axis, (step, more) in enumerate(zip(stride, extras, strict=True)):
        extent = (kernel.shape[axis] - 1) * dilation[axis] + 1
        if more is None:
            last = step if same else max(extent, step)
        else:
            last = (extent % 2 if same else extent) + more
        sizes.append((x.shape[1 + axis] - 1) * step + last)
    kernel = arrange.move_axis(t, kernel, -2, 0)
    crop = nn.crop_to(x, sizes, kernel.shape[1:-1], stride, dilation, centred=same)
    return _activated(t, layer, nn.convolve_transposed(t, x, kernel, bias, stride, dilation, crop))


@_converts("(Max|Average|Avg)Pool(ing)?[12]D")
@_channels_last
def _pool(t: Tracer, layer: KerasLayer, x: Value) -> Value:
    nn.require_geometry(x)
    window = _each(layer.config["pool_size"], x.ndim - 2)
    stride = _each(layer.config.get("strides") or window, x.ndim - 2)
    kind = ops.MaxPool2D if layer.kind.startswith("Max") else ops.AveragePool2D
    return nn.pool(t, kind, x, window, stride, _widths(layer, x, window, stride, [1]))


@_converts("Global(Max|Average|Avg)Pool(ing)?[12]D")
@_channels_last
def _global_pool(t: Tracer, layer: KerasLayer, x: Value) -> Value:
    kind = ops.ReduceMax if "Max" in layer.kind else ops.Mean
    keep_dims = bool(layer.config.get("keepdims"))
    return arithmetic.reduction(t, kind, x, range(1, x.ndim - 1), keep_dims)


@_converts("(ZeroPadding|Cropping)[12]D")
@_channels_last
def _border(t: Tracer, layer: KerasLayer, x: Value) -> Value:
    sign, key = (-1, "cropping") if layer.kind.startswith("Cropping") else (1, "padding")
    border = checked(layer.config[key], Border, key)
    sides = [border] if x.ndim == 3 else _each(border, 2)
    widths = [[sign * integer(width, key) for width in _each(side, 2)] for side in sides]
    return arrange.pad(t, x, [(0, 0), *widths, (0, 0)])


@_converts("UpSampling1D")
def _repeat(t: Tracer, layer: KerasLayer, x: Value) -> Value:
    return arrange.repeat(t, x, integer(layer.config["size"], "size"), 1)


@_converts("RepeatVector")
def _repeat_vector(t: Tracer, layer: KerasLayer, x: Value) -> Value:
    return arrange.tile(t, arrange.expand_dims(t, x, [1]), (1, layer.config["n"], 1))


def resize(t: Tracer, x: Value, size: Sequence[int], method: str, half_pixel: bool = True) -> Value:
    require_axes(x, 4)
    require_length(size, 2, "size")
    kinds = {"nearest": ops.ResizeNearest, "bilinear": ops.ResizeBilinear}
    require(method in kinds, f"it resizes by {method}, and pvc by nearest or bilinear only")
    return nn.resize(t, kinds[method]((int(size[0]), int(size[1])), half_pixel=half_pixel), x)


@_converts("UpSampling2D")
@_channels_last
def _upsampling(t: Tracer, layer: KerasLayer, x: Value) -> Value:
    require_axes(x, 4)
    size = [old * n for old, n in zip(x.shape[1:3], _each(layer.config["size"], 2), strict=True)]
    method = layer.config.get("interpolation", "nearest")
    # Before it became part of TensorFlow, Keras sampled at the corners of pixels.
    at_corners = method == "bilinear" and re.fullmatch(r"(1\.\d|2\.[0-3])\.\d+", layer.release)
    return resize(t, x, size, method, half_pixel=not at_corners)


@_converts("Resizing|CenterCrop|RandomCrop")
@_channels_last
def _to_size(t: Tracer, layer: KerasLayer, x: Value) -> Value:
    config = layer.config
    require_axes(x, 4)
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
    _require_float(layer)
    return resize(t, x, size, config["interpolation"])


def _numbers(layer: KerasLayer, key: str) -> Array:
    return np.asarray(as_value(layer.config[key], key), np.float32)


@_converts("Rescaling")
def _rescaling(t: Tracer, layer: KerasLayer, x: Value) -> Value:
    _require_float(layer)
    scale, offset = (_numbers(layer, key) for key in ("scale", "offset"))
    if scale.ndim == 1 and x.ndim == 4 and x.shape[1] == scale.size != x.shape[3]:
        scale = scale.reshape(-1, 1, 1)
    return arithmetic.add(t, arithmetic.multiply(t, x, scale), offset)


@_converts("Normalization")
def _normalization(t: Tracer, layer: KerasLayer, x: Value) -> Value:
    config, axes = layer.config, _axes(layer, x)
    statistics = layer.weights[:2]
    if config.get("mean") is not None:
        statistics = [_numbers(layer, "mean"), _numbers(layer, "variance")]
    require(len(statistics) == 2, "it has no mean and variance. Call its `adapt`, and save again")
    sizes = tuple(x.shape[axis] for axis in axes)
    statistics = [
        s.reshape(sizes) if s.size == math.prod(sizes) else s.squeeze() for s in statistics
    ]
    require(
        broadcast_shape(sizes, *(s.shape for s in statistics)) == sizes,
        f"its mean and variance do not fit the shape {list(x.shape)}",
    )
    mean, variance = (np.broadcast_to(s, sizes) for s in statistics)
    deviation = np.maximum(np.sqrt(variance), 1e-7)
    if config.get("invert"):
        return arithmetic.scale_and_shift(t, x, axes, deviation, mean)
    return arithmetic.scale_and_shift(t, x, axes, 1 / deviation, -mean / deviation)


@_converts("(Sync)?BatchNormalization(V1)?")
def _batch_norm(t: Tracer, layer: KerasLayer, x: Value) -> Value:
    config = layer.config
    renorm = [config.get("renorm")] * 3
    gamma, beta, mean, variance, *_ = _weights(
        layer, _flag(layer, "scale"), config["center"], True, True, *renorm
    )
    gamma = np.ones_like(mean) if gamma is None else gamma
    beta = np.zeros_like(mean) if beta is None else beta
    return arithmetic.batch_norm(
        t, x, _axes(layer, x), (gamma, beta, mean, variance), config["epsilon"]
    )


@_converts("LayerNormalization")
def _layer_norm(t: Tracer, layer: KerasLayer, x: Value) -> Value:
    config, axes = layer.config, _axes(layer, x)
    require(not config.get("rms_scaling"), "pvc lacks its rms_scaling")
    x = arithmetic.standardize(t, x, axes, config["epsilon"])
    return arithmetic.scale_and_shift(
        t, x, axes, *_weights(layer, _flag(layer, "scale"), config["center"])
    )


@_converts("GroupNormalization")
def _group_norm(t: Tracer, layer: KerasLayer, x: Value) -> Value:
    config = layer.config
    axis, groups = integer(config["axis"], "axis"), checked(config["groups"], Integer, "groups")
    moved = arrange.move_axis(t, x, axis, -1)
    groups = moved.shape[-1] if groups == -1 else groups
    split = t.reshape(moved, (x.shape[0], math.prod(moved.shape[1:-1]), groups, -1))
    moved = t.reshape(arithmetic.standardize(t, split, (1, 3), config["epsilon"]), moved.shape)
    x = arrange.move_axis(t, moved, -1, axis)
    weights = _weights(layer, _flag(layer, "scale"), config["center"])
    return arithmetic.scale_and_shift(t, x, [axis], *weights)


@_converts("UnitNormalization")
def _unit_norm(t: Tracer, layer: KerasLayer, x: Value) -> Value:
    return arithmetic.l2_normalize(t, x, _axes(layer, x))
