"""Tables and functions of two values."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np

from pvc.backend.kernels.context import Context
from pvc.backend.kernels.elementwise import BYTES, Binary, Lookup
from pvc.backend.kernels.layer import Kernel, Operation
from pvc.backend.kernels.nest import Loop
from pvc.ir import ops
from pvc.ir.graph import Array, Node

from .body import CONSTANTS, INPUT, LANES, OUTPUT, Body, Vector
from .passes import Turn, code_of, passes, work_of
from .polynomial import Polynomial, offset_between
from .requantize import piece_requantizer
from .staircase import Staircase

Compute = Callable[[Turn], None]
_LOOKED_UP = ("a11", "a12", "a13", "a14")  # side by side, so that no load stalls
_PLACES, _LONGEST_SHIFT = (0, 16), 38
_ERRORS = (0, 16, -16, 64, -64)  # in a sum's coefficients, which are tried in turn
_WIDENED = BYTES.astype(np.int64) << 8


def _kernels(
    name: str, operation: Operation, loops: list[Loop], compute: Compute, table: Array | None = None
) -> Iterator[Kernel]:
    row_bytes = int(np.prod([loop.turns for loop in loops]))
    sizes = [(read.row_bytes, read.buffer.size) for read in operation.reads]
    sizes.append((row_bytes, row_bytes * operation.rows))
    if not (found := passes(loops, [row % whole for row, whole in sizes], compute)):
        return

    def write(context: Context) -> str:
        addresses = [place.row("y") for place in (*context.sources, context.output)]
        written = [one.written(context, addresses, table=table) for one in found]
        return context.step("passes", passes=written, one_core=False)

    constants = found[0].sweep.loop.tile_bytes if table is None else table.size
    yield Kernel(
        name, write, *work_of(found, operation.rows), code=code_of(found), constants=constants
    )


def lookup(operation: Lookup) -> Iterator[Kernel]:
    table, loops = operation.table, [Loop(operation.reads[0].row_bytes, (1, 1))]
    low, high = int(table.min()), int(table.max())
    if (table == BYTES.clip(low, high)).all():

        def clamp(turn: Turn) -> None:
            turn.store(turn.body.clamp(turn.load(0), low, high))

        return _kernels("clamp", operation, loops, clamp)
    return _kernels("scalar table", operation, loops, _look_up, table.view(np.uint8)[None])


def _look_up(turn: Turn) -> None:
    """The vector unit has no indexed load that a vendor's kernel backs."""
    body = turn.body
    for first in range(0, turn.size, len(_LOOKED_UP)):
        pairs = list(zip(_LOOKED_UP, range(first, turn.size), strict=False))
        for register, offset in pairs:
            body.do("l8ui", register, INPUT, offset)
        for register, _ in pairs:
            body.do("add", register, register, CONSTANTS)
        for register, _ in pairs:
            body.do("l8ui", register, register, 0)
        for register, offset in pairs:
            body.do("s8i", register, OUTPUT, offset)
    body.leave(INPUT, 0)
    body.leave(OUTPUT, 0)


def binary(operation: Binary) -> Iterator[Kernel]:
    node, op = operation.node, operation.node.op
    if any(tensor.dtype != np.int8 for tensor in (*node.inputs, node.output)):
        return
    if isinstance(op, ops.Additive) and (compute := _sum(node, op)):
        yield from _kernels("vector sum", operation, operation.loops, compute)
    elif isinstance(op, ops.Mul) and (compute := _product(node, op)):
        yield from _kernels("vector product", operation, operation.loops, compute)
    elif isinstance(op, ops.Maximum | ops.Minimum):
        mnemonic = "ee.vmax.s8" if isinstance(op, ops.Maximum) else "ee.vmin.s8"

        def extreme(turn: Turn) -> None:
            turn.store(turn.body.make(mnemonic, turn.load(0), turn.load(1)))

        yield from _kernels("vector extreme", operation, operation.loops, extreme)


