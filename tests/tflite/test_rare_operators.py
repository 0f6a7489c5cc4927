"""The rarer operators of a file: TFLite Micro's bytes in int8, and LiteRT's values in float."""

import numpy as np
import pytest

from pvc.formats.tflite import load_tflite
from pvc.formats.tflite.records import RELATIONS
from pvc.ir.interpreter import run_graph
from pvc.ir.quantization import to_real
from support.litert import run_litert
from support.oracle import run_oracle
from support.tflite_files import Sheet, constant

BYTES = np.arange(-128, 128, dtype=np.int8)


def scale(rng, low=0.002, high=0.2):
    return float(np.exp(rng.uniform(np.log(low), np.log(high)))), int(rng.integers(-128, 128))


def noise(rng, shape):
    return rng.integers(-128, 128, shape, np.int8)


def assert_same_bytes(data, x):
    """Both as pvc reads the file, and as TFLite Micro runs the file that pvc writes."""
    loaded = load_tflite(data)
    assert loaded.kind == "int8", loaded.notes
    wanted = run_oracle(data, [x])
    for outputs in (run_graph(loaded.graph, [x]), run_oracle(loaded.graph, [x])):
        for ours, theirs in zip(outputs, wanted, strict=True):
            np.testing.assert_array_equal(ours, theirs)
    return wanted


@pytest.mark.parametrize("code", ["SQUARED_DIFFERENCE", "DIV", *RELATIONS])
def test_every_pair_of_bytes(code):
    for seed in range(3 if code in RELATIONS else 40):
        rng = np.random.default_rng(seed)
        first, second = scale(rng), scale(rng)
        s = Sheet((256, 1), "INT8", first)
        other = constant(BYTES[second[1] != BYTES], np.int8, second)
        if code in RELATIONS:
            mask = s(code, s.x, other, shape=(256, 255), kind="BOOL")
            y = s("SELECT_V2", mask, s.x, other, kind="INT8", scale=first)
        else:
            step = first[0] / second[0] / 30 if code == "DIV" else (first[0] + second[0]) ** 2 * 30
            table = "DivOptions" if code == "DIV" else "NONE"
            y = s(code, s.x, other, shape=(256, 255), scale=(step, -seed - 80), table=table)
        assert len(np.unique(assert_same_bytes(s.bytes(y), BYTES[:, None]))) > 30


def test_reciprocal_roots():
    for seed in range(200):
        rng = np.random.default_rng(seed)
        step, zero_point = scale(rng, 1e-5)[0], -128
        s = Sheet((256,), "INT8", (step, zero_point))
        y = s("RSQRT", s.x, scale=(rng.uniform(0.2, 1.2) / 255 / step**0.5, -128))
        assert_same_bytes(s.bytes(y), BYTES)


