"""Heads whose file ends before their boxes are decoded. Each function is one family's formula."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pvc.errors import Refusal
from pvc.ir import Array
from pvc.ir.quantization import is_integer
from pvc.tasks.detect import Head
from pvc.tasks.detect.decoded import from_anchors
from pvc.tasks.detect.levels import Candidates, Cells, Unrecognised, expect
from pvc.tasks.detect.reading import Reading, Subject, are_scores, tables_of
from pvc.tasks.detect.terms import (
    Curve,
    Terms,
    affine,
    exp,
    expectation,
    joined,
    product,
    sigmoid,
    single,
    softmax,
    tanh,
)

_BINS = 16  # of each of YOLOv8's distances
_SSD_VARIANCES = np.array([0.1, 0.1, 0.2, 0.2])
_BLAZEFACE_VALUES = 16  # a box and six landmarks


def _is_raw(terms: Terms) -> bool:
    return bool((terms["curve"] == Curve.LINEAR).all() and not terms["offset"].any())


def _share(terms: Terms, squash: Callable[[Terms], Terms] = sigmoid) -> Terms:
    """Exporters stop before a score's sigmoid, or after it."""
    return squash(terms) if _is_raw(terms) else single(terms)


def _table(subject: Subject, width: int) -> Terms:
    """All the outputs' candidates, where each has so many values in a row."""
    outputs = subject.ending.outputs
    return joined([terms.reshape(len(terms), -1, width) for terms in outputs], 0)


def _grids(subject: Subject) -> list[list[Terms]]:
    """The outputs of each size of grid, as (1, cells, channels)."""
    by_size: dict[tuple[int, ...], list[Terms]] = {}
    for terms in map(single, subject.ending.outputs):
        expect(terms.ndim == 5, "its outputs are not grids, 1xHxWxC")
        by_size.setdefault(terms.shape[2:4], []).append(terms.reshape(1, -1, terms.shape[-1]))
    return list(by_size.values())


def distances(subject: Subject) -> Reading:
    """Each grid has class logits, and the distances from a cell's centre to its box's sides."""
    boxes, lists = [], []
    for parts in _grids(subject):
        if len(parts) == 1 and parts[0].shape[2] > 4 * _BINS:
            parts[:] = [parts[0][..., 4 * _BINS :], parts[0][..., : 4 * _BINS]]
        expect(len(parts) == 2, "each grid must have an output of scores and one of distances")
        scores, box = parts if parts[1].shape[2] in (4, 4 * _BINS) else parts[::-1]
        expect(box.shape[2] in (4, 4 * _BINS), f"its distances must have 4 or {4 * _BINS} channels")
        if box.shape[2] > 4:
            box = expectation(affine(softmax(box.reshape(1, -1, 4, _BINS)), np.arange(_BINS)))
        boxes.append(box)
        lists.append(_share(scores))
    expect(len({scores.shape[2] for scores in lists}) == 1, "its grids differ in their classes")
    box = joined(boxes, 0)
    cells = Cells(subject.ending, box[..., 0])
    strides = np.tile(cells.strides(subject.size), 2)
    box = affine(box, strides * [-1, -1, 1, 1], strides * np.tile(cells.places + 0.5, 2))
    is_yolo = bool((box["curve"] == Curve.EXPECTATION).any())
    keys = {} if is_yolo else {"resize": "stretch", "blends": True}
    return Reading("anchor-free", Candidates(box, True, joined(lists, 0)), keys)


def _as_they_are(corners: bool, subject: Subject) -> Reading:
    """Decoded by steps that pvc cannot follow, or cannot compile."""
    expect(len(subject.ending.outputs) == 1, "it must have one output, of boxes and then scores")
    table = single(next(tables_of(subject.ending.outputs[0])))
    expect(table.shape[2] > 4, "each candidate must have a box and then scores")
    output = subject.ending.graph.outputs[0]
    is_normalised = is_integer(output) and 256 * output.scale < subject.size.min() / 4
    box = affine(table[..., :4], np.tile(subject.size, 2) if is_normalised else 1)
    if 0 < len(subject.labels) == table.shape[2] - 5:
        return Reading("decoded", Candidates(box, corners, table[..., 5:], table[..., 4]))
    return Reading("decoded", Candidates(box, corners, table[..., 4:]))


def ultralytics(subject: Subject) -> Reading:
    """An ONNX file whose layers pvc cannot read, and whose metadata tells its head."""
    graph, classes = subject.ending.graph, len(subject.labels)
    is_told = subject.metadata.get("task") == "detect" and not subject.is_end_to_end
    expect(is_told and not graph.nodes and classes + 4 in graph.outputs[0].shape, "no metadata")
    return _as_they_are(False, subject)


