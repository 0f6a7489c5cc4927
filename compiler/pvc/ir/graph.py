"""Graphs, nodes and tensors. Tensors and nodes compare by identity."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from pvc.ir.ops import Operator

Array = NDArray[Any]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Quantization:
    """`real = scale * (integer - zero_point)`, for a whole tensor or along one axis."""

    scales: tuple[float, ...]  # each exactly a float32
    zero_points: tuple[int, ...]
    axis: int = 0


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    shape: Shape
    dtype: np.dtype[Any]
    quantization: Quantization | None = None
    data: Array | None = field(default=None, repr=False)  # set for constants alone

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def scale(self) -> float:
        assert self.quantization
        return self.quantization.scales[0]

    @property
    def zero_point(self) -> int:
        assert self.quantization
        return self.quantization.zero_points[0]


@dataclass(frozen=True, eq=False)
class Node:
    """One operator applied. A layer with several outputs, such as a split, is several nodes."""

    op: Operator
    inputs: tuple[Tensor, ...]
    output: Tensor
    name: str


@dataclass(frozen=True, eq=False)
class Graph:
    nodes: tuple[Node, ...]  # each after the nodes that it reads
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]

    @cached_property
    def producer(self) -> dict[Tensor, Node]:
        return {node.output: node for node in self.nodes}

    @cached_property
    def consumers(self) -> dict[Tensor, list[Node]]:
        """The nodes that read each tensor. A node appears once, however often it reads it."""
        readers: dict[Tensor, list[Node]] = {t: [] for t in (*self.inputs, *self.producer)}
        for node in self.nodes:
            for tensor in dict.fromkeys(node.inputs):
                readers.setdefault(tensor, []).append(node)
        return readers

    @cached_property
    def peak_live_values(self) -> int:
        """The most values that are held at once when the nodes run whole, one after another."""
        live = peak = sum(tensor.size for tensor in self.inputs)
        for node in self.nodes:
            live += node.output.size
            peak = max(peak, live)
            read = {t for t in node.inputs if t.data is None and t not in self.outputs}
            live -= sum(tensor.size for tensor in read if self.consumers[tensor][-1] is node)
        return peak
