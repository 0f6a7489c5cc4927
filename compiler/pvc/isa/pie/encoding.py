"""Machine code for the vector instructions, which LLVM's assembler does not know.

`interpreter/instructions.tsv` lists only those that a vendor's kernel or a chip's result backs.
Its `opcode` is the little-endian word with all operands 0. Each operand is `role:bits`, with the
word's bit numbers from the operand's lowest bit up. A role is a vector register (`q...`), an
address register (`a...`), or a signed or unsigned immediate with its step (`s16`, `u2`).
"""

import csv
import re
from functools import cache
from pathlib import Path

from pvc.errors import Refusal

TABLE = Path(__file__).with_name("interpreter") / "instructions.tsv"
_INSTRUCTION = re.compile(r"^[ \t]*(ee\.\S+|[rw]ur\.\S+|\w+\.qr)(.*)$", re.MULTILINE)


@cache
def instructions() -> dict[str, dict[str, str]]:
    with TABLE.open(encoding="utf-8") as file:
        return {row["mnemonic"]: row for row in csv.DictReader(file, delimiter="\t", restval="")}


def _field(role: str, bits: int, text: str) -> int:
    if role[0] in "qa":
        number, step, low = int(text.removeprefix(role[0])), 1, 0
    else:
        number, step = int(text, 0), int(role[1:] or 1)
        low = -(1 << bits - 1) if role[0] == "s" else 0
    if number % step or not low <= number // step < low + (1 << bits):
        raise ValueError(text)
    return number // step


@cache
def encode(mnemonic: str, operands: str) -> bytes:
    try:
        row = instructions()[mnemonic]
        word, texts = int(row["opcode"], 16), operands.replace(",", " ").split()
        for operand, text in zip(row["operands"].split(), texts, strict=True):
            role, *places = re.split("[:,]", operand)
            value = _field(role, len(places), text)
            word |= sum((value >> index & 1) << int(bit) for index, bit in enumerate(places))
    except (KeyError, ValueError):
        raise Refusal(f"`{mnemonic}{operands}` is no instruction of {TABLE.name}") from None
    return word.to_bytes(len(row["opcode"]) // 2 - 1, "little")


def as_bytes(assembly: str) -> str:
    """With a `.byte` line in place of each vector instruction."""
    return _INSTRUCTION.sub(
        lambda match: ".byte " + ",".join(map(str, encode(*match.groups()))), assembly
    )
