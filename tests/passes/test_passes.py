"""Each pass leaves the nodes that it should, and the same function."""

import numpy as np
import pytest

from pvc.ir import compose, ops
from pvc.ir.builder import GraphBuilder
from pvc.ir.interpreter import run_batch, run_graph
from pvc.ir.quantization import quantization_of, to_real, to_tensor
from pvc.ir.verifier import check_graph
from pvc.passes import optimize, simplify
from pvc.quantize import to_int8
from support.floats import Net, in_float, kinds, real_inputs, run_real
from support.graphs import random_graph, random_inputs
from support.grower import Grower
from support.oracle import run_oracle

FIRST, LAST = ops.Transpose((0, 3, 1, 2)), ops.Transpose((0, 2, 3, 1))
POOL = ops.MaxPool2D(window=(2, 2), stride=(2, 2))
BORDER = ops.Pad(((0, 0), (0, 1), (2, 1), (0, 0)))


def normalised(n, x):
    return n(ops.Add(), n(ops.Mul(), x, [2, -1, 0.5, 0]), [0.1, 1, -2, 3])


def hard_swish(n, x):
    return n(ops.Mul(), n(ops.Mul(), x, n(ops.Relu6(), n(ops.Add(), x, 3))), 1 / 6)


def gelu(n, x):
    gate = n(ops.Add(), n(ops.Erf(), n(ops.Mul(), x, 0.5**0.5)), 1)
    return n(ops.Mul(), n(ops.Mul(), x, gate), 0.5)


def with_gate(n, x, gate):
    return n(ops.Mul(), x, n(gate, x))


def shared(n):
    y = n.conv(n.x)
    return n(ops.Add(), n(ops.Relu(), normalised(n, y)), y)


def channels_first_block(n):
    y = n(FIRST, n.conv(n.x))
    skip = n(ops.PRelu(), y, np.reshape([0.1, 0.2, 0.3, 0.4], (4, 1, 1)))
    padded = n(ops.Pad(((0, 0), (0, 0), (1, 1), (1, 1))), skip)
    y = n(FIRST, n.conv(n(LAST, padded), padding=ops.NO_PADDING))
    y = n(ops.Mul(), y, n(ops.Logistic(), n(ops.Mean((2, 3), True), y)))
    return n(ops.Mean((2, 3)), n(ops.Concat(1), n(ops.Add(), skip, y), y))


CASES = {
    "batch norm": (lambda n: n(ops.Relu6(), normalised(n, n.conv(n.x))), "Conv2D"),
    "subtracted from": (lambda n: n(ops.Sub(), [1, 2, 3, 4], n.conv(n.x)), "Conv2D"),
    "before a layer": (lambda n: n.conv(normalised(n, n.x), size=1), "Conv2D"),
    "before a flatten": (lambda n: n.dense(normalised(n, n.x)), "Reshape FullyConnected"),
    "before padding": (lambda n: n.conv(normalised(n, n.x)), "DepthwiseConv2D Conv2D"),
    "before a mean": (
        lambda n: n.dense(n(ops.Mean((1, 2)), normalised(n, n.x))),
        "Mean FullyConnected",
    ),
    "shared output": (shared, "Conv2D DepthwiseConv2D Add"),
    "relu after pool": (lambda n: n(ops.Relu(), n(POOL, n.conv(n.x))), "Conv2D MaxPool2D"),
    "pad": (lambda n: n.conv(n(BORDER, n.x)), "Conv2D"),
    "zeros before pool": (lambda n: n(POOL, n(BORDER, n.x)), "Pad MaxPool2D"),
    "hard-swish": (lambda n: hard_swish(n, n.conv(n.x, gains=3)), "Conv2D HardSwish"),
    "gated hard-swish": (lambda n: with_gate(n, n.x, ops.HardSigmoid()), "HardSwish"),
    "another gate": (lambda n: with_gate(n, n.x, ops.HardSigmoid(0.2)), "HardSigmoid Mul"),
    "swish": (lambda n: with_gate(n, n.x, ops.Logistic()), "Swish"),
    "gelu": (lambda n: gelu(n, n.x), "Gelu"),
    "leaky": (lambda n: n(ops.Maximum(), n.x, n(ops.Mul(), n.x, 0.1)), "LeakyRelu"),
    "guard of a division": (lambda n: n(ops.Maximum(), n.x, 1e-12), "Maximum"),
    "upsampling": (
        lambda n: compose.repeat(n, compose.repeat(n, n.x, 1, 2), 2, 3),
        "ResizeNearest",
    ),
    "tiling": (lambda n: compose.tile(n, n.x, (1, 2, 1, 1)), "Reshape ResizeNearest Reshape"),
    "global pool": (lambda n: n(ops.AveragePool2D(window=(8, 8)), n.x), "Mean"),
    "odd pool": (
        lambda n: n(ops.AveragePool2D(window=(3, 3), stride=(2, 2), padding=(1,) * 4), n.x),
        "Pad AveragePool2D Mul",
    ),
    "channels first": (
        channels_first_block,
        "Conv2D PRelu Conv2D Mean Logistic Mul Add Concat Mean",
    ),
    "logits": (lambda n: n(ops.Softmax(), n.dense(n.x)), "Reshape FullyConnected Softmax"),
}