def _pairs(subject: Subject) -> Array:
    if not subject.anchors:
        raise Refusal("this head needs --anchors, in the input's pixels and finest grid first")
    return np.reshape(subject.anchors, (-1, 2))


def _anchors_per_cell(subject: Subject) -> int:
    """The user's anchors are shared out among the grids, or else each grid has them all."""
    sources, pairs = subject.ending.sources, len(_pairs(subject))
    channels = {source.shape[-1] for source in sources}
    expect(len(channels) == 1, "its grids differ in their channels")
    each, count = channels.pop(), len(sources)
    fitting = [
        anchors
        for anchors in ([pairs // count] * (pairs % count == 0) + [pairs])
        if each % anchors == 0 and each // anchors > 5
    ]
    fitting = [n for n in fitting if each // n - 5 == len(subject.labels)] or fitting
    if not fitting:
        raise Refusal(
            f"--anchors: {pairs} anchor(s) do not fit {count} grid(s) of {each} channels, which "
            "hold a box, an objectness and the classes' scores for each anchor"
        )
    return next((anchors for anchors in fitting if anchors > 1), 1)


def _grid_yolo(version: int, subject: Subject) -> Reading:
    per_cell, pairs = _anchors_per_cell(subject), _pairs(subject)
    table = _table(subject, subject.ending.sources[0].shape[-1] // per_cell)
    cells = Cells(subject.ending, table[..., 0])
    anchors, strides = (
        pairs[(cells.level * per_cell + cells.anchor) % len(pairs)],
        cells.strides(subject.size),
    )
    if version == 5:
        centre, side = affine(_share(table[..., :2]), 2, -0.5), _share(table[..., 2:4])
        size = affine(product(side, side), 4 * anchors)
    else:
        centre, size = _share(table[..., :2]), affine(exp(table[..., 2:4]), anchors)
    box = joined([affine(centre, strides, strides * cells.places), size], 1)
    scores = _share(table[..., 5:], softmax if version == 2 else sigmoid)
    keys = {"resize": "letterbox" if version == 5 else "stretch"}
    return Reading(f"YOLOv{version}", Candidates(box, False, scores, _share(table[..., 4])), keys)


def yolox(subject: Subject) -> Reading:
    outputs = subject.ending.outputs
    tables = [next(tables_of(terms)) for terms in outputs]
    expect(len({table.shape[2] for table in tables}) == 1, "its outputs differ in their channels")
    table = single(joined(tables, 0))
    expect(table.shape[2] > 5 and _is_raw(table[..., :4]), "it must give raw boxes, then scores")
    cells = Cells(subject.ending, table[..., 0])
    if not subject.is_asked:  # its box, objectness and classes each have a convolution
        branches = set(subject.ending.source_of(table["index"][0, 0, 3:6]))
        is_one_anchor = len(cells.levels) > 1 and not cells.anchor.any()
        expect(
            len(branches) == 3 and is_one_anchor and are_scores(table[..., 4:]).all(), "no YOLOX"
        )
    strides = cells.strides(subject.size)
    centre = affine(table[..., :2], strides, strides * cells.places)
    box = joined([centre, affine(exp(table[..., 2:4]), strides)], 1)
    return Reading("YOLOX", Candidates(box, False, _share(table[..., 5:]), _share(table[..., 4])))


def _codes_and_scores(subject: Subject, is_code: Callable[[Terms], bool]) -> tuple[Terms, Terms]:
    outputs = subject.ending.outputs
    expect(len(outputs) == 2, "it must have two outputs, of boxes and of scores")
    tables = [single(next(tables_of(terms))) for terms in outputs]
    codes, scores = tables if is_code(tables[0]) else tables[::-1]
    expect(is_code(codes) and codes.shape[1] == scores.shape[1], "it has no box for each score")
    return codes, scores


def _ssd_outputs(subject: Subject) -> tuple[Terms, Terms]:
    return _codes_and_scores(subject, lambda table: table.shape[2] == 4 and _is_raw(table))


def ssd(subject: Subject) -> Reading:
    codes, scores = _ssd_outputs(subject)
    cells, pairs = Cells(subject.ending, codes[..., 0]), _pairs(subject)
    counts = [level.shape[2] for level in cells.levels]
    if len(pairs) != sum(counts):
        each = ", ".join(map(str, counts))
        raise Refusal(
            f"--anchors: its grids have {each} anchors, and this gives {len(pairs)} in all"
        )
    sizes = pairs[np.cumsum([0, *counts])[cells.level] + cells.anchor]
    centres = (cells.places + 0.5) * cells.strides(subject.size)
    box = from_anchors(affine(codes, _SSD_VARIANCES), centres, sizes)
    has_background = scores.shape[2] > 1
    scores = _share(scores, softmax if has_background else sigmoid)
    keys = {"background": has_background, "resize": "stretch"}
    return Reading("SSD", Candidates(box, False, scores), keys)


def _within_cells(cells: Cells) -> Array:
    """Each anchor is at its cell's centre, unless depth-to-space has made four cells of one."""
    places = np.full(cells.places.shape, 0.5)
    for level in cells.levels:
        rows, columns, anchors = level.shape
        if anchors % 4 == 0 and columns > 1:
            finer = level.reshape(rows, columns, 2, 2, -1).swapaxes(1, 2)
            if (np.diff(finer.ravel()) == 1).all():
                places[finer] = 0.25 + np.moveaxis(np.indices(finer.shape)[[3, 1]], 0, -1) / 2
    return places


def blazeface(subject: Subject) -> Reading:
    """Its anchors are its cells' centres, and its boxes are in pixels from there."""
    codes, scores = _codes_and_scores(subject, lambda table: table.shape[2] >= 4 and _is_raw(table))
    is_its_own = codes.shape[2] == _BLAZEFACE_VALUES and scores.shape[2] == 1 and _is_raw(scores)
    expect(subject.is_asked or is_its_own, "no BlazeFace")
    cells = Cells(subject.ending, codes[..., 0])
    expect(cells.columns.max() > 1, "its boxes do not come from grids")
    centres = (cells.places + _within_cells(cells)) * cells.strides(subject.size)
    box = affine(codes[..., :4], 1, np.pad(centres, ((0, 0), (0, 2))))
    keys = {"overlap": 0.3, "blends": True, "padding": 0}
    return Reading("BlazeFace", Candidates(box, False, _share(scores)), keys, least=0.5)


def fastestdet(subject: Subject) -> Reading:
    """One grid, of an objectness, a box and a softmax."""
    table, *others = (part for parts in _grids(subject) for part in parts)
    expect(not others and table.shape[2] > 5 and _is_raw(table[..., 1:5]), "it must have one grid")
    curves = table["curve"][0, 0, [0, 5]].tolist()
    expect(subject.is_asked or curves == [Curve.SIGMOID, Curve.SOFTMAX], "no FastestDet")
    cells = Cells(subject.ending, table[..., 1])
    strides = cells.strides(subject.size)
    centre = affine(tanh(table[..., 1:3]), strides, strides * cells.places)
    box = joined([centre, affine(sigmoid(table[..., 3:5]), subject.size)], 1)
    candidates = Candidates(box, False, _share(table[..., 5:], softmax), _share(table[..., 0]))
    keys = {"geometric": True, "overlap": 0.45, "resize": "stretch"}
    return Reading("FastestDet", candidates, keys, least=0.65)


HEADS: dict[Head, Callable[[Subject], Reading]] = {
    "distances": distances,
    "centres": partial(_as_they_are, False),
    "corners": partial(_as_they_are, True),
    "yolov2": partial(_grid_yolo, 2),
    "yolov3": partial(_grid_yolo, 3),
    "yolov5": partial(_grid_yolo, 5),
    "yolox": yolox,
    "ssd": ssd,
    "blazeface": blazeface,
    "fastestdet": fastestdet,
}


def _is_like(read: Callable[[Subject], object], subject: Subject) -> bool:
    try:
        read(subject)
    except Unrecognised:
        return False
    return True


def missing_flags(subject: Subject) -> str | None:
    """What the user must tell of a model that looks like a detector's raw head."""
    anchors = "--anchors W,H,... in the input's pixels, finest grid first"
    shapes = [source.shape for source in subject.ending.sources]
    if any(len(shape) != 4 or 4 * shape[2] > subject.size[0] for shape in shapes):
        return None
    if _is_like(_ssd_outputs, subject) and len(shapes) > 2:
        return f"an SSD, but the file does not tell its anchors. Give --head ssd and {anchors}"
    if (
        len(shapes) > 1
        and _is_like(distances, subject)
        and any(s[3] not in (18, 255) for s in shapes)
    ):
        return "an anchor-free detector, but the file does not tell that. Give --head distances"
    (channels, *others) = {shape[3] for shape in shapes}
    is_pyramid = len({shape[1] for shape in shapes}) == len(shapes) > 1
    is_coarse = len(shapes) == 1 and shapes[0][2] > 2 and 16 * shapes[0][2] <= subject.size[0]
    has_anchors = any(channels % n == 0 and 5 < channels // n < 100 for n in (3, 5))
    if not others and has_anchors and (is_pyramid or is_coarse):
        return (
            "a YOLO, but the file does not tell its anchors or how they are decoded. Give --head "
            f"yolov2 (also for ST's YOLOX), yolov3 or yolov5, and {anchors}"
        )
    return None
