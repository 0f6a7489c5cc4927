"""The arena planner. It is told sizes and lifetimes, and finds each buffer a block and an offset.

For a trial size it goes through time, and keeps the few placements of the buffers that live on that
leave the widest gaps; those that last a single moment fill the gaps. Bisection finds a small size.
It is not optimal.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, islice

_BLOCK_SPACING = 1 << 40  # an address is a block's number times this, plus an offset
_PLACEMENTS_KEPT, _PLACEMENTS_TRIED = 12, 48  # from one moment to the next, and within one
_FEW_LIVE = 10  # buffers. With more, fewer placements are kept, so a moment takes no longer.
_HORIZONS = 6  # the times to come at which a placement's gaps are judged
_FIRST_STEP, _PRECISION = 64, 128  # as fractions of the size: to grow by, and to bisect to
_BLOCK_ALIGNMENT = 16

Span = tuple[int, int]


@dataclass(frozen=True, eq=False)
class LiveRange:
    """A buffer's size, and its first and last moments.

    With `trails`, it may overlap that buffer, if it starts at least `lead` bytes before it.
    Sizes and leads are multiples of the alignment that is wanted.
    """

    name: str
    size: int
    first: int
    last: int
    trails: "LiveRange | None" = None
    lead: int = 0


@dataclass(frozen=True)
class Layout:
    blocks: tuple[int, ...]
    places: Mapping[LiveRange, tuple[int, int]]  # block and offset
    origins: Mapping[
        LiveRange, tuple[int, int]
    ]  # of those that move there after their first moment


@dataclass(frozen=True)
class _Trial:
    """One placement of the buffers that are live at a moment."""

    live: dict[LiveRange, int]  # the address of each
    earlier: "_Trial | None" = None  # at the moment before
    moved: int = 0  # bytes

    def advanced_to(self, moment: int) -> "_Trial":
        live = {buffer: address for buffer, address in self.live.items() if buffer.last >= moment}
        return _Trial(live, self, self.moved)

    def placing(self, buffer: LiveRange, address: int, moved: int = 0) -> "_Trial":
        return _Trial(self.live | {buffer: address}, self.earlier, self.moved + moved)


def live_bytes(buffers: Sequence[LiveRange]) -> list[int]:
    """At each moment, the least that the live buffers could take."""
    totals = [0] * (max(buffer.last for buffer in buffers) + 1)
    for buffer in buffers:
        for moment in range(buffer.first, buffer.last + 1):
            totals[moment] += buffer.size
        if buffer.trails:
            totals[buffer.first] -= min(buffer.size - buffer.lead, buffer.trails.size)
    return totals


def place(
    buffers: Sequence[LiveRange], regions: Sequence[int] | None = None, may_move: bool = False
) -> Layout | None:
    """Each of `regions`, largest first, holds one block. None if the buffers do not fit them.

    Each buffer that trails another lies lower than it, so a chain of them sinks through the block.
    With `may_move`, one may be moved back up.
    """
    attempt = partial(place_within, buffers, regions, may_move)
    total, most = max(live_bytes(buffers)), sum(_usable(regions))
    if total > most or max(buffer.size for buffer in buffers) > _usable(regions)[0]:
        return None
    too_small, step = total, max(total // _FIRST_STEP, _BLOCK_ALIGNMENT)
    while not (layout := attempt(total)):
        if total == most:
            return None
        too_small, total, step = total, min(total + step, most), 2 * step
    while total - too_small > max(total // _PRECISION, _BLOCK_ALIGNMENT):
        middle = (too_small + total) // 2
        if smaller := attempt(middle):
            layout, total = smaller, middle
        else:
            too_small = middle
    return layout


def place_within(
    buffers: Sequence[LiveRange], regions: Sequence[int] | None, may_move: bool, total: int
) -> Layout | None:
    moments: list[list[LiveRange]] = [[] for _ in range(max(buffer.last for buffer in buffers) + 1)]
    for buffer in sorted(buffers, key=lambda buffer: -buffer.size):
        moments[buffer.first].append(buffer)
    splits = _splits(total, _usable(regions), max(buffer.size for buffer in buffers))
    return next(filter(None, (_pack(moments, blocks, may_move) for blocks in splits)), None)


def _usable(regions: Sequence[int] | None) -> list[int]:
    return [size - size % _BLOCK_ALIGNMENT for size in regions or [_BLOCK_SPACING]]


def _aligned(size: int) -> int:
    return size + -size % _BLOCK_ALIGNMENT


def _splits(total: int, regions: Sequence[int], biggest: int) -> Iterator[tuple[int, ...]]:
    """Ways to cut `total` into the fewest blocks: with the first ones full, or all alike."""
    count = min(bisect_left(list(accumulate(regions)), total) + 1, len(regions))
    even = max(_aligned(-(-total // count)), _aligned(biggest))
    for limit in dict.fromkeys((regions[0], min(even, regions[0]))):
        blocks: list[int] = []
        for region in regions[:count]:
            if (rest := total - sum(blocks)) > 0:
                blocks.append(min(limit, region, _aligned(rest)))
        yield tuple(blocks)


def _starts(blocks: Sequence[int], live: Mapping[LiveRange, int], buffer: LiveRange) -> list[Span]:
    """The ranges of addresses at which a buffer could start, with both ends included."""
    barred = []  # open ranges
    for other, address in live.items():
        clearance = buffer.lead if other is buffer.trails else buffer.size
        barred.append((address - clearance, address + other.size))
    barred.sort()
    ranges = []
    for index, size in enumerate(blocks):
        low, high = index * _BLOCK_SPACING, index * _BLOCK_SPACING + size - buffer.size
        for start, end in barred:
            if low <= min(start, high):
                ranges.append((low, min(start, high)))
            low = max(low, end) if start < high else high + 1
        if low <= high:
            ranges.append((low, high))
    return ranges


def _ends(
    blocks: Sequence[int], live: Mapping[LiveRange, int], buffer: LiveRange, lead: int = 0
) -> list[int]:
    """Highest first, which leaves room below for an output to trail it by `lead`."""
    spans = _starts(blocks, live, buffer)
    ends = {end for low, high in spans for end in (low, min(low + lead, high), high)}
    return sorted(ends, reverse=True)


def _added(
    blocks: Sequence[int], trials: Sequence[_Trial], buffer: LiveRange, lead: int
) -> Iterator[_Trial]:
    for trial in trials:
        for address in _ends(blocks, trial.live, buffer, lead):
            yield trial.placing(buffer, address)


def _moved(blocks: Sequence[int], trials: Sequence[_Trial], buffer: LiveRange) -> Iterator[_Trial]:
    for trial in trials:
        others = {other: at for other, at in trial.live.items() if other is not buffer}
        if (address := _ends(blocks, others, buffer)[0]) > trial.live[buffer]:
            yield trial.placing(buffer, address, moved=buffer.size)


def _tightest(blocks: Sequence[int], trial: _Trial, buffers: Sequence[LiveRange]) -> _Trial | None:
    """Puts each buffer into the smallest gap that holds it."""
    live = dict(trial.live)
    for buffer in buffers:
        if not (ranges := _starts(blocks, live, buffer)):
            return None
        live[buffer] = min(ranges, key=lambda span: span[1] - span[0])[0]
    return _Trial(live, trial.earlier, trial.moved)


def _openness(blocks: Sequence[int], trial: _Trial, moment: int) -> int:
    """The largest gap, summed over the times to come, as the buffers that live on end in turn."""
    by_address = sorted(trial.live.items(), key=lambda item: item[1])
    times = sorted({buffer.last for buffer in trial.live if buffer.last > moment + 1})
    horizons = times[:: len(times) // _HORIZONS + 1]
    return sum(_widest_gap(blocks, by_address, time) for time in horizons)


def _widest_gap(
    blocks: Sequence[int], by_address: Sequence[tuple[LiveRange, int]], time: int
) -> int:
    widest = 0
    for index, size in enumerate(blocks):
        low = index * _BLOCK_SPACING
        end = low + size
        for buffer, address in by_address:
            if buffer.last >= time and low <= address < end:
                widest, low = max(widest, address - low), address + buffer.size
        widest = max(widest, end - low)
    return widest


def _pack(
    moments: Sequence[Sequence[LiveRange]], blocks: tuple[int, ...], may_move: bool
) -> Layout | None:
    """A beam search through time. `moments` holds the buffers that start at each."""
    trials = [_Trial({})]
    leads = {buffer.trails: buffer.lead for new in moments for buffer in new}
    for moment, new in enumerate(moments):
        trials = [trial.advanced_to(moment) for trial in trials]
        if may_move:
            trials = _with_moves(blocks, trials, moment)
        lasting, brief = _by_lifetime(new, moment)
        crowding = max(len(trials[0].live) / _FEW_LIVE, 1) ** 2
        kept, tried = (math.ceil(n / crowding) for n in (_PLACEMENTS_KEPT, _PLACEMENTS_TRIED))
        for buffer in lasting:
            trials = list(islice(_added(blocks, trials, buffer, leads.get(buffer, 0)), tried))
        if not (trials := _best_trials(blocks, trials, brief, moment, kept)):
            return None
    return _trimmed(trials[0])


def _with_moves(blocks: Sequence[int], trials: list[_Trial], moment: int) -> list[_Trial]:
    """Adds the trials in which the output that has just trailed its input moves back up."""
    for buffer in trials[0].live:
        if buffer.trails and buffer.first == moment - 1:
            return sorted([*trials, *_moved(blocks, trials, buffer)], key=lambda t: t.moved)
    return trials


def _by_lifetime(new: Sequence[LiveRange], moment: int) -> tuple[list[LiveRange], list[LiveRange]]:
    """The buffers whose places matter beyond this moment, and those that only fill gaps."""
    trailed = {buffer.trails for buffer in new}
    lasting = [one for one in new if one.last > moment or one.trails or one in trailed]
    # An input is new at the first moment, and must be placed before the output that trails it.
    lasting.sort(key=lambda buffer: buffer not in trailed)
    return lasting, [buffer for buffer in new if buffer not in lasting]


def _best_trials(
    blocks: Sequence[int], trials: list[_Trial], brief: Sequence[LiveRange], moment: int, kept: int
) -> list[_Trial]:
    """A few that have room for the brief buffers, and that differ in what lives on."""
    distinct: dict[tuple[int, ...], _Trial] = {}
    if len(trials) > 1:
        trials = sorted(trials, key=lambda t: (t.moved, -_openness(blocks, t, moment)))
    for trial in trials:
        if len(distinct) == kept:
            break
        future = tuple(at for buffer, at in trial.live.items() if buffer.last > moment)
        if future not in distinct and (filled := _tightest(blocks, trial, brief)):
            distinct[future] = filled
    return list(distinct.values())


def _trimmed(last: _Trial) -> Layout:
    """Each block as long as its buffers reach."""
    final: dict[LiveRange, int] = {}
    initial: dict[LiveRange, int] = {}
    trial: _Trial | None = last
    while trial:
        initial |= trial.live
        final |= {buffer: at for buffer, at in trial.live.items() if buffer not in final}
        trial = trial.earlier
    spans: dict[int, Span] = {}
    for buffer, address in (*initial.items(), *final.items()):
        low, high = spans.get(address // _BLOCK_SPACING, (address, address))
        spans[address // _BLOCK_SPACING] = min(low, address), max(high, address + buffer.size)
    used = sorted(spans)

    def located(address: int) -> tuple[int, int]:
        block = address // _BLOCK_SPACING
        return used.index(block), address - spans[block][0]

    return Layout(
        tuple(spans[block][1] - spans[block][0] for block in used),
        {buffer: located(at) for buffer, at in reversed(final.items())},
        {buffer: located(at) for buffer, at in initial.items() if at != final[buffer]},
    )
