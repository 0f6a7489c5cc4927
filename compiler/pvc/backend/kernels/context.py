"""Where a kernel's code is written: its buffers, and the constants and routines that it adds."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pvc.backend.core import Core
from pvc.backend.kernels.kernel_set import folder_of, prices_of
from pvc.backend.kernels.layer import round_up
from pvc.common.templating import render

CONSTANT_ALIGNMENT = 16
SHARED_TEMPLATES = Path(__file__).parents[1] / "templates"


@dataclass(frozen=True)
class Address:
    """Of a buffer of rows in a block, or among the weights. Row y is at `y % rows`."""

    block: int | None
    offset: int
    rows: int = 1
    row_bytes: int = 0

    def __str__(self) -> str:
        """As the C struct `Address`."""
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
class Module:
    """What the steps of one model have asked for. Equal constants and routines are shared."""

    name: str
    core: Core
    weights: bytearray = field(default_factory=bytearray)
    libraries: dict[Path, int] = field(default_factory=dict)  # C files, and the flash of each
    routines: dict[tuple[str, ...], Routine] = field(default_factory=dict)
    offsets: dict[bytes, int] = field(default_factory=dict)

    def constant(self, data: bytes) -> int:
        """Its offset among the weights."""
        if data not in self.offsets:
            self.offsets[data] = len(self.weights)
            self.weights += data.ljust(round_up(len(data), CONSTANT_ALIGNMENT), b"\0")
        return self.offsets[data]

    def include(self, library: str, kernel_set: str) -> None:
        """Adds a C file from the set's own templates or, failing that, from the back end's."""
        own = folder_of(kernel_set) / "templates" / f"{library}.c"
        path = own if own.exists() else SHARED_TEMPLATES / own.name
        self.libraries.setdefault(path, prices_of(kernel_set, self.core).code[library])


@dataclass
class Context:
    """What one kernel is given to write its step with."""

    module: Module
    kernel_set: str
    sources: tuple[Address, ...]
    output: Address
    scratch: Address
    state: Address
    templates: list[str] = field(default_factory=list)  # of steps, as they are priced

    def constant(self, data: bytes) -> int:
        return self.module.constant(data)

    def integers(self, values: ArrayLike) -> int:
        return self.constant(np.asarray(values).astype("<i4").tobytes())

    def uses(self, *libraries: str) -> None:
        for library in libraries:
            self.module.include(library, self.kernel_set)

    def assembly(self, template: str, signature: str, **values: Any) -> str:
        """The symbol of one of the set's routines, specialised to `values`."""
        text = self._render(f"{template}.S.j2", values)
        lines = tuple(filter(None, map(str.strip, text.splitlines())))
        symbol = f"{self.module.name}_{template}{len(self.module.routines)}"
        return self.module.routines.setdefault(lines, Routine(symbol, signature, lines)).symbol

    def step(self, template: str, **values: Any) -> str:
        """The body of a step's function, from one of the set's templates."""
        self.templates.append(template)
        return self._render(f"{template}.c.j2", values)

    def call(self, function: str, struct: str, fields: dict[str, Any], *routines: str) -> str:
        """The body of a step that hands its description to a library's function."""
        self.templates.append("call")
        fields = {"in": self.sources[0], "out": self.output, "scratch": self.scratch, **fields}
        values = {"function": function, "struct": struct, "fields": fields, "routines": routines}
        return render("backend/templates/call.c.j2", values)

    def _render(self, file: str, values: dict[str, Any]) -> str:
        """A template imports its neighbours from `folder`, so a set works under any name.

        Where the set has no such file, the back end's serves, with the set's macros.
        """
        folder = f"isa/{self.kernel_set}/templates"
        is_own = (folder_of(self.kernel_set) / "templates" / file).exists()
        return render(
            f"{folder if is_own else 'backend/templates'}/{file}",
            values,
            context=self,
            folder=folder,
        )
