"""TensorFlow spells a dilated convolution as a plain one between two reshuffles of the batch."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pvc.formats.savedmodel.kernels import KERNELS, Call
from pvc.formats.trace import arrange
from pvc.formats.trace.tracer import Tracer, Value, require_length
from pvc.ops.base import require

DILATING = ("SpaceToBatchND", "BatchToSpaceND")
_CONVOLUTIONS = ("Conv2D", "DepthwiseConv2dNative")
_ONLY_DILATION = "pvc has it only round a dilated convolution"


@dataclass(frozen=True)
class Spread:
    """A value between the two, which has stayed where it was."""

    value: Value
    widths: list[list[int]]  # the padding that is still to be added, for each axis of the image
    dilation: list[int]
    kernel: tuple[str, Call] | None = None  # the convolution, which waits for the crop


def _border(call: Call, axes: int) -> list[list[int]]:
    require_length(widths := call.integers(2), 2 * axes, "border")
    return list(np.reshape(widths, (axes, 2)).tolist())


def dilated(t: Tracer, op: str, call: Call) -> Spread | Value:
    x: Any = call[0]
    require(not any(isinstance(other, Spread) for other in call.inputs[1:]), _ONLY_DILATION)
    if op == "SpaceToBatchND":
        require(not isinstance(x, Spread), _ONLY_DILATION)
        return Spread(x, _border(call, x.ndim - 2), call.integers(1))
    require(isinstance(x, Spread), _ONLY_DILATION)
    assert isinstance(x, Spread)
    if op in _CONVOLUTIONS and x.kernel is None:
        return replace(x, kernel=(op, call))
    if op in ("ExpandDims", "Squeeze"):  # round the 2D convolution of a Conv1D
        return x
    require(op == "BatchToSpaceND" and x.kernel, "pvc lacks it inside a dilated convolution")
    assert x.kernel
    kind, convolution = x.kernel
    require(
        convolution.get("padding") == "VALID" and set(convolution.attributes["strides"]) == {1},
        _ONLY_DILATION,
    )
    widths = np.subtract(x.widths, _border(call, len(x.widths))).tolist()
    padded = arrange.pad(t, x.value, [(0, 0), *widths, (0, 0)])
    is_sequence = padded.ndim == 3
    image = arrange.expand_dims(t, padded, [1]) if is_sequence else padded
    dilation = [1, *[1, *x.dilation][-2:], 1]
    values = {**convolution.attributes.values, "dilations": dilation}
    attributes = replace(convolution.attributes, values=values)
    result: Value = KERNELS[kind](t, Call([image, convolution[1]], attributes))
    return arrange.squeeze(t, result, [1]) if is_sequence else result
