"""Runs a model's code on an emulated core, in guarded blocks that are full of garbage."""

import signal
import struct
import subprocess
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np

from pvc.device.code import ModelCode
from pvc.device.meter import Reading
from pvc.device.toolchain import Toolchain
from pvc.device.tools import support_files
from pvc.errors import CheckFailed
from pvc.ir.graph import Array

_GUARD = 4096
_MEBIBYTE = 1 << 20
_CAUSES = {
    66: "an input or an output does not lie inside a block",
    67: "a write before a block",
    68: "a write past a block",
    70: "hard fault: a bad address, an unaligned multi-word load, or an undefined instruction",
    -7: "unaligned access",  # SIGBUS, which Windows has no name for
    -9: "timed out",
    -signal.SIGILL: "illegal instruction",
    -signal.SIGSEGV: "bad address, or a write to constants",
}


class Emulator:
    """One running copy of the code. Close it, or use it in a `with`.

    `stack` is the most that any run has taken. With `metered`, or with `symbols` to count apart,
    `reading` describes the last run. `timeout` is in seconds, for each run.
    """

    def __init__(
        self,
        code: ModelCode,
        toolchain: Toolchain,
        *,
        metered: bool = False,
        symbols: Sequence[str] = (),
        timeout: float = 300,
    ) -> None:
        self.code, self.core, self.timeout = code, toolchain.core, timeout
        self.stack = 0
        self.reading: Reading | None = None
        metered = metered or bool(symbols)
        program = _program(code, toolchain, metered)
        with ExitStack() as resources:
            folder = Path(resources.enter_context(TemporaryDirectory(prefix="pvc-")))
            command = toolchain.command(program)
            self._meter = None
            if metered:
                self._meter = toolchain.meter(program, folder, f"{code.name}_run", symbols)
                command[1:1] = self._meter.options
            self._complaints = resources.enter_context((folder / "stderr").open("w+b"))
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._complaints,
                cwd=folder,
            )
            self._resources = resources.pop_all()
        ends = [[tensor.nbytes for tensor in side] for side in (code.inputs, code.outputs)]
        for sizes in (code.blocks, *ends):
            self._send(struct.pack(f"<{len(sizes) + 1}I", len(sizes), *sizes))

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        watchdog = threading.Timer(self.timeout, self._process.kill)
        watchdog.start()
        try:
            for value, tensor in zip(inputs, self.code.inputs, strict=True):
                assert (value.dtype, value.size) == (tensor.dtype, tensor.size)
                self._send(value.tobytes())
            outputs = [
                np.frombuffer(self._receive(tensor.nbytes), tensor.dtype).reshape(tensor.shape)
                for tensor in self.code.outputs
            ]
            self.stack = max(self.stack, int.from_bytes(self._receive(4), "little"))
        finally:
            watchdog.cancel()
        if self._meter:
            self.reading = self._meter.read()
            self.stack = max(self.stack, self.reading.frame_bytes)
        return outputs

    def close(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError), self._resources, self._process:
            pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(self, data: bytes) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # the answer's absence will tell why
            self._process.stdin.write(data)
            self._process.stdin.flush()

    def _receive(self, count: int) -> bytes:
        assert self._process.stdout
        data = self._process.stdout.read(count)
        if len(data) == count:
            return data
        status = self._process.wait()
        self._complaints.seek(0)
        complaints = self._complaints.read(3000).decode(errors="replace")
        cause = _CAUSES.get(status, f"stopped with status {status}")
        raise CheckFailed(f"{self.code.name} on {self.core.name}: {cause}\n{complaints}".rstrip())


def _program(code: ModelCode, toolchain: Toolchain, metered: bool) -> Path:
    # Both sizes are rounded up, so that most models share one compiled harness.
    pool = sum(size + 2 * _GUARD + 64 for size in code.blocks)
    longest = max(64, len(code.blocks), len(code.inputs), len(code.outputs))
    settings = [
        f"-DGUARD={0 if toolchain.guards_blocks else _GUARD}",
        f"-DPOOL_BYTES={-(-pool // _MEBIBYTE) * _MEBIBYTE}",
        f"-DLONGEST_LIST={longest}",
    ]
    harness = toolchain.object(support_files("harness.c"), settings)
    # No model's name starts with `_`, so these never define a function as itself.
    names = [f"--defsym=_model_{part}={code.name}_{part}" for part in ("input", "run", "output")]
    # The meter knows that a function has ended by its return address, which a tail call hides.
    flags = [*code.cflags, *(["-fno-optimize-sibling-calls"] if metered else [])]
    return toolchain.build(code.files, flags, [harness, *names])
