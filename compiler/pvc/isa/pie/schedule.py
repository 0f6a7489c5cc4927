"""Turns a loop's body into assembly.

Most arithmetic instructions can also load a vector, for free. So each load goes into the earliest
one that has a register to spare, and the first few constants stay in registers for the whole loop.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from pvc.backend.kernels.layer import Work
from pvc.ir.graph import Array

from .body import CONSTANTS, LANES, NUMBERS, VECTOR_BYTES, Body, Instruction, Vector
from .encoding import instructions

LONGEST_LOOP = 240  # of 256 bytes: GNU's assembler may add padding
_REGISTERS = 8
_LOAD = "ee.vld.128.ip"
_NEAR, _NEXT = range(-512, 512, 16), range(16, 17)
_FUSED = {  # the form that also loads, and the steps that it can give the pointer
    "ee.vmulas.s16.qacc": (".ld.ip", _NEAR),
    "ee.vsmulas.s16.qacc": (".ld.incp", _NEXT),
    "ee.vsmulas.s8.qacc": (".ld.incp", _NEXT),
    "ee.vmax.s8": (".ld.incp", _NEXT),
    "ee.vmin.s8": (".ld.incp", _NEXT),
}
_STEPS = {  # that a plain access can give its pointer, by a part of its mnemonic
    "128": range(-2048, 2048, 16),
    "64": range(-1024, 1024, 8),
    "bc.8": range(128),
    "bc.16": range(0, 256, 2),
}


def advance(pointer: str, step: int) -> list[str]:
    """Instructions that add any number to a register."""
    low = (step + 128) % 256 - 128
    lines, step = [f"addi {pointer}, {pointer}, {low}"] if low else [], step - low
    while step:
        part = max(min(step, 127 * 256), -128 * 256)
        lines.append(f"addmi {pointer}, {pointer}, {part}")
        step -= part
    return lines


def accessing(mnemonic: str, register: str, pointer: str, step: int) -> list[str]:
    """A vector's load or store, after which the pointer has moved by `step`."""
    steps = next(steps for part, steps in _STEPS.items() if part in mnemonic)
    own = step if step in steps else 0
    return [f"{mnemonic} {register}, {pointer}, {own}", *advance(pointer, step - own)]


