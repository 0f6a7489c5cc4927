"""The wrappers of TensorFlow's Model Optimization Toolkit: quantisation-aware and pruned layers."""

from dataclasses import replace
from functools import partial
from typing import Any

from pvc.formats.fake_quant import Grid
from pvc.formats.keras.activations import activate
from pvc.formats.keras.layer_converters import apply_layer, converter_of
from pvc.formats.keras.parse import KerasLayer
from pvc.formats.trace import arithmetic
from pvc.formats.trace.tracer import Tracer, Value, as_value
from pvc.formats.validate import Attributes, Positive, checked, named
from pvc.ir import Array
from pvc.ir.ops.base import require

# The toolkit's own, which all round weights to a narrow range, and activations to a full one.
_CONFIGS = ("Default8Bit", "DefaultNBit")
_KERNELS = ("depthwise_kernel", "pointwise_kernel", "kernel")


def apply_wrapper(t: Tracer, wrapper: KerasLayer, inputs: Any) -> Value:
    if wrapper.kind == "QuantizeLayer":
        match wrapper.config.values.get("quantizer"):
            case {"config": {"num_bits": int(bits), "narrow_range": bool(narrow)}}:
                name = next((k[:-4] for k in wrapper.variables if k.endswith("_min")), "input")
                grid = Grid.of(*_range(wrapper, name), bits, narrow)
                return arithmetic.fake_quantize(t, as_value(inputs), grid)
        return as_value(inputs)
    (layer,) = wrapper.layers
    require(converter_of(layer.kind), f"pvc cannot take a {layer.kind} inside it")
    if wrapper.kind == "PruneLowMagnitude":
        mask, weights = wrapper.variables.get("mask"), list(layer.weights)
        if mask is not None and weights and weights[0].shape == mask.shape:
            weights[0] = weights[0] * mask
        return apply_layer(t, replace(layer, weights=weights), inputs)
    return _quantized(t, wrapper, layer, inputs)


def _quantized(t: Tracer, wrapper: KerasLayer, layer: KerasLayer, inputs: Any) -> Value:
    rounded = partial(_rounded, t, wrapper)
    kernels = [name for name in _KERNELS if f"{name}_min" in wrapper.variables]
    weights: list[Any] = [*map(rounded, kernels, layer.weights), *layer.weights[len(kernels) :]]
    config, activation = dict(layer.config.values), None
    match config.get("activation"):
        case {"class_name": "QuantizeAwareActivation", "config": {"activation": inner}}:
            config["activation"] = None
            activation = None if "NoOpActivation" in str(inner) else inner
    x = apply_layer(
        t, replace(layer, weights=weights, config=Attributes(config, layer.config.types)), inputs
    )
    x = activate(t, rounded("pre_activation", x), activation, layer.version)
    return rounded("output", rounded("post_activation", x))


def _rounded(t: Tracer, wrapper: KerasLayer, name: str, x: Value) -> Value:
    if f"{name}_min" not in wrapper.variables:
        return x
    entry = checked(wrapper.config.values.get("quantize_config"), dict[str, Any], "quantize_config")
    require(
        str(entry.get("class_name")).startswith(_CONFIGS),
        "its quantize_config is a class of your own, whose bits are not in the file. Convert the "
        "model with TFLiteConverter and Optimize.DEFAULT, and give the .tflite file",
    )
    is_weight = name in _KERNELS
    table = checked(entry.get("config", {}), dict[str, Any], "quantize_config")
    bits = table.get("num_bits_weight" if is_weight else "num_bits_activation", 8)
    grid = Grid.of(*_range(wrapper, name), checked(bits, Positive, "number of bits"), is_weight)
    return arithmetic.fake_quantize(t, x, grid)


def _range(wrapper: KerasLayer, name: str) -> tuple[Array, Array]:
    low, high = (named(wrapper.variables, f"{name}_{end}", "range") for end in ("min", "max"))
    return low, high
