"""Depthwise convolutions, which read their input where it lies."""

import math
from functools import partial

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.convolution import depthwise_geometry
from pvc.backend.kernels.layer import Kernel, round_up
from pvc.backend.kernels.packing import WORD_BYTES, as_bytes, padded_to

from .scales import SCALE_BYTES, scales

_POINTER_BYTES = 8


def _slides(conv: Conv) -> bool:
    """Whether its weights stay in registers while the window slides along a row."""
    return conv.window == (3, 3) and conv.dilation[1] == 1 and conv.stride[1] <= 2


def depthwise(conv: Conv) -> Kernel:
    (height, width), taps = conv.size, math.prod(conv.window)
    rows = height * conv.channels
    if _slides(conv):
        kind = "sliding"
        work = {"sliding.row": rows, f"sliding.stride{conv.stride[1]}": rows * width}
    else:
        kind = "window"
        first, end = conv.inside(0)
        passes = int((end - first).sum()) * conv.channels
        first, end = conv.inside(1)
        work = {
            "window.row": rows,
            "window.output": rows * width,
            "window.run": passes * width,
            "window.mac": passes * int((end - first).sum()),
        }
    return Kernel(
        f"{kind} depthwise",
        partial(_write, conv, kind),
        {"depthwise.call": height},
        work,
        scratch=_POINTER_BYTES * conv.window[0],
        constants=conv.channels * (SCALE_BYTES + round_up(taps, WORD_BYTES)),
    )


def _write(conv: Conv, kind: str, context: Context) -> str:
    weights = padded_to(conv.weights.reshape(conv.channels, -1), WORD_BYTES)
    offset = -conv.zero_point if kind == "window" else 0
    filters = np.hstack([scales(conv, offset), as_bytes(weights, "i1")])
    context.uses("window_rows", "scalar", "scalar_depthwise", f"scalar_{kind}")
    fields = {
        **depthwise_geometry(conv),
        "filters": context.constant(filters.tobytes()),
        "filter_bytes": filters.shape[1],
        "in_zero_point": conv.zero_point,
        "zero_point": conv.output_zero_point,
    }
    return context.call(f"depthwise_{kind}", "ScalarDepthwise", fields)
