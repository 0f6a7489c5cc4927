"""Chooses groups and kernels: for each amount of RAM, the fewest modelled cycles.

Every run of layers is a possible group, with its kernels picked at several levels of memory.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import accumulate

from pvc.backend.compiled import Machine
from pvc.backend.kernels.layer import Kernel, Store
from pvc.backend.schedule.cost import Price, eviction, external_cycles
from pvc.backend.schedule.division import UNFIT, Group, best_divisions
from pvc.backend.schedule.lower import Network
from pvc.backend.schedule.stream import Progress, Stage, ring_sizes

_LONGEST_GROUP = 28
_LEVELS = (0, *(int(384 * 2 ** (step / 1.5)) for step in range(11)), math.inf)
_CYCLES_PER_FLASH_BYTE = 2  # so that flash is not spent for next to nothing


@dataclass(frozen=True)
class Schedule:
    ram: int  # before buffers are placed
    cycles: float
    groups: tuple[range, ...]
    kernels: tuple[Kernel, ...]


class Lifetimes:
    def __init__(self, network: Network) -> None:
        self.made = dict.fromkeys(network.inputs, -1)
        self.made |= {layer.output: index for index, layer in enumerate(network.layers)}
        self.readers: dict[Store, list[int]] = {store: [] for store in self.made}
        for index, layer in enumerate(network.layers):
            for store in dict.fromkeys(read.store for read in layer.reads):
                self.readers.get(store, []).append(index)
        self.last = {store: max(readers, default=0) for store, readers in self.readers.items()}
        self.last |= dict.fromkeys(network.outputs, len(network.layers))


class Search:
    """Whole tensors of `external` bytes or more lie outside the RAM that is counted.

    The cycles that they cost are multiplied by `aversion`.
    """

    def __init__(
        self,
        network: Network,
        machine: Machine,
        spare_flash: float,
        external: float = math.inf,
        aversion: float = 1,
    ) -> None:
        self._aversion = aversion
        self._layers, self._machine, self._external = network.layers, machine, external
        self._largest = machine.regions[0] if machine.regions else UNFIT
        self._lives = Lifetimes(network)
        self._prices = _affordable(
            [
                [Price.of(layer, kernel, machine) for kernel in layer.computation.kernels]
                for layer in network.layers
            ],
            spare_flash,
        )
        self._stage = cache(lambda index, band: Stage(network.layers[index], band))
        self._ring = cache(self._ring_size)
        self._joined = cache(self._join)

        changes = [0] * (len(network.layers) + 2)
        for store, made in self._lives.made.items():
            changes[made + 1] += self._whole(store)
            changes[self._lives.last[store] + 1] -= self._whole(store)
        self._crossing = list(accumulate(changes))  # live bytes as each layer starts

    def frontier(self) -> list[Schedule]:
        """From the least RAM to the fewest cycles. It is empty if some tensor fits no block."""
        count = len(self._layers)
        policies = (0.0, 1.0) if self._machine.cache_bytes else (0.0,)
        levels = [self._picks(level, evicted) for level in _LEVELS for evicted in policies]
        options = []
        for end in range(1, count + 1):
            window = slice(max(end - _LONGEST_GROUP, 0), end)
            distinct = {tuple(picks[window]): picks for picks in levels}
            found = [option for picks in distinct.values() for option in self._groups(end, picks)]
            for price in self._prices[end - 1]:
                found.append(next(self._groups(end, [price] * count)))
            options.append(found)
        divisions = best_divisions(options, self._machine.internal_ram)
        return [self._refined(division) for division in divisions]

    def _refined(self, division: list[Group]) -> Schedule:
        """Layers share their group's scratch, so each may as well use all the room there is."""
        ram, cycles, kernels = max(group.ram for group in division), 0.0, []
        for group in division:
            picks = group.picks[group.start : group.end]
            room = max(price.kernel.scratch for price in picks) + ram - group.ram
            evicted = eviction(self._machine, sum(price.cached_bytes for price in picks))
            cycles += group.cycles
            for index, pick in enumerate(picks, group.start):
                alike = (
                    price
                    for price in self._prices[index]
                    if price.kernel.band == pick.kernel.band
                    and price.kernel.scratch <= min(room, self._largest)
                    and price.kernel.reads_first >= pick.kernel.reads_first
                    and price.cached_bytes <= pick.cached_bytes
                )
                best = min(alike, key=partial(_cost, evicted=evicted), default=pick)
                cycles -= _cost(pick, evicted) - _cost(best, evicted)
                kernels.append(best.kernel)
        groups = tuple(range(group.start, group.end) for group in division)
        return Schedule(ram, cycles, groups, tuple(kernels))

    def _picks(self, level: float, evicted: float) -> list[Price]:
        """The fastest kernel of each layer whose scratch, and taller bands, fit a level."""
        picks = []
        for layer, prices in zip(self._layers, self._prices, strict=True):
            rows = layer.computation.rows
            row = (layer.output.size + sum(read.store.size for read in layer.reads)) / rows
            sizes = [
                p.kernel.scratch + p.kernel.state + 2 * (p.kernel.band - 1) * row for p in prices
            ]
            limit = max(level, min(sizes))
            fitting = (price for price, size in zip(prices, sizes, strict=True) if size <= limit)
            picks.append(min(fitting, key=partial(_cost, evicted=evicted)))
        return picks

    def _whole(self, store: Store) -> int:
        """The RAM that a tensor takes when all of it is kept."""
        if store.size >= self._external:
            return 0
        return UNFIT if store.size > self._largest else store.size

    def _groups(self, end: int, picks: list[Price]) -> Iterator[Group]:
        """The groups that end before layer `end`, shortest first."""
        lives, output = self._lives, self._layers[end - 1].output
        last = picks[end - 1].kernel
        progress = Progress(self._stage(end - 1, last.band), last.reads_first)
        own = scratch = cached = 0
        cycles = refills = 0.0
        savings: dict[Store, int] = {}
        for start in range(end - 1, max(end - _LONGEST_GROUP, 0) - 1, -1):
            layer, price = self._layers[start], picks[start]
            store, stage = layer.output, self._stage(start, price.kernel.band)
            stays = lives.last[store] >= end
            if start < end - 1:
                if lives.readers[store][:1] >= [end] or not lives.readers[store]:
                    return
                if not progress.prepend(stage) and stays:
                    return
            if not stays:
                span = range(start, self._joined(start, end) + 1)
                own += self._ring(start, *(picks[index].kernel.band for index in span))
            elif store.size >= self._external:
                own += layer.row_bytes * price.kernel.band
                cycles += self._aversion * external_cycles(self._machine, store.size)
            else:
                own += self._whole(store)
            own += price.kernel.state
            scratch = max(scratch, price.kernel.scratch)
            cached += price.cached_bytes
            cycles += _cost(price)
            refills += price.refill_cycles

            savings.pop(store, None)
            for source in stage.keeps:
                if lives.last[source] < end and max(source.size, output.size) < self._external:
                    savings[source] = min(output.size - progress.lead(source), source.size)
            ram = self._crossing[start] + own + scratch - max((0, *savings.values()))
            yield Group(start, end, ram, cycles + eviction(self._machine, cached) * refills, picks)

    def _join(self, start: int, end: int) -> int:
        """The layer at which the paths from a layer's output have all met again."""
        index, last = start, start + 1
        while index < min(last, end - 1):
            readers = self._lives.readers[self._layers[index].output]
            last = max((last, *(reader for reader in readers if reader < end)))
            index += 1
        return last

    def _ring_size(self, start: int, *bands: int) -> int:
        stages = [self._stage(start + offset, band) for offset, band in enumerate(bands)]
        (size,) = ring_sizes(stages, [0])
        return UNFIT if size > self._largest else size


def _cost(price: Price, evicted: float = 0.0) -> float:
    flash = _CYCLES_PER_FLASH_BYTE * price.kernel.spare_flash
    return price.cycles + evicted * price.refill_cycles + flash


def _affordable(menus: list[list[Price]], spare_flash: float) -> list[list[Price]]:
    """Spare flash goes to the kernels that save the most cycles with each byte."""
    offers = []
    for index, prices in enumerate(menus):
        for size in {price.kernel.spare_flash for price in prices} - {0}:
            # As memory is short in most plans, compare the kernels that are called most often.
            lean = [p for p in prices if p.calls == max(other.calls for other in prices)]
            with_it = min((p.cycles for p in lean if p.kernel.spare_flash <= size), default=0)
            without = min((p.cycles for p in lean if p.kernel.spare_flash < size), default=0)
            offers.append(((without - with_it) / size, index, size))
    granted = [0] * len(menus)
    for _, index, size in sorted(offers, reverse=True):
        if 0 < size - granted[index] <= spare_flash:
            spare_flash -= size - granted[index]
            granted[index] = size
    return [
        [price for price in prices if price.kernel.spare_flash <= allowed]
        for prices, allowed in zip(menus, granted, strict=True)
    ]
