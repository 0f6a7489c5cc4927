"""Calls a model's generated C in a shared library."""

import ctypes
import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pvc.runtime.app import App

_ALIGNMENT = 64
_MOST_THREADS = 4  # that the generated code has work for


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


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _helpers(_process: int) -> ThreadPoolExecutor:
    """For each process, since a fork leaves the threads behind."""
    return ThreadPoolExecutor(_MOST_THREADS - 1, "pvc")


class _Team:
    """Runs one inference on several threads. A helper that is late, or busy, is not waited for."""

    def __init__(self, library: ctypes.CDLL, name: str, threads: int, *arguments: Any) -> None:
        """`arguments` are the blocks and, unless the library has them, the weights."""
        self._run = library[f"{name}_run_together"]
        self._run.restype = None
        self._arguments = arguments if arguments[1:] else (*arguments, library[f"{name}_weights"])
        size = ctypes.c_size_t.in_dll(library, f"{name}_thread_scratch_bytes").value
        self._scratches = [aligned_bytes(size).ctypes for _ in range(threads - 1)]
        self._idle = ctypes.CDLL(None).sched_yield if os.name == "posix" else None

    def run(self) -> None:
        progress, helpers = (ctypes.c_uint32 * 2)(), _helpers(os.getpid())
        with suppress(RuntimeError):  # once Python has begun to exit, this thread works alone
            for scratch in self._scratches:
                helpers.submit(self._run, *self._arguments, scratch, progress, self._idle)
        self._run(*self._arguments, None, progress, self._idle)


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
        threads: int = 1,
    ) -> None:
        self._blocks, self._weights = blocks, weights
        pointers = (ctypes.c_void_p * len(blocks))(*(block.ctypes.data for block in blocks))
        self._arguments: list[Any] = [pointers]
        self._run = library[f"{name}_run" if weights is None else f"{name}_run_with_weights"]
        self._run.restype = None
        if weights is not None:
            self._arguments.append(ctypes.c_void_p(weights.ctypes.data))
        self._team = _Team(library, name, threads, *self._arguments) if threads > 1 else None

        def views(function: str, ends: Sequence[Shaped]) -> list[NDArray[Any]]:
            locate = library[f"{name}_{function}"]
            locate.restype = ctypes.c_void_p
            return [self._view(locate(pointers, index), end) for index, end in enumerate(ends)]

        self._inputs, self._outputs = views("input", inputs), views("output", outputs)

    def _view(self, address: int, end: Shaped) -> NDArray[Any]:
        block = next(b for b in self._blocks if 0 <= address - b.ctypes.data < b.size)
        return np.ndarray(end.shape, end.dtype, block.data, address - block.ctypes.data)

    def run(self, inputs: Sequence[NDArray[Any]], *, alone: bool = False) -> list[NDArray[Any]]:
        for view, value in zip(self._inputs, inputs, strict=True):
            np.copyto(view, value if value.shape == view.shape else value.reshape(view.shape), "no")
        if self._team and not alone:
            self._team.run()
        else:
            self._run(*self._arguments)
        return [view.copy() for view in self._outputs]


class ThreadedEngine:
    """One caller gets all the cores. Several get blocks of their own, and run side by side.

    `threads` is the most that one inference takes.
    """

    def __init__(
        self,
        library: ctypes.CDLL,
        description: App,
        block_bytes: Sequence[int],
        weights: NDArray[np.uint8] | None = None,
        threads: int | None = None,
    ) -> None:
        name, ends = description.name, (description.inputs, description.outputs)
        useful = 1
        if hasattr(library, f"{name}_useful_threads"):
            useful = ctypes.c_int.in_dll(library, f"{name}_useful_threads").value
        self.threads = min(useful, threads or _usable_cores())

        def new_engine() -> NativeEngine:
            blocks = [aligned_bytes(size) for size in block_bytes]
            return NativeEngine(library, name, blocks, *ends, weights, self.threads)

        self._new_engine, self._own = new_engine, threading.local()
        self._last_engine = self._own.engine = new_engine()

    def run(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        if not hasattr(self._own, "engine"):
            self._own.engine = self._new_engine()
        engine: NativeEngine = self._own.engine
        taking_turns, self._last_engine = self._last_engine is not engine, engine
        return engine.run(inputs, alone=taking_turns)
