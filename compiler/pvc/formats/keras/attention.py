"""Keras's MultiHeadAttention, without masks."""

import math
from typing import Any

from pvc.formats.keras.parse import KerasLayer
from pvc.formats.trace import arithmetic, nn
from pvc.formats.trace.tracer import Tracer, Value, as_value
from pvc.ir import Array
from pvc.ir.ops.base import require

_ARGUMENTS = ("query", "value", "key")
_SHAPES = ("num_heads", "key_dim", "value_dim", "query_shape", "key_shape", "value_shape")
_NO_EFFECT = (*_SHAPES, "dropout", "flash_attention", "attention_axes")  # the last is checked


def attend(t: Tracer, layer: KerasLayer, arguments: list[Any], keywords: dict[str, Any]) -> Value:
    given = dict(zip(_ARGUMENTS, arguments, strict=False)) | keywords
    given.pop("training", None)
    query = as_value(given.pop("query", None), "query")
    value = as_value(given.pop("value", None), "value")
    key = value if (found := given.pop("key", None)) is None else as_value(found, "key")
    extra = [name for name, x in given.items() if x is not None and x is not False]
    extra += [name for name in layer.unknown_settings() if name not in _NO_EFFECT]
    require(not extra and len(arguments) <= 3, f"pvc lacks its {', '.join(extra) or 'mask'}")
    every_axis = list(range(1, query.ndim - 1))
    require(
        query.ndim >= 3 and layer.config.values.get("attention_axes") in (None, every_axis),
        "pvc attends only over all the axes between the batch and the channels",
    )
    step = 2 if layer.config.get("use_bias", True) else 1
    kernels = layer.weights[::step]
    biases: list[Array | None] = [*layer.weights[1::2]] if step == 2 else [None] * 4
    require(
        [kernel.ndim for kernel in kernels] == [3] * 4 and len(biases) == 4,
        "the file does not have the weights of its four dense layers",
    )

    def heads(x: Value, index: int, factor: float = 1) -> Value:
        kernel, bias = kernels[index] * factor, biases[index]
        require(x.ndim > 1 and kernel.size, "its input or its weights are empty")
        rows = t.reshape(x, (x.shape[0], -1, x.shape[-1]))
        weights = kernel.reshape(len(kernel), -1).T
        rows = nn.dense(t, rows, weights, None if bias is None else bias * factor)
        return t.transpose(t.reshape(rows, (x.shape[0], -1, *kernel.shape[1:])), (0, 2, 1, 3))

    queries = heads(query, 0, 1 / math.sqrt(kernels[0].shape[-1] or 1))
    scores = nn.matmul(t, queries, t.transpose(heads(key, 1), (0, 1, 3, 2)))
    mixed = nn.matmul(t, arithmetic.softmax(t, scores), heads(value, 2))
    mixed = t.reshape(t.transpose(mixed, (0, 2, 1, 3)), (*query.shape[:-1], -1))
    return nn.dense(t, mixed, t.transpose(t.reshape(kernels[3], (mixed.shape[-1], -1))), biases[3])
