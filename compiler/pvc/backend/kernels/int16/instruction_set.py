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

    def pack_gemm(self, gemm: Int16Gemm) -> Array: ...

    def for_depthwise(self, conv: Conv) -> Conv:
        """An equal convolution, in a shape that the depthwise routine takes."""

    def pack_depthwise(self, strip: Strip) -> Array: ...
