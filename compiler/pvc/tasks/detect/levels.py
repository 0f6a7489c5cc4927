"""From each candidate's terms to the few numbers of each grid that the firmware needs."""

from dataclasses import dataclass
from itertools import count

import numpy as np

from pvc.errors import Refusal
from pvc.ir import Array
from pvc.tasks.detect import CURVES, Field, Level
from pvc.tasks.detect.terms import Curve, Ending, Terms, added, affine, joined, single

_MOST_LEVELS = 15
# An anchor that a file keeps in 8 bits is off by up to this share of the picture.
_ANCHOR_ROUNDING = 0.006


class Unrecognised(Refusal):
    """The outputs are not of the head that was tried."""


def expect(condition: object, cause: str) -> None:
    if not condition:
        raise Unrecognised(cause)


@dataclass(frozen=True)
class Candidates:
    box: Terms  # (terms, candidates, 4), in the input's pixels
    corners: bool  # it is left, top, right and bottom; or else the centre and the size
    scores: Terms  # (1, candidates, classes)
    objectness: Terms | None = None  # (1, candidates)


class Cells:
    """Where each candidate lies, by the place of its first value in a convolution's output."""

    def __init__(self, ending: Ending, first: Terms) -> None:
        index = first["index"].max(axis=0)
        expect(index.min() >= 0, "its boxes do not come from its convolutions")
        self.source = ending.source_of(index)
        shapes = np.array([_grid(source.shape) for source in ending.sources])
        self.rows, self.columns, channels = shapes[self.source].T
        cell, channel = np.divmod(index - ending.starts[self.source], channels)
        self.y, self.x = np.divmod(cell, self.columns)
        present, places = np.unique(self.source, return_index=True)
        finest_first = np.lexsort((places, -shapes[present, :2].prod(axis=1)))
        # Each level's candidates, as (rows, columns, anchors).
        self.levels: list[Array] = []
        self.anchor, self.level = np.zeros_like(index), np.zeros_like(index)
        for number, source in zip(count(), present[finest_first]):
            own = np.flatnonzero(self.source == source)
            channels_used, self.anchor[own] = np.unique(channel[own], return_inverse=True)
            shape = (*shapes[source, :2], len(channels_used))
            expect(len(own) == np.prod(shape), "its candidates do not fill their grids")
            self.levels.append(own[np.argsort(index[own])].reshape(shape))
            self.level[own] = number

    @property
    def places(self) -> Array:
        """(candidates, 2): each one's column and row."""
        return np.stack([self.x, self.y], axis=-1)

    def strides(self, size: Array) -> Array:
        """(candidates, 2), for an input of this width and height."""
        return np.asarray(size / np.stack([self.columns, self.rows], axis=-1))


