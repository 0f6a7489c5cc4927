"""Which elements a slice or a split takes. It depends on shapes alone, so all readers share it."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from types import EllipsisType

from pvc.ir.graph import Shape
from pvc.ir.ops.base import require

Index = int | slice | EllipsisType | None
_MAX_PIECES = 4096


def strided_key(
    begins: Sequence[int], ends: Sequence[int], steps: Sequence[int], *, masks: Sequence[int]
) -> list[Index]:
    """TensorFlow's strided slice as an index.

    The masks are those for begin, end, ellipsis, new axis and shrunken axis, in that order.
    """
    require(len(begins) == len(ends) == len(steps), "its lists differ in length")
    key: list[Index] = []
    for bit, (begin, end, step) in enumerate(zip(begins, ends, steps, strict=True)):
        no_begin, no_end, is_ellipsis, is_new, shrinks = (mask >> bit & 1 for mask in masks)
        if is_ellipsis:
            key.append(...)
        elif is_new:
            key.append(None)
        elif shrinks:
            key.append(0 if no_begin else begin)
        else:
            key.append(slice(None if no_begin else begin, None if no_end else end, step))
    return key


def resolve_key(shape: Shape, key: Sequence[Index]) -> tuple[list[slice], Shape]:
    """For NumPy's `x[key]`: the slice of each axis, and the shape of the result."""
    parts = list(key) if Ellipsis in key else [*key, Ellipsis]
    require(parts.count(Ellipsis) == 1, "its index has more than one ellipsis")
    spare = len(shape) - sum(isinstance(part, int | slice) for part in parts)
    require(spare >= 0, f"it indexes more axes than the shape {list(shape)} has")
    place = parts.index(Ellipsis)
    parts[place : place + 1] = [slice(None)] * spare
    slices: list[slice] = []
    sizes = []
    for part in parts:
        if isinstance(part, slice):
            require(part.step != 0, "a step is zero")
            sizes.append(len(range(shape[len(slices)])[part]))
            slices.append(part)
        elif isinstance(part, int):
            size = shape[len(slices)]
            require(-size <= part < size, f"the index {part} is outside an axis of {size}")
            slices.append(slice(part % size, part % size + 1))
        else:
            sizes.append(1)
    return slices, tuple(sizes)


def split_spans(length: int, sizes: Sequence[int] | int) -> list[tuple[int, int]]:
    """The start and stop of each piece. `sizes` is their number, or a list that may hold a -1."""
    if isinstance(sizes, int):
        require(
            0 < sizes <= min(length, _MAX_PIECES), f"{length} elements do not make {sizes} pieces"
        )
        sizes = [*[-(-length // sizes)] * (sizes - 1), -1]
    rest = length - sum(sizes) - 1
    sizes = [rest if size == -1 else size for size in sizes]
    require(
        sum(sizes) == length and min(sizes, default=-1) >= 0,
        f"pieces of {sizes[:9]} do not make {length}",
    )
    return list(pairwise(accumulate(sizes, initial=0)))
