"""Compiles for the ESP32-S3 with LLVM, and runs the result in pvc's own interpreter."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from pvc.device import zig
from pvc.device.meter import Meter
from pvc.device.toolchain import Toolchain
from pvc.device.tools import cached, digest_of_files
from pvc.isa.xtensa.toolchain import XtensaToolchain

from .encoding import TABLE, as_bytes


class PieToolchain(XtensaToolchain):
    has_high_multiply = True

    def assemble(self, assembly: str, output: Path) -> None:
        super().assemble(as_bytes(assembly), output)

    def command(self, program: Path) -> list[str]:
        return [str(_interpreter()), str(program)]

    def meter(self, program: Path, folder: Path, entry: str, symbols: Sequence[str]) -> Meter:
        return Meter(["--meter"], program, folder, entry, symbols)


TOOLCHAIN: type[Toolchain] = PieToolchain


@cache
def _sources_digest() -> str:
    return digest_of_files(TABLE.parent)


def _interpreter() -> Path:
    def make(work: Path) -> Path:
        source = TABLE.with_name("main.c")
        flags = ["-O2", "-s", "-mcpu=baseline", f"-I{TABLE.parent}"]
        zig.zig("cc", *flags, source, "-o", "interpreter", cwd=work)
        return work / "interpreter"

    return cached(".interpreter", [zig.identity(), _sources_digest()], make)