def _grid(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """Any other tensor than an image's is one cell."""
    return (shape[1], shape[2], shape[3]) if len(shape) == 4 else (1, 1, int(np.prod(shape)))


def slope_along(values: Array, axis: int) -> Array:
    """By least squares, for each place of the last axis."""
    ramp = np.arange(values.shape[axis]) - (values.shape[axis] - 1) / 2
    lines = np.moveaxis(values, axis, 0).reshape(len(ramp), -1, values.shape[-1])
    return np.asarray(ramp @ lines.mean(axis=1, dtype=np.float64) / (ramp @ ramp or 1))


def in_plain_form(candidates: Candidates) -> Candidates:
    """As centres or as corners: whichever makes each number a function of one source."""
    first, second = candidates.box[..., :2], candidates.box[..., 2:]
    if not (single(candidates.box)["curve"] < Curve.CONSTANT).all():
        if candidates.corners:
            other = [affine(added(first, second), 0.5), added(second, affine(first, -1))]
        else:
            other = [added(first, affine(second, half)) for half in (-0.5, 0.5)]
        box, corners = joined(other, 1), not candidates.corners
    else:
        box, corners = candidates.box, candidates.corners
    box = single(box)
    expect((box["curve"] < Curve.CONSTANT).all(), "pvc lacks the way in which it decodes boxes")
    return Candidates(box, corners, candidates.scores, candidates.objectness)


def _field(ending: Ending, terms: Terms, *, is_list: bool = False) -> Field:
    """`terms` is (cells, anchors, values), with several values only for the scores."""
    index, one = terms["index"], terms[0, 0, 0]
    source = int(ending.source_of(one["index"]))
    steps = [
        int(index[*np.eye(3, dtype=int)[a]] - one["index"]) if n > 1 else 0
        for a, n in enumerate(index.shape)
    ]
    expected = one["index"] + np.tensordot(steps, np.indices(index.shape), 1)
    expect(
        (index == expected).all()
        and (ending.source_of(np.array([index.min(), index.max()])) == source).all()
        and (terms["curve"] == one["curve"]).all()
        and one["curve"] < Curve.CONSTANT
        and all(np.allclose(terms[key], one[key], 1e-3, 1e-4) for key in ("slope", "shift")),
        "its candidates are not all decoded alike",
    )
    length, step = (index.shape[2], steps[2] or 1) if is_list else (one["length"], one["step"])
    expect(
        one["curve"] != Curve.SOFTMAX or one["length"] == length, "its softmax is over other values"
    )
    slope, shift = one["slope"], one["shift"]
    if is_list and one["curve"] == Curve.LINEAR:
        slope, shift = one["gain"], one["offset"]
    expect(slope > 0 or not is_list, "its scores fall where their logits rise")
    first = int(one["index"] - ending.starts[source])
    curve = CURVES[one["curve"]]
    where = source, first, steps[0], steps[1], int(length), int(step)
    return Field(*where, curve, float(slope), float(shift))


def _priors(box: Terms, corners: bool, size: Array) -> tuple[tuple[float, float], Array]:
    """The stride, and a base and a gain for each anchor; or, off any grid, for each candidate."""
    offsets, gains = box["offset"].astype(np.float64), box["gain"].astype(np.float64)
    stride = np.array([slope_along(offsets, 1)[0], slope_along(offsets, 0)[1]])
    moves = np.moveaxis(np.indices(box.shape[:2])[::-1], 0, -1)[:, :, None] * stride
    own = np.concatenate([offsets - np.concatenate([moves, moves * corners], -1), gains], -1)
    usual = own.mean(axis=(0, 1))
    allowed = np.concatenate(
        [np.tile(_ANCHOR_ROUNDING * size, (len(usual), 2)), 0.01 * np.abs(usual[:, 4:])], -1
    )
    if (np.abs(own - usual) > allowed).any():
        return (0, 0), np.concatenate([offsets, gains], -1)
    return (float(stride[0]), float(stride[1])), usual[:1] if (usual == usual[0]).all() else usual


def levels_of(ending: Ending, candidates: Candidates, size: Array) -> tuple[Level, ...]:
    """For candidates in plain form. Each field's `output` is one of the ending's sources."""
    levels = []
    for grid in Cells(ending, candidates.box[..., 0]).levels:
        rows, columns, anchors = grid.shape
        stride, priors = _priors(candidates.box[0, grid], candidates.corners, size)
        chosen = grid.reshape(-1, anchors)
        box, objectness = candidates.box[0, chosen], candidates.objectness
        levels.append(
            Level(
                rows,
                columns,
                anchors,
                stride,
                tuple(priors.round(4).ravel().tolist()),
                tuple(_field(ending, box[..., [n]]) for n in range(4)),
                None
                if objectness is None
                else _field(ending, objectness[0, chosen, None], is_list=True),
                _field(ending, candidates.scores[0, chosen], is_list=True),
            )
        )
    expect(len(levels) <= _MOST_LEVELS, f"it has more than {_MOST_LEVELS} grids")
    return tuple(levels)
