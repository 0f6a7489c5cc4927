"""What the 16-bit drivers ask of an instruction set, beside its assembly templates."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.int16.requantize import Requantizer
from pvc.ir.graph import Array

if TYPE_CHECKING:
    from pvc.backend.kernels.int16.depthwise import Strip
    from pvc.backend.kernels.int16.gemm import Int16Gemm, Mode


class InstructionSet(Protocol):
    """It has no defaults: each answer must agree with the set's own assembly."""

    input_offset: int  # what widening adds to a byte
    strip_planes: int  # that a depthwise strip's four channels are spread over
    loads_unaligned_words: bool

    def tile_size(self, outputs: int) -> int:
        """How many of a layer's channels an inner loop computes at once."""

    def scales(self, requantizer: Requantizer) -> Array:
        """The words after each channel's bias, as the routines read them."""

    def gemm_modes(self, conv: Conv, requantizer: Requantizer) -> list[Mode]:
        """Those that gather patches. The driver adds `direct` where the layer allows it."""

    def can_pair(self, conv: Conv) -> bool:
        """Whether its routines can take the layer's weights in pairs, as gemm.py describes."""

    def pair_offset(self, mode: Mode) -> int:
        """What they add to the first input of a pair."""

    def most_unrolled(self, gemm: Int16Gemm) -> int:
        """How many pixels the routine may compute in each turn of its loop."""

    def multiply_template(self, gemm: Int16Gemm) -> str: ...

    def pack_gemm(self, gemm: Int16Gemm) -> Array: ...

    def pack_sliding(self, taps: Array, biases: Array, requantizer: Requantizer) -> Array:
        """The bytes of each channel of a 3x3 depthwise layer. `taps` are (channels, 3, 3)."""

    def for_depthwise(self, conv: Conv) -> Conv:
        """An equal convolution, in a shape that the depthwise routine takes."""

    def pack_depthwise(self, strip: Strip) -> Array: ...
