"""Divides layers into groups, by dynamic programming under many caps on RAM at once."""

import math
from typing import NamedTuple

import numpy as np

from pvc.backend.schedule.cost import Cost

UNFIT = 1 << 40  # the size given to a buffer that fits no block
_CAP_STEP = 1.015


class Group(NamedTuple):
    start: int
    end: int
    ram: int
    cycles: float
    picks: list[Cost]  # of the layers before `end`, of which the last are its own


def best_divisions(options: list[list[Group]], limit: int | None) -> list[list[Group]]:
    """From the least RAM to the fewest cycles. `options[n]` are the groups that end at layer n."""
    starts = [np.array([group.start for group in found]) for found in options]
    rams = [np.array([group.ram for group in found]) for found in options]
    least = np.zeros(len(options) + 1, np.int64)
    for index in range(len(options)):
        least[index + 1] = np.maximum(least[starts[index]], rams[index]).min()
    lowest, everything, limit = (
        int(least[-1]),
        np.concatenate(rams),
        min(limit or UNFIT, UNFIT // 2),
    )
    if lowest >= limit:
        return []
    highest = int(everything[everything < limit].max())
    caps = np.geomspace(lowest + 0.5, highest + 0.5, int(math.log(highest / lowest, _CAP_STEP)) + 2)

    best = np.zeros((len(options) + 1, len(caps)))
    chosen = []
    for index, found in enumerate(options):
        totals = best[starts[index]] + np.array([group.cycles for group in found])[:, None]
        totals[rams[index][:, None] > caps] = np.inf
        chosen.append(totals.argmin(axis=0))
        best[index + 1] = totals.min(axis=0)

    divisions = []
    for cap in np.flatnonzero(np.diff(best[-1], prepend=np.inf) < 0):
        groups, end = [], len(options)
        while end:
            groups.append(options[end - 1][chosen[end - 1][cap]])
            end = groups[-1].start
        divisions.append(groups[::-1])
    return divisions
