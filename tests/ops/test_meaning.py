"""Each operator's integer and float meaning, against TFLite Micro's."""

import inspect

import numpy as np
import pytest

from pvc.formats.tflite import read_tflite, write_tflite
from pvc.ir import ops
from pvc.ir.builder import GraphBuilder
from pvc.ir.interpreter import run_batch, run_graph, run_node, trace
from pvc.ir.quantization import quantization_of, to_real
from pvc.ir.verifier import violation
from pvc.passes import simplify
from support.floats import in_float, real_inputs
from support.graphs import FAMILIES, KINDS, network, operator_graph, random_graph, random_inputs
from support.grower import Grower
from support.oracle import cuts, exposed, run_oracle

BYTES = np.arange(-128, 128, dtype=np.int8)


def by_name(kind):
    return kind.__name__


def assert_exact(graph, inputs):
    graph = exposed(graph)
    results = zip(graph.nodes, run_graph(graph, inputs), run_oracle(graph, inputs), strict=True)
    for node, ours, theirs in results:
        np.testing.assert_array_equal(ours, theirs, err_msg=str(node), strict=True)


def test_random_graphs_draw_from_every_operator():
    classes = {kind for kind in vars(ops).values() if inspect.isclass(kind)}
    leaves = {k for k in classes if issubclass(k, ops.Operator) and not k.__subclasses__()}
    assert leaves == set(KINDS)


@pytest.mark.parametrize("kind", KINDS, ids=by_name)
def test_integer_meaning(kind):
    for seed in range(3 if issubclass(kind, ops.Unary) else 14):
        graph = operator_graph(kind, seed)
        assert_exact(graph, random_inputs(graph, seed))


@pytest.mark.parametrize(
    "kind", [k for k in KINDS if not issubclass(k, ops.Tabulated)], ids=by_name
)
def test_float_meaning(kind):
    for seed in range(4):
        source = operator_graph(kind, seed)
        graph = in_float(source)
        if any(isinstance(node.op, ops.Requantize) for node in graph.nodes):
            graph = simplify(graph)  # TFLite Micro has no QUANTIZE from float to float
        inputs = [batch[0] for batch in real_inputs(source, 1, seed)]
        ours, theirs = run_graph(graph, inputs)[0], run_oracle(graph, inputs)[0]
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("kind", KINDS, ids=by_name)
def test_integers_stand_for_the_float_meaning(kind):
    for seed in range(3):
        graph = operator_graph(kind, seed)
        values = dict(trace(graph, [x[None] for x in random_inputs(graph, seed)]))
        node, real_node = graph.nodes[-1], in_float(graph).nodes[-1]
        pairs = zip(node.inputs, real_node.inputs, strict=True)
        wanted = run_node(real_node, {r: to_real(values[t], t) for t, r in pairs if t in values})
        wanted = wanted.clip(*to_real(BYTES[[0, -1]], node.output))
        steps = np.abs(to_real(values[node.output], node.output) - wanted) / node.output.scale
        assert steps.max() < (4 if kind is ops.ResizeBilinear else 1.01)


def random_scale(rng):
    return quantization_of(2 ** rng.uniform(-11, 1), rng.integers(-128, 128))


@pytest.mark.parametrize(
    "op",
    [
        *(ops.Abs(), ops.Elu(), ops.HardSwish(), ops.LeakyRelu(0.3), ops.Logistic(), ops.Relu()),
        *(ops.Relu6(), ops.Requantize(), ops.Tanh(), ops.Softmax(), ops.Swish()),
        *(ops.Add(), ops.Sub(), ops.Mul(), ops.PRelu(), ops.Mean((1,)), ops.Sum((1,))),
    ],
    ids=lambda op: op.kind,
)
def test_every_byte_at_any_scale(op):
    """Scales that no calibration would choose, with multipliers far from one."""
    rng = np.random.default_rng(0)
    builder = GraphBuilder()
    inputs = [builder.input("x", (32, 8), np.int8, random_scale(rng)) for _ in range(40)]
    outputs = [
        builder.add(op, *(x, y)[: op.arity], quantization=op.fixed_output or random_scale(rng))
        for x, y in zip(inputs, inputs[::-1], strict=True)
    ]
    graph = builder.finish([y for y in outputs if not violation(builder.producer[y])])
    assert len(graph.nodes) > 30
    assert_exact(graph, [rng.permutation(BYTES).reshape(32, 8) for _ in inputs])


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs(seed):
    graph = random_graph(seed)
    assert_exact(graph, random_inputs(graph))


@pytest.mark.parametrize("family", FAMILIES)
def test_networks(family):
    graph = network(family, size=24, depth=2)
    assert_exact(graph, random_inputs(graph))


def test_a_model_cut_short_ends_in_that_operator():
    graph = network("residual", size=12, depth=1)
    inputs = random_inputs(graph)
    every = run_graph(exposed(graph), inputs)
    for short, wanted in zip(cuts(graph), every, strict=True):
        np.testing.assert_array_equal(run_oracle(short, inputs)[0], wanted)


def test_samples_of_a_batch_do_not_mix():
    for seed in range(10):
        graph = random_graph(seed)
        samples = [random_inputs(graph, n) for n in range(3)]
        together = run_batch(graph, [np.stack(column) for column in zip(*samples, strict=True)])
        for output, alone in zip(together, run_graph(graph, samples[1]), strict=True):
            np.testing.assert_array_equal(output[1], alone)


@pytest.mark.parametrize("values", [200, 2000])
def test_patches_gathered_by_rows_or_pixels_give_the_same_bytes(monkeypatch, values):
    monkeypatch.setattr("pvc.ir.ops.weighted._PATCH_VALUES", values)
    graph = network("plain", size=12, depth=2)
    assert_exact(graph, random_inputs(graph))


def test_a_dense_layer_with_a_scale_for_each_channel():
    g = Grower(0)
    graph = g.finish(g.weighted(ops.FullyConnected(), g.input((1, 50)), (20, 50)))
    loaded = read_tflite(write_tflite(graph))
    assert len(set(loaded.nodes[0].inputs[1].quantization.scales)) == 20
    assert_exact(loaded, random_inputs(loaded))
