"""Runs a model's code on a batch, on any core, and checks that it stays inside its blocks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pvc.device.code import ModelCode
from pvc.device.emulator import Emulator
from pvc.device.meter import Reading
from pvc.device.toolchain import toolchain_for
from pvc.device.zig import load_library
from pvc.errors import CheckFailed
from pvc.ir.graph import Array
from pvc.runtime.native import NativeEngine, aligned_bytes

_GUARD = 4096 + 16  # which leaves a block aligned to 16 bytes, but not to 32


@dataclass(frozen=True)
class Execution:
    outputs: list[list[Array]]  # by sample, then by output
    stack: int  # bytes; 0 on `host` and `sanitized`
    reading: Reading | None  # of the first sample


def execute(
    code: ModelCode,
    core: str | Path,
    samples: Iterable[Sequence[Array]],
    *,
    metered: bool = False,
    symbols: Sequence[str] = (),
    timeout: float = 120,
) -> Execution:
    """`core` is a core's name or file, or `sanitized`. One with no emulator runs in process."""
    if not (toolchain := toolchain_for(core)):
        return Execution(_natively(code, samples), 0, None)
    outputs, first = [], None
    with Emulator(code, toolchain, metered=metered, symbols=symbols, timeout=timeout) as emulator:
        for sample in samples:
            outputs.append(emulator.run(sample))
            first = first or emulator.reading
        return Execution(outputs, emulator.stack, first)


def _natively(code: ModelCode, samples: Iterable[Sequence[Array]]) -> list[list[Array]]:
    guarded = [aligned_bytes(size + 2 * _GUARD) for size in code.blocks]
    blocks = [memory[_GUARD:-_GUARD] for memory in guarded]
    library = load_library(code.files, code.cflags)
    engine = NativeEngine(library, code.name, blocks, code.inputs, code.outputs)
    random, outputs = np.random.default_rng(0), []

    def guards() -> list[bytes]:
        return [memory[:_GUARD].tobytes() + memory[-_GUARD:].tobytes() for memory in guarded]

    for sample in samples:
        for memory in guarded:
            memory[:] = np.frombuffer(random.bytes(memory.size), np.uint8)
        before = guards()
        outputs.append(engine.run(sample))
        if guards() != before:
            raise CheckFailed(f"{code.name} on host: a write outside a block")
    return outputs
