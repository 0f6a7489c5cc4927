"""What the Xtensa's routines take, and the layouts in which they read it."""

from dataclasses import replace

import numpy as np

from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.int16.depthwise import Strip
from pvc.backend.kernels.int16.gemm import Int16Gemm, Mode
from pvc.backend.kernels.int16.requantize import BYTE_HEADROOM, Requantizer
from pvc.backend.kernels.packing import as_bytes, padded_to
from pvc.ir.graph import Array

_RESIDENT_WEIGHTS = 8  # as many as four registers hold


class Mac16:
    input_offset = 128  # there is no cheap way to extend two signs at once
    strip_planes = 2  # one accumulator reads one channel, so each pair is kept apart
    loads_unaligned_words = False

    def tile_size(self, outputs: int) -> int:
        return 1  # there is one accumulator

    def scales(self, requantizer: Requantizer) -> Array:
        """A routine picks one of the two addends."""
        return requantizer.table(requantizer.negative_addend)

    def gemm_modes(self, conv: Conv, requantizer: Requantizer) -> list[Mode]:
        if conv.positions > 1:
            return ["stored", "widened"]  # `packed` has no register left for the largest sum
        if conv.weights[0].size <= _RESIDENT_WEIGHTS and requantizer.headroom == BYTE_HEADROOM:
            return ["resident"]
        return ["stored", "widened", "packed"]

    def can_pair(self, conv: Conv) -> bool:
        """Unpacked weights are unsigned, and undoing that takes a pass over each pixel."""
        return conv.size == conv.pool == (1, 1)

    def pair_offset(self, mode: Mode) -> int:
        return -127 if mode == "direct" else 128

    def most_unrolled(self, gemm: Int16Gemm) -> int:
        if gemm.mode == "resident":
            return 4  # a zero-overhead loop holds no more
        plain = gemm.conv.positions == 1 and gemm.requantizer.headroom == BYTE_HEADROOM
        return 6 if plain and gemm.mode in ("stored", "widened") else 1

    def multiply_template(self, gemm: Int16Gemm) -> str:
        if gemm.paired:
            return "multiply_pairs"
        return "multiply_resident" if gemm.mode == "resident" else "multiply"

    def pack_gemm(self, gemm: Int16Gemm) -> Array:
        """Weights lie in the top byte of their lanes, which gives the sum its headroom."""
        biases = gemm.bias_bytes(gemm.requantizer.headroom)
        return np.hstack([biases, gemm.scale_bytes(), gemm.weight_bytes(BYTE_HEADROOM)])

    def pack_sliding(self, taps: Array, biases: Array, requantizer: Requantizer) -> Array:
        """Column after column, and then the scales."""
        weights = padded_to(taps.swapaxes(1, 2).reshape(len(taps), -1), 2)
        scales = [biases, requantizer.multiplier]
        if not requantizer.folded_shift:
            scales += [requantizer.addend, requantizer.negative_addend, requantizer.shift]
        return np.hstack([as_bytes(weights, "<i2"), as_bytes(np.stack(scales, axis=1), "<i4")])

    def for_depthwise(self, conv: Conv) -> Conv:
        """Taps that stream have no gaps, so a dilated window gets columns of zeros."""
        (tall, wide), gap = conv.window, conv.dilation[1]
        weights = np.zeros((conv.channels, tall, (wide - 1) * gap + 1, 1), np.int8)
        weights[:, :, ::gap] = conv.weights
        return replace(conv, weights=weights, dilation=(conv.dilation[0], 1))

    def pack_depthwise(self, strip: Strip) -> Array:
        """Channel after channel."""
        channels = strip.quads.ravel()
        return np.hstack(
            [
                as_bytes(strip.biases[channels], "<i4"),
                as_bytes(self.scales(strip.requantizer)[channels], "<i4"),
                as_bytes(padded_to(strip.taps, 2)[channels], "<i2"),
            ]
        )
