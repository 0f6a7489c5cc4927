"""Calls a model's generated C in a shared library."""

import ctypes
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

_ALIGNMENT = 64


class End(Protocol):
    """An input or an output of a model."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> DTypeLike: ...


def aligned_bytes(size: int) -> NDArray[np.uint8]:
    spare = np.zeros(size + _ALIGNMENT, np.uint8)
    return spare[-spare.ctypes.data % _ALIGNMENT :][:size]


class NativeEngine:
    """One copy of the model, in blocks of its own. Copies may run in threads side by side."""

    def __init__(
        self,
        library: ctypes.CDLL,
        name: str,
        blocks: Sequence[NDArray[np.uint8]],
        inputs: Sequence[End],
        outputs: Sequence[End],
        weights: bytes | None = None,
    ) -> None:
        self._blocks = blocks
        pointers = (ctypes.c_void_p * len(blocks))(*(block.ctypes.data for block in blocks))
        self._arguments: list[Any] = [pointers]
        self._run = library[f"{name}_run" if weights is None else f"{name}_run_with_weights"]
        self._run.restype = None
        if weights is not None:
            self._weights = aligned_bytes(len(weights))
            self._weights[:] = np.frombuffer(weights, np.uint8)
            self._arguments.append(ctypes.c_void_p(self._weights.ctypes.data))

        def views(function: str, ends: Sequence[End]) -> list[NDArray[Any]]:
            locate = library[f"{name}_{function}"]
            locate.restype = ctypes.c_void_p
            return [self._view(locate(pointers, index), end) for index, end in enumerate(ends)]

        self._inputs, self._outputs = views("input", inputs), views("output", outputs)

    def _view(self, address: int, end: End) -> NDArray[Any]:
        block = next(b for b in self._blocks if 0 <= address - b.ctypes.data < b.size)
        return np.ndarray(end.shape, end.dtype, block.data, address - block.ctypes.data)

    def run(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        for view, value in zip(self._inputs, inputs, strict=True):
            np.copyto(view, value.reshape(view.shape), casting="no")
        self._run(*self._arguments)
        return [view.copy() for view in self._outputs]
