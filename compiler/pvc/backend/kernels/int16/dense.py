"""A dense layer that carries its sums from one piece of its input to the next, through dense.c."""

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.convolution import StreamedDense
from pvc.backend.kernels.int16.instruction_set import InstructionSet
from pvc.backend.kernels.int16.requantize import LEAST_HEADROOM
from pvc.backend.kernels.layer import Kernel, ceil_divide, round_up
from pvc.backend.kernels.packing import (
    READ_AHEAD,
    WORD_BYTES,
    padded_to,
    reference_scales,
    swap_lanes,
)

_SCALE_BYTES = 16  # the C struct `DenseScales`


def streamed_kernel(dense: StreamedDense, isa: InstructionSet) -> Kernel:
    conv, rows = dense.conv, dense.rows
    piece, tile = conv.inputs // rows, isa.tile_size(conv.channels)
    depth, tiles = round_up(piece, WORD_BYTES), ceil_divide(conv.channels, tile)
    by_words, weights = piece == depth, rows * tiles * tile * depth

    def write(context: Context) -> str:
        context.uses("dense")
        pieces = conv.weights.reshape(conv.channels, rows, piece)
        lanes = padded_to(padded_to(pieces, WORD_BYTES), tile, axis=0)
        lanes = lanes if by_words else swap_lanes(lanes)
        filters = lanes.reshape(tiles, tile, rows, -1, WORD_BYTES).transpose(2, 0, 3, 1, 4)
        channels = np.arange(conv.channels)[:, None]
        scales = reference_scales(conv, conv.bias_for(isa.input_offset), channels)
        fields = {
            "sums": context.state,
            "filters": context.constant(filters.tobytes()),
            "tile": tile,
            "tile_bytes": tile * depth,
            "tiles": tiles,
            "outputs": conv.channels,
            "scales": context.constant(scales.tobytes()),
            "last": rows - 1,
            "zero_point": conv.output_zero_point,
        }
        gather = context.assembly(
            "gather", "Gather", count=piece, words=by_words, headroom=LEAST_HEADROOM, paired=False
        )
        accumulate = context.assembly("accumulate", "Accumulate", depth=depth, tile=tile)
        return context.call("dense", "Dense", fields, gather, accumulate)

    return Kernel(
        "streamed",
        write,
        {"dense.call": rows, "gather.word" if by_words else "gather.byte": conv.inputs},
        {"dense.tile": rows * tiles, "dense.output": conv.channels, "multiply.packed": weights},
        scratch=2 * depth + READ_AHEAD,
        state=WORD_BYTES * tiles * tile,
        passing=weights + _SCALE_BYTES * conv.channels,
    )
