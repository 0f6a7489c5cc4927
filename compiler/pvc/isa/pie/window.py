"""A window that slides over an image, and the padded strip into which its rows are copied."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.layer import Kernel, Work, ceil_divide, even_parts, round_up
from pvc.backend.kernels.packing import LARGEST_SCRATCH
from pvc.ir import ops
from pvc.ir.graph import Array, Node

from .body import INPUT, OUTPUT, VECTOR_BYTES, Body, alignment_of
from .schedule import Loop, schedule
from .sweep import total

_COPIED_AT_ONCE = 4  # vectors
_CODE_BYTES = 250  # about those of the routine that fills a strip
_OVERREAD = 2 * VECTOR_BYTES


def word_of(pattern: bytes) -> int:
    return int.from_bytes((pattern * 4)[:4], "little", signed=True)


def copying(vectors: int, alignment: int) -> Loop:
    """A loop that copies so many vectors in each turn, to an aligned address."""
    body, offsets = Body(spares_q7=True), range(0, vectors * VECTOR_BYTES, VECTOR_BYTES)
    loaded = [body.load(INPUT, offset, alignment) for offset in offsets]
    for offset, vector in zip(offsets, loaded, strict=True):
        body.store(vector, offset, VECTOR_BYTES, VECTOR_BYTES)
    loop = schedule(body, dict.fromkeys((INPUT, OUTPUT), offsets.stop))
    assert loop
    return loop


@dataclass(frozen=True, eq=False)
class Window:
    source: tuple[int, int, int]  # height, width, channels
    size: ops.Pair  # of the output
    steps: ops.Pair  # from one output to the next
    taps: tuple[Array, Array]  # the rows and the columns that output 0 reads
    padding: int  # the byte outside the image

    @classmethod
    def of_conv(cls, conv: Conv) -> Self:
        steps, taps = (conv.step(0), conv.step(1)), (conv.taps(0), conv.taps(1))
        return cls(conv.source, conv.size, steps, taps, conv.zero_point)

    @classmethod
    def of_pool(cls, node: Node, op: ops.Pool, padding: int) -> Self:
        (_, height, width, channels), size = node.inputs[0].shape, node.output.shape
        rows, columns = (np.arange(op.window[axis]) - op.padding[2 * axis] for axis in (0, 1))
        return cls(
            (height, width, channels), (size[1], size[2]), op.stride, (rows, columns), padding
        )

    @property
    def row_bytes(self) -> int:
        return self.source[1] * self.source[2]

    @cached_property
    def top(self) -> int:
        return int(self.taps[0].min())

    @cached_property
    def span(self) -> int:
        """The rows from the first that an output reads to the last."""
        return int(np.ptp(self.taps[0])) + 1

    @cached_property
    def margins(self) -> list[tuple[int, int]]:
        """For each axis, the padding that is read before the image and after it."""
        ends = (
            int(taps.max()) + (count - 1) * step + 1 - length
            for taps, count, step, length in zip(
                self.taps, self.size, self.steps, self.source, strict=False
            )
        )
        pairs = zip(self.taps, ends, strict=True)
        return [(max(-int(taps.min()), 0), max(end, 0)) for taps, end in pairs]

    @property
    def is_padded(self) -> bool:
        return any(map(any, self.margins))

    def taps_inside(self) -> Array:
        """For each output pixel, how many of its taps are not padding."""
        counts = []
        for axis in (0, 1):
            places = np.arange(self.size[axis])[:, None] * self.steps[axis] + self.taps[axis]
            counts.append(((places >= 0) & (places < self.source[axis])).sum(axis=1))
        return np.asarray(np.outer(*counts))

    def rows(self, band: int) -> int:
        return (band - 1) * self.steps[0] + self.span

    def rows_read(self, band: int) -> tuple[int, int]:
        """By all the calls together: the rows inside the image, and those outside it."""
        tops = np.arange(0, self.size[0], band)
        firsts = tops * self.steps[0] + self.top
        ends = (np.minimum(tops + band, self.size[0]) - 1) * self.steps[0] + self.top + self.span
        inside = int((ends.clip(0, self.source[0]) - firsts.clip(0, self.source[0])).sum())
        return inside, int((ends - firsts).sum()) - inside

    def bands(self, row_scratch: int) -> list[int]:
        fitting = even_parts(self.size[0])[1:]
        return [1, *(band for band in fitting if self.rows(band) * row_scratch <= LARGEST_SCRATCH)]

    def fields(self, band: int) -> dict[str, Any]:
        """Of the C struct `Slide`."""
        return {
            "height": self.source[0],
            "row_bytes": self.row_bytes,
            "out_height": self.size[0],
            "band": band,
            "top": self.top,
            "row_step": self.steps[0],
            "span": self.span,
        }


@dataclass(frozen=True, eq=False)
class Strip:
    """Where a routine finds the window's rows: copied with their padding, or where they lie."""

    window: Window
    copies: bool

    @classmethod
    def choices(cls, window: Window) -> Iterator[Self]:
        if window.span == 1 and not window.is_padded:
            yield cls(window, copies=False)
        yield cls(window, copies=True)

    @property
    def row_bytes(self) -> int:
        return self.window.row_bytes

    @property
    def origin(self) -> int:
        """The offset of a row's first pixel."""
        return round_up(self.window.margins[1][0] * self.window.source[2], VECTOR_BYTES)

    @property
    def right(self) -> int:
        return self.window.margins[1][1] * self.window.source[2]

    @property
    def pitch(self) -> int:
        if not self.copies:
            return self.row_bytes
        return self.origin + round_up(self.row_bytes + self.right, VECTOR_BYTES)

    @property
    def pixel_step(self) -> int:
        return self.window.steps[1] * self.window.source[2]

    def offsets(self, rows: Array, columns: Array) -> Array:
        """Of some taps, from a pixel's address."""
        down = (rows - self.window.top)[:, None] * self.pitch
        return np.asarray(down + columns * self.window.source[2])

    def row_step(self, band: int) -> int:
        """From one output row's first pixel to the next's, or 0 if the rows need no step."""
        step = self.window.steps[0] * self.pitch
        return 0 if band == 1 or step == self.window.size[1] * self.pixel_step else step

    def bands(self) -> list[int]:
        return self.window.bands(self.pitch) if self.copies else [1]

    def scratch(self, band: int) -> int:
        return self.window.rows(band) * self.pitch + _OVERREAD if self.copies else 0

    @cached_property
    def _copying(self) -> tuple[int, Loop, Loop]:
        """The turns of the loop that copies a row, that loop, and what copies the rest."""
        turns, rest = divmod(ceil_divide(self.row_bytes, VECTOR_BYTES), _COPIED_AT_ONCE)
        alignment = alignment_of(self.row_bytes)
        return turns, copying(_COPIED_AT_ONCE, alignment), copying(rest, alignment)

    def _work(self, band: int) -> Work:
        if not self.copies:
            return {}
        (inside, outside), (turns, copy, rest) = self.window.rows_read(band), self._copying
        padding = (inside * (self.pitch - self.row_bytes) + outside * self.pitch) // VECTOR_BYTES
        overheads = {"strip.row": inside + outside, "instruction": padding}
        return total(copy.work(inside * turns), rest.work(inside), overheads)

    def kernel(
        self, method: str, band: int, write: Callable[[Context], str], work: Work, code: int
    ) -> Kernel:
        """For a routine of `code` bytes that does `work`, with no scratch or constants."""
        calls = ceil_divide(self.window.size[0], band)
        return Kernel(
            f"{method} {band}" if self.copies else f"{method} in place",
            write,
            {"slide.call": calls, "strip.call": calls if self.copies else 0},
            total(self._work(band), work),
            band=band,
            scratch=self.scratch(band),
            shared_scratch=self.scratch(band),
            code=code + (_CODE_BYTES if self.copies else 0),
            reads_first=self.copies,
        )

    def call(self, context: Context, band: int, routine: str, **fields: Any) -> str:
        fill = "NULL"
        if self.copies:
            turns, copy, rest = self._copying
            padding = word_of(bytes([self.window.padding % 256]))
            values = {"strip": self, "is_padded": self.window.is_padded, "padding": padding}
            fill = context.assembly(
                "strip", "Routine", turns=turns, copy=copy, rest=rest.lines, **values
            )
        own = {"pitch": self.pitch, "origin": self.origin, "spare": -1, "groups": 1}
        return context.call(
            "slide", "Slide", self.window.fields(band) | own | fields, fill, routine
        )
