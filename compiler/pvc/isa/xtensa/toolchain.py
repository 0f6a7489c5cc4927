"""Compiles for the ESP32's core with LLVM, for emulation only: never flash these objects."""

import re
from functools import cache
from pathlib import Path
from shutil import which

from pvc.common.templating import render
from pvc.device.toolchain import Toolchain
from pvc.device.tools import SUPPORT, Files, Words, call, compile_each, include_flags

_LINKER = "xtensa-lx106-elf-ld"  # the ESP8266's, which Debian has
_OLDEST_LLVM = 22  # the first with the ESP32's MAC16 and loop instructions
_GCC_ONLY = ("-mlongcalls", "-mtext-section-literals", "-mauto-litpools", "-mfix-esp32", "-Wa,")


@cache
def llvm_tool(name: str) -> str:
    """The name of the oldest version on PATH that will do, or else of the one to install."""
    names = [f"{name}-{version}" for version in range(_OLDEST_LLVM, _OLDEST_LLVM + 20)]
    return next(filter(which, names), names[0])


class XtensaToolchain(Toolchain):
    cpu = "esp32"  # as LLVM names it
    has_high_multiply = False  # in the emulator

    def tools(self) -> dict[str, str]:
        clang, llc, assembler = map(llvm_tool, ("clang", "llc", "llvm-mc"))
        llvm = llc.replace("llc", "llvm")
        compilers = {clang: clang, llc: llvm, assembler: llvm, _LINKER: "binutils-xtensa-lx106"}
        return compilers | super().tools()

    def compile(self, folder: Path, files: Files, flags: Words) -> list[str]:
        """Debian's clang refuses `-mcpu=esp32`, so C goes through LLVM's IR and `llc`."""
        clang: Words = [
            *(llvm_tool("clang"), "--target=xtensa", "-D__XTENSA_WINDOWED_ABI__", "-nostdlibinc"),
            *("-isystem", str(SUPPORT / "include"), "-O2", *include_flags(files)),
            *(flag for flag in flags if not str(flag).startswith(_GCC_ONLY)),
            *("-g0", "-o", "-"),
        ]
        llc = [llvm_tool("llc"), f"-mcpu={self.cpu}", "--asm-verbose=false"]

        def compile_one(source: str, output: str) -> None:
            if source.endswith(".c"):
                assembly = call(*llc, text=call(*clang, "-S", "-emit-llvm", source, cwd=folder))
            else:
                assembly = call(*clang, "-E", "-x", "assembler-with-cpp", source, cwd=folder)
            self.assemble(assembly, folder / output)

        return compile_each(folder, files, compile_one)

    def assemble(self, assembly: str, output: Path) -> None:
        assembler = [llvm_tool("llvm-mc"), "-triple=xtensa", f"-mcpu={self.cpu}"]
        # This first pass expands macros, and refuses whatever the core does not have.
        assembly = call(*assembler, text=assembly)
        if not self.has_high_multiply:
            assembly = _divert_high_multiplies(assembly)
        call(*assembler, "-filetype=obj", "-o", output, text=_lengthen_calls(assembly))

    def link(self, folder: Path, words: Words) -> None:
        script = SUPPORT / str(self.emulation.linker_script)
        call(_LINKER, "--no-relax", "--no-warn-execstack", "-T", script, *words, cwd=folder)


TOOLCHAIN: type[Toolchain] = XtensaToolchain


def _divert_high_multiplies(assembly: str) -> str:
    """Swap each mulsh and muluh, which QEMU's cores lack, for an equally long jump to a stub."""
    loop_ends = set(re.findall(r"^\tloop\w*\s+a\d+, (\S+)", assembly, re.MULTILINE))
    stubs: list[tuple[bool, str, str, str, list[str]]] = []

    def divert(match: re.Match[str]) -> str:
        sign, r, s, t, labels = match.groups()
        number = len(stubs)
        borrowed = [f"a{i}" for i in (0, *range(2, 9)) if f"a{i}" not in (r, s, t)][:5]
        stubs.append((sign == "s", r, s, t, borrowed))
        # A loop repeats only when execution falls onto its end, not when a jump lands there.
        ends_loop = loop_ends.intersection(labels.replace(":", " ").split())
        padding = "mov.n a0, a0" if ends_loop else ""
        return f"\tj .Lstub{number}\n.Lresume{number}: {padding}\n{labels}"

    pattern = r"^\tmul([su])h\s+(a\d+), (a\d+), (a\d+)\n((?:\S+:\n|\n)*)"
    assembly = re.sub(pattern, divert, assembly, flags=re.MULTILINE)
    return assembly + render("isa/xtensa/templates/stubs.S.j2", stubs=stubs) if stubs else assembly


def _lengthen_calls(assembly: str) -> str:
    """Make windowed calls indirect: the ESP8266's linker cannot relocate the direct ones."""
    pattern = r"^\tcall(4|8|12)\s+(\S+)"
    return re.sub(pattern, r"\tmovi a\1, \2; callx\1 a\1", assembly, flags=re.MULTILINE)
