"""The board's side of `pvc hil`, for a Pi: the rig's C, driven over a port."""

import ctypes
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from pvc.runtime.native import aligned_bytes
from pvc.vision import Orientation, native

_IDLE, _REPLY, _RUN, _CAPTURE = range(4)
_BOARD, _EMULATOR = range(2)
_BOARD_NAME = Path("/proc/device-tree/model")
_NOT_KNOWN = ctypes.c_uint32(0xFFFFFFFF)
_MOST_BYTES = 0x7FFFFFFF
_STATE_WORDS, _WIRE_BYTES = 128, 1024  # more than pvc_rig.h needs on any processor


class Port(Protocol):
    @property
    def in_waiting(self) -> int: ...
    def read(self, size: int, /) -> bytes: ...
    def write(self, data: bytes, /) -> object: ...


def serve(
    library: ctypes.CDLL,
    name: str,
    block_bytes: Sequence[int],
    weights: NDArray[np.uint8],
    port: Port,
    capture: Callable[[], NDArray[np.uint8] | None] | None = None,
    orientation: Orientation | None = None,
) -> None:
    """Answer a host until the port raises. `capture` gives a new RGB frame, or None."""
    blocks = [aligned_bytes(size) for size in block_bytes]
    pointers = (ctypes.c_void_p * len(blocks))(*(block.ctypes.data for block in blocks))
    rig, wire = (ctypes.c_uint64 * _STATE_WORDS)(), (ctypes.c_uint8 * _WIRE_BYTES)()
    address = ctypes.c_void_p(weights.ctypes.data)
    library[f"{name}_describe"](rig, pointers, address)  # the model is the rig's first member
    # The package also runs on other computers, whose times are no Pi's.
    is_pi = _BOARD_NAME.exists() and _BOARD_NAME.read_bytes().startswith(b"Raspberry Pi")
    library.pvc_rig_start(rig, _BOARD if is_pi else _EMULATOR)
    run = library[f"{name}_run_with_weights"]
    while True:
        received = port.read(max(port.in_waiting, 1))
        action = library.pvc_rig_feed(rig, received, len(received))
        if action == _RUN:
            start = time.perf_counter_ns()
            run(pointers, address)
            microseconds = (time.perf_counter_ns() - start) // 1000
            free = os.sysconf("SC_AVPHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
            library.pvc_rig_ran(rig, microseconds, min(free, _MOST_BYTES), _NOT_KNOWN)
        if action == _CAPTURE:
            pixels = capture() if capture else None  # alive until the next, as the rig reads it
            frame = None
            if pixels is not None:
                pixels = np.ascontiguousarray(pixels)
                layout = *pixels.shape[1::-1], pixels.strides[0], list(native.FORMATS).index("rgb")
                turns = (orientation or Orientation()).words
                frame = ctypes.byref(native.Frame(pixels.ctypes.data, *layout, *turns))
            library.pvc_rig_captured(rig, frame)
        if action != _IDLE:
            port.write(ctypes.string_at(wire, library.pvc_rig_reply(rig, wire)))
