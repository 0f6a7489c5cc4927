"""Calls a model's generated C in a shared library."""

import ctypes
import threading
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pvc.runtime.app import App

_ALIGNMENT = 64


class Shaped(Protocol):
    """An input or an output of a model."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> DTypeLike: ...


def aligned_bytes(size: int) -> NDArray[np.uint8]:
    spare = np.zeros(size + _ALIGNMENT, np.uint8)
    return spare[-spare.ctypes.data % _ALIGNMENT :][:size]


def aligned_copy(data: bytes) -> NDArray[np.uint8]:
    copy = aligned_bytes(len(data))
    copy[:] = np.frombuffer(data, np.uint8)
    return copy


class NativeEngine:
    """One copy of the model, in the given blocks. Without `weights`, they are in the library."""

    def __init__(
        self,
        library: ctypes.CDLL,
        name: str,
        blocks: Sequence[NDArray[np.uint8]],
        inputs: Sequence[Shaped],
        outputs: Sequence[Shaped],
        weights: NDArray[np.uint8] | None = None,
    ) -> None:
        self._blocks, self._weights = blocks, weights
        pointers = (ctypes.c_void_p * len(blocks))(*(block.ctypes.data for block in blocks))
        self._arguments: list[Any] = [pointers]
        self._run = library[f"{name}_run" if weights is None else f"{name}_run_with_weights"]
        self._run.restype = None
        if weights is not None:
            self._arguments.append(ctypes.c_void_p(weights.ctypes.data))

        def views(function: str, ends: Sequence[Shaped]) -> list[NDArray[Any]]:
            locate = library[f"{name}_{function}"]
            locate.restype = ctypes.c_void_p
            return [self._view(locate(pointers, index), end) for index, end in enumerate(ends)]

        self._inputs, self._outputs = views("input", inputs), views("output", outputs)

    def _view(self, address: int, end: Shaped) -> NDArray[Any]:
        block = next(b for b in self._blocks if 0 <= address - b.ctypes.data < b.size)
        return np.ndarray(end.shape, end.dtype, block.data, address - block.ctypes.data)

    def run(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        for view, value in zip(self._inputs, inputs, strict=True):
            np.copyto(view, value.reshape(view.shape), casting="no")
        self._run(*self._arguments)
        return [view.copy() for view in self._outputs]


class ThreadedEngine(threading.local):
    """Gives each thread that calls it blocks of its own, so that they run side by side."""

    def __init__(
        self,
        library: ctypes.CDLL,
        description: App,
        block_bytes: Sequence[int],
        weights: NDArray[np.uint8] | None = None,
    ) -> None:
        blocks = [aligned_bytes(size) for size in block_bytes]
        ends = description.inputs, description.outputs
        self._engine = NativeEngine(library, description.name, blocks, *ends, weights)

    def run(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        return self._engine.run(inputs)
