"""The cost model: the work that kernels count, at the prices in `targets/cores/`."""

import tomllib
from dataclasses import dataclass
from functools import cache

from pvc.backend.compiled import Isa, Machine
from pvc.backend.kernels.layer import Kernel, Layer, Work
from pvc.common.resources import TARGETS

LINE_BYTES = 32
_SDRAM_LINE_CYCLES = 80  # assumed, where the board gives no slower figure
_CODE_BYTES = 900  # that a typical layer keeps in the cache


@dataclass(frozen=True)
class Core:
    alignment: int
    cflags: list[str]
    stack: int
    ram_weight: float
    instruction_bytes: int
    code: dict[str, int]
    work: dict[str, list[float]]  # instructions, and the cycles that they stall
    barrier_cycles: int | None = None  # None where the code runs on one core

    def instructions(self, kernel: Kernel) -> float:
        work = (*kernel.work.items(), *kernel.split_work.items())
        return sum(count * self.work[name][0] for name, count in work if count)

    def cycles(self, work: Work) -> float:
        return sum(count * sum(self.work[name]) for name, count in work.items() if count)


@cache
def core_of(isa: Isa) -> Core:
    values = tomllib.loads((TARGETS / "cores" / f"{isa}.toml").read_text("utf-8"))
    if "like" in values:
        values = vars(core_of(values.pop("like"))) | values
    return Core(**values)


def eviction(machine: Machine, working_set: float) -> float:
    """The share of a loop's code and constants that the cache loses on each turn.

    Two ways and no alignment make conflicts start before the cache is full.
    """
    if not machine.cache_bytes:
        return 0.0
    return min(max((working_set / machine.cache_bytes - 0.8) / 0.65, 0.0), 1.0)


@dataclass(frozen=True, eq=False)
class Price:
    """Of a layer's kernel."""

    kernel: Kernel
    calls: int
    cached_bytes: int
    cycles: float  # if its constants stay in the cache from one call to the next
    refill_cycles: float  # on top of that, if none do

    @classmethod
    def of(cls, layer: Layer, kernel: Kernel, machine: Machine) -> "Price":
        core, calls = core_of(machine.isa), layer.calls(kernel)
        constant_inputs = sum(read.store.size for read in layer.reads if read.store.data)
        size = kernel.constants + constant_inputs + _CODE_BYTES
        fill = size / LINE_BYTES * machine.miss_cycles
        fills = 1 + calls * (kernel.sweeps - 1) * eviction(machine, size)
        cycles = core.cycles(kernel.work) + core.cycles(kernel.split_work) + fills * fill
        cycles += kernel.passing / LINE_BYTES * machine.miss_cycles
        return cls(kernel, calls, size + kernel.passing // calls, cycles, (calls - 1) * fill)


def external_cycles(machine: Machine, size: int) -> float:
    """To write a tensor to external RAM through the cache, and to read it back."""
    return 3 * size / LINE_BYTES * max(machine.miss_cycles, _SDRAM_LINE_CYCLES)
