"""A dense layer that carries its sums from one piece of its input to the next, through dense.c."""

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.convolution import StreamedDense
from pvc.backend.kernels.layer import Kernel, ceil_divide
from pvc.backend.kernels.packing import WORD_BYTES, padded_to, reference_scales

from .body import VECTOR_BYTES, alignment_of
from .sweep import total
from .window import copying

_SCALE_BYTES = 16  # the C struct `DenseScales`


def streamed(dense: StreamedDense) -> Kernel:
    conv, rows = dense.conv, dense.rows
    piece, channels = conv.inputs // rows, conv.channels
    vectors = ceil_divide(piece, VECTOR_BYTES)
    depth, copy = vectors * VECTOR_BYTES, copying(1, alignment_of(piece))

    def write(context: Context) -> str:
        context.uses("dense")
        filters = padded_to(conv.weights.reshape(channels, rows, piece), VECTOR_BYTES)
        scales = reference_scales(conv, conv.bias_for(0), np.arange(channels)[:, None])
        fields = {
            "sums": context.state,
            "filters": context.constant(filters.swapaxes(0, 1).tobytes()),
            "tile": 1,
            "tile_bytes": depth,
            "tiles": channels,
            "outputs": channels,
            "scales": context.constant(scales.tobytes()),
            "last": rows - 1,
            "zero_point": conv.output_zero_point,
        }
        align = context.assembly("align", "Gather", vectors=vectors, copy=copy)
        accumulate = context.assembly("accumulate", "Accumulate", vectors=vectors)
        return context.call("dense", "Dense", fields, align, accumulate)

    return Kernel(
        "vector streamed",
        write,
        total({"dense.call": rows}, copy.work(rows * vectors)),
        {
            "dense.output": channels,
            "dense.tile": rows * channels,
            "instruction": 2.5 * rows * channels * vectors,
        },
        scratch=depth,
        state=WORD_BYTES * channels,
        passing=channels * (rows * depth + _SCALE_BYTES),
        decisive=True,
    )
