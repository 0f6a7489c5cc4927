"""A tensor as a framework sees it, over a tensor that is stored in some other order.

Reshapes and transposes only change a view. That is how NCHW becomes NHWC at no cost: a
convolution asks for its input with the channels last, and finds that it is stored so already.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pvc.ir.graph import Array, Shape, Tensor


class StridedRun(NamedTuple):
    """`size` elements, each `stride` after the one before it. No run has size 1."""

    size: int
    stride: int


@dataclass(frozen=True)
class StridedView:
    stored: Tensor
    shape: Shape
    runs: tuple[StridedRun, ...]  # the stored elements in the view's order, outermost run first
    # The order of axes that a layer stored. It places the axes of size 1, which runs cannot.
    hint: tuple[int, ...] | None = None

    @staticmethod
    def of(tensor: Tensor, order: Sequence[int] | None = None) -> StridedView:
        """A view of `tensor`, whose axes are the view's axes in `order`."""
        rank = len(tensor.shape)
        plain = StridedView(
            tensor, tensor.shape, _joined([StridedRun(tensor.size, 1)]), tuple(range(rank))
        )
        if order is None:
            return plain
        return plain._permuted(_contiguous_axes(tensor.shape), inverse(order))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self.stored.size

    @property
    def is_contiguous(self) -> bool:
        return len(self.runs) <= 1

    def reshape(self, shape: Shape) -> StridedView:
        return self if shape == self.shape else StridedView(self.stored, shape, self.runs)

    def transpose(self, order: Sequence[int]) -> StridedView | None:
        """None where an axis ends in the middle of a run, so that the data must move first."""
        axes = self._axes()
        return None if axes is None else self._permuted(axes, order)

    def stored_order(self) -> tuple[int, ...]:
        """The order of the axes that is nearest to the stored one."""
        axes = self._axes()
        if axes is None:
            return tuple(range(self.ndim))
        order = list(self.hint or range(self.ndim))
        places = [place for place, axis in enumerate(order) if axes[axis]]
        by_stride = sorted((order[place] for place in places), key=lambda a: -axes[a][-1].stride)
        for place, axis in zip(places, by_stride, strict=True):
            order[place] = axis
        return tuple(order)

    def unshuffled(self) -> tuple[StridedView, Array] | None:
        """The view with its last axis in stored order, and where each element of that axis was.

        A layer that weighs the whole axis can reorder its weights, and leave the data alone.
        """
        axes = self._axes()
        if axes is None or len(last := _joined(axes[-1])) < 2:
            return None
        order = sorted(range(len(last)), key=lambda index: -last[index].stride)
        runs = _joined([*(run for axis in axes[:-1] for run in axis), *(last[i] for i in order)])
        places = np.arange(self.shape[-1]).reshape([run.size for run in last]).transpose(order)
        return StridedView(self.stored, self.shape, runs, self.hint), places.ravel()

    def movement(self) -> tuple[Shape, tuple[int, ...]]:
        """The shape to give the stored tensor, and the transposition that then gives the view."""
        stored = sorted(self.runs, key=lambda run: -run.stride)
        return tuple(run.size for run in stored), tuple(map(stored.index, self.runs))

    def _axes(self) -> list[list[StridedRun]] | None:
        left = list(self.runs)
        axes: list[list[StridedRun]] = []
        for size in self.shape:
            axis: list[StridedRun] = []
            while (wanted := size // math.prod(run.size for run in axis)) > 1:
                run = left.pop(0)
                if wanted % run.size == 0:
                    axis.append(run)
                elif run.size % wanted == 0:
                    rest = StridedRun(run.size // wanted, run.stride)
                    axis.append(StridedRun(wanted, rest.size * rest.stride))
                    left.insert(0, rest)
                else:
                    return None
            axes.append(axis)
        return axes

    def _permuted(self, axes: list[list[StridedRun]], order: Sequence[int]) -> StridedView:
        return StridedView(
            self.stored,
            tuple(self.shape[axis] for axis in order),
            _joined(run for axis in order for run in axes[axis]),
            self.hint and tuple(list(order).index(axis) for axis in self.hint),
        )


def inverse(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(list(order).index(axis) for axis in range(len(order)))


def channels_last(rank: int) -> tuple[int, ...]:
    """The transposition from NCHW to NHWC, at any rank."""
    return (0, *range(2, rank), 1)


def _contiguous_axes(shape: Shape) -> list[list[StridedRun]]:
    return [
        [StridedRun(n, math.prod(shape[i + 1 :]))] if n > 1 else [] for i, n in enumerate(shape)
    ]


def _joined(runs: Iterable[StridedRun]) -> tuple[StridedRun, ...]:
    joined: list[StridedRun] = []
    for run in runs:
        if joined and joined[-1].stride == run.size * run.stride:
            joined[-1] = StridedRun(joined[-1].size * run.size, run.stride)
        elif run.size > 1:
            joined.append(run)
    return tuple(joined)
