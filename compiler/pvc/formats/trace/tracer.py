"""Records the operators that a reader asks for, and moves data only where a layer needs it."""

import math
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import contextmanager, suppress
from dataclasses import fields, replace
from typing import Any

import numpy as np

from pvc.errors import Refusal
from pvc.formats.limits import MAX_LAYERS, MAX_STEP, Allowance, check_shape
from pvc.formats.trace.constants import rearranged, scales_of
from pvc.formats.trace.strided_view import StridedView
from pvc.formats.unsupported import LayerRefusal
from pvc.ir import ops
from pvc.ir.builder import GraphBuilder
from pvc.ir.compose import axis_of
from pvc.ir.graph import Array, Shape, Tensor
from pvc.ir.ops.base import require

Value = StridedView | Array
"""A tensor that depends on the model's inputs, or a constant."""


class Tracer:
    def __init__(self) -> None:
        self.builder = GraphBuilder()
        self.name = ""  # of the source's layer, which the recorded nodes take
        self.unexpanded: dict[StridedView, StridedView] = {}  # what each broadcast was made from
        self._allowance = Allowance()
        self._layers = 0
        self._moved: dict[tuple[object, ...], Tensor] = {}

    @contextmanager
    def at(self, name: str, kind: str) -> Iterator[None]:
        """Trace one layer of the source. Whatever is wrong with it is refused by its name."""
        self._layers += 1
        require(self._layers <= MAX_LAYERS, f"the model runs more than {MAX_LAYERS:,} layers")
        outer, self.name = self.name, str(name)  # a file may hold a name of any type
        try:
            with np.errstate(all="ignore"):
                yield
        except LayerRefusal as refusal:  # of a layer inside this one
            refusal.layers |= {self.name}
            raise
        except Refusal as refusal:
            cause = str(refusal).partition(f" {name!r}: ")[2] or refusal
            raise LayerRefusal(f"{kind} {name!r}: {cause}", [self.name]) from None
        finally:
            self.name = outer

    def reserve(self, shape: Sequence[int]) -> None:
        """Call this before computing a constant."""
        check_shape(shape)
        self._allowance.spend(4 * math.prod(int(size) for size in shape))

    def add(self, op: ops.Operator, *inputs: Tensor) -> Tensor:
        return self.builder.add(_typed(op), *inputs, name=self.name)

    def result(self, tensor: Tensor, order: Sequence[int] | None = None) -> Value:
        """The value of `tensor`, whose axes are the value's axes in `order`."""
        if tensor.data is None:
            return StridedView.of(tensor, order)
        self.reserve(tensor.shape)
        return tensor.data if order is None else tensor.data.transpose(np.argsort(order))

    def tensor(
        self, value: Value, order: Sequence[int] | None = None, shape: Shape | None = None
    ) -> Tensor:
        """The value as it is stored with its axes in `order`, and then reshaped to `shape`."""
        if order is not None:
            value = self.transpose(value, order)
        if shape is not None:
            value = self.reshape(value, shape)
        if not isinstance(value, StridedView):
            self.reserve(value.shape)
            data = np.asarray(value, np.float32)
            return self.builder.constant(data, f"{self.name}/constant", scales_of(value))
        stored = value.stored
        if not value.is_contiguous:
            split, perm = value.movement()
            stored = self._move(self._move(stored, ops.Reshape(split)), ops.Transpose(perm))
        return self._move(stored, ops.Reshape(value.shape))

    def _move(self, tensor: Tensor, op: ops.Reshape | ops.Transpose) -> Tensor:
        if op == ops.Reshape(tensor.shape):
            return tensor
        if (tensor, op) not in self._moved:
            self._moved[tensor, op] = self.add(op, tensor)
        return self._moved[tensor, op]

    def reshape(self, value: Value, shape: Sequence[int]) -> Value:
        """One size may be -1."""
        sizes = [int(size) for size in shape]
        if sizes.count(-1) == 1 and (known := -math.prod(sizes)):
            sizes[sizes.index(-1)] = value.size // known
        require(
            min(sizes, default=0) >= 0 and math.prod(sizes) == value.size,
            f"the shape {list(value.shape)} cannot become {[int(size) for size in shape]}",
        )
        check_shape(sizes)
        if isinstance(value, StridedView):
            return value.reshape(tuple(sizes))
        if not value.flags.c_contiguous:
            self.reserve(sizes)
        return rearranged(value, lambda array: array.reshape(sizes))

    def transpose(self, value: Value, order: Sequence[int] | None = None) -> Value:
        backwards = range(value.ndim - 1, -1, -1)
        axes = [axis_of(axis, value.ndim) for axis in (backwards if order is None else order)]
        require(
            sorted(axes) == sorted(backwards),
            f"{axes} is no order of the axes of {list(value.shape)}",
        )
        if not isinstance(value, StridedView):
            return rearranged(value, lambda array: array.transpose(axes))
        if axes == sorted(axes):
            return value
        return value.transpose(axes) or self.transpose(StridedView.of(self.tensor(value)), axes)

    def map(self, value: Value, step: Callable[[Tensor], Tensor]) -> Value:
        """Apply a step that treats all elements alike, wherever they are stored."""
        if isinstance(value, StridedView):
            return replace(value, stored=step(value.stored))
        return self.result(step(self.tensor(value)))

    def apply(self, op: ops.Unary, value: Value) -> Value:
        return self.map(value, lambda tensor: self.add(op, tensor))


