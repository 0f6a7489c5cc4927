"""Pools, and reductions over an image's pixels."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.layer import Kernel, ceil_divide
from pvc.backend.kernels.pooling import Pool, Reduction, combine_of
from pvc.ir import ops
from pvc.ir.graph import Node

from .body import INPUT, LANES, OUTPUT, VECTOR_BYTES, WIDENED_BITS, Body, Vector, alignment_of
from .depthwise import MOST_TAPS, weighted_sums
from .requantize import PieceRequantizer, piece_requantizer
from .schedule import Loop, schedule
from .staircase import Staircase
from .sweep import Sweep, total
from .window import Strip, Window

_REDUCE_BYTES = 300  # of code
_LARGEST_DIVISOR = 1 << 13
_STATE_BYTES = 48  # for each tile, as in reduce.S.j2


def pool(operation: Pool) -> Iterator[Kernel]:
    node, op = operation.node, operation.op
    is_greatest, bounds = combine_of(node) == "most", op.activation.bounds(node.output)
    window = Window.of_pool(node, op, -128 if is_greatest else 0)
    if math.prod(op.window) > MOST_TAPS:
        return
    if is_greatest:
        for strip in Strip.choices(window):
            loop = _greatest(strip, bounds)
            yield from (_max_pool(strip, loop, band) for band in strip.bands())
        return
    # Padding does not count, so each pixel's sum is scaled up to one common divisor.
    counts = window.taps_inside()
    divisor = math.lcm(*np.unique(counts).tolist())
    if 0 < divisor <= _LARGEST_DIVISOR and (requantizer := _averaging(divisor)):
        factors = divisor // counts if window.is_padded else None
        ones = np.ones((1, *op.window), int)
        yield from weighted_sums(window, ones, requantizer, bounds, factors)


def _averaging(count: int) -> PieceRequantizer | None:
    return piece_requantizer(Staircase.of_division(count), 0)


def _greatest(strip: Strip, bounds: tuple[int, int]) -> Loop:
    body, channels = Body(), strip.window.source[2]
    size, alignment = min(channels, VECTOR_BYTES), alignment_of(channels, strip.pitch)
    offsets = strip.offsets(*strip.window.taps).ravel().tolist()
    taps = (body.load(INPUT, offset, alignment, size) for offset in offsets)
    best = reduce(partial(body.make, "ee.vmax.s8"), taps)
    body.store(body.clamp(best, *bounds), 0, alignment, size)
    loop = schedule(body, {INPUT: strip.pixel_step, OUTPUT: channels})
    assert loop
    return loop


def _max_pool(strip: Strip, loop: Loop, band: int) -> Kernel:
    (height, width), channels = strip.window.size, strip.window.source[2]
    tiles = ceil_divide(channels, VECTOR_BYTES)
    sweep = Sweep(loop, tiles, width, strip.pixel_step, channels, in_row=strip.row_step(band))

    def write(context: Context) -> str:
        routine = sweep.routine(context, channels, min(channels, VECTOR_BYTES), INPUT)
        return strip.call(context, band, routine, sweep=sweep.struct(context))

    work = sweep.work(ceil_divide(height, band), height)
    return strip.kernel("max pool", band, write, work, sweep.code)


def reductions(operation: Reduction) -> Iterator[Kernel]:
    """Over all axes but the last: row by row, and all at once."""
    node, shape = operation.node, operation.node.inputs[0].shape
    channels, combine = node.output.size, combine_of(node)
    kept = [size for axis, size in enumerate(shape[:-1]) if axis not in operation.axes]
    keeps_channels = len(shape) - 1 not in operation.axes and math.prod(kept) == 1
    if not operation.accumulates or not keeps_channels or combine == "least":
        return
    width = min(channels, LANES if combine == "add" else VECTOR_BYTES)
    alignment = alignment_of(channels, LANES if combine == "add" else 0)
    body = Body(spares_q7=True)
    finish = Body(spares_q7=True, factors=body.factors)
    loaded = body.load(INPUT, 0, alignment, width)
    if combine == "most":
        body.do("ee.vmax.s8", "q7", "q7", loaded)
        result: Vector | None = finish.make("ee.orq", "q7", "q7")
    else:
        body.add_product(body.widen(loaded)[0], 1)
        result = _scaled(node, finish)
    if result is None:
        return
    if isinstance(node.op, ops.Pool):
        result = finish.clamp(result, *node.op.activation.bounds(node.output))
    finish.store(result, 0, alignment, width)
    if not (ending := schedule(finish, {OUTPUT: 0}, 1)):
        return
    if loop := schedule(replace(body, numbers=dict(ending.numbers)), {INPUT: channels}):
        ending = replace(ending, numbers=loop.numbers)
        for band in dict.fromkeys((1, operation.rows)):
            yield _reduction(operation, loop, ending, width, band)


def _scaled(node: Node, body: Body) -> Vector | None:
    """The output's bytes, from the sums of the widened inputs."""
    count, requantizer = node.inputs[0].size // node.output.size, None
    if isinstance(node.op, ops.Summation):
        rescaling, bias = node.op.parameters(node), -node.inputs[0].zero_point * count
        low, high = np.array([-128, 127]) * count + bias
        if stairs := Staircase.of(rescaling.multiplier, rescaling.zero_point, low, high):
            requantizer = piece_requantizer(stairs, bias)
    else:
        requantizer = _averaging(count)
    if not requantizer:
        return None
    requantizer.centre_sums(body, 1 << WIDENED_BITS)
    return requantizer.polynomial.pack(body, requantizer.evaluate(body, WIDENED_BITS))


def _reduction(operation: Reduction, loop: Loop, finish: Loop, width: int, band: int) -> Kernel:
    node, calls = operation.node, operation.rows // band
    channels = node.output.size
    tiles, pixels = ceil_divide(channels, width), node.inputs[0].size // channels // calls

    def write(context: Context) -> str:
        routine = context.assembly(
            "reduce",
            "Routine",
            body=loop,
            finish=finish,
            sums=combine_of(node) == "add",
            carries=calls > 1,
            channels=channels,
            width=width,
        )
        struct = Sweep(finish, tiles, pixels, channels, 0, splits_pixels=False).struct(context)
        return context.step("reduce", struct=struct, routine=routine, last=calls - 1)

    overheads = {"reduce.tile": calls * tiles, "reduce.carry": calls * tiles * (calls > 1)}
    return Kernel(
        "vector accumulate" if calls > 1 else "vector reduce",
        write,
        {"sweep.call": calls},
        total(loop.work(calls * tiles * pixels), finish.work(tiles, tiles), overheads),
        band=band,
        state=_STATE_BYTES * tiles if calls > 1 else 0,
        code=_REDUCE_BYTES,
        constants=finish.tile_bytes,
    )
