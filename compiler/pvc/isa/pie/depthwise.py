"""Depthwise convolution and average pooling, on eight 16-bit channels at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.layer import Kernel, ceil_divide
from pvc.ir.graph import Array

from .body import INPUT, LANES, OUTPUT, SECOND, VECTOR_BYTES, WIDENED_BITS, Body, alignment_of
from .requantize import PieceRequantizer, piece_requantizer
from .schedule import Loop, schedule
from .staircase import Staircase
from .sweep import Sweep, lanes_of, total
from .window import Window, word_of

_MOST_UNROLLED = 6  # pixels of a row that are widened without a loop
_FRAME_BYTES = 250  # about those of the code that pads and widens
MOST_TAPS = 256


def kernels(conv: Conv) -> Iterator[Kernel]:
    stairs = Staircase.of_conv(conv)
    if stairs and (requantizer := piece_requantizer(stairs, conv.bias_for(0))):
        yield from weighted_sums(Window.of_conv(conv), conv.weights[..., 0], requantizer)


def weighted_sums(
    window: Window,
    weights: Array,
    requantizer: PieceRequantizer,
    bounds: tuple[int, int] = (-128, 127),
    factors: Array | None = None,
) -> Iterator[Kernel]:
    """`weights` has a window for each channel, or one for all.

    `factors` has a weight for each output pixel, which then serves for all of its taps.
    """
    channels = window.source[2]
    for halves in (1, 2):
        is_useful = channels > 2 * LANES or channels == halves * LANES or halves == 1
        if is_useful and not (halves == 1 and channels % VECTOR_BYTES == 0):
            method = _Depthwise(window, weights, requantizer, bounds, factors, halves)
            if method.is_possible:
                yield from map(method.kernel, window.bands(method.row_scratch))


@dataclass(frozen=True)
class _Depthwise:
    """See depthwise.S.j2. A cell of the strip holds a pixel's channels for `halves` tiles."""

    window: Window
    weights: Array
    requantizer: PieceRequantizer
    bounds: tuple[int, int]
    factors: Array | None
    halves: int

    @property
    def _channels(self) -> int:
        return self.window.source[2]

    @property
    def _cell(self) -> int:
        return self.halves * VECTOR_BYTES

    @property
    def _width(self) -> int:
        return self.window.source[1]

    @property
    def row_scratch(self) -> int:
        return (self._width + sum(self.window.margins[1])) * self._cell

    @cached_property
    def _lanes(self) -> Array:
        return lanes_of(self._channels, self.halves * LANES)

    def _loop(self, band: int) -> Loop | None:
        window, requantizer = self.window, self.requantizer
        body = Body(self._lanes if len(self.weights) > 1 else self._lanes[:1])
        column = window.rows(band) * self._cell
        factor = None if self.factors is None else body.fetch("ee.vldbc.16.ip", SECOND, 0)
        body.do("ee.zero.qacc")
        requantizer.centre_sums(body, 1 << WIDENED_BITS)
        for j, x in enumerate((window.taps[1].ravel() + window.margins[1][0]).tolist()):
            for i, y in enumerate((window.taps[0].ravel() - window.top).tolist()):
                tap = body.load(INPUT, x * column + y * self._cell, VECTOR_BYTES)
                weights = self.weights[:, i, j]
                weight = body.constant(weights) if len(weights) > 1 else int(weights[0])
                body.add_product(tap, factor or weight)
        result = requantizer.polynomial.pack(body, requantizer.evaluate(body, WIDENED_BITS))
        size, alignment = min(LANES, self._channels), alignment_of(LANES, self._channels)
        body.store(body.clamp(result, *self.bounds), 0, alignment, size)
        steps = {INPUT: window.steps[1] * column, OUTPUT: self._channels, SECOND: 2}
        return schedule(body, steps, window.size[1] * min(band, 2))

    @cached_property
    def _typical_loop(self) -> Loop | None:
        """A taller band changes little but the offsets, so this one prices them all."""
        return self._loop(1)

    @property
    def is_possible(self) -> bool:
        return self._typical_loop is not None

    def _widening(self, band: int, after: Loop) -> tuple[int, Loop]:
        """The turns for a row, and the loop. With one turn, it ends at the next row's cell."""
        pixels = self._width if self._width <= _MOST_UNROLLED else 1
        body, column = (
            Body(numbers=dict(after.numbers), spares_q7=True),
            self.window.rows(band) * self._cell,
        )
        size = self.halves * LANES
        for x in range(pixels):
            loaded = body.load(INPUT, x * self._channels, alignment_of(size, self._channels), size)
            for half, wide in enumerate(body.widen(loaded)[: self.halves]):
                body.store(wide, x * column + half * VECTOR_BYTES, VECTOR_BYTES, VECTOR_BYTES)
        turns = self._width // pixels
        steps = {INPUT: self._channels, OUTPUT: column if turns > 1 else self._cell}
        loop = schedule(body, steps)
        assert loop
        return turns, loop

    @cached_property
    def _typical_widening(self) -> tuple[int, Loop]:
        assert self._typical_loop
        return self._widening(1, self._typical_loop)

    def _sweep(self, loop: Loop, band: int) -> Sweep:
        window = self.window
        step = window.steps[1] * window.rows(band) * self._cell
        in_row = window.steps[0] * self._cell if band > 1 else 0
        tiles, width = len(self._lanes), window.size[1]
        return Sweep(
            loop,
            tiles,
            width,
            step,
            self._channels,
            in_row=in_row,
            unit=self.halves,
            splits_pixels=self.factors is None,
        )

    def kernel(self, band: int) -> Kernel:
        window, loop, (turns, widen) = self.window, self._typical_loop, self._typical_widening
        assert loop
        sweep, height = self._sweep(loop, band), window.size[0]
        calls, strips = ceil_divide(height, band), sweep.tiles // self.halves
        rows, scratch = window.rows_read(band)[0] * strips, window.rows(band) * self.row_scratch
        sides = sum(window.margins[1]) * window.rows(band) * self.halves
        edges = min(sum(ceil_divide(n, band * window.steps[0]) for n in window.margins[0]), calls)
        padding = edges * scratch // VECTOR_BYTES + (calls - edges) * sides
        widening = total(
            widen.work(rows * turns), {"widen.row": rows, "widen.strip": calls * strips}
        )
        own = {"depthwise.call": calls, "instruction": padding}
        return Kernel(
            f"depthwise {self.halves * LANES}x{band}",
            partial(self._write, band),
            total(own, {} if sweep.shares_tiles else widening),
            total(sweep.work(calls, height), widening if sweep.shares_tiles else {}),
            band=band,
            scratch=scratch,
            code=sweep.code + widen.size + _FRAME_BYTES,
            constants=loop.table.size + (0 if self.factors is None else 2 * self.factors.size),
        )

    def _write(self, band: int, context: Context) -> str:
        window, loop = self.window, self._loop(band)
        assert loop
        turns, widen = self._widening(band, loop)
        loop = replace(loop, numbers=widen.numbers)
        sweep, (left, right) = self._sweep(loop, band), window.margins[1]
        routine = context.assembly(
            "depthwise",
            "Routine",
            body=loop,
            widen=widen,
            turns=turns,
            halves=self.halves,
            channels=self._channels,
            row_bytes=window.row_bytes,
            column=window.rows(band) * self._cell,
            left=left,
            width=self._width,
            right=right,
            any_padding=window.is_padded,
            padding=word_of(np.array([0, window.padding], np.int8).tobytes()),
            several_rows=band > 1,
        )
        fields = window.fields(band) | {"sweep": sweep.struct(context)}
        if self.factors is not None:
            fields["factors"] = context.constant(self.factors.astype("<i2").tobytes())
            fields["factor_row"] = 2 * window.size[1]
        return context.call("slide_widened", "Slide", fields, routine)
