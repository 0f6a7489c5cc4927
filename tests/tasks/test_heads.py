"""Each family's head is recognised by its structure, and decoded as its own formula has it."""

from pathlib import Path

import numpy as np
import pytest

from pvc.build.request import Request
from pvc.build.shorten import cut_for_task
from pvc.errors import Refusal
from pvc.formats import LoadedModel
from pvc.ir import compose, ops, tail
from pvc.ir.interpreter import run_graph
from pvc.project.settings import Settings
from pvc.quantize import to_int8
from pvc.runtime.app import App, TensorSpec
from pvc.runtime.model import Model
from pvc.tasks.detect.cutting import with_sigmoids, without_sigmoids
from pvc.vision import Preprocessing
from support.detectors import HEIGHT, SIZE, WIDTH, Head, cells, patches

ZOOM, CLASSES, STRIDES = 16, 3, (8, 16)
ANCHORS = np.array([[[10, 13], [16, 30]], [[33, 23], [30, 41]]])
ANCHORS_FLAG = ",".join(map(str, ANCHORS.ravel()))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(axis=-1, keepdims=True)


def corners(centres, sizes):
    return np.c_[centres - sizes / 2, centres + sizes / 2]


def joined(per_level):
    return np.concatenate([per_level(n, stride) for n, stride in enumerate(STRIDES)])


def places(anchors=1):
    return joined(lambda _, stride: cells(stride, anchors))


def strides(anchors=1):
    return joined(lambda _, stride: np.full((len(cells(stride, anchors)), 1), stride))


SIZES = joined(lambda n, stride: np.tile(ANCHORS[n], (len(cells(stride)), 1)))


def table(h, width, anchors=1, **options):
    return h.stacked([h.rows(h.conv(s, anchors * width, **options), width) for s in STRIDES])


def anchor_free(h, sides, unit):
    centres, steps = places() + 0.5, strides() / unit
    low = h(ops.Mul(), h(ops.Sub(), centres, h.columns(sides, 0, 2)), steps)
    high = h(ops.Mul(), h(ops.Add(), h.columns(sides, 2, 4), centres), steps)
    return low, high, h(ops.Logistic(), table(h, CLASSES, spread=3))


def yolov8(h):
    """Normalised, and with its candidates last."""
    bins = h(ops.Softmax(), h.graph.reshape(table(h, 16), (1, len(places()), 4, 4)))
    sides = h.rows(h(ops.Conv2D(), bins, np.arange(4).reshape(1, 1, 1, 4), [0]), 4)
    low, high, scores = anchor_free(h, sides, SIZE)
    centre, size = h(ops.Mul(), h(ops.Add(), low, high), 0.5), h(ops.Sub(), high, low)
    outputs = [h(ops.Transpose((0, 2, 1)), h.side_by_side(centre, size, scores))]
    return outputs, lambda y: (corners(y.T[:, :2] * SIZE, y.T[:, 2:4] * SIZE), y.T[:, 4:]), {}


def yolo26(h):
    low, high, scores = anchor_free(h, table(h, 4, spread=0.3, bias=1), 1)
    top_k = tail.Step(tail.TOP_K, "top", (1,), ("best",), {"k": 10})
    return [h.side_by_side(low, high), scores], lambda *y: y, {"tail": (top_k,)}


def yolov5(h):
    shares = h(ops.Logistic(), table(h, 5 + CLASSES, 2, spread=2, bias=0.5))
    centre = h(ops.Add(), h(ops.Mul(), h.columns(shares, 0, 2), 2), places(2) - 0.5)
    size = h(ops.Power(2), h(ops.Mul(), h.columns(shares, 2, 4), 2))
    box = h(ops.Mul(), centre, strides(2)), h(ops.Mul(), size, SIZES)
    outputs = [h.side_by_side(*box, h.columns(shares, 4, 5 + CLASSES))]
    return outputs, lambda y: (corners(y[:, :2], y[:, 2:4]), y[:, 4:5] * y[:, 5:]), {}


def pixels_and_logits_from_one_convolution(h):
    spread = np.array([2] * 4 + [3] * CLASSES).reshape(-1, 1, 1, 1)
    raw = table(h, 4 + CLASSES, spread=spread, bias=np.array([0, 0, 30, 30, 0, 0, 0]))
    box = h(ops.Add(), h.columns(raw, 0, 4), np.pad((places() + 0.5) * strides(), ((0, 0), (0, 2))))
    outputs = [h.side_by_side(box, h(ops.Logistic(), h.columns(raw, 4, 7)))]
    return outputs, lambda y: (corners(y[:, :2], y[:, 2:4]), y[:, 4:]), {}


