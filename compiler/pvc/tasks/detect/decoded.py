"""Heads whose file tells how to decode them: in its own layers, or in SSD's last operator."""

from collections.abc import Iterator, Sequence

import numpy as np

from pvc.ir import Array, tail
from pvc.tasks.detect import MOST_BOXES
from pvc.tasks.detect.levels import Candidates, Cells, Unrecognised, expect, slope_along
from pvc.tasks.detect.reading import Reading, Subject, are_scores, tables_of
from pvc.tasks.detect.terms import Curve, Terms, affine, exp, joined, single

_NEAR = 1.35  # a grid spans its picture to within this factor
_Y_FIRST = [1, 0, 3, 2]


def _step(subject: Subject, kind: str) -> tail.Step | None:
    return next((step for step in subject.tail if step.kind == kind), None)


def ssd_operator(subject: Subject) -> Reading:
    step = _step(subject, tail.DETECTION_POST_PROCESS)
    expect(step, "it does not end in SSD's operator")
    assert step
    first, second, anchors = (*step.inputs, None, None)[:3]
    if not (isinstance(first, int) and isinstance(second, int) and isinstance(anchors, np.ndarray)):
        raise Unrecognised("its post-processing operator does not take boxes, scores and anchors")
    codes, scores = (
        terms.reshape(len(terms), -1, terms.shape[-1])
        for terms in (subject.ending.outputs[first], subject.ending.outputs[second])
    )
    options = step.options
    scales = np.array([options.get(f"{side}_scale", 0) for side in "xywh"], float)
    expect(
        codes.shape[1] == scores.shape[1] == anchors.size / 4
        and codes.shape[2] >= 4
        and all(scales > 0),
        "the anchors and options of its post-processing operator do not fit its boxes",
    )
    priors = anchors.reshape(-1, 4)[:, _Y_FIRST] * np.tile(subject.size, 2)
    box = from_anchors(affine(codes[..., _Y_FIRST], 1 / scales), priors[:, :2], priors[:, 2:])
    return Reading(
        "SSD",
        Candidates(box, False, single(scores)),
        {
            "background": scores.shape[2] > options.get("num_classes", 0) and scores.shape[2] > 1,
            "overlap": options.get("nms_iou_threshold", 0.5),
            "any_label": not options.get("use_regular_nms"),
            "most_boxes": min(max(options.get("max_detections", 10), 1), MOST_BOXES // 3),
            "resize": "stretch",
        },
        least=options.get("nms_score_threshold", 0),
    )


def from_anchors(codes: Terms, centres: Array, sizes: Array) -> Terms:
    """SSD's centre and size, from codes that have been scaled."""
    return joined([affine(codes[..., :2], sizes, centres), affine(exp(codes[..., 2:]), sizes)], 1)


def _in_pixels(subject: Subject, box: Terms, cells: Cells) -> tuple[Terms, bool, list[str]]:
    """How a box's numbers change from cell to cell tells their order, their form and their unit."""
    grid = cells.levels[0]
    offsets = box["offset"].sum(axis=0)[grid]
    across, down = slope_along(offsets, 1), slope_along(offsets, 0)
    if abs(across[1]) > abs(across[0]):
        box, across, down = box[..., _Y_FIRST], across[_Y_FIRST], down[_Y_FIRST]
    spans = np.array([across[0] * grid.shape[1], down[1] * grid.shape[0]])
    expect(spans.min() > 0.5 and abs(across[1]) < across[0] / 10, "its boxes are not decoded")
    usual = (np.ones(2), subject.size, np.full(2, subject.size.max()))
    unit = min(usual, key=lambda unit: np.abs(np.log(spans * unit / subject.size)).sum())
    notes = []
    if np.abs(np.log(spans * unit / subject.size)).max() > np.log(_NEAR):
        unit = subject.size / spans
        notes.append(
            f"The model's grid of boxes spans {spans[0]:.3g} by {spans[1]:.3g}, which is taken "
            "for the whole of its input."
        )
    return affine(box, np.tile(unit, 2)), bool(across[2] > across[0] / 2), notes


def _has_objectness(subject: Subject, box: Terms, scores: Terms, cells: Cells) -> bool:
    columns: int = scores.shape[2]
    if columns == 1 or len(subject.labels) in (columns, columns - 1):
        return len(subject.labels) == columns - 1 > 0
    sources = subject.ending.source_of(scores["index"][0, 0, :2])
    is_anchored = cells.anchor.any() or (box["curve"][..., 0] == Curve.SIGMOID).any()
    return bool(sources[0] != sources[1] or is_anchored or (box["curve"] == Curve.EXP).any())


def _pairs(subject: Subject) -> Iterator[tuple[Terms, Terms, bool]]:
    """Boxes with their scores, and whether those follow them in one output."""
    tables = [table for terms in subject.ending.outputs for table in tables_of(terms)]
    for table in tables:
        if table.shape[2] > 4:
            rest = single(table[..., 4:])
            if (rest["curve"][..., 0] == Curve.CONSTANT).all():  # YOLOv6's objectness of 1
                rest = rest[..., 1:]
            length = int(np.cumprod(are_scores(rest)).sum())
            if length and (subject.may_drop or length == rest.shape[2]):
                yield table[..., :4], rest[..., :length], True
    for box in tables:
        lists = (
            t for t in tables if box.shape[2] == 4 and t is not box and t.shape[1] == box.shape[1]
        )
        widest_first = sorted(map(single, lists), key=lambda table: -table.shape[2])
        yield from ((box, scores, False) for scores in widest_first if are_scores(scores).all())


def _family(box: Terms, has_objectness: bool, cells: Cells) -> str:
    curves = set(np.unique(box["curve"]))
    if Curve.SIGMOID_SQUARED in curves:
        return "YOLOv5"
    if Curve.EXP in curves and not has_objectness:
        return "SSD"
    if Curve.EXP in curves:
        return "YOLO with anchors" if cells.anchor.any() else "YOLOX"
    return "YOLOv8 or 11" if Curve.EXPECTATION in curves else "anchor-free"


def _suppression(subject: Subject) -> dict[str, float]:
    """That of the post-processing which was cut off."""
    if step := _step(subject, tail.NON_MAX_SUPPRESSION):
        given: Sequence[object] = step.inputs[3:]
        shares = [float(n.flat[0]) for n in given if isinstance(n, np.ndarray) and n.size == 1]
        overlap = next((share for share in shares if 0 < share < 1), None)  # after the most boxes
        return {"overlap": overlap} if overlap else {}
    return {"overlap": 1.0} if subject.is_end_to_end else {}


def _reading(subject: Subject, box: Terms, scores: Terms, is_joined: bool) -> Reading:
    cells, objectness = Cells(subject.ending, box[..., 0]), None
    read = np.concatenate(
        [box["index"], scores["index"][..., [0, -1]], scores["partner"][..., :1]], axis=None
    )
    sources = np.unique(subject.ending.source_of(read[read >= 0]))
    expect(
        subject.may_drop or len(sources) == len(subject.ending.sources), "it gives more than boxes"
    )
    box, corners, notes = _in_pixels(subject, box, cells)
    is_softmax = bool((scores["curve"] == Curve.SOFTMAX).all())
    if (scores["partner"] >= 0).all():
        objectness = scores[..., 0].copy()
        objectness["index"] = objectness["partner"]
    elif is_joined and not is_softmax and _has_objectness(subject, box, scores, cells):
        objectness, scores = scores[..., 0], scores[..., 1:]
    family, keys = _family(box, objectness is not None, cells), _suppression(subject)
    background = is_softmax and objectness is None and scores.shape[2] > 1
    return Reading(
        "YOLO26 or 10" if keys.get("overlap") == 1 else family,
        Candidates(box, corners, scores, objectness),
        {**keys, "background": background, "resize": "stretch" if family == "SSD" else "letterbox"},
        notes=tuple(notes),
    )


def in_graph(subject: Subject) -> Reading:
    problem = Unrecognised("it gives no boxes with scores")
    for pair in _pairs(subject):
        try:
            return _reading(subject, *pair)
        except Unrecognised as error:
            problem = error
    raise problem
