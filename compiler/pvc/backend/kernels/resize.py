"""Resizing of an image, as operations."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pvc.backend.kernels.layer import Buffer, Operation, Read
from pvc.backend.kernels.movement import Resample
from pvc.ir import ops
from pvc.ir.graph import Array, Node


def nearest(node: Node, source: Buffer) -> Resample:
    assert isinstance(node.op, ops.ResizeNearest)
    _, height, width, channels = node.inputs[0].shape
    rows, columns = (node.op.sources(node, axis) for axis in (1, 2))
    return Resample.of(source, height, rows * width * channels, columns * channels, channels)


@dataclass(frozen=True, eq=False)
class Bilinear(Operation):
    row_taps: Array  # for each output row: the two that it reads, and the second one's weight
    column_taps: Array
    channels: int

    @classmethod
    def of(cls, node: Node, source: Buffer) -> Self:
        assert isinstance(node.op, ops.ResizeBilinear)
        _, height, _, channels = node.output.shape
        rows, columns = (node.op.taps(node, axis) for axis in (1, 2))
        read = Read.of(source, node.inputs[0].shape[1], rows.first, rows.second - rows.first + 1)
        return cls(height, (read,), np.stack(rows, axis=1), np.stack(columns, axis=1), channels)
