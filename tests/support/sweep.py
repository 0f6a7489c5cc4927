"""Layers of many shapes, for fitting the prices of kernels that a schedule would seldom pick."""

from itertools import cycle

from pvc.ir import Graph, ops
from pvc.ir.quantization import for_range
from support.grower import Grower

# The input, the outputs or None for depthwise, the window, the stride, and whether a pool follows.
_LAYERS = [
    ((1, 1, 400), 3, 1, 1, False),
    ((1, 1, 1440), 40, 1, 1, False),
    ((1, 1, 768), 24, 1, 1, False),
    ((1, 1, 1026), 9, 1, 1, False),
    ((1, 1, 64), 60, 1, 1, False),
    ((1, 1, 128), 20, 1, 1, False),
    ((6, 12, 8), 20, 1, 1, False),
    ((5, 7, 4), 12, 1, 1, False),
    ((4, 6, 24), 16, 1, 1, False),
    ((3, 5, 96), 12, 1, 1, False),
    ((8, 20, 3), 8, 3, 2, False),
    ((8, 16, 1), 8, 3, 1, True),
    ((4, 12, 1), 4, 5, 1, False),
    ((8, 16, 8), 12, 3, 1, False),
    ((8, 8, 32), 6, 3, 1, True),
    ((7, 10, 16), 20, 3, 1, False),
    ((4, 12, 12), 24, 3, 1, True),
    ((4, 4, 64), 8, 3, 1, False),
    ((5, 5, 14), 6, 3, 1, False),
    *(
        ((height, width, channels), None, window, stride, False)
        for window, stride in ((3, 1), (3, 2), (5, 1), (7, 2))
        for height, width, channels in (
            (9, 5, 8),
            (4, 40, 18),
            (6, 11, 72),
            (3, 6, 200),
            (2, 24, 40),
        )
    ),
]


def sweep() -> Graph:
    g, outputs = Grower(104), []
    for (shape, channels, window, stride, pooled), low in zip(_LAYERS, cycle((0, 0, -3))):
        padding = ops.same_padding(shape[:2], (window,) * 2, (stride,) * 2)
        op = (ops.Conv2D if channels else ops.DepthwiseConv2D)(
            stride=(stride,) * 2, padding=padding
        )
        y = g.weighted(op, g.input((1, *shape)), (channels or 1, window, window, shape[2]))
        y = g.add(op, *g.builder.producer[y].inputs, quantization=for_range(low, 4))
        outputs.append(g.add(ops.MaxPool2D(window=(2, 2), stride=(2, 2)), y) if pooled else y)
    return g.finish(*outputs)
