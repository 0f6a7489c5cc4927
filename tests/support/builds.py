"""Small builds with random weights, and frames for them."""

import numpy as np

from pvc.build.pipeline import build
from pvc.ir import ops
from pvc.ir.builder import GraphBuilder
from pvc.ir.quantization import quantization_of
from pvc.project.settings import UartSettings
from support.grower import Grower
from support.networks import conv, dense, network
from support.projects import int8_graph, save

STEERING = ("left", "Straight", "right", 'no "line" */ 猫')


def built(folder, graph, target, **keys):
    model = save(graph, folder / "net.tflite")
    return build(model, target=target, out=folder / target, **keys)


def classifier(folder, target, **keys):
    graph = network("inverted_residual", size=24, depth=2, classes=4)
    return built(folder, graph, target, labels=STEERING, pixel_range="0:1", **keys)


def line_follower(folder, target, **keys):
    """It steers to the third of the picture that holds most of the line."""
    g = Grower(0)
    x = g.builder.input("line", (1, 24, 24, 1), np.int8, quantization_of(1 / 255, -128))
    g.values[x] = np.full((1, *x.shape), -128, np.int8)
    thirds = np.zeros((4, 24, 24), np.int8)
    for third in range(3):
        thirds[third, :, 8 * third : 8 * third + 8] = 127
    weights = g.builder.constant(thirds.reshape(4, -1), "thirds", quantization_of(0.2 / 127))
    flat = g.add(ops.Reshape((1, x.size)), x)
    logits = g.add(ops.FullyConnected(), flat, weights, quantization=quantization_of(0.1, -128))
    graph = g.builder.finish([g.add(ops.Softmax(), logits)])
    keys = {"binarize": "auto", "resize": "stretch", "window": 3, "uart": UartSettings(), **keys}
    return built(folder, graph, target, labels=STEERING, pixel_range="0:1", **keys)


def detector(folder, target, **keys):
    g = Grower(1)
    x = conv(g, conv(g, g.input((1, 32, 32, 3)), 8, stride=2), 8, stride=2)
    graph = g.finish(g.add(ops.Softmax(), conv(g, x, 3, 1, activation=ops.Activation.NONE)))
    return built(folder, graph, target, labels=("cup", "ball"), pixel_range="0:1", **keys)


QUARTERS = {"labels": list("abcd"), "pixel_range": "0:1", "resize": "stretch", "window": 3}
LIT = ("ac", "ac", "abd", "bd", "", "")
MOSTLY_LIT = [list(lit) for lit in ("ac", "ac", "ac", "abd", "bd", "")]


def quarters():
    """Four sigmoids, each of which tells whether one quarter of the rows is light."""
    graph = GraphBuilder()
    x = graph.reshape(graph.input("image", (1, 16, 16, 1)), (1, 256))
    weights, bias = graph.constant(np.eye(4).repeat(64, axis=1) / 8), graph.constant([-4.0] * 4)
    logits = graph.add(ops.FullyConnected(), x, weights, bias)
    return int8_graph(graph.finish([graph.add(ops.Logistic(), logits)]))


def lit_quarters(lit, height=120, width=160):
    levels = np.uint8([220 if label in lit else 0 for label in "abcd"])
    return np.tile(levels.repeat(height // 4)[:, None], (1, width))


def two_way(folder, target, **keys):
    """Two inputs and two outputs, none of them an image."""
    g = Grower(2)
    x = g.add(ops.Add(), dense(g, g.input((1, 20)), 12), g.input((1, 12)))
    return built(folder, g.finish(x, dense(g, x, 5)), target, **keys)


def scenery(count, height=120, width=160):
    """RGB frames of coloured patches."""
    patches = np.random.default_rng(0).integers(0, 256, (count, 3, 4, 3), np.uint8)
    return list(patches.repeat(height // 3, axis=1).repeat(width // 4, axis=2))


def floor(line_at=None):
    """A grey frame, with a dark line from top to bottom whose left edge is `line_at`."""
    pixels = np.random.default_rng(0).integers(170, 180, (120, 160), np.uint8)
    if line_at is not None:
        pixels[:, line_at : line_at + 20] = 40
    return pixels
