"""Every kernel for the product of two computed matrices, against TFLite Micro."""

import pytest

from pvc.ir import ops
from support.backend import joined_graphs, wrong_kernels
from support.grower import Grower

SHAPES = [(1, 1, 1, 1), (3, 5, 7, 3), (2, 49, 49, 32), (2, 20, 35, 49), (1, 3, 6, 9000)]


def product(seed, batch, rows, columns, depth):
    g = Grower(seed)
    a, b = g.input((batch, rows, depth)), g.input((batch, columns, depth))
    return g.finish(g.add(ops.MatMul(), a, b))


@pytest.mark.parametrize(
    "core", ["esp32", "esp32s3", "cortex-m7", "cortex-a72", "host", "sanitized"]
)
def test_each_kernel(core):
    graph = joined_graphs([product(seed, *shape) for seed, shape in enumerate(SHAPES)])
    assert wrong_kernels(graph, core, list) == []
