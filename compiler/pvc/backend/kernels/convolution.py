"""Convolutions and dense layers, as operations."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.layer import Buffer, Operation, Read
from pvc.backend.kernels.packing import WORD_BYTES

FEW_CHANNELS = 8  # an input with fewer is too thin for kernels that work across channels
_PIECE_BYTES = range(128, 1 << 14)  # shorter ones spend their time on the calls


@dataclass(frozen=True, eq=False)
class Convolution(Operation):
    conv: Conv

    @classmethod
    def of(cls, conv: Conv, source: Buffer) -> Self:
        conv = conv.cropped()
        taps, height = conv.taps(0), conv.size[0]
        first = np.arange(height) * conv.step(0) + taps.min()
        return cls(height, (Read.of(source, conv.source[0], first, np.ptp(taps) + 1),), conv)

    def equivalents(self) -> Iterator[Conv]:
        """The convolution and, as thin groups are faster as one, the same with zeros between."""
        yield self.conv
        if self.conv.groups > 1 and self.conv.source[2] < FEW_CHANNELS:
            yield self.conv.ungrouped()


@dataclass(frozen=True, eq=False)
class StreamedDense(Operation):
    """A dense layer that takes its input in `rows` pieces, so that the whole need never exist."""

    conv: Conv

    @classmethod
    def of(cls, conv: Conv, source: Buffer, row_bytes: int) -> Self | None:
        """`row_bytes` is how much of the input is made at a time. None if no piece suits."""
        dense = conv.source[:2] == conv.size == conv.window == conv.pool == (1, 1)
        if not dense or conv.groups > 1 or any(conv.padding):
            return None
        unit = math.lcm(row_bytes % source.size or 1, math.gcd(source.size, WORD_BYTES))
        for piece in range(unit, min(source.size // 2 + 1, _PIECE_BYTES.stop), unit):
            if piece in _PIECE_BYTES and source.size % piece == 0:
                rows = source.size // piece
                return cls(rows, (Read.by_rows(source, rows),), conv, accumulates=True)
        return None


def window_struct(conv: Conv) -> str:
    """The C struct `Window` of window_rows.c."""
    rows = (conv.source[0], conv.padding[0], conv.stride[0], conv.dilation[0], conv.window[0])
    return "{" + ", ".join(map(str, rows)) + "}"


def depthwise_geometry(conv: Conv) -> dict[str, object]:
    """The fields with which the structs of the depthwise kernels in C begin."""
    return {
        "window": window_struct(conv),
        "channels": conv.channels,
        "width": conv.source[1],
        "out_width": conv.size[1],
        "left": conv.padding[1],
        "column_step": conv.stride[1],
        "column_gap": conv.dilation[1],
        "window_width": conv.window[1],
    }
