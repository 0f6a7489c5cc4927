"""A board that runs a build, and whose every answer is compared with the desk's."""

import secrets
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pvc.errors import CheckFailed
from pvc.evaluate.own_code import require_intact_files
from pvc.hil import protocol
from pvc.hil.link import BoardReset, Link, LinkError
from pvc.hil.protocol import Kind
from pvc.ir.graph import Array, Graph
from pvc.ir.interpreter import run_graph
from pvc.platforms.selftest import SelfTest, self_test
from pvc.project.folder import Build
from pvc.vision import Orientation, native

Value = TypeVar("Value")

_MOST_RESETS = 3
_SMALLEST_CHUNK = 16
_SLOWEST_AGAINST_MODEL = 3  # a board may take this many times the modelled latency
_EMULATED_INSTRUCTIONS_A_SECOND = 5_000_000  # at the least, on a busy computer
_CAPTURE_SECONDS = 10
_LARGEST_FRAME = 64 << 20


class Run(NamedTuple):
    """What a board says of one inference."""

    outputs_crc: int
    microseconds: int
    free_ram: int
    free_stack: int


class RawFrame(NamedTuple):
    pixels: Array  # (height, width, bytes a pixel), as the sensor gave them
    pixel_format: str
    orientation: Orientation


class Rig:
    """Raises CheckFailed for a wrong byte or a lost link. It serves one thread at a time.

    `emulated` says that the far end is surely an emulator, and `wired` that the port is known to
    lead to hardware. Firmware cannot tell that it runs in QEMU, so its own word is not enough.
    """

    def __init__(
        self, build: Build, graph: Graph, link: Link, emulated: bool = False, wired: bool = False
    ) -> None:
        self.build, self.graph, self.link = build, graph, link
        self.emulated, self._wired = emulated, wired
        self.runs: list[Run] = []
        self.resets: list[str] = []
        self._chunk = protocol.CHUNK
        self._patterns: dict[int, SelfTest] = {}
        latency = build.report.latency
        assert latency
        self._run_seconds = _SLOWEST_AGAINST_MODEL * latency.ms / 1000
        if not self.is_board:
            self._run_seconds += latency.instructions / _EMULATED_INSTRUCTIONS_A_SECOND

    @property
    def is_board(self) -> bool:
        """Whether its times are measured ones."""
        return self._wired and not self.emulated

    def greet(self) -> None:
        """Take the board from its robot, and check that it holds this very build."""
        report = self.build.report
        reply = self.link.request(Kind.HELLO, secrets.token_bytes(8), self._run_seconds)
        if (version := int.from_bytes(reply[:4], "little")) != protocol.VERSION:
            raise LinkError(
                f"the board speaks version {version} of the rig's protocol, and this pvc "
                f"{protocol.VERSION}: build and flash it again"
            )
        _, platform, weights_crc, build_id = _unpack("<III16s", reply)
        self.emulated |= platform != protocol.BOARD
        if build_id != report.build_id.encode():
            raise CheckFailed(
                f"the board runs the build {ascii(build_id)[2:-1]}, and {self.build.folder} is "
                f"{report.build_id}: flash it again"
            )
        if weights_crc != report.weights_crc:
            raise CheckFailed(
                f"the weights on the board are not the build's (CRC {weights_crc:08x}, not "
                f"{report.weights_crc:08x}): build and flash it again"
            )
        if self.emulated:
            require_intact_files(self.build)

    def release(self) -> None:
        """Give the board back to its robot, if it can still be reached."""
        self.link.timeout = min(self.link.timeout, 1)
        with suppress(LinkError):
            self.link.request(Kind.GOODBYE, work=self._run_seconds)  # it may be in mid-run

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """Send inputs, run them, and read back every byte."""
        shaped = [x.reshape(t.shape) for x, t in zip(inputs, self.graph.inputs, strict=True)]

        def on_board() -> tuple[Run, list[Array]]:
            for index, value in enumerate(shaped):
                self._write(index, value.tobytes())
            return self._run(b""), self._outputs()

        run, outputs = self._despite_resets(on_board)
        self._compare(outputs, [output.tobytes() for output in run_graph(self.graph, shaped)])
        self.runs.append(run)
        return outputs

    def run_pattern(self, seed: int) -> None:
        """Run an input that the board makes itself. Only a checksum crosses the line."""
        if seed not in self._patterns:
            self._patterns[seed] = self_test(self.graph, seed)
        run = self._run(struct.pack("<I", seed))
        if run.outputs_crc != self._patterns[seed].crc:
            self._compare(self._outputs(), self._patterns[seed].outputs)
            raise CheckFailed("the outputs changed between the run and their reading")
        self.runs.append(run)

    def capture(self) -> RawFrame:
        """A new frame from the board's camera."""
        return self._despite_resets(self._capture)

    def _capture(self) -> RawFrame:
        reply = self.link.request(Kind.CAPTURE, work=_CAPTURE_SECONDS)
        width, height, stride, code, turns, mirror, flip = _unpack("<7I", reply)
        name, depth = dict(enumerate(native.FORMATS.items())).get(code, ("", 0))
        if not (0 < width * depth <= stride and 0 < stride * height <= _LARGEST_FRAME):
            raise LinkError(f"the board's frame makes no sense: {width}x{height}, format {code}")
        rows = self._read(protocol.FRAME_REGION, stride * height).reshape(height, stride)
        pixels = rows[:, : width * depth].reshape(height, width, depth)
        return RawFrame(pixels, name, Orientation(turns % 4 * 90, bool(mirror), bool(flip)))

    def _despite_resets(self, work: Callable[[], Value]) -> Value:
        for _ in range(_MOST_RESETS):
            try:
                return work()
            except BoardReset as reset:
                self.resets.append(str(reset))
                self.greet()
        raise CheckFailed(f"{self.resets[-1]}, {_MOST_RESETS} times over: check its power supply")

    def _run(self, seed: bytes) -> Run:
        return Run(*_unpack("<4I", self.link.request(Kind.RUN, seed, self._run_seconds)))

    def _outputs(self) -> list[Array]:
        return [
            self._read(index, tensor.nbytes).view(tensor.dtype).reshape(tensor.shape)
            for index, tensor in enumerate(self.graph.outputs)
        ]

    def _compare(self, outputs: Sequence[Array], expected: Sequence[bytes]) -> None:
        for tensor, output, wanted in zip(self.graph.outputs, outputs, expected, strict=True):
            found, desk = output.ravel(), np.frombuffer(wanted, tensor.dtype)
            if (wrong := np.flatnonzero(found != desk)).size:
                raise CheckFailed(
                    f"the output {tensor.name!r} differs in {wrong.size} of {desk.size} values: "
                    f"value {wrong[0]} is {found[wrong[0]]} on the board, and {desk[wrong[0]]} here"
                )

    def _write(self, index: int, data: bytes) -> None:
        done = 0
        while done < len(data):
            piece = data[done : done + self._chunk]
            self._transfer(Kind.WRITE, struct.pack("<II", index, done) + piece)
            done += len(piece)

    def _read(self, region: int, size: int) -> Array:
        data = bytearray()
        while count := min(self._chunk, size - len(data)):
            reply = self._transfer(Kind.READ, struct.pack("<III", region, len(data), count))
            data += _unpack(f"{count}s", reply)[0]
        return np.frombuffer(data, np.uint8)

    def _transfer(self, kind: Kind, payload: bytes) -> bytes:
        """Short packets get through a noisy line more often."""
        before = self.link.repeats
        reply = self.link.request(kind, payload)
        chunk = self._chunk // 2 if self.link.repeats > before + 1 else self._chunk + 4
        self._chunk = min(max(chunk, _SMALLEST_CHUNK), protocol.CHUNK)
        return reply


def _unpack(layout: str, reply: bytes) -> tuple[Any, ...]:
    if len(reply) != struct.calcsize(layout):
        raise LinkError(f"a reply of {len(reply)} bytes makes no sense: flash the board again")
    return struct.unpack(layout, reply)
