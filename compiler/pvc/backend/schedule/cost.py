"""The cost model: the work that kernels count, at their sets' prices, and the flash cache."""

from dataclasses import dataclass

from pvc.backend.compiled import Machine
from pvc.backend.kernels.kernel_set import prices_of
from pvc.backend.kernels.layer import Kernel, Layer

LINE_BYTES = 32
_SDRAM_LINE_CYCLES = 80  # assumed, where the board gives no slower figure
_CYCLES_PER_FLASH_BYTE = 2  # so that flash is not spent for next to nothing


def eviction(machine: Machine, working_set: float) -> float:
    """The share of a loop's code and constants that the cache loses on each turn."""
    if not machine.cache_bytes:
        return 0.0
    cache, share = machine.core.cache, working_set / machine.cache_bytes
    return min(max((share - cache.conflicts_from) / cache.conflicts_over, 0.0), 1.0)


@dataclass(frozen=True, eq=False)
class Cost:
    """Of a layer's kernel."""

    kernel: Kernel
    calls: int
    cached_bytes: int
    cycles: float  # if its constants stay in the cache from one call to the next
    refill_cycles: float  # on top of that, if none do

    @classmethod
    def of(cls, layer: Layer, kernel: Kernel, machine: Machine) -> "Cost":
        prices, calls = prices_of(kernel.kernel_set, machine.core), layer.calls(kernel)
        constant_inputs = sum(read.buffer.size for read in layer.reads if read.buffer.data)
        size = kernel.constants + constant_inputs + kernel.code
        fill = size / LINE_BYTES * machine.miss_cycles
        fills = 1 + calls * (kernel.sweeps - 1) * eviction(machine, size)
        cycles = prices.cycles(kernel.work) + prices.cycles(kernel.split_work) + fills * fill
        cycles += kernel.passing / LINE_BYTES * machine.miss_cycles
        if share := machine.core.cache.for_code:  # what counts is the cache that it fills more
            size = max(size - kernel.code, round(kernel.code / share))
        return cls(kernel, calls, size + kernel.passing // calls, cycles, (calls - 1) * fill)

    def score(self, evicted: float = 0.0) -> float:
        """What the search minimises, where that share of the cache is lost between calls."""
        flash = _CYCLES_PER_FLASH_BYTE * self.kernel.spare_flash
        return self.cycles + evicted * self.refill_cycles + flash


def external_cycles(machine: Machine, size: int) -> float:
    """To write a tensor to external RAM through the cache, and to read it back."""
    return 3 * size / LINE_BYTES * max(machine.miss_cycles, _SDRAM_LINE_CYCLES)