@pytest.mark.parametrize("case", CASES)
def test_float_rewrites(case):
    build, expected = CASES[case]
    net = Net()
    graph = net.finish([build(net)])
    result = check_graph(optimize(graph))
    assert kinds(result) == expected
    assert result.outputs[0].name == graph.outputs[0].name
    inputs = net.noise(4)
    np.testing.assert_allclose(run_real(result, inputs)[0], run_real(graph, inputs)[0], 1e-4, 1e-5)


def test_outputs_keep_their_order_and_names_even_when_they_are_one_tensor():
    net = Net()
    y = net.conv(net.x, name="features")
    copies = [net(ops.Mul(), y, 1, name=name) for name in ("b", "a")]
    result = optimize(net.finish([*copies, y, net(ops.Reshape(net.x.shape), net.x, name="echo")]))
    assert [tensor.name for tensor in result.outputs] == ["b", "a", "features", "echo"]
    assert kinds(result).count("Conv2D") == 1


def test_a_tensor_that_the_source_model_rounded_stays():
    net = Net()
    rounded = net(ops.Requantize(), net.conv(net.x), quantization=quantization_of(0.5))
    graph = net.finish([net(ops.Relu(), net(ops.Mul(), rounded, 3))])
    inputs = net.noise(2)
    np.testing.assert_allclose(run_real(optimize(graph), inputs)[0], run_real(graph, inputs)[0])


def test_a_pad_with_another_zero_point_is_not_folded():
    g = Grower(0)
    x = g.input((1, 5, 5, 2))
    padded = g.add(BORDER, x, quantization=quantization_of(x.scale, x.zero_point + 9))
    graph = g.finish(g.weighted(ops.Conv2D(), padded, (3, 3, 3, 2)))
    inputs = random_inputs(graph)
    np.testing.assert_array_equal(
        run_graph(simplify(graph), inputs)[0], run_oracle(graph, inputs)[0]
    )


MOVES = (ops.Pad, ops.Slice, ops.Transpose, ops.Reshape, ops.ResizeNearest, ops.TransposeConv)


@pytest.mark.parametrize("seed", range(30))
def test_simplify_keeps_every_byte(seed):
    graph = random_graph(seed, 8, 10, (*MOVES, ops.MaxPool2D) if seed % 2 else (*MOVES, ops.Conv2D))
    inputs = random_inputs(graph)
    for ours, theirs in zip(
        run_graph(simplify(graph), inputs), run_oracle(graph, inputs), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("seed", range(30))
def test_optimize_keeps_the_function(seed):
    source = random_graph(seed, 8, 10)
    graph, inputs = in_float(source), real_inputs(source, 2)
    for ours, wanted in zip(
        run_real(optimize(graph), *inputs), run_real(graph, *inputs), strict=True
    ):
        np.testing.assert_allclose(ours, wanted, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("shares_first", [True, False])
def test_attention_over_many_keys_survives_int8(shares_first):
    """Each of its even shares is less than half a step of a softmax."""
    b, rng = GraphBuilder(), np.random.default_rng(0)
    scores, values = b.input("scores", (2, 3, 600)), b.input("values", (2, 4, 600))
    operands = b.add(ops.Softmax(), scores), values
    graph = b.finish([b.add(ops.MatMul(), *operands[:: 1 if shares_first else -1])])
    inputs = [
        rng.normal(0, 0.1, (8, *scores.shape)).astype(np.float32),
        (rng.normal(size=(8, 2, 4, 1)) + rng.normal(0, 0.3, (8, *values.shape))).astype(np.float32),
    ]
    (wanted,) = run_batch(graph, inputs)
    np.testing.assert_allclose(run_batch(optimize(graph), inputs)[0], wanted, atol=1e-5)
    int8 = to_int8(graph, lambda: zip(*inputs, strict=True)).graph
    (found,) = run_batch(int8, list(map(to_tensor, inputs, int8.inputs)))
    assert np.abs(to_real(found, int8.outputs[0]) - wanted).max() < 0.1
