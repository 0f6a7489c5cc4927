"""Compares an imported model with what its own framework computes."""

import numpy as np

from pvc.ir import ops
from pvc.ir.interpreter import run_graph


def inputs_for(loaded, seed=0, low=-1.0, high=1.0):
    """Random inputs, as the model's own framework takes them."""
    rng = np.random.default_rng(seed)
    shapes = map(loaded.file_input_shape, range(len(loaded.graph.inputs)))
    return [rng.uniform(low, high, shape).astype(np.float32) for shape in shapes]


def run_imported(loaded, inputs):
    arranged = [loaded.to_graph_layout(array, index) for index, array in enumerate(inputs)]
    return loaded.to_file_layout(run_graph(loaded.graph, arranged))


def assert_agree(found, expected, tolerance=1e-4):
    """Within `tolerance` of the largest expected value."""
    assert len(found) == len(expected)
    for ours, theirs in zip(found, map(np.asarray, expected), strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, 0, tolerance * np.abs(theirs).max() + 1e-7)


def transposes(loaded):
    return sum(isinstance(node.op, ops.Transpose) for node in loaded.graph.nodes)
