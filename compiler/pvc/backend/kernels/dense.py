"""A dense layer that takes its input piece by piece, so that the whole of it need never exist."""

import math
from dataclasses import replace

import numpy as np

from pvc.backend.compiled import Isa
from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.layer import Computation, Kernel, Read, Store, ceil_divide, round_up
from pvc.backend.kernels.packing import (
    INPUT_OFFSET,
    READ_AHEAD,
    padded_to,
    swap_lanes,
    tile_size,
    vector_scales,
)
from pvc.backend.kernels.requantize import LEAST_HEADROOM
from pvc.backend.kernels.site import Site

_PIECE_BYTES = range(128, 1 << 14)  # shorter ones spend their time on the calls


def with_streaming(
    whole: Computation, conv: Conv, source: Store, row_bytes: int, isa: Isa
) -> Computation:
    """Adds that kernel where it applies. `row_bytes` is how much of the input is made at a time."""
    dense = conv.source[:2] == conv.size == conv.window == conv.pool == (1, 1)
    if not dense or conv.groups > 1 or any(conv.origin) or isa not in INPUT_OFFSET:
        return whole
    unit = math.lcm(row_bytes % source.size or 1, math.gcd(source.size, 4))
    sizes = range(unit, min(source.size // 2 + 1, _PIECE_BYTES.stop), unit)
    piece = next((size for size in sizes if size in _PIECE_BYTES and not source.size % size), None)
    if piece is None:
        return whole
    rows = source.size // piece
    kernels = (*(replace(kernel, band=rows) for kernel in whole.kernels), _kernel(conv, rows, isa))
    return Computation(rows, (Read.of(source, rows, np.arange(rows)),), kernels, accumulates=True)


def _kernel(conv: Conv, rows: int, isa: Isa) -> Kernel:
    piece, tile = conv.inputs // rows, tile_size(conv.channels, isa)
    depth, tiles, by_words = round_up(piece, 4), ceil_divide(conv.channels, tile), piece % 4 == 0

    def write(site: Site) -> str:
        site.uses("dense")
        lanes = padded_to(padded_to(conv.weights.reshape(conv.channels, rows, piece), 4), tile, 0)
        lanes = lanes if by_words else swap_lanes(lanes)
        filters = lanes.reshape(tiles, tile, rows, -1, 4).transpose(2, 0, 3, 1, 4)
        channels = np.arange(conv.channels)[:, None]
        scales = vector_scales(conv, conv.bias_for(INPUT_OFFSET[isa]), channels)
        fields = {
            "sums": site.state,
            "filters": site.constant(filters.tobytes()),
            "tile": tile,
            "tile_bytes": tile * depth,
            "tiles": tiles,
            "outputs": conv.channels,
            "scales": site.constant(scales.tobytes()),
            "last": rows - 1,
            "zero_point": conv.output_zero_point,
        }
        return site.call(
            "dense",
            "Dense",
            fields,
            site.assembly("gather", "Gather", count=piece, words=by_words, headroom=LEAST_HEADROOM),
            site.assembly("accumulate", "Accumulate", depth=depth, tile=tile),
        )

    return Kernel(
        "streamed",
        write,
        {"dense.call": rows, "gather.word" if by_words else "gather.byte": conv.inputs},
        {
            "dense.tile": rows * tiles,
            "dense.output": conv.channels,
            "multiply.packed": rows * tiles * tile * depth,
        },
        scratch=2 * depth + READ_AHEAD,
        state=4 * tiles * tile,
        passing=rows * tiles * tile * depth + 16 * conv.channels,
    )