def yolox(h):
    parts = (
        table(h, 4, spread=0.5, bias=0.5),
        *(h(ops.Logistic(), table(h, n, spread=3)) for n in (1, CLASSES)),
    )

    def decode(y):
        box = corners((y[:, :2] + places()) * strides(), np.exp(y[:, 2:4]) * strides())
        return box, y[:, 4:5] * y[:, 5:]

    return [h.side_by_side(*parts)], decode, {}


def raw_yolo(version):
    def head(h):
        def decode(*grids):
            y = np.concatenate([grid.reshape(-1, 5 + CLASSES) for grid in grids[::-1]])
            if version == 5:
                centre, size = 2 * sigmoid(y[:, :2]) - 0.5, (2 * sigmoid(y[:, 2:4])) ** 2
            else:
                centre, size = sigmoid(y[:, :2]), np.exp(y[:, 2:4])
            scores = (softmax if version == 2 else sigmoid)(y[:, 5:]) * sigmoid(y[:, 4:5])
            return corners((centre + places(2)) * strides(2), size * SIZES), scores

        bias = np.tile([0, 0, 0, 0, 1, 0, 0, 0], 2)
        grids = [h.conv(stride, 2 * (5 + CLASSES), bias=bias) for stride in STRIDES[::-1]]
        return grids, decode, {"head": f"yolov{version}", "anchors": ANCHORS_FLAG}

    head.__name__ = f"raw_yolov{version}"
    return head


def ssd_boxes(codes, centres):
    return corners(centres + codes[:, :2] * SIZES / 10, np.exp(codes[:, 2:] / 5) * SIZES)


def raw_ssd(h):
    def decode(scores, codes):
        return ssd_boxes(codes, (places(2) + 0.5) * strides(2)), scores[:, 1:]

    scores = h(ops.Softmax(), table(h, 1 + CLASSES, 2, spread=3))
    return [scores, table(h, 4, 2)], decode, {"head": "ssd", "anchors": ANCHORS_FLAG}


def ssd_operator_with_anchors_off_the_grid(h):
    centres = np.random.default_rng(1).uniform(10, 40, SIZES.shape)
    anchors = np.c_[centres / SIZE, SIZES / SIZE][:, [1, 0, 3, 2]]
    options = {"x_scale": 10, "y_scale": 10, "w_scale": 5, "h_scale": 5, "num_classes": CLASSES}
    step = tail.Step(tail.DETECTION_POST_PROCESS, "last", (0, 1, anchors), (), options)
    outputs = [table(h, 4, 2), h(ops.Logistic(), table(h, 1 + CLASSES, 2, spread=3))]
    return (
        outputs,
        lambda c, s: (ssd_boxes(c[:, [1, 0, 3, 2]], centres), s[:, 1:]),
        {"tail": (step,)},
    )


def blazeface(h):
    def decode(codes, logits):
        return corners(codes[:, :2] + (places(2) + 0.5) * strides(2), codes[:, 2:4]), sigmoid(
            logits
        )

    return (
        [table(h, 16, 2, bias=np.tile([0, 0, 20, 20] + [90] * 12, 2)), table(h, 1, 2, spread=5)],
        decode,
        {},
    )


def blazeface_after_depth_to_space(h):
    def finer(width, **options):
        return h.rows(compose.depth_to_space(h.graph, h.conv(16, 4 * width, **options), 2), width)

    def decode(codes, logits):
        return corners(codes[:, :2] + (cells(8) + 0.5) * 8, codes[:, 2:4]), sigmoid(logits)

    return [finer(16, bias=np.tile([0, 0, 20, 20] + [90] * 12, 4)), finer(1, spread=5)], decode, {}


def fastestdet(h):
    def decode(grid):
        y = grid.reshape(-1, 5 + CLASSES)
        box = corners((np.tanh(y[:, 1:3]) + cells(8)) * 8, sigmoid(y[:, 3:5]) * SIZE)
        return box, y[:, :1] ** 0.6 * y[:, 5:] ** 0.4

    parts = (
        h(ops.Logistic(), h.conv(8, 1, 3)),
        h.conv(8, 4),
        h(ops.Softmax(), h.conv(8, CLASSES, 3)),
    )
    return [h.side_by_side(*parts)], decode, {}


def distances(h):
    def decode(*y):
        scores, sides = (
            np.concatenate([g.reshape(-1, g.shape[-1]) for g in y[n::2]]) for n in (0, 1)
        )
        return (np.tile(places() + 0.5, 2) + sides * [-1, -1, 1, 1]) * strides(), sigmoid(scores)

    grids = [each for s in STRIDES for each in (h.conv(s, 4, 3), h.conv(s, 4, 0.3, 1))]
    return grids, decode, {"head": "distances"}


