"""A heap of separate regions, in which each allocation must lie within one."""

from collections.abc import Iterable, Sequence


def regions_left(regions: Sequence[int], allocations: Iterable[int]) -> tuple[int, ...] | None:
    """What stays free, largest first, or None if an allocation has no place.

    Each goes to the smallest region that holds it, which keeps the large regions whole.
    """
    free = list(regions)
    for size in sorted(allocations, reverse=True):
        if not (roomy := [region for region in free if region >= size]):
            return None
        free[free.index(min(roomy))] -= size
    return tuple(sorted(free, reverse=True))
