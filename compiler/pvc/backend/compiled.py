"""What the back end is asked for, and what it gives: the model's C, its memory and its costs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from pvc.backend.core import Core

Optimize = Literal["balanced", "speed", "ram"]


@dataclass(frozen=True)
class Machine:
    """What the schedule needs to know of a board."""

    core: Core
    cache_bytes: int = 0  # of the cache in front of flash; 0 where it is not modelled
    miss_cycles: int = 0  # to fetch one 32-byte line into that cache
    internal_ram: int | None = None  # blocks past this many bytes go to external RAM
    regions: tuple[int, ...] | None = None  # of internal RAM, largest first; each holds one block

    @property
    def largest_block(self) -> int | None:
        return self.regions[0] if self.regions else None


@dataclass(frozen=True)
class Objective:
    optimize: Optimize = "balanced"
    ram: int | None = None  # for blocks and stack
    flash: int | None = None
    cycles: int | None = None
    spend_ram: bool = False  # take the fastest plan within `ram`, however little it gains
    external_ram: int = 0  # that `ram` grows by, where no plan fits internal RAM
    may_stream: bool = False  # the first input is an image that can be made by rows

    def grown(self) -> "Objective":
        """With the external RAM in its budget. Nothing else wants that RAM, so it buys speed."""
        if self.ram is None or not self.external_ram:
            return self
        ram, spends = self.ram + self.external_ram, self.optimize != "ram"
        return replace(self, ram=ram, spend_ram=spends, external_ram=0)

    def for_model(self, model: "CompiledModel") -> "Objective":
        """With the budget that a finished plan is held to."""
        return self.grown() if any(block.external for block in model.blocks) else self


@dataclass(frozen=True)
class Block:
    size: int
    external: bool = False


@dataclass(frozen=True)
class Placement:
    """A buffer's place in the arena, from one group of layers to another, both included."""

    name: str
    block: int
    offset: int
    size: int
    first_group: int
    last_group: int


@dataclass(frozen=True)
class LayerCost:
    """One step of the schedule: a layer, with whatever was fused into it. Costs are modelled."""

    name: str
    operators: str  # such as "Conv2D+MaxPool2D"
    kernel: str
    symbol: str  # its C function; all that runs between its entry and its return is this layer's
    shape: tuple[int, ...]
    group: int  # the layers of a group pass rows to each other, and are in memory together
    macs: int
    instructions: int
    cycles: int
    ram: int  # bytes live while its group runs
    flash: int


@dataclass(frozen=True)
class CompiledModel:
    """The best plan for an objective or, where none meets it, the nearest one."""

    name: str
    files: Mapping[str, str]  # by file name; they belong in one folder
    header: str
    sources: tuple[str, ...]
    cflags: tuple[str, ...]
    weights: bytes  # what `NAME_run_with_weights` takes
    blocks: tuple[Block, ...]
    stack: int
    second_core_scratch: int
    flash: int
    macs: int
    instructions: int
    cycles: int
    external_cycles: int  # the part of `cycles` that external RAM costs
    two_core_cycles: int
    layers: tuple[LayerCost, ...]
    placements: tuple[Placement, ...]
    has_vector_kernels: bool = False  # which `--kernels scalar` would leave out
    input_block: int | None = None  # which `NAME_run_rows` does without

    @property
    def arena(self) -> int:
        return sum(block.size for block in self.blocks)

    @property
    def ram(self) -> int:
        return self.arena + self.stack

    @property
    def peak(self) -> LayerCost:
        """The layer with the most live bytes: no placement of this schedule needs less."""
        return max(self.layers, key=lambda layer: layer.ram)
