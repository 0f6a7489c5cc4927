"""The arena planner. It is told sizes and lifetimes, and finds each buffer a block and an offset.

For a trial size it goes through time, and keeps a few different placements of the buffers that live
on; those that last a single moment fill the gaps. Bisection finds a small size. It is not optimal.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

_BLOCK_SPACING = 1 << 40  # an address is a block's number times this, plus an offset
_PLACEMENTS_KEPT = 12
_BLOCK_ALIGNMENT = 16

Span = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Buffer:
    """With `trails`, it may overlap that buffer, if it starts at least `lead` bytes before it.

    Sizes and leads are multiples of the alignment that is wanted.
    """

    name: str
    size: int
    first: int
    last: int
    trails: "Buffer | None" = None
    lead: int = 0


@dataclass(frozen=True)
class Layout:
    blocks: tuple[int, ...]
    places: Mapping[Buffer, tuple[int, int]]  # block and offset


@dataclass(frozen=True)
class _Trial:
    live: dict[Buffer, int]
    earlier: "_Trial | None" = None


def live_bytes(buffers: Sequence[Buffer]) -> list[int]:
    """At each moment, the least that the live buffers could take."""
    totals = [0] * (max(buffer.last for buffer in buffers) + 1)
    for buffer in buffers:
        for moment in range(buffer.first, buffer.last + 1):
            totals[moment] += buffer.size
        if buffer.trails:
            totals[buffer.first] -= min(buffer.size - buffer.lead, buffer.trails.size)
    return totals


def place(buffers: Sequence[Buffer], largest_block: int | None = None) -> Layout | None:
    """None if a buffer is larger than a block may be."""
    largest = (largest_block or _BLOCK_SPACING) // _BLOCK_ALIGNMENT * _BLOCK_ALIGNMENT
    biggest = max(buffer.size for buffer in buffers)
    if biggest > largest:
        return None
    moments: list[list[Buffer]] = [[] for _ in range(max(buffer.last for buffer in buffers) + 1)]
    for buffer in sorted(buffers, key=lambda buffer: (not buffer.trails, -buffer.size)):
        moments[buffer.first].append(buffer)

    def attempt(total: int) -> Layout | None:
        layouts = (_pack(moments, blocks) for blocks in _splits(total, largest, biggest))
        return next(filter(None, layouts), None)

    total = max(live_bytes(buffers))
    too_small, step = total, max(total // 64, _BLOCK_ALIGNMENT)
    while not (layout := attempt(total)):
        too_small, total, step = total, total + step, 2 * step
    while total - too_small > max(total // 128, _BLOCK_ALIGNMENT):
        middle = (too_small + total) // 2
        if smaller := attempt(middle):
            layout, total = smaller, middle
        else:
            too_small = middle
    return layout


def _aligned(size: int) -> int:
    return size + -size % _BLOCK_ALIGNMENT


def _splits(total: int, largest: int, biggest: int) -> Iterator[tuple[int, ...]]:
    count = -(-total // largest)
    for size in dict.fromkeys((largest, max(_aligned(-(-total // count)), _aligned(biggest)))):
        full = min(count - 1, total // size)
        yield (size,) * full + (_aligned(total - full * size),)


def _starts(blocks: Sequence[int], live: Mapping[Buffer, int], buffer: Buffer) -> list[Span]:
    """The ranges of addresses at which a buffer could start, with both ends included."""
    barred = sorted(
        (address - (buffer.lead if other is buffer.trails else buffer.size), address + other.size)
        for other, address in live.items()
    )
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


def _extend(
    blocks: Sequence[int], live: dict[Buffer, int], new: Sequence[Buffer]
) -> Iterator[dict[Buffer, int]]:
    """Buffers that live on try each end of each gap. The others take the tightest gap."""
    lasting = next((buffer for buffer in new if buffer.last > buffer.first or buffer.trails), None)
    if lasting:
        rest = [buffer for buffer in new if buffer is not lasting]
        ends = sorted(
            {end for span in _starts(blocks, live, lasting) for end in span}, reverse=True
        )
        for address in ends if len(rest) < 64 else ends[:1]:
            yield from _extend(blocks, live | {lasting: address}, rest)
        return
    live = dict(live)
    for buffer in new:
        if not (ranges := _starts(blocks, live, buffer)):
            return
        live[buffer] = min(ranges, key=lambda span: span[1] - span[0])[0]
    yield live


def _pack(moments: Sequence[Sequence[Buffer]], blocks: tuple[int, ...]) -> Layout | None:
    trials = [_Trial({})]
    for moment, new in enumerate(moments):
        # What the first moment's output trails, an input, has to be placed before it.
        ordered = sorted(new, key=lambda buffer: buffer.trails in new)
        distinct: dict[tuple[int, ...], _Trial] = {}
        for trial in trials:
            live = {buffer: at for buffer, at in trial.live.items() if buffer.last >= moment}
            for placed in islice(_extend(blocks, live, ordered), _PLACEMENTS_KEPT):
                future = tuple(at for buffer, at in placed.items() if buffer.last > moment)
                distinct.setdefault(future, _Trial(placed, trial))
        trials = list(distinct.values())[:_PLACEMENTS_KEPT]
        if not trials:
            return None
    addresses: dict[Buffer, int] = {}
    last: _Trial | None = trials[0]
    while last:
        addresses |= last.live
        last = last.earlier
    return _trimmed(addresses)


def _trimmed(addresses: Mapping[Buffer, int]) -> Layout:
    """Each block as long as its buffers reach."""
    spans: dict[int, Span] = {}
    for buffer, address in addresses.items():
        low, high = spans.get(address // _BLOCK_SPACING, (address, address))
        spans[address // _BLOCK_SPACING] = min(low, address), max(high, address + buffer.size)
    used = sorted(spans)
    places = {
        buffer: (
            used.index(address // _BLOCK_SPACING),
            address - spans[address // _BLOCK_SPACING][0],
        )
        for buffer, address in addresses.items()
    }
    return Layout(tuple(spans[block][1] - spans[block][0] for block in used), places)
