"""Convolutions and dense layers, in two ways. The search picks by price."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby, pairwise

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.conv import Conv
from pvc.backend.kernels.layer import Kernel, Work, ceil_divide, round_up
from pvc.backend.kernels.packing import as_bytes
from pvc.ir.graph import Array

from .body import CONSTANTS, INPUT, LANES, OUTPUT, SECOND, VECTOR_BYTES, Body, Vector, alignment_of
from .patch import Patch
from .requantize import PieceRequantizer, WordRequantizer, piece_requantizer, word_requantizer
from .schedule import Loop, accessing, code_bytes, schedule
from .staircase import Staircase
from .sweep import Sweep, lanes_of, total
from .window import Strip, Window

_DEEPEST_BROADCAST = 80  # inputs; past that, dot products always win
_SHALLOWEST_DOT = 17
_LANE_BITS = 20  # of the accumulator, for products of bytes
_RESIDENT = 6  # vectors of a patch
_BLOCK_BYTES = 15 * 1024  # of filters, so that those of both cores stay in the cache
_SMALL_BLOCK = 4  # tiles
_FRAME_BYTES = 330  # about those of the code round the loops of dot.S.j2
_CACHE_BYTES = 32 * 1024
_FEWEST_REPEATS = 3  # of a chunk that are worth a loop


def kernels(conv: Conv) -> Iterator[Kernel]:
    if not (stairs := Staircase.of_conv(conv)):
        return
    depth = conv.weights[0].size
    fits_lanes = 128 * conv.magnitudes.max() < 1 << _LANE_BITS - 1
    pieces = words = None
    if depth <= _DEEPEST_BROADCAST and fits_lanes:
        pieces = piece_requantizer(stairs, conv.bias_for(0))
    if depth >= _SHALLOWEST_DOT or not pieces:
        words = word_requantizer(stairs)
    for strip in Strip.choices(Window.of_conv(conv)):
        patch = Patch(conv, strip)
        if pieces and (loop := _broadcast_loop(patch, pieces)):
            yield from (_broadcast_kernel(patch, loop, band) for band in strip.bands())
        for block in _blocks(patch) if words else ():
            assert words
            yield from map(_Dots(patch, words, block).kernel, strip.bands())


def _outputs(conv: Conv) -> int:
    """The channels of one group."""
    return conv.channels // conv.groups


def _tiles(conv: Conv) -> Array:
    """The channels of each tile of each group."""
    lanes = lanes_of(_outputs(conv))
    return np.concatenate([lanes + group * _outputs(conv) for group in range(conv.groups)])


def _store(body: Body, conv: Conv, result: Vector) -> None:
    body.store(result, 0, alignment_of(LANES, _outputs(conv)), min(LANES, _outputs(conv)))


def _sweep(patch: Patch, loop: Loop, band: int) -> Sweep:
    conv, strip = patch.conv, patch.strip
    tiles = ceil_divide(_outputs(conv), LANES)
    return Sweep(
        loop, tiles, conv.size[1], strip.pixel_step, conv.channels, 0, strip.row_step(band)
    )


def _group_fields(conv: Conv) -> dict[str, int]:
    return {"groups": conv.groups, "group_in": conv.inputs, "group_out": _outputs(conv)}


def _broadcast_loop(patch: Patch, requantizer: PieceRequantizer) -> Loop | None:
    """Multiplies each input by a vector of eight channels' weights.

    The weights lie in the odd bytes, so each 20-bit sum is the top half of a 40-bit lane.
    """
    conv, body = patch.conv, Body(_tiles(patch.conv))
    filters, best = conv.weights.reshape(conv.channels, -1).astype(np.int16) << 8, None
    for position in patch.positions:
        body.do("ee.zero.qacc")
        for vector, lanes in enumerate(patch.lanes):
            inputs = patch.load(body, vector, position)
            for lane in np.flatnonzero(lanes >= 0).tolist():
                body.do("ee.vsmulas.s8.qacc", body.constant(filters[:, lanes[lane]]), inputs, lane)
        body.shift_sums(_LANE_BITS)
        requantizer.centre_sums(body)
        result = requantizer.evaluate(body)
        best = body.make("ee.vmax.s8", best, result) if best else result
    assert best
    _store(body, conv, requantizer.polynomial.pack(body, best))
    return schedule(body, {INPUT: patch.strip.pixel_step, OUTPUT: conv.channels}, conv.size[1])


def _broadcast_kernel(patch: Patch, loop: Loop, band: int) -> Kernel:
    conv, strip, sweep = patch.conv, patch.strip, _sweep(patch, loop, band)
    outputs, height = _outputs(conv), conv.size[0]

    def write(context: Context) -> str:
        routine = sweep.routine(context, outputs, min(LANES, outputs))
        return strip.call(
            context, band, routine, sweep=sweep.struct(context), **_group_fields(conv)
        )

    work = sweep.work(ceil_divide(height, band), height, conv.groups)
    return replace(
        strip.kernel("broadcast", band, write, work, sweep.code), constants=loop.table.size
    )


def _blocks(patch: Patch) -> list[int]:
    """How many tiles may pass over all the pixels together. Fewer need less scratch."""
    tiles = ceil_divide(_outputs(patch.conv), LANES)
    most = max(_BLOCK_BYTES // (LANES * patch.lanes.size), 1)
    is_narrow = patch.conv.size[1] == 1
    count = max(ceil_divide(tiles, most), 1 + is_narrow)
    even = ceil_divide(tiles, count + count % 2 if count > 1 else 1)  # for two cores
    return [even, _SMALL_BLOCK] if is_narrow and even > _SMALL_BLOCK else [even]


@dataclass(frozen=True)
class _Chunk:
    """The vectors of a patch that are in registers at once."""

    loads: tuple[str, ...]
    vectors: int
    is_first: bool
    is_last: bool


@dataclass(frozen=True)
class _Dots:
    """Takes the dot product of 16 inputs and one channel's weights at a time: see dot.S.j2."""

    patch: Patch
    requantizer: WordRequantizer
    block: int

    @cached_property
    def _spans(self) -> list[range]:
        """The vectors of each chunk. Unaligned loads need one register for themselves."""
        vectors, most = len(self.patch.parts), _RESIDENT - (self.patch.alignment < 8)
        if vectors <= 2 * most:
            most = ceil_divide(vectors, ceil_divide(vectors, most))
        return [range(at, min(at + most, vectors)) for at in range(0, vectors, most)]

    @cached_property
    def _position_steps(self) -> list[int]:
        return [b - a for a, b in pairwise([*self.patch.positions, self.patch.strip.pixel_step])]

    @cached_property
    def _chunks(self) -> list[_Chunk]:
        accesses = list(map(self.patch.accesses, range(len(self.patch.parts))))
        offsets = [offset for vector in accesses for _, offset in vector]
        steps = iter(np.diff([*offsets, offsets[0] + self._position_steps[0]]).tolist())
        chunks = []
        for span in self._spans:
            lines: list[str] = []
            for register, vector in enumerate(span):
                for number, (mnemonic, _) in enumerate(accesses[vector]):
                    is_spare = "usar" in mnemonic and number
                    target = f"q{_RESIDENT - 1 if is_spare else register}"
                    lines += accessing(mnemonic, target, INPUT, next(steps))
                    lines += [f"ee.src.q q{register}, q{register}, {target}"] if is_spare else []
            chunks.append(_Chunk(tuple(lines), len(span), not span.start, span is self._spans[-1]))
        return chunks

    @cached_property
    def _runs(self) -> list[tuple[_Chunk, int]]:
        """Each chunk, with how often a loop repeats it."""
        runs = []
        for chunk, same in groupby(self._chunks):
            count = len(list(same))
            runs += [(chunk, count)] if count >= _FEWEST_REPEATS else [(chunk, 1)] * count
        return runs

    @property
    def _channels(self) -> int:
        """That a tile multiplies. They are even, as the filters' two registers take turns."""
        return min(round_up(_outputs(self.patch.conv), 2), LANES)

    @property
    def _unroll(self) -> int:
        """The channels in one turn of the inner loop."""
        if self._channels < LANES:
            return self._channels
        is_short = len(self._spans) <= 2 and len(self._spans[0]) < _RESIDENT
        return 8 if is_short and self.patch.conv.size != (1, 1) else 4

    @property
    def _word_bytes(self) -> int:
        return 4 * LANES * self.block

    @property
    def _slot_bytes(self) -> int:
        return 2 * self._word_bytes if len(self._spans) > 1 else 0

    @cached_property
    def _finish(self) -> Loop:
        """Requantises a tile's sums: the greatest of each pool."""
        conv, body = self.patch.conv, Body(_tiles(self.patch.conv))
        halves = [body.load(SECOND, offset, VECTOR_BYTES) for offset in (0, VECTOR_BYTES)]
        for position in range(1, conv.positions):
            for half, best in enumerate(halves):
                offset = position * self._word_bytes + half * VECTOR_BYTES
                halves[half] = body.make("ee.vmax.s32", best, body.load(SECOND, offset, 16))
        result = self.requantizer.polynomial.pack(body, self.requantizer.evaluate(body, *halves))
        if self._last_channel:
            body.do("minu", OUTPUT, OUTPUT, "a7")
        _store(body, conv, result)
        steps = {SECOND: 4 * LANES, OUTPUT: LANES, CONSTANTS: body.table.shape[1]}
        loop = schedule(body, steps, self.block)
        assert loop
        return loop

    @property
    def _last_channel(self) -> int:
        """The first of the last tile, if that has moved back."""
        outputs = _outputs(self.patch.conv)
        return max(outputs - LANES, 0) if outputs % LANES else 0

    def _table(self) -> Array:
        """For each block: its biases, each chunk of its filters, and the finishing constants."""
        conv, lanes, tiles = self.patch.conv, self.patch.lanes, _tiles(self.patch.conv)
        filters = conv.weights.reshape(conv.channels, -1)[:, lanes] * (lanes >= 0)
        biases, parts = conv.bias_for(0) - self.requantizer.centre, []
        for group in np.split(np.arange(len(tiles)), conv.groups):
            for block in np.split(group, range(self.block, len(group), self.block)):
                channels = tiles[block, : self._channels].ravel()
                parts.append(as_bytes(biases[tiles[block].ravel()], "<i8"))
                parts += [as_bytes(filters[channels, s.start : s.stop], "i1") for s in self._spans]
                parts.append(self._finish.table[block])
        return np.concatenate(parts, axis=None).reshape(len(tiles), -1)

    @property
    def _code_bytes(self) -> int:
        loops = (self._unroll * (4 * chunk.vectors + 9) + 21 for chunk, _ in self._runs)
        loads = (code_bytes(chunk.loads) for chunk, _ in self._runs)
        return sum(loops) + sum(loads) + self._finish.size + _FRAME_BYTES

    def _work(self, band: int) -> Work:
        conv = self.patch.conv
        (height, width), tiles = conv.size, len(_tiles(conv))
        blocks = conv.groups * ceil_divide(tiles // conv.groups, self.block)
        pixels, chunks = height * width, len(self._chunks)
        windows, loads = pixels * conv.positions, sum(len(chunk.loads) for chunk in self._chunks)
        for_channel = len(self.patch.parts) + chunks * (3 + 1 / self._unroll)
        calls = ceil_divide(height, band) * blocks
        overheads = {
            "instruction": windows
            * (tiles * self._channels * for_channel + blocks * (loads + 4 * chunks))
            + calls * self._slot_bytes // VECTOR_BYTES,
            "branch": windows * blocks * sum(count for _, count in self._runs if count > 1),
            "dot.call": calls,
            "dot.row": height * blocks if self.patch.strip.row_step(band) else 0,
            "dot.pixel": pixels * blocks,
            "dot.position": windows * blocks if conv.positions > 1 else 0,
        }
        return total(overheads, self._finish.work(pixels * tiles, pixels * blocks))

    def kernel(self, band: int) -> Kernel:
        conv, strip = self.patch.conv, self.patch.strip
        tile_bytes = 8 * LANES + self._channels * self.patch.lanes.size + self._finish.tile_bytes
        return replace(
            strip.kernel(
                "dot", band, partial(self._write, band), self._work(band), self._code_bytes
            ),
            scratch=strip.scratch(band) + self._slot_bytes + conv.positions * self._word_bytes,
            constants=len(self._finish.table) * tile_bytes,
            sweeps=band * conv.size[1] * conv.positions if tile_bytes > _CACHE_BYTES else 1,
        )

    def _write(self, band: int, context: Context) -> str:
        conv, strip = self.patch.conv, self.patch.strip
        sweep = replace(_sweep(self.patch, self._finish, band), block=self.block, unit=self.block)
        routine = context.assembly(
            "dot",
            "Routine",
            chunks=self._runs,
            unroll=self._unroll,
            has_two_turns=self._channels > self._unroll,
            finish=self._finish,
            start=self.patch.parts[0][0],
            position_steps=self._position_steps,
            slot_bytes=self._slot_bytes,
            word_bytes=self._word_bytes,
            last_channel=self._last_channel,
            out_step=conv.channels,
            several_rows=bool(sweep.in_row),
            size=self._code_bytes,
        )
        fields = {"sweep": sweep.struct(context, self._table()), "spare": strip.scratch(band)}
        return strip.call(context, band, routine, **fields, **_group_fields(conv))