@pytest.mark.parametrize(
    ("code", "table", "output"),
    [("L2_NORMALIZATION", "L2NormOptions", (1 / 128, 0)), ("LOG_SOFTMAX", "NONE", (1 / 16, 127))],
)
def test_functions_of_a_vector(code, table, output):
    for seed, depth in enumerate([1, 2, 3, 10, 64, 1000] * 4):
        rng = np.random.default_rng(seed)
        s = Sheet((6000 // depth, depth), "INT8", (scale(rng, high=1)[0], seed - 12))
        x = noise(rng, s.x.shape) >> rng.integers(0, 8, (s.x.shape[0], 1), np.int8)
        assert_same_bytes(s.bytes(s(code, s.x, scale=output, table=table)), x)


@pytest.mark.parametrize("adjoint", [(False, False), (False, True), (True, False), (True, True)])
@pytest.mark.parametrize("leading", [((2, 3), (2, 3)), ((2, 3), ()), ((1, 3), (2, 1))])
def test_products_of_computed_matrices(adjoint, leading):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        s = Sheet((*leading[0], 40, 40), "INT8", scale(rng))
        size = int(np.prod(leading[1])) * 1600
        flat = s("RESHAPE", s.x, [-1], shape=(int(np.prod(s.x.shape)),))
        part = s("SLICE", flat, [0], [size], shape=(size,))
        part = s("QUANTIZE", part, scale=(s.x.quantization.scales[0] * 1.3, 9))
        other = s("RESHAPE", part, [-1], shape=(*leading[1], 40, 40))
        step = s.x.quantization.scales[0] ** 2 * 2500
        options = {"table": "BatchMatMulOptions", "AdjX": adjoint[0], "AdjY": adjoint[1]}
        y = s("BATCH_MATMUL", s.x, other, shape=(2, 3, 40, 40), scale=(step, -20), **options)
        assert_same_bytes(s.bytes(y), noise(rng, s.x.shape))


def sums(s):
    options = {"table": "CumsumOptions", "scale": (0.2, 3)}
    return [
        s("ADD_N", s.x, s("ABS", s.x), s.x, scale=(0.15, -9)),
        s("CUMSUM", s.x, 1, **options),
        s("CUMSUM", s.x, 2, Reverse=True, Exclusive=True, **options),
    ]


def gathers(s):
    enlarged = np.stack(np.meshgrid(np.arange(8) // 2, np.arange(10) // 2, indexing="ij"), -1)
    image = s("RESHAPE", s.x, [4, 5, 6], shape=(4, 5, 6))
    patch = constant(np.arange(12).reshape(2, 2, 3), np.int8, (0.05, 7))
    return [
        s("GATHER_ND", image, enlarged, shape=(8, 10, 6)),
        s("GATHER_ND", image, [[3, 1, 0], [0, 4, 5], [3, 1, 2]], shape=(3,)),
        s("GATHER_ND", image, [[2], [0]], shape=(2, 5, 6)),
        s("DYNAMIC_UPDATE_SLICE", image, patch, [1, 9, 0]),
        s("MAXIMUM", s.x, s("ZEROS_LIKE", s.x)),
    ]


@pytest.mark.parametrize("layers", [sums, gathers])
def test_those_that_become_others(layers):
    s = Sheet((1, 4, 5, 6), "INT8", (0.05, 7))
    assert_same_bytes(s.bytes(*layers(s)), noise(np.random.default_rng(0), s.x.shape))


def test_keypoints_as_movenet_finds_them():
    """The peak of each heat map, its row and its column, and the value there."""
    s, whole = Sheet((1, 6, 5, 4), "INT8", (0.05, 7)), {"kind": "INT32", "shape": (4,)}
    flat = s("RESHAPE", s.x, [30, 4], shape=(30, 4))
    best = s("ARG_MAX", flat, 0, table="ArgMaxOptions", OutputType=2, **whole)
    row = s("FLOOR_DIV", best, 5, **whole)
    column = s("SUB", best, s("MUL", row, 5, table="MulOptions"), table="SubOptions")
    places = [0] * 4, row, column, range(4)
    places = s("PACK", *places, shape=(4, 4), table="PackOptions", ValuesCount=4, Axis=1)
    peaks = s("GATHER_ND", s.x, places, shape=(4,))
    across = s("QUANTIZE", s("CAST", column, kind="FLOAT32"), kind="INT8", scale=(0.03, -128))
    data, x = s.bytes(peaks, across), noise(np.random.default_rng(1), s.x.shape)
    graph = load_tflite(data).graph
    for outputs in (run_graph(graph, [x]), run_oracle(graph, [x])):
        np.testing.assert_array_equal(outputs, run_litert(data, x))


def test_keypoints_in_float():
    s, whole = Sheet((1, 30, 4)), {"kind": "INT32", "shape": (1, 4)}
    best = s("ARG_MAX", s.x, 1, table="ArgMaxOptions", OutputType=2, **whole)
    row = s("CAST", s("FLOOR_DIV", best, 5), kind="FLOAT32")
    row = s("MUL", row, constant(0.25, np.float32), table="MulOptions")
    mean = s("MEAN", s.x, [1], shape=(1, 4), table="ReducerOptions")
    data = s.bytes(s("ADD", row, mean, table="AddOptions"), row)
    x = np.random.default_rng(0).normal(size=s.x.shape).astype(np.float32)
    np.testing.assert_allclose(run_graph(load_tflite(data).graph, [x]), run_litert(data, x), 1e-5)


@pytest.mark.parametrize("code", ["ARG_MAX", "ARG_MIN"])
def test_an_output_of_indices_keeps_its_values(code):
    s = Sheet((1, 4, 5, 6), "INT8", (0.05, 7))
    table = code.title().replace("_", "") + "Options"
    data = s.bytes(s(code, s.x, -1, kind="INT32", shape=(1, 4, 5), table=table, OutputType=2))
    graph, x = load_tflite(data).graph, noise(np.random.default_rng(0), s.x.shape) // 64
    ours = to_real(run_graph(graph, [x])[0], graph.outputs[0])
    np.testing.assert_array_equal(ours, run_litert(data, x)[0])


def test_in_float():
    s = Sheet((1, 4, 4, 6))
    window = {"FilterHeight": 2, "FilterWidth": 2, "StrideH": 2, "StrideW": 2}
    norm = {"Radius": 2, "Bias": 1.5, "Alpha": 0.3, "Beta": 0.75}
    mask = s("GREATER", s.x, constant(0.2, np.float32), kind="BOOL")
    data = s.bytes(
        s("L2_POOL_2D", s.x, shape=(1, 2, 2, 6), table="Pool2DOptions", **window),
        s("LOCAL_RESPONSE_NORMALIZATION", s.x, table="LocalResponseNormalizationOptions", **norm),
        s("SELECT_V2", s("LOGICAL_NOT", mask), s.x, s("TANH", s.x), kind="FLOAT32"),
        s("BATCH_MATMUL", s.x, s.x, shape=(1, 4, 4, 4), table="BatchMatMulOptions", AdjY=True),
    )
    x = np.random.default_rng(0).normal(size=s.x.shape).astype(np.float32)
    outputs = run_graph(load_tflite(data).graph, [x])
    for ours, theirs in zip(outputs, run_litert(data, x), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
