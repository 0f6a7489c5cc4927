"""What sweep.c is told about a routine that runs a loop over tiles of channels and over pixels."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.layer import Work, ceil_divide
from pvc.backend.kernels.packing import overlapping_tiles
from pvc.ir.graph import Array

from .body import LANES, VECTOR_BYTES
from .schedule import Loop

_READ_AHEAD = 6 * VECTOR_BYTES  # that a loop may load past its constants
_FRAME_BYTES = 230
_MANY = 7  # things, of which an odd number is shared evenly enough between two cores


def lanes_of(channels: int, width: int = LANES) -> Array:
    """The channel in each lane of each tile. The last tile moves back, so that it is full."""
    if channels < width:
        return np.arange(width).clip(0, channels - 1).reshape(-1, LANES)
    return overlapping_tiles(channels, width).reshape(-1, LANES)


def total(*parts: Work) -> Work:
    counts: dict[str, float] = defaultdict(float)
    for part in parts:
        for name, count in part.items():
            counts[name] += count
    return counts


def c_struct(fields: dict[str, object]) -> str:
    return "{" + ", ".join(f".{name} = {value}" for name, value in fields.items()) + "}"


@dataclass(frozen=True)
class Sweep:
    loop: Loop
    tiles: int
    pixels: int  # in a row
    in_step: int
    out_step: int
    second_step: int = 0
    in_row: int = 0  # between the rows of a band, unless they lie end to end
    block: int = 0  # the tiles of one call of the routine, unless that is all
    unit: int = 1  # the tiles that must stay on one core
    splits_pixels: bool = True  # whether two cores may take some each

    @property
    def shares_tiles(self) -> bool:
        """Whether two cores take half of the tiles each, or half of the pixels."""
        units = ceil_divide(self.tiles, self.unit)
        uneven = (units % 2 / units, self.pixels % 2 / self.pixels)
        return not self.splits_pixels or units >= _MANY or uneven[0] <= uneven[1]

    def struct(self, context: Context, table: Array | None = None) -> str:
        """As C. `table` has the bytes of each tile's constants, if the loop's own are not all."""
        context.uses("sweep")
        table = self.loop.table if table is None else table
        scalars, constants = self.loop.scalars, table.tobytes()
        ahead = bytes(_READ_AHEAD if self.block else 0)
        fields: dict[str, object] = {
            "constants": context.constant(constants + ahead),
            "scalars": context.constant(scalars) if scalars else -1,
            "tile_bytes": table.shape[1] if len(table) > 1 else 0,
            "tiles": self.tiles,
            "block": self.block or self.tiles,
            "unit": self.unit if self.shares_tiles else 0,
            "pixels": self.pixels,
            "in_step": self.in_step,
            "second_step": self.second_step,
            "out_step": self.out_step,
            "in_row": self.in_row,
        }
        return c_struct(fields)

    def routine(self, context: Context, channels: int, width: int, *tiled: str) -> str:
        """The plain one, for tiles of `width` out of `channels`."""
        return context.assembly(
            "sweep",
            "Routine",
            body=self.loop,
            channels=channels,
            width=width,
            tiled=tiled,
            several_rows=bool(self.in_row),
        )

    @property
    def code(self) -> int:
        """About the bytes of its routine, and of the C that calls it."""
        return self.loop.size + _FRAME_BYTES

    def work(self, calls: int, rows: int, groups: int = 1) -> Work:
        """Of so many calls, which have so many rows in all."""
        tiles, turns = self.tiles * groups, self.tiles * groups * rows * self.pixels
        overheads = {
            "sweep.tile": calls * tiles,
            "sweep.row": rows * tiles if self.in_row else 0,
            "branch": turns if self.loop.is_long else 0,
        }
        return total(self.loop.work(turns, calls * tiles), overheads)