def shortened(graph, tail=(), **keys):
    settings = Settings().with_flags(model=Path("net.onnx"), **keys)
    return cut_for_task(
        Request(settings, settings.model), LoadedModel(graph, "onnx", "float", tail=tail)
    )


def model_of(graph, task):
    class Engine:
        def run(self, inputs):
            return run_graph(graph, inputs)

    inputs, outputs = (tuple(map(TensorSpec.of, side)) for side in (graph.inputs, graph.outputs))
    pixels = Preprocessing(HEIGHT, WIDTH, 3, (0, 1))
    return Model(Engine(), App("net", inputs, outputs, task.labels(()), pixels, task))


HEADS = [
    *(yolov8, yolo26, yolov5, yolox, pixels_and_logits_from_one_convolution, distances),
    *(raw_ssd, ssd_operator_with_anchors_off_the_grid, blazeface, fastestdet),
    *map(raw_yolo, (2, 3, 5)),
    blazeface_after_depth_to_space,
]


def compared(head, is_int8):
    """Each wanted candidate, and each of pvc's, as corners in the frame, a score and a label."""
    h = Head()
    outputs, decode, keys = head(h)
    whole = h.graph.finish(outputs)
    found = shortened(whole, threshold=0.3, overlap=1, most_boxes=300, **keys)
    graph, task = found.loaded.graph, found.findings.task
    assert all(isinstance(graph.producer[output].op, ops.Conv2D) for output in graph.outputs)
    if is_int8:
        samples = [[np.float32(patches(seed)[None] / 255)] for seed in range(4)]
        graph = without_sigmoids(
            to_int8(with_sigmoids(graph, task.levels), lambda: iter(samples)).graph
        )
    boxes, scores = decode(*(y[0] for y in run_graph(whole, [np.float32(patches()[None] / 255)])))
    wanted = np.c_[boxes.clip(0, np.tile(SIZE, 2)) * ZOOM, scores.max(1), scores.argmax(1)]
    answer = model_of(graph, task).predict(patches(zoom=ZOOM)).boxes
    return wanted, np.array([[x, y, x + w, y + h, c, int(n)] for n, c, (x, y, w, h) in answer])


@pytest.mark.parametrize("head", HEADS)
def test_float_candidates_are_those_of_the_formula(head):
    wanted, found = compared(head, is_int8=False)
    wanted = wanted[wanted[:, 4] >= 0.3]
    assert len(found) == len(wanted) > 10
    assert list(found[:, 4]) == sorted(found[:, 4], reverse=True)
    for row in wanted:
        assert (np.abs(found - row) <= [3, 3, 3, 3, 0.002, 0]).all(axis=1).any(), row


@pytest.mark.parametrize(
    "head", [yolov8, yolov5, pixels_and_logits_from_one_convolution, raw_ssd, blazeface, fastestdet]
)
def test_int8_keeps_the_scores_apart_from_the_boxes(head):
    wanted, found = compared(head, is_int8=True)
    for row in wanted[wanted[:, 4] >= 0.35]:
        assert (np.abs(found - row)[:, :5] <= [ZOOM] * 4 + [0.03]).all(axis=1).any(), row


@pytest.mark.parametrize("head", [raw_ssd, raw_yolo(3)])
def test_anchors_are_never_guessed(head):
    h = Head()
    outputs, _, keys = head(h)
    graph = h.graph.finish(outputs if head is raw_ssd else [h.conv(s, 18) for s in STRIDES])
    found = shortened(graph)
    assert found.loaded.graph is graph and not found.findings.task
    assert "--anchors" in found.findings.missing
    for flags in (
        {"task": "detect"},
        {"head": keys["head"]},
        keys | {"anchors": "1,2," * 6 + "1,2"},
    ):
        with pytest.raises(Refusal, match="--anchors"):
            shortened(graph, **flags)


def test_raw_keeps_the_whole_graph_and_so_do_keypoints_unless_boxes_are_asked_for():
    h = Head()
    (boxes,), _, _ = yolov5(h)
    graph = h.graph.finish([boxes])
    assert shortened(graph, task="raw").loaded.graph is graph
    pose = h.graph.finish([h.side_by_side(boxes, table(h, 6, 2))])
    assert shortened(pose).loaded.graph is pose
    assert shortened(pose, task="detect").findings.task.classes == CLASSES
