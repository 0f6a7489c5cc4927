"""ARG_MAX, the arithmetic on its indices, and what is gathered by them, as `PickBest` nodes.

No tensor of pvc's holds indices. A value that follows from an arg-max is kept as a table of what it
would be for each place that can win, and arithmetic is done on that table as the file is read.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pvc.formats.limits import check_shape
from pvc.formats.tflite.call import Call
from pvc.ir import Array, Shape, Tensor, compose, ops
from pvc.ir.builder import GraphBuilder
from pvc.ir.ops.base import require

_NO_ROW = -1  # of an element that is a constant
_JOINS = ("PACK", "CONCATENATION")
_RESHAPES = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")
_MOVES = (*_JOINS, *_RESHAPES, "UNPACK", "TRANSPOSE", "SLICE", "STRIDED_SLICE", "TILE")
_ARITHMETIC: dict[str, Callable[..., Array]] = {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "DIV": lambda a, b: np.fix(a / b) if a.dtype.kind == "i" else a / b,
    "FLOOR_DIV": np.floor_divide,
    "FLOOR_MOD": np.mod,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "CAST": np.asarray,
}


@dataclass(frozen=True)
class Indexed:
    op: ops.PickBest
    scores: Tensor  # (rows, places)
    rows: Array  # for each element, the row of the scores whose best place decides it
    table: Array  # (places, *shape), or (places, 1, ...) where all elements are alike

    @property
    def shape(self) -> Shape:
        return self.rows.shape


def best_place(call: Call) -> Indexed:
    b, source = call.builder, call[0]
    axis = compose.axis_of(call.integers(1, 1)[0], len(source.shape))
    others = [other for other in range(len(source.shape)) if other != axis]
    moved = compose.transpose(b, source, (*others, axis), call.name)
    places, shape = moved.shape[-1], moved.shape[:-1]
    scores = b.reshape(moved, (moved.size // places, places), call.name)
    table = np.arange(places).reshape(-1, *[1] * len(shape))
    op = ops.PickBest(smallest=call.record.code == "ARG_MIN")
    return Indexed(op, scores, np.arange(scores.shape[0]).reshape(shape), table)


def can_follow(code: str) -> bool:
    return code in _MOVES or code in _ARITHMETIC


def followed(
    call: Call, operands: Sequence[Indexed | Tensor | None], move: Callable[[Call], list[Tensor]]
) -> list[Indexed]:
    """The outputs of an operator on indices. `move` is its converter."""
    indexed = [x for x in operands if isinstance(x, Indexed)]
    first = indexed[0]
    require(
        all((x.op, x.scores) == (first.op, first.scores) for x in indexed),
        "it mixes the indices of two searches",
    )
    is_join = call.record.code in _JOINS
    count = len(operands) if is_join or call.record.code in _ARITHMETIC else 1
    values = [
        x if isinstance(x, Indexed) else _constant(first, call.constant(n))
        for n, x in enumerate(operands[:count])
    ]
    if call.record.code in _ARITHMETIC:
        return [_computed(call, values)]

    # The operator is run on the numbers of the elements, to see where each goes.
    starts = np.cumsum([0, *(x.rows.size for x in values)])
    numbers = (
        call.builder.constant(start + np.arange(x.rows.size).reshape(x.shape))
        for start, x in zip(starts, values, strict=False)
    )
    moved = move(replace(call, inputs=(*numbers, *call.inputs[count:])))
    rows = np.concatenate([x.rows.ravel() for x in values])
    table = np.hstack([_whole(x).reshape(len(x.table), -1) for x in values])
    for tensor in moved:
        check_shape((len(table), *tensor.shape))
    return [replace(first, rows=rows[t.data], table=table[:, t.data]) for t in moved]


def _constant(like: Indexed, data: Array) -> Indexed:
    table = np.broadcast_to(data, (len(like.table), *data.shape))
    return replace(like, rows=np.full(data.shape, _NO_ROW), table=table)


def _whole(x: Indexed) -> Array:
    check_shape((len(x.table), *x.shape))
    return np.broadcast_to(x.table, (len(x.table), *x.shape))


def _computed(call: Call, values: Sequence[Indexed]) -> Indexed:
    code, declared = call.record.code, call.declared[0]
    require(len(values) == (1 if code == "CAST" else 2), f"it has {len(values)} inputs")
    require(call.activation is ops.Activation.NONE, "it has a fused activation")
    shape = ops.Add().output_shape(
        *(replace(declared, shape=x.shape) for x in (values[0], values[-1]))
    )
    check_shape((len(values[0].table), *shape))
    each = [np.broadcast_to(x.rows, shape) for x in values]
    rows = np.maximum(each[0], each[-1])
    require(all(((r == rows) | (r == _NO_ROW)).all() for r in each), "it mixes different indices")
    tables = (
        np.expand_dims(x.table, tuple(range(1, 1 + len(shape) - len(x.shape)))) for x in values
    )
    return replace(values[0], rows=rows, table=_ARITHMETIC[code](*tables).astype(declared.dtype))


def as_tensor(b: GraphBuilder, x: Indexed, table: Tensor, name: str) -> Tensor:
    """`table` is a constant: the tensor's own for `x.table`."""
    assert table.data is not None
    columns = table.data.reshape(len(table.data), -1)
    distinct, which = np.unique(columns, axis=1, return_inverse=True)
    choices = b.constant(distinct, name, table.quantization)
    which = np.broadcast_to(which.reshape(table.shape[1:]), x.shape)
    return _picked(b, x, choices, x.rows, which, name)


def gathered(call: Call, x: Indexed, is_nd: bool) -> Tensor:
    """GATHER along the first axis, or GATHER_ND. Each step of the index must move equally far."""
    b, source, name = call.builder, call[0], call.name
    table, rows = (_whole(x), x.rows) if is_nd else (_whole(x)[..., None], x.rows[..., None])
    require(x.shape or not is_nd, "its indices have no axis")
    count = table.shape[-1]
    require(count <= len(source.shape) and table.dtype.kind == "i", "its indices do not fit")
    require(((table >= 0) & (table < source.shape[:count])).all(), "an index is outside its input")
    owners = rows.max(axis=-1)
    require(((rows == owners[..., None]) | (rows == _NO_ROW)).all(), "it mixes different indices")
    flat = np.ravel_multi_index(tuple(np.moveaxis(table, -1, 0)), source.shape[:count])
    places, inner = len(table), math.prod(source.shape[count:])
    width = source.size // inner // places
    steps = np.arange(places).reshape(-1, *[1] * owners.ndim) * width
    require(
        width * places * inner == source.size and (flat - flat[0] == steps).all(),
        "pvc gathers only at the place of an arg-max",
    )
    choices = b.reshape(source, (places, width * inner), name)
    shape = (*owners.shape, *source.shape[count:])
    columns = (flat[0][..., None] * inner + np.arange(inner)).reshape(shape)
    return _picked(b, x, choices, owners.repeat(inner).reshape(shape), columns, name)


def _picked(
    b: GraphBuilder, x: Indexed, choices: Tensor, rows: Array, columns: Array, name: str
) -> Tensor:
    picked = b.add(x.op, x.scores, choices, name=name, quantization=choices.quantization)
    places = (rows.clip(0) * choices.shape[1] + columns).ravel()
    if not np.array_equal(places, np.arange(picked.size)):
        picked = compose.gather(
            b, b.reshape(picked, (picked.size,), name), 0, places.tolist(), name
        )
    return b.reshape(picked, rows.shape, name)
