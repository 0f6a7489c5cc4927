"""Small detectors of each family, whose raw values a test can choose."""

import numpy as np

from pvc.ir import ops
from pvc.ir.builder import GraphBuilder

WIDTH, HEIGHT = 64, 48
SIZE = np.array([WIDTH, HEIGHT])


class Head:
    """Each of its convolutions reads a pooled image, with random weights."""

    def __init__(self):
        self.graph, self._random = GraphBuilder(), np.random.default_rng(0)
        self.image = self.graph.input("image", (1, HEIGHT, WIDTH, 3))

    def __call__(self, op, *inputs):
        tensors = (
            x if hasattr(x, "quantization") else self.graph.constant(np.float32(x)) for x in inputs
        )
        return self.graph.add(op, *tensors)

    def conv(self, stride, channels, spread=1.0, bias=0.0):
        pooled = self(
            ops.AveragePool2D(window=(stride, stride), stride=(stride, stride)), self.image
        )
        weights = self._random.normal(0, spread, (channels, 1, 1, 3))
        return self(ops.Conv2D(), pooled, weights, bias - weights.sum(axis=(1, 2, 3)) / 2)

    def rows(self, tensor, width):
        return self.graph.reshape(tensor, (1, tensor.size // width, width))

    def columns(self, tensor, start, stop):
        return self(ops.Slice((*map(range, tensor.shape[:-1]), range(start, stop))), tensor)

    def side_by_side(self, *tensors):
        return self(ops.Concat(len(tensors[0].shape) - 1), *tensors)

    def stacked(self, tensors):
        return self(ops.Concat(1), *tensors)


def cells(stride, anchors=1):
    """(candidates, 2): each one's column and row."""
    grid = np.meshgrid(np.arange(WIDTH // stride), np.arange(HEIGHT // stride))
    return np.stack(grid, -1).reshape(-1, 2).repeat(anchors, axis=0)


def patches(seed=0, zoom=1):
    colours = np.random.default_rng(seed).integers(0, 256, (HEIGHT // 8, WIDTH // 8, 3), np.uint8)
    return colours.repeat(8 * zoom, axis=0).repeat(8 * zoom, axis=1)


def spotter():
    """An int8 head of distances that boxes each red or green cell of 8 pixels."""
    graph = GraphBuilder()
    image = graph.input("image", (1, HEIGHT, WIDTH, 3))
    pooled = graph.add(ops.AveragePool2D(window=(8, 8), stride=(8, 8)), image)

    def conv(weights, bias):
        filters = graph.constant(np.reshape(weights, (-1, 1, 1, 3)).astype(float))
        return graph.add(ops.Conv2D(), pooled, filters, graph.constant(bias))

    scores = conv([[8, -8, 0], [-8, 8, 0]], [-4.0, -4.0])
    return graph.finish([scores, conv(np.full((4, 3), 1e-3), [0.5] * 4)])


def spots(*places, zoom=1):
    """A frame for `spotter`, from (column, row, channel)."""
    frame = np.zeros((HEIGHT // 8, WIDTH // 8, 3), np.uint8)
    frame[..., 2] = np.arange(WIDTH // 8) * 20 + 60
    for column, row, channel in places:
        frame[row, column, channel] = 255
    return frame.repeat(8 * zoom, axis=0).repeat(8 * zoom, axis=1)
