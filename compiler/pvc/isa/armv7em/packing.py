"""What the Armv7E-M routines take, and the layouts in which they read it."""

import numpy as np

from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.int16.depthwise import Strip
from pvc.backend.kernels.int16.gemm import Int16Gemm, Mode
from pvc.backend.kernels.int16.requantize import BYTE_HEADROOM, Requantizer
from pvc.backend.kernels.layer import ceil_divide
from pvc.backend.kernels.packing import as_bytes, padded_to, swap_lanes
from pvc.ir.graph import Array

_MOST_SUMS = 4  # that registers hold beside the inputs and the weights
_CHANNEL_STEPS = 5  # instructions of a loop's turn for each channel, beside one for the inputs


class Dsp:
    input_offset = 0
    strip_planes = 1
    loads_unaligned_words = True

    def tile_size(self, outputs: int) -> int:
        """The last tile repeats some channels, so a smaller tile can be less work."""
        sizes = range(min(_MOST_SUMS, outputs), 0, -1)
        return min(sizes, key=lambda size: ceil_divide(outputs, size) * (_CHANNEL_STEPS * size + 1))

    def scales(self, requantizer: Requantizer) -> Array:
        """A routine adds the difference of the two addends to a negative sum."""
        return requantizer.table(requantizer.negative_addend - requantizer.addend)

    def gemm_modes(self, conv: Conv, requantizer: Requantizer) -> list[Mode]:
        return ["stored", "widened", "packed"]

    def can_pair(self, conv: Conv) -> bool:
        """A negative weight borrows from the one above it in their lane."""
        return bool(conv.weights.min() > -128)

    def pair_offset(self, mode: Mode) -> int:
        return 0

    def most_unrolled(self, gemm: Int16Gemm) -> int:
        return 1

    def multiply_template(self, gemm: Int16Gemm) -> str:
        return "multiply"

    def pack_gemm(self, gemm: Int16Gemm) -> Array:
        """A byte of headroom comes from the gathered inputs. Less is a shift of the whole sum."""
        is_gathered_high = gemm.requantizer.headroom == BYTE_HEADROOM
        biases = gemm.bias_bytes(BYTE_HEADROOM if is_gathered_high else 0)
        return np.hstack([biases, gemm.weight_bytes(0), gemm.scale_bytes()])

    def pack_sliding(self, taps: Array, biases: Array, requantizer: Requantizer) -> Array:
        """The top two rows column after column, then the third row, and then the scales."""
        pairs = taps[:, :2].swapaxes(1, 2).reshape(len(taps), -1)
        weights = padded_to(np.hstack([pairs, taps[:, 2]]), 2)
        scales = [requantizer.multiplier, biases]
        if not requantizer.folded_shift:
            addend, nudge = requantizer.addend, requantizer.negative_addend - requantizer.addend
            scales = [requantizer.shift, biases, requantizer.multiplier, addend, nudge]
        return np.hstack([as_bytes(weights, "<i2"), as_bytes(np.stack(scales, axis=1), "<i4")])

    def for_depthwise(self, conv: Conv) -> Conv:
        return conv

    def pack_depthwise(self, strip: Strip) -> Array:
        """Four channels together, tap after tap."""
        quads = strip.quads
        return np.hstack(
            [
                as_bytes(strip.biases[quads], "<i4"),
                as_bytes(swap_lanes(strip.taps[quads].swapaxes(1, 2)), "<i2"),
                as_bytes(self.scales(strip.requantizer)[quads], "<i4"),
            ]
        )