def _by_halves(
    widen: Callable[[Body, Vector], tuple[Vector, Vector]],
    half: Callable[[Body, Vector, Vector], Vector],
    polynomial: Polynomial,
    bounds: tuple[int, int],
    turn: Turn,
) -> None:
    body = turn.body
    halves = list(zip(*(widen(body, turn.load(operand)) for operand in (0, 1)), strict=True))
    results = [half(body, *pair) for pair in halves[: 1 + (turn.size > LANES)]]
    turn.store(body.clamp(polynomial.pack(body, *results), *bounds))


def _sum(node: Node, op: ops.Additive) -> Compute | None:
    """A line that gives the operator's byte for all 65,536 pairs, if there is one.

    Where sums fall on halves, which round away from zero, the negative side has its own offset.
    """
    low, high = bounds = op.activation.bounds(node.output)
    wanted = op.integer_function(node, BYTES[:, None], BYTES).astype(np.int64)
    ratios = np.array([tensor.scale for tensor in node.inputs]) / node.output.scale
    ratios[1] *= 1 if isinstance(op, ops.Add) else -1
    size = np.abs(ratios).sum()
    shift = min(int(8 + np.log2(2**30.99 / np.abs(ratios).max())), _LONGEST_SHIFT)
    if shift < _PLACES[-1]:
        return None
    floors = np.where(wanted > low, wanted << shift, -(1 << 60))
    ceilings = np.where(wanted < high, (wanted + 1) << shift, 1 << 60)

    # The sign comes from a coarser line, as it only has to be right half a step from zero.
    coarse = np.rint(ratios / size * 32000).astype(np.int64)
    zero = int(coarse @ [tensor.zero_point for tensor in node.inputs]) >> 8
    negative = (coarse[0] * _WIDENED[:, None] + coarse[1] * _WIDENED) >> 16 < zero
    for errors, signed in product(product(_ERRORS, repeat=2), (False, True)):
        slopes = np.rint(ratios * 2.0 ** (shift - 8)).astype(np.int64) + errors
        line = slopes[0] * _WIDENED[:, None] + slopes[1] * _WIDENED
        sides = (~negative, negative) if signed else (np.True_,)
        least = [(floors - line).max(where=side, initial=-(1 << 60)) for side in sides]
        end = [(ceilings - line).min(where=side, initial=1 << 60) for side in sides]
        offsets, exact = offset_between(np.array(least), np.array(end))
        coefficients = (*slopes[:, None], *(offsets[0] - offsets[1:, None]))
        polynomial = Polynomial(_PLACES, coefficients, offsets[:1], shift, 256 * size + 256)
        if exact.all() and polynomial.fits:
            break
    else:
        return None

    def half(body: Body, *vectors: Vector) -> Vector:
        body.do("ee.zero.qacc")
        if not signed:
            return polynomial.evaluate(body, vectors)
        for vector, factor in zip(vectors, coarse.tolist(), strict=True):
            body.add_product(vector, factor)
        sign = body.make("ee.vcmp.lt.s16", body.shift_sums(16), body.constant(zero))
        body.do("ee.zero.qacc")
        return polynomial.evaluate(body, [*vectors, sign])

    return partial(_by_halves, Body.widen, half, polynomial, bounds)


def _sign_extended(body: Body, vector: Vector) -> tuple[Vector, Vector]:
    signs = body.make("ee.vcmp.lt.s8", vector, body.zero())
    body.do("ee.vzip.8", vector, signs)
    return vector, signs


def _product(node: Node, op: ops.Mul) -> Compute | None:
    rescaling, zeros = op.parameters(node), [tensor.zero_point for tensor in node.inputs]
    corners = np.outer(*(np.array([-128, 127]) - zero for zero in zeros))
    stairs = Staircase.of(rescaling.multiplier, rescaling.zero_point, corners.min(), corners.max())
    if not stairs or not (requantizer := piece_requantizer(stairs, zeros[0] * zeros[1])):
        return None

    def half(body: Body, first: Vector, second: Vector) -> Vector:
        body.do("ee.zero.qacc")
        body.add_product(first, second)
        for vector, zero in zip((second, first), zeros, strict=True):
            if zero:
                body.add_product(vector, -zero)
        requantizer.centre_sums(body)
        return requantizer.evaluate(body)

    bounds = rescaling.low, rescaling.high
    return partial(_by_halves, _sign_extended, half, requantizer.polynomial, bounds)
