"""The known-answer test that firmware runs at boot. A seed and a checksum cost no flash."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pvc.ir.graph import Array, Graph, Tensor


@dataclass(frozen=True)
class SelfTest:
    """Input N is `pvc_test_pattern` with the first seed plus N."""

    outputs: tuple[bytes, ...]

    @property
    def crc(self) -> int:
        """The CRC-32 of all outputs, one after another."""
        return zlib.crc32(b"".join(self.outputs))


def pattern(size: int, seed: int) -> Array:
    """The bytes that `pvc_test_pattern` writes."""
    mixed = (np.arange(size, dtype=np.uint32) + np.uint32(seed << 24 & 0xFFFFFFFF)) * 0x9E3779B1
    mixed = (mixed ^ mixed >> 15) * 0x85EBCA77
    return np.asarray(mixed >> 24, np.uint8)


def pattern_inputs(tensors: Sequence[Tensor], first_seed: int = 0) -> list[Array]:
    return [
        pattern(tensor.nbytes, seed).view(tensor.dtype).reshape(tensor.shape)
        for seed, tensor in enumerate(tensors, first_seed)
    ]


def self_test(graph: Graph, first_seed: int = 0) -> SelfTest:
    from pvc.ir.interpreter import run_graph

    inputs = pattern_inputs(graph.inputs, first_seed)
    return SelfTest(tuple(output.tobytes() for output in run_graph(graph, inputs)))
