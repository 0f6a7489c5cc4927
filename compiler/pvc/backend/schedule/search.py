"""Chooses groups and kernels: for each amount of RAM, the fewest modelled cycles.

Every run of layers is a possible group, with its kernels picked at several levels of memory.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from pvc.backend.compiled import Machine
from pvc.backend.kernels.layer import Kernel, Layer
from pvc.backend.schedule.cost import Cost, eviction
from pvc.backend.schedule.division import Group, best_divisions
from pvc.backend.schedule.groups import Groups
from pvc.backend.schedule.lower import Network

# The bytes that a kernel may take go from about one patch to a whole flash cache. In a deep
# network, finer levels would seldom change the plan, and would cost much time.
_LEAST_LEVEL, _MOST_LEVEL = 384, 39_000
_COARSE_LEVELS, _FINE_LEVELS, _FEW_LAYERS = 11, 21, 32
_RING_PRICE = 0.25  # the share of a run's cycles that the largest tensor's bytes are worth
_LONGEST_GROUP = 28  # layers


@dataclass(frozen=True)
class Schedule:
    ram: int  # before buffers are placed
    cycles: float
    groups: tuple[range, ...]
    kernels: tuple[Kernel, ...]


class Search:
    """`external` and `penalty` are those of `Groups`."""

    def __init__(
        self,
        network: Network,
        machine: Machine,
        spare_flash: float,
        external: float = math.inf,
        penalty: float = 1,
    ) -> None:
        self._layers, self._machine = network.layers, machine
        self._groups = Groups(network, machine, external, penalty)
        menus = [
            [Cost.of(layer, kernel, machine) for kernel in layer.kernels] for layer in self._layers
        ]
        self._menus = _affordable(menus, spare_flash)

    def frontier(self) -> list[Schedule]:
        """From the least RAM to the fewest cycles. It is empty if some tensor fits no block."""
        evictions = (0.0, 1.0) if self._machine.cache_bytes else (0.0,)
        count, prices = _COARSE_LEVELS, [0.0]
        if len(self._layers) <= _FEW_LAYERS:
            cycles = sum(min(cost.cycles for cost in menu) for menu in self._menus)
            largest = max(layer.output.size for layer in self._layers)
            count, prices = _FINE_LEVELS, [0.0, _RING_PRICE * cycles / largest]
        limits = (0, *np.geomspace(_LEAST_LEVEL, _MOST_LEVEL, count).tolist(), math.inf)
        levels = [self._picks(*choice) for choice in product(limits, evictions, prices)]
        options = [list(self._options(end, levels)) for end in range(1, len(self._layers) + 1)]
        divisions = best_divisions(options, self._machine.internal_ram)
        return [self._refined(division) for division in divisions]

    def _picks(self, level: float, evicted: float, ring_price: float) -> list[Cost]:
        """The fastest kernel of each layer that fits a level or, if none does, the smallest.

        What a band adds to the rings counts towards the level or, given a price, as cycles.
        """
        picks = []
        for layer, menu in zip(self._layers, self._menus, strict=True):
            rings = dict(zip(menu, _ring_bytes(layer, menu), strict=True))
            sizes = [
                cost.kernel.scratch + cost.kernel.state + (0 if ring_price else rings[cost])
                for cost in menu
            ]
            limit = max(level, min(sizes))
            fitting = (cost for cost, size in zip(menu, sizes, strict=True) if size <= limit)
            picks.append(min(fitting, key=lambda c: c.score(evicted) + ring_price * rings[c]))
        return picks

    def _options(self, end: int, levels: list[list[Cost]]) -> Iterator[Group]:
        """The groups that end before layer `end` at each level, and its last layer's kernels."""
        window = slice(max(end - _LONGEST_GROUP, 0), end)
        for picks in dict.fromkeys(tuple(picks[window]) for picks in levels):
            yield from self._groups.ending_at(end, list(picks))
        for cost in self._menus[end - 1]:
            yield from self._groups.ending_at(end, [cost])

    def _refined(self, division: list[Group]) -> Schedule:
        """Layers share their group's scratch, so each may as well use all the room there is."""
        ram, cycles, kernels = max(group.ram for group in division), 0.0, []
        for group in division:
            picks = group.picks[group.start - group.end :]
            room = max(pick.kernel.scratch for pick in picks) + ram - group.ram
            evicted = eviction(self._machine, sum(pick.cached_bytes for pick in picks))
            cycles += group.cycles
            for index, pick in enumerate(picks, group.start):
                best = self._fastest_substitute(index, pick, room, evicted)
                cycles -= pick.score(evicted) - best.score(evicted)
                kernels.append(best.kernel)
        groups = tuple(range(group.start, group.end) for group in division)
        return Schedule(ram, cycles, groups, tuple(kernels))

    def _fastest_substitute(self, index: int, pick: Cost, room: int, evicted: float) -> Cost:
        """Of the kernels that change nothing for the rest of the group, given `room` of scratch."""
        substitutes = (
            cost
            for cost in self._menus[index]
            if cost.kernel.band == pick.kernel.band
            and cost.kernel.scratch <= min(room, self._groups.largest_block)
            and (cost.kernel.reads_first or not pick.kernel.reads_first)
            and cost.cached_bytes <= pick.cached_bytes
        )
        return min(substitutes, key=lambda cost: cost.score(evicted), default=pick)


def _ring_bytes(layer: Layer, menu: list[Cost]) -> list[float]:
    """About what each kernel's band adds to the rings round it."""
    tensors = layer.output.size + sum(read.buffer.size for read in layer.reads)
    return [2 * (cost.kernel.band - 1) * tensors / layer.operation.rows for cost in menu]


def _flash_offers(menu: list[Cost]) -> Iterator[tuple[float, int]]:
    """Each amount of spare flash that a layer could use, after the cycles that a byte saves."""
    # As memory is short in most plans, compare the kernels that are called most often.
    most_calls = max(cost.calls for cost in menu)
    lean = [cost for cost in menu if cost.calls == most_calls]
    for size in {cost.kernel.spare_flash for cost in menu} - {0}:
        with_it = min((cost.cycles for cost in lean if cost.kernel.spare_flash <= size), default=0)
        without = min((cost.cycles for cost in lean if cost.kernel.spare_flash < size), default=0)
        yield (without - with_it) / size, size


def _affordable(menus: list[list[Cost]], spare_flash: float) -> list[list[Cost]]:
    """Spare flash goes to the kernels that save the most cycles with each byte."""
    offers = [
        (saving, index, size)
        for index, menu in enumerate(menus)
        for saving, size in _flash_offers(menu)
    ]
    granted = [0] * len(menus)
    for _, index, size in sorted(offers, reverse=True):
        if 0 < size - granted[index] <= spare_flash:
            spare_flash -= size - granted[index]
            granted[index] = size
    return [
        [cost for cost in menu if cost.kernel.spare_flash <= allowed]
        for menu, allowed in zip(menus, granted, strict=True)
    ]
