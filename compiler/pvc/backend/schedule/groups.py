"""The RAM and the cycles of a run of layers, if they pass rows to each other as one group."""

from collections.abc import Iterator
from functools import cache
from itertools import accumulate

from pvc.backend.compiled import Machine
from pvc.backend.kernels.layer import Buffer
from pvc.backend.schedule.cost import Cost, eviction, external_cycles
from pvc.backend.schedule.division import UNFIT, Group
from pvc.backend.schedule.lifetimes import Lifetimes
from pvc.backend.schedule.lower import Network
from pvc.backend.schedule.stream import Progress, Stage, ring_sizes


class Groups:
    """Whole tensors of `external` bytes or more lie outside the RAM that is counted.

    The cycles that they cost are multiplied by `penalty`.
    """

    def __init__(self, network: Network, machine: Machine, external: float, penalty: float) -> None:
        self._layers, self._machine = network.layers, machine
        self._external, self._penalty = external, penalty
        self.largest_block = machine.regions[0] if machine.regions else UNFIT
        self._lives = Lifetimes(network)
        self._stage = cache(lambda index, band: Stage(network.layers[index], band))
        self._ring = cache(self._ring_size)
        self._rejoined = cache(self._rejoining_layer)
        self._live_before = self._live_bytes_before_each_layer()

    def ending_at(self, end: int, picks: list[Cost]) -> Iterator[Group]:
        """The groups that end before layer `end`, shortest first, with the last of `picks`."""
        last = picks[-1].kernel
        progress = Progress(self._stage(end - 1, last.band), last.reads_first)
        overlaps: dict[Buffer, int] = {}
        held = scratch = cached_bytes = 0
        cycles = refill_cycles = 0.0
        for start in reversed(range(end - len(picks), end)):
            pick = picks[start - end]
            stage = self._stage(start, pick.kernel.band)
            if start < end - 1 and not self._prepend(progress, stage, end):
                return
            output_bytes, output_cycles = self._output_cost(start, end, picks)
            held += output_bytes + pick.kernel.state
            scratch = max(scratch, pick.kernel.scratch)
            cached_bytes += pick.cached_bytes
            cycles += output_cycles
            cycles += pick.score()
            refill_cycles += pick.refill_cycles
            self._update_overlaps(overlaps, progress, stage, end)

            ram = self._live_before[start] + held + scratch - max((0, *overlaps.values()))
            evicted = eviction(self._machine, cached_bytes)
            yield Group(start, end, ram, cycles + evicted * refill_cycles, picks)

    def _prepend(self, progress: Progress, stage: Stage, end: int) -> bool:
        """A layer joins only if the group pulls its rows: all of them, if they outlive it."""
        output = stage.layer.output
        readers = self._lives.readers[output]
        if not readers or readers[0] >= end:
            return False
        pulls_all = progress.prepend(stage)
        return pulls_all or self._lives.last[output] < end

    def _output_cost(self, index: int, end: int, picks: list[Cost]) -> tuple[int, float]:
        """The bytes that a layer's output takes in its group, and the cycles of its place."""
        layer = self._layers[index]
        if self._lives.last[layer.output] < end:
            span = range(index, self._rejoined(index, end) + 1)
            return self._ring(index, *(picks[other - end].kernel.band for other in span)), 0
        if layer.output.size < self._external:
            return self._whole(layer.output), 0
        is_staged = self._machine.core.only_c_stores_externally
        staging = layer.row_bytes * picks[index - end].kernel.band if is_staged else 0
        return staging, self._penalty * external_cycles(self._machine, layer.output.size)

    def _update_overlaps(
        self, overlaps: dict[Buffer, int], progress: Progress, stage: Stage, end: int
    ) -> None:
        """For each input that dies in the group: how much of it the group's output can reuse."""
        output = self._layers[end - 1].output
        overlaps.pop(stage.layer.output, None)  # it is no longer an input
        for source in stage.keeps:
            if self._lives.last[source] < end and max(source.size, output.size) < self._external:
                overlaps[source] = min(output.size - progress.lead(source), source.size)

    def _whole(self, buffer: Buffer) -> int:
        """The RAM that a tensor takes when all of it is kept."""
        if buffer.size >= self._external:
            return 0
        return UNFIT if buffer.size > self.largest_block else buffer.size

    def _live_bytes_before_each_layer(self) -> list[int]:
        changes = [0] * (len(self._layers) + 2)
        for buffer, made in self._lives.made.items():
            changes[made + 1] += self._whole(buffer)
            changes[self._lives.last[buffer] + 1] -= self._whole(buffer)
        return list(accumulate(changes))

    def _rejoining_layer(self, start: int, end: int) -> int:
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
        return UNFIT if size > self.largest_block else size
