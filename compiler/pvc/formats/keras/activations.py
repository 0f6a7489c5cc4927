"""Keras's activations, by name."""

from collections.abc import Callable
from typing import Any

from pvc.errors import Refusal
from pvc.formats.keras.config import CONFIG_TYPES
from pvc.formats.keras.parse import is_keras_module
from pvc.formats.trace import arithmetic
from pvc.formats.trace.tracer import Tracer, Value, integers
from pvc.formats.validate import Attributes, checked
from pvc.ir import ops

UNARY: dict[str, ops.Unary] = {
    "relu": ops.Relu(),
    "relu6": ops.Relu6(),
    "leaky_relu": ops.LeakyRelu(0.2),
    "elu": ops.Elu(),
    "celu": ops.Elu(),
    "selu": ops.ScaledElu(),
    "sigmoid": ops.Logistic(),
    "hard_sigmoid": ops.HardSigmoid(),
    "tanh": ops.Tanh(),
    "hard_tanh": ops.Clip(-1.0, 1.0),
    "silu": ops.Swish(),
    "swish": ops.Swish(),
    "hard_silu": ops.HardSwish(),
    "hard_swish": ops.HardSwish(),
    "gelu": ops.Gelu(),
    "mish": ops.Mish(),
    "softplus": ops.Softplus(),
    "exponential": ops.Exp(),
}
_COMPOSED: dict[str, Callable[[Tracer, Value], Value]] = {
    "linear": lambda t, x: x,
    "softmax": arithmetic.softmax,
    "softmax_v2": arithmetic.softmax,
    "log_softmax": arithmetic.log_softmax,
    "log_softmax_v2": arithmetic.log_softmax,
    "softsign": arithmetic.softsign,
}
_LAYERS = {"LeakyReLU", "ReLU", "ELU", "Softmax"}


def activate(t: Tracer, x: Value, activation: Any, version: int) -> Value:
    match activation:
        case {"class_name": str(kind), "config": config}:
            module = activation.get("module", "keras")
            is_built_in = is_keras_module(module) or str(module).startswith("tensorflow.")
            if is_built_in and kind in _LAYERS:
                values = checked(config, dict[str, Any], "activation")
                return activation_layer(t, x, kind, Attributes(values, CONFIG_TYPES))
            is_function = is_built_in and kind == "function" and "module" in activation
            name = str(config) if is_function else f"{module}.{activation.get('registered_name')}"
        case _:
            name = checked(activation or "linear", str, "activation")
    if name == "hard_sigmoid" and version < 3:
        return t.apply(ops.HardSigmoid(0.2), x)
    if name in _LAYERS:
        return activation_layer(t, x, name, Attributes({}, CONFIG_TYPES))
    if name in UNARY:
        return t.apply(UNARY[name], x)
    if name not in _COMPOSED:
        raise Refusal(
            f"its activation, {name[:60]}, is not one that pvc knows. If it is your own function, "
            "call `model.export('folder')`, and give pvc that folder"
        )
    return _COMPOSED[name](t, x)


def activation_layer(t: Tracer, x: Value, kind: str, config: Attributes) -> Value:
    if kind == "LeakyReLU":
        slope = config.get("negative_slope", config.get("alpha", 0.3))
        return t.apply(ops.LeakyRelu(slope or 0.0), x)
    if kind == "ELU":
        return arithmetic.elu(t, x, config.get("alpha", 1.0))
    if kind == "Softmax":
        axis = config.get("axis", -1)
        axes = [-1] if axis is None else integers(axis, "axis")
        return arithmetic.over_axes(t, arithmetic.softmax, x, axes)
    return relu(
        t, x, config.get("negative_slope"), config.get("max_value"), config.get("threshold")
    )


def relu(
    t: Tracer,
    x: Value,
    negative_slope: float | None = None,
    max_value: float | None = None,
    threshold: float | None = None,
) -> Value:
    if threshold:
        raise Refusal(f"its threshold is {threshold}, and pvc has ReLU with a threshold of 0 only")
    high = float("inf") if max_value is None else float(max_value)
    if negative_slope:
        return arithmetic.clip(t, t.apply(ops.LeakyRelu(float(negative_slope)), x), high=high)
    return arithmetic.clip(t, x, 0.0, high)
