"""Where a kernel's code is written: its buffers, and the constants and routines that it adds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pvc.backend.compiled import Isa
from pvc.backend.kernels.layer import round_up
from pvc.common.templating import render

CONSTANT_ALIGNMENT = 16


@dataclass(frozen=True)
class Place:
    """A buffer of rows in a block, or among the weights. Row y is at `y % rows`."""

    block: int | None
    offset: int
    rows: int = 1
    row_bytes: int = 0

    def __str__(self) -> str:
        """As the C struct `Place`."""
        return f"{{{self.block}, {self.offset}, {self.rows}, {self.row_bytes}}}"

    def row(self, index: str = "0") -> str:
        """A C expression for the address of a row."""
        base = "call->weights" if self.block is None else f"call->blocks[{self.block}]"
        row = f" + (uint32_t)({index}) % {self.rows} * {self.row_bytes}" if self.rows > 1 else ""
        return f"(int8_t *){base} + opaque({self.offset}){row}"


@dataclass(frozen=True)
class Routine:
    symbol: str
    signature: str  # the name of its C function type
    lines: tuple[str, ...]

    @property
    def instructions(self) -> int:
        return sum(not line.endswith(":") and not line.startswith("/*") for line in self.lines)


@dataclass
class Parts:
    """What the steps of one model have asked for. Equal constants and routines are shared."""

    name: str
    isa: Isa
    weights: bytearray = field(default_factory=bytearray)
    libraries: list[str] = field(default_factory=list)  # under templates/kernels/c/
    routines: dict[tuple[str, ...], Routine] = field(default_factory=dict)
    offsets: dict[bytes, int] = field(default_factory=dict)

    def constant(self, data: bytes) -> int:
        """Its offset among the weights."""
        if data not in self.offsets:
            self.offsets[data] = len(self.weights)
            self.weights += data.ljust(round_up(len(data), CONSTANT_ALIGNMENT), b"\0")
        return self.offsets[data]


@dataclass
class Site:
    parts: Parts
    sources: tuple[Place, ...]
    output: Place
    scratch: Place
    state: Place
    templates: list[str] = field(default_factory=list)

    def constant(self, data: bytes) -> int:
        return self.parts.constant(data)

    def integers(self, values: ArrayLike) -> int:
        return self.constant(np.asarray(values).astype("<i4").tobytes())

    def uses(self, *libraries: str) -> None:
        self.parts.libraries += [name for name in libraries if name not in self.parts.libraries]

    def assembly(self, template: str, signature: str, **values: Any) -> str:
        """The symbol of a routine that is specialised to `values`."""
        text = render(f"kernels/{self.parts.isa}/{template}.S.j2", values)
        lines = tuple(filter(None, map(str.strip, text.splitlines())))
        symbol = f"{self.parts.name}_{template}{len(self.parts.routines)}"
        return self.parts.routines.setdefault(lines, Routine(symbol, signature, lines)).symbol

    def step(self, template: str, **values: Any) -> str:
        """The body of a step's function."""
        self.templates.append(template)
        return render(f"kernels/steps/{template}.c.j2", values, site=self)

    def call(self, function: str, struct: str, fields: dict[str, Any], *routines: str) -> str:
        """The body of a step that hands its description to a library's function."""
        fields = {"in": self.sources[0], "out": self.output, "scratch": self.scratch, **fields}
        return self.step("call", function=function, struct=struct, fields=fields, routines=routines)
