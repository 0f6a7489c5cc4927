"""Scales that put results on a half, where the precision of a multiplier decides the byte."""

import numpy as np
import pytest

from pvc.ir import ops
from pvc.ir.builder import GraphBuilder
from pvc.ir.interpreter import run_graph
from pvc.ir.quantization import quantization_of
from support.oracle import run_oracle

BYTES = np.arange(-128, 128, dtype=np.int8).reshape(1, 256, 1, 1)
SLOPE = float(np.float32(0.137))
TRIALS = 100

# The operator, the shape of its constant of ones, and what it multiplies by.
CASES = [
    *((op, None, 1) for op in (ops.Requantize(), ops.Relu(), ops.Abs(), ops.Elu())),
    *((ops.LeakyRelu(SLOPE), None, factor) for factor in (1, SLOPE)),
    *((ops.PRelu(), (1,), factor) for factor in (1, SLOPE)),
    *((op, None, 1) for op in (ops.Mean((3,), True), ops.Sum((3,), True))),
    *(
        (op, (1, 1, 1, 1), SLOPE)
        for op in (ops.Conv2D(), ops.DepthwiseConv2D(), ops.TransposeConv())
    ),
    (ops.FullyConnected(), (1, 1), SLOPE),
    (ops.Mul(), (1,), SLOPE),
]


def assert_exact(op, scales, constant=None, inputs=BYTES):
    """For each pair of an input's scale and an output's."""
    builder, outputs = GraphBuilder(), []
    for source, output in scales:
        x = builder.input("x", inputs.shape, np.int8, quantization_of(source, 0))
        others = (
            [] if constant is None else [builder.constant(constant, "w", quantization_of(SLOPE, 0))]
        )
        outputs.append(builder.add(op, x, *others, quantization=quantization_of(output, 0)))
    graph, given = builder.finish(outputs), [inputs] * len(outputs)
    np.testing.assert_array_equal(run_graph(graph, given), run_oracle(graph, given))


def input_scales(rng):
    return rng.uniform(0.01, 0.06, TRIALS).astype(np.float32).astype(float)


@pytest.mark.parametrize(("op", "shape", "factor"), CASES, ids=[op.kind for op, *_ in CASES])
def test_a_rescaled_byte_on_a_half(op, shape, factor):
    rng = np.random.default_rng(0)
    sources, byte = input_scales(rng), rng.integers(20, 60, TRIALS)
    halves = rng.integers(byte * 0.6, byte * 1.9) + 0.5
    scales = zip(sources, sources * factor * byte / halves, strict=True)
    assert_exact(op, scales, np.ones(shape, np.int8) if shape else None)


@pytest.mark.parametrize("op", [ops.Add(), ops.Sub()], ids=lambda op: op.kind)
def test_a_sum_on_a_half(op):
    rng = np.random.default_rng(0)
    sources = input_scales(rng)
    sums = op.function(sources * rng.integers(100, 128, TRIALS), np.array(SLOPE))
    # The second rounding starts half a step of the first below the half.
    halves = rng.integers(100, 127, TRIALS) + 0.5 - rng.uniform(0, 4e-6, TRIALS)
    assert_exact(op, zip(sources, sums / halves, strict=True), np.ones(1, np.int8))


def test_hard_swishs_16_bit_multiplier_on_a_half():
    rng = np.random.default_rng(0)
    sources, halves = input_scales(rng), rng.integers(16384, 32767, TRIALS) + 0.5
    assert_exact(ops.HardSwish(), zip(sources, sources * 16384 / halves, strict=True))