def _typed(op: ops.Operator) -> ops.Operator:
    """A file may put a value of any type or size where an attribute belongs."""
    plain = {f.name: f.type(getattr(op, f.name)) for f in fields(op) if f.type in (bool, float)}
    require(not any(map(math.isnan, plain.values())), "one of its attributes is not a number")
    for name in ("stride", "dilation", "window"):
        largest = max(getattr(op, name, [0]))
        require(largest <= MAX_STEP, f"its {name} is {largest:,}, and the limit is {MAX_STEP:,}")
    return replace(op, **plain)


def order_of(*values: Value) -> tuple[int, ...]:
    """The order of axes in which the largest computed value is stored."""
    views = [value for value in values if isinstance(value, StridedView)]
    if not views:
        return tuple(range(values[0].ndim))
    return max(views, key=lambda view: view.size).stored_order()


def as_value(x: Any, what: str = "input") -> Value:
    """A tensor, or numbers that the file spells out."""
    if isinstance(x, StridedView):
        return x
    with suppress(ValueError):  # rows of unequal length
        if (array := np.asarray(x)).dtype.kind in "biuf":
            return array
    raise Refusal(f"its {what} is no array of numbers")


def known(value: Value | None, what: str) -> Array:
    if not isinstance(value, np.ndarray | np.generic):
        state = "missing" if value is None else "computed from the input, and must be constant"
        raise Refusal(f"its {what} is {state}")
    return np.asanyarray(value)


def integers(value: Value | Sequence[int] | int | None, what: str) -> list[int]:
    """A short list, such as a shape or axes."""
    array = np.asarray(
        known(value, what) if value is None or isinstance(value, StridedView) else value
    )
    require(array.size <= 4096, f"its {what} has {array.size:,} numbers")
    require(np.isfinite(array).all(), f"its {what} is not finite")
    return [int(number) for number in array.ravel().tolist()]


def integer(value: Value | Sequence[int] | int | None, what: str) -> int:
    numbers = integers(value, what)
    require(len(numbers) == 1, f"its {what} must be one number")
    return numbers[0]


def require_axes(x: Value, *counts: int) -> None:
    wanted = " or ".join(map(str, counts))
    require(x.ndim in counts, f"it needs {wanted} axes, and gets the shape {list(x.shape)}")


def require_length(values: Sized, count: int, what: str) -> None:
    require(len(values) == count, f"its {what} has {len(values)} entries, where {count} belong")


def broadcast_shape(*shapes: Sequence[int]) -> Shape:
    for shape in shapes:
        check_shape(shape)
    try:
        return np.broadcast_shapes(*map(tuple, shapes))
    except ValueError:
        raise Refusal(f"the shapes {[list(shape) for shape in shapes]} do not fit") from None


def scalar(value: Value | None, what: str) -> float:
    array = known(value, what)
    require(array.size and (array == array.flat[0]).all(), f"its {what} must be one number")
    return float(array.flat[0])