def code_bytes(lines: Sequence[str]) -> int:
    """At most."""
    rows = (instructions().get(line.split()[0]) for line in lines)
    return sum(len(row["opcode"]) // 2 - 1 if row else 3 for row in rows)


@dataclass(frozen=True)
class Loop:
    prologue: list[str]  # loads the constants that stay in registers
    lines: list[str]
    stalls: int
    starts: Mapping[str, int]  # the offset at which each pointer must enter the loop
    numbers: Mapping[int, str]
    scalars: bytes  # for q7, if there are any
    table: Array  # the bytes of each tile's constants

    @property
    def size(self) -> int:
        return code_bytes(self.lines)

    @property
    def is_long(self) -> bool:
        """Whether it needs a branch, as it is too long for a zero-overhead loop."""
        return self.size > LONGEST_LOOP

    @property
    def tile_bytes(self) -> int:
        return int(self.table.shape[1])

    def work(self, turns: float, entries: float = 0) -> Work:
        return {
            "instruction": turns * len(self.lines) + entries * len(self.prologue),
            "stall": turns * self.stalls,
        }


def schedule(body: Body, steps: Mapping[str, int], turns: float = 8) -> Loop | None:
    """`steps` has how far each turn moves the pointers. None if the registers are too few."""
    kept = range(min(len(body.constants), _REGISTERS - 2) + 1)
    loops = []
    for count, stalling in product(kept, (False, True)):
        if not (loop := _Scheduler(body, steps, count, stalling).loop()):
            break
        loops.append(loop)

    def cost(loop: Loop) -> tuple[float, int]:
        return turns * (len(loop.lines) + loop.stalls) + len(loop.prologue), len(loop.lines)

    return min(loops, key=cost, default=None)


class _Scheduler:
    """Moment 2n is when instruction n reads, and 2n + 1 when it has written.

    The first `kept` constants have registers of their own. If the constants move on with each turn,
    those are loaded one turn ahead. With `stalling`, a load may be fused just before its use.
    """

    def __init__(self, body: Body, steps: Mapping[str, int], kept: int, stalling: bool) -> None:
        self._body, self._kept, self._stalling = body, kept, stalling
        self._steps = {CONSTANTS: 0, **steps}
        self._code, self._numbers = body.instructions, dict(body.numbers)
        self._free = _REGISTERS - kept - (body.spares_q7 or bool(body.factors))
        self._registers = {body.scalars: _REGISTERS - 1}
        if body.zeros:
            self._free -= 1
            self._registers[body.zeros] = self._free + kept
        self._spans: dict[Vector, list[int]] = {}
        self._loads: list[tuple[Vector, int]] = []  # with the instruction that needs each
        self._last_use = [0] * kept
        self._note_uses()
        self._pressure = [0] * (2 * len(self._code) + 1)
        for first, last in self._spans.values():
            self._occupy(first, last + 1)
        self._starts, self._moves = self._pointer_moves()
        self._before: dict[int, list[Vector]] = {}
        self._fused: dict[int, Vector] = {}

    def _note_uses(self) -> None:
        for index, instruction in enumerate(self._code):
            for vector in instruction.operands:
                if not isinstance(vector, Vector) or vector in (
                    self._body.scalars,
                    self._body.zeros,
                ):
                    continue
                number = vector.offset // VECTOR_BYTES
                if vector.pointer == CONSTANTS and number < self._kept:
                    self._registers[vector] = self._free + number
                    self._last_use[number] = index
                    continue
                moment = 2 * index + (vector is instruction.makes)
                if vector.pointer and vector not in self._spans:
                    self._loads.append((vector, index))
                self._spans.setdefault(vector, [moment, moment])[1] = moment
        for number in range(self._kept if self._steps[CONSTANTS] else 0):
            ahead = Vector(CONSTANTS, self._steps[CONSTANTS] + number * VECTOR_BYTES)
            self._registers[ahead] = self._free + number
            self._loads.append((ahead, len(self._code)))

    def _occupy(self, first: int, end: int) -> None:
        for moment in range(first, end):
            self._pressure[moment] += 1

    def _pointer_moves(self) -> tuple[dict[str, int], dict[Vector | int, int]]:
        """Where each pointer starts, and how far each load or other access moves it."""
        accesses: dict[str, list[tuple[Vector | int, int]]] = {}
        for vector, _ in self._loads:
            accesses.setdefault(str(vector.pointer), []).append((vector, vector.offset))
        for index, instruction in enumerate(self._code):
            if instruction.access:
                pointer, offset = instruction.access
                accesses.setdefault(pointer, []).append((index, offset))
        starts = {CONSTANTS: self._kept * VECTOR_BYTES}
        moves: dict[Vector | int, int] = {}
        for pointer, ordered in accesses.items():
            starts[pointer] = ordered[0][1]
            ordered.append((0, ordered[0][1] + self._steps[pointer]))
            moves |= {key: following - at for (key, at), (_, following) in pairwise(ordered)}
        return starts, moves

    def _place_loads(self) -> None:
        reached: dict[str | None, int] = {}  # a pointer's loads keep their order
        for vector, need in self._loads:
            earliest = reached.get(vector.pointer, 0)
            if vector in self._spans:
                moment = 2 * need
                while moment > earliest and self._pressure[moment - 1] < self._free:
                    moment -= 1
            else:
                number = self._registers[vector] - self._free
                moment = max(earliest, 2 * self._last_use[number] + 1)
            slots = range(moment // 2, need - (not self._stalling and vector in self._spans))
            slot = next((slot for slot in slots if self._can_fuse(slot, vector)), None)
            if slot is None:
                index = max(need - 1, (moment + 1) // 2)
                self._before.setdefault(index, []).append(vector)
                start = 2 * index
            else:
                self._fused[slot], start = vector, 2 * slot + 1
            reached[vector.pointer] = start
            if vector in self._spans:
                self._occupy(start, 2 * need)
                self._spans[vector][0] = start

    def _can_fuse(self, slot: int, vector: Vector) -> bool:
        form = _FUSED.get(self._code[slot].mnemonic)
        return form is not None and slot not in self._fused and self._moves[vector] in form[1]

    def _pick_registers(self) -> None:
        busy_until = [-1] * self._free
        for vector, (first, last) in sorted(self._spans.items(), key=lambda item: item[1][0]):
            register = min(range(self._free), key=busy_until.__getitem__)
            assert busy_until[register] < first
            self._registers[vector], busy_until[register] = register, last

    def _name(self, operand: Vector | str | int) -> str:
        return f"q{self._registers[operand]}" if isinstance(operand, Vector) else str(operand)

    def _accessing(self, mnemonic: str, register: str, pointer: str, step: int) -> list[str]:
        """A step that the instruction cannot hold goes in a register, while there are some."""
        lines, indexed = accessing(mnemonic, register, pointer, step), mnemonic[:-2] + "xp"
        has_room = step in self._numbers or len(self._numbers) < len(NUMBERS)
        if len(lines) == 1 or indexed not in instructions() or not has_room:
            return lines
        if step not in self._numbers:
            self._numbers[step] = NUMBERS[len(self._numbers)]
        return [f"{indexed} {register}, {pointer}, {self._numbers[step]}"]

    def _lines(self) -> Iterator[str]:
        for index in range(len(self._code) + 1):
            for vector in self._before.get(index, ()):
                pointer = str(vector.pointer)
                yield from self._accessing(_LOAD, self._name(vector), pointer, self._moves[vector])
            if index < len(self._code):
                yield from self._written(index)

    def _written(self, index: int) -> list[str]:
        instruction = self._code[index]
        if instruction.access:
            pointer, move = instruction.access[0], self._moves[index]
            if not instruction.mnemonic:
                return advance(pointer, move)
            register = self._name(instruction.operands[0])
            return self._accessing(instruction.mnemonic, register, pointer, move)
        if vector := self._fused.get(index):
            suffix = _FUSED[instruction.mnemonic][0]
            step = [self._moves[vector]] if suffix.endswith(".ip") else []
            operands = (vector, str(vector.pointer), *step, *instruction.operands)
            instruction = Instruction(instruction.mnemonic + suffix, operands)
        return [
            f"{instruction.mnemonic} {', '.join(map(self._name, instruction.operands))}".strip()
        ]

    def loop(self) -> Loop | None:
        if max(self._pressure) > self._free:
            return None
        self._place_loads()
        self._pick_registers()
        body, lines = self._body, list(self._lines())
        prologue = [f"{_LOAD} q{self._free + n}, {CONSTANTS}, 16" for n in range(self._kept)]
        prologue += advance(CONSTANTS, self._starts[CONSTANTS] - self._kept * VECTOR_BYTES)
        prologue += [f"ee.zero.q {self._name(body.zeros)}"] if body.zeros else []
        lanes = np.resize(np.array(body.factors, "<i2"), LANES if body.factors else 0).tobytes()
        stalls = sum(map(_stalls, lines, lines[1:]))
        return Loop(prologue, lines, stalls, self._starts, self._numbers, lanes, body.table)


def _stalls(line: str, following: str) -> bool:
    """A vector that has just been loaded, or a sum that has just been added to, comes late."""
    mnemonic, *operands = line.replace(",", "").split()
    reader, *sources = following.replace(",", "").split()
    if "mulas" in mnemonic and "srcmb" in reader:
        return True
    reads = sources[1:] if "ld" in reader or "srcmb" in reader else sources
    return "ld" in mnemonic and operands[0] in reads
