"""Writes MicroPython's binary formats: a native module, and a ROM file system."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pvc.backend.core import load_core
from pvc.common.templating import Templates
from pvc.device import zig
from pvc.device.tools import Files, Words, cached, digest_of_files, support_files
from pvc.platforms.linking import objects_of

ALIGNMENT = 16

_HEADER = b"M\x06\x1b\x1f"  # version 6.3, for armv7em, with 31-bit small integers
_VIPER_CODE = 2
_HAS_RELOCATIONS = 0x10  # which also makes the loader keep the collector off the code
_TO_TEXT, _TO_QSTR_TABLE, _TO_FUNCTION_TABLE = 0, 6, 8
_FUNCTION_TABLE_WORD, _QSTR_TABLE_WORD = 1, 2  # as in templates/module/loadable.c.j2
_SECOND_BASE = 0x01230000

_ROM_FILE_SYSTEM, _ROM_PADDING, _ROM_DATA, _ROM_FILE = 0x14A6B1, 1, 2, 5


def _number(value: int, length: int = 1) -> bytes:
    """Seven bits a byte, the highest first, in at least `length` bytes."""
    length = max(length, -(-value.bit_length() // 7))
    return bytes(value >> 7 * i & 0x7F | (0x80 if i else 0) for i in reversed(range(length)))


def native_module(name: str, exports: Sequence[str], files: Files, flags: Words) -> bytes:
    """Compile and link a `.mpy`. Its `start` finds `exports` in its qstr table, from index 1."""
    support = support_files("string.c", "divide.c")
    script = Templates(__file__).folder / "module" / "module.ld"
    # The loader patches whole words, so an address may not be split between two instructions.
    target = [
        *load_core("cortex-m7").target_flags,
        "-fno-pic",
        "-mno-movt",
        "-ffunction-sections",
        "-fdata-sections",
    ]

    def make(work: Path) -> Path:
        objects = objects_of(work, files, support, flags, target)

        def image(base: int) -> bytes:
            link: Words = ["ld.lld", "-T", script, f"--defsym=BASE={base}", "--gc-sections"]
            zig.zig(*link, "--oformat=binary", *objects, "-o", "image", cwd=work)
            return (work / "image").read_bytes()

        module = _module([f"{name}.mpy", *exports], image(0), image(_SECOND_BASE))
        (work / "module").write_bytes(module)
        return work / "module"

    tools = zig.identity(), digest_of_files(script, Path(__file__))
    recipe = [tools, name, exports, dict(files), support, flags, target]
    return cached(".mpy", recipe, make).read_bytes()


def _module(qstrs: Sequence[str], text: bytes, moved: bytes) -> bytes:
    """The words that differ between the code at 0 and the `moved` code are its addresses."""
    shifts = np.frombuffer(moved, "<u4") - np.frombuffer(text, "<u4")
    assert np.isin(shifts, (0, _SECOND_BASE)).all(), "an address that is not a whole word"
    relocations = [
        (_FUNCTION_TABLE_WORD, _TO_FUNCTION_TABLE),
        (_QSTR_TABLE_WORD, _TO_QSTR_TABLE),
        *((int(word), _TO_TEXT) for word in np.flatnonzero(shifts)),
    ]
    return b"".join(
        [
            _HEADER,
            _number(len(qstrs)),
            _number(0),  # constant objects
            *(_number(len(qstr) << 1) + qstr.encode("ascii") + b"\0" for qstr in qstrs),
            _number(len(text) << 3 | _VIPER_CODE),
            text,
            _number(_HAS_RELOCATIONS),
            *(bytes([target << 1 | 1]) + _number(word << 1) for word, target in relocations),
            b"\xff",
        ]
    )


def rom_image(name: str, data: bytes) -> bytes:
    """A ROMFS image of one file, whose data is aligned so that the model can read it in place."""

    def record(kind: int, payload: bytes) -> bytes:
        return _number(kind) + _number(len(payload), 5) + payload

    file = record(_ROM_FILE, _number(len(name)) + name.encode("ascii") + record(_ROM_DATA, data))
    before_data = len(record(_ROM_FILE_SYSTEM, record(_ROM_PADDING, b""))) + len(file) - len(data)
    content = record(_ROM_PADDING, bytes(-before_data % ALIGNMENT)) + file
    content += record(_ROM_PADDING, bytes(len(content) % 2))  # the whole must have an even size
    return record(_ROM_FILE_SYSTEM, content)
