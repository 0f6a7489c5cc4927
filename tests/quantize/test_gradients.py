import numpy as np
import pytest

from pvc.ir import ops
from pvc.ir.interpreter import run_batch, trace
from pvc.quantize.gradients import gradients
from support.floats import in_float, real_inputs
from support.graphs import KINDS, operator_graph

# A bilinear resize is given the gradient of a nearest one.
SMOOTH = [k for k in KINDS if not issubclass(k, ops.ResizeBilinear | ops.Tabulated)]


@pytest.mark.parametrize("kind", SMOOTH, ids=lambda kind: kind.__name__)
def test_gradients_predict_a_small_change(kind):
    rng = np.random.default_rng(0)
    for seed in range(3):
        source = operator_graph(kind, seed, size=8)
        graph = in_float(source)
        x = real_inputs(source, 24)[0]
        x += rng.normal(0, 0.01, x.shape)
        change = rng.normal(0, 1e-4, x.shape).astype(np.float32)
        values = dict(trace(graph, [x]))
        output = graph.outputs[0]
        direction = rng.normal(size=values[output].shape).astype(np.float32)
        grads = dict(gradients(graph, values, {output: direction}))[graph.inputs[0]]
        predicted = (grads * change).reshape(len(x), -1).sum(axis=1)
        moved = (run_batch(graph, [x + change])[0] - values[output]) * direction
        found = moved.reshape(len(x), -1).sum(axis=1)
        assert np.median(np.abs(predicted - found)) <= 0.15 * found.std()
