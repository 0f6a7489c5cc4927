"""Operators that round, cast or reorder the ends of a model, against LiteRT."""

import numpy as np
import pytest

from pvc.errors import Refusal
from pvc.formats import load_model
from pvc.formats.tflite import load_tflite
from pvc.ir.interpreter import run_graph
from pvc.ir.quantization import to_real, to_tensor
from pvc.quantize import to_int8
from support.floats import kinds
from support.frameworks import run_imported
from support.litert import run_litert
from support.oracle import run_oracle
from support.tflite_files import Sheet, constant

RAMP = np.linspace(-3, 3, 200, dtype=np.float32)[None]
WINDOW = {"Padding": 1, "StrideH": 1, "StrideW": 1, "DilationHFactor": 1, "DilationWFactor": 1}


def fake_quant(s, x, low, high, bits):
    options = {"table": "FakeQuantOptions", "Min": low, "Max": high, "NumBits": bits}
    return s("FAKE_QUANT", x, **options)


@pytest.mark.parametrize("bits", [2, 4, 8, 12])
@pytest.mark.parametrize(("low", "high"), [(0.0, 1.0), (-0.7, 1.9), (0.5, 2.0), (-2.0, -1.0)])
def test_fake_quantisation_clamps_and_rounds(bits, low, high):
    s = Sheet(RAMP.shape)
    data = s.bytes(fake_quant(s, s("NEG", s.x), low, high, bits))
    (ours,) = run_graph(load_tflite(data).graph, [RAMP])
    np.testing.assert_allclose(ours, run_litert(data, RAMP)[0], atol=1e-6 if bits <= 8 else 1e-3)


def test_fake_quantisation_keeps_its_steps_in_int8():
    s = Sheet(RAMP.shape, "INT8", (1 / 32, 0))
    y = s("NEG", s("DEQUANTIZE", s.x, kind="FLOAT32"))
    data = s.bytes(fake_quant(s, y, 0.0, 1.0, 4))
    x = np.arange(-100, 100, dtype=np.int8)[None]
    graph = to_int8(load_tflite(data).graph, lambda: iter([[x / np.float32(32)]])).graph
    ours = to_real(run_oracle(graph, [x])[0], graph.outputs[0])
    assert np.isclose(ours, run_litert(data, x)[0], atol=1e-6).mean() > 0.97


def test_fake_quantised_weights_are_rounded():
    s = Sheet(RAMP.shape)
    weights = s(
        "FAKE_QUANT",
        constant(RAMP, np.float32),
        table="FakeQuantOptions",
        Min=-1.0,
        Max=1.0,
        NumBits=3,
    )
    data = s.bytes(s("MUL", s.x, weights, table="MulOptions"))
    (ours,) = run_graph(load_tflite(data).graph, [RAMP])
    np.testing.assert_allclose(ours, run_litert(data, RAMP)[0], atol=1e-6)


def test_a_model_with_no_layers_is_refused():
    s = Sheet(RAMP.shape)
    with pytest.raises(Refusal, match="no layers"):
        load_tflite(s.bytes(fake_quant(s, s.x, 0.0, 1.0, 4)))


@pytest.mark.parametrize(("kind", "zero_point"), [("UINT8", 0), ("UINT8", 90), ("INT8", -7)])
def test_a_cast_takes_the_stored_numbers(kind, zero_point):
    s = Sheet((1, 256), kind, (1 / 255, zero_point))
    y = s("CAST", s.x, kind="FLOAT32")
    data = s.bytes(s("MUL", y, constant(0.5, np.float32), table="MulOptions"))
    x = np.arange(256).astype(kind.lower())[None]
    real = ((x.astype(int) - zero_point) / 255).astype(np.float32)
    (ours,) = run_graph(load_tflite(data).graph, [real])
    np.testing.assert_allclose(ours, run_litert(data, x)[0], atol=1e-3)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("kind", ["FLOAT32", "INT8"])
def test_an_image_with_its_channels_first_gets_them_last(kind, channels, tmp_path):
    rng, is_float = np.random.default_rng(0), kind == "FLOAT32"
    s = Sheet((1, channels, 6, 8), kind, None if is_float else (1 / 255, -128))
    steps = rng.integers(-127, 128, (5, 3, 3, channels))
    weights = (
        constant(steps / 512, np.float32) if is_float else constant(steps, np.int8, (1 / 512, 0))
    )
    bias = (
        constant([0] * 5, np.float32) if is_float else constant([0] * 5, scale=(1 / 255 / 512, 0))
    )
    last = (1, 6, 8, channels)
    y = (
        s("RESHAPE", s.x, last, shape=last)
        if channels == 1
        else s("TRANSPOSE", s.x, [0, 2, 3, 1], shape=last)
    )
    scale = None if is_float else (0.01, 0)
    y = s(
        "CONV_2D",
        y,
        weights,
        bias,
        shape=(1, 4, 6, 5),
        scale=scale,
        table="Conv2DOptions",
        **WINDOW,
    )
    data = s.bytes(s("TRANSPOSE", y, [0, 3, 1, 2], shape=(1, 5, 4, 6)))
    (tmp_path / "net.tflite").write_bytes(data)

    loaded = load_model(tmp_path / "net.tflite")
    assert (loaded.graph.inputs[0].shape, kinds(loaded.graph)) == (last, "Conv2D")
    x = to_tensor(rng.random(s.x.shape, np.float32), loaded.graph.inputs[0])
    np.testing.assert_allclose(run_imported(loaded, [x])[0], run_oracle(data, [x])[0], atol=1e-5)


def test_a_flat_map_with_its_channels_last_stays_so(tmp_path):
    s = Sheet((1, 3, 16, 16))
    y = s(
        "MAX_POOL_2D",
        s.x,
        table="Pool2DOptions",
        Padding=1,
        StrideH=1,
        StrideW=1,
        FilterHeight=1,
        FilterWidth=1,
    )
    (tmp_path / "net.tflite").write_bytes(s.bytes(y))
    assert load_model(tmp_path / "net.tflite").graph.inputs[0].shape == (1, 3, 16, 16)
