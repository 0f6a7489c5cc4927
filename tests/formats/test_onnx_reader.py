import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from pvc.errors import Refusal
from pvc.formats import load_model
from pvc.ir import ops
from pvc.runtime.onnx import OnnxEngine
from support.frameworks import assert_agree, inputs_for, run_imported, transposes
from support.onnx_models import CLASSIFIER, NETWORKS, onnx_model, save_onnx


@pytest.mark.parametrize("name", NETWORKS)
def test_networks_agree_with_onnx_runtime_and_keep_their_channels_last(name, tmp_path):
    model, shapes, needed = NETWORKS[name]
    path = save_onnx(tmp_path, **model)
    loaded = load_model(path)
    inputs = inputs_for(loaded)
    assert_agree(run_imported(loaded, inputs), OnnxEngine(path, 1).run(inputs))
    assert [end.shape for end in (*loaded.graph.inputs, *loaded.graph.outputs)] == shapes
    assert transposes(loaded) == needed


def test_an_expanded_gate_is_not_stored(tmp_path):
    graph = load_model(save_onnx(tmp_path, **NETWORKS["squeeze and excite, then ECA"][0])).graph
    assert [tensor.shape for tensor in graph.nodes[-1].inputs] == [(1, 1, 1, 6), (1, 6, 6, 6)]


def test_outputs_keep_their_names_and_order(tmp_path):
    loaded = load_model(save_onnx(tmp_path, **NETWORKS["a detector's heads"][0]))
    assert [end.name for end in loaded.graph.outputs] == ["boxes", "anchors"]
    assert "x is 1x8x8x3, anchors is 1x80x2" in loaded.notes[0]


OPEN = {
    "text": "(float[N, 3, H, W] x) => (float[N, 2, H, W] y) { y = Conv(x, w) }",
    "w": (2, 3, 1, 1),
}


def test_an_open_size_comes_from_the_flag(tmp_path):
    path = save_onnx(tmp_path, **OPEN)
    assert load_model(path, (6, 10)).graph.inputs[0].shape == (1, 6, 10, 3)
    with pytest.raises(Refusal, match=r"'x', \?x3x\?x\?, leaves its size open.*--input-size"):
        load_model(path)


def test_a_fixed_size_is_not_overridden(tmp_path):
    path = save_onnx(tmp_path, **CLASSIFIER)
    assert load_model(path, (16, 16)).graph.inputs[0].shape == (1, 16, 16, 3)
    with pytest.raises(Refusal, match=r"fixed at \?x3x16x16"):
        load_model(path, (32, 32))


def test_the_batch_of_an_exporters_example_is_cut_to_one(tmp_path):
    text = """(float[10, 3, 4, 4] x) => (float[10, 2] y) {
        a = Conv(x, w)  b = Reshape(a, rows)  y = MatMul(b, v) }"""
    path = save_onnx(tmp_path, text, w=(5, 3, 3, 3), v=(20, 2), rows=[10, -1])
    loaded = load_model(path)
    (image,) = inputs_for(loaded)
    (expected,) = OnnxEngine(path, 1).run([image.repeat(10, 0)])
    assert_agree(run_imported(loaded, [image]), [expected[:1]])


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        images = np.random.default_rng(1).uniform(-1, 1, (8, 1, 3, 16, 16)).astype(np.float32)
        self._left = iter(images)

    def get_next(self):
        return next(({"image": image} for image in self._left), None)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("integers", ["QInt8", "QUInt8"])
@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_quantised_models_keep_their_scales(form, integers, per_channel, tmp_path):
    path, kind = tmp_path / "quantised.onnx", quantization.QuantType[integers]
    quantization.quantize_static(
        save_onnx(tmp_path, **CLASSIFIER),
        path,
        Samples(),
        quantization.QuantFormat[form],
        per_channel=per_channel,
        activation_type=kind,
        weight_type=kind,
    )
    loaded = load_model(path)
    inputs = inputs_for(loaded)
    # Per-channel QLinearConv has int8 weights whatever was asked. Without VNNI their products
    # saturate, and ONNX Runtime's cure for that is one of its optimisations.
    (expected,) = OnnxEngine(path, 1, optimize=form == "QOperator").run(inputs)
    step = loaded.graph.outputs[0].scale
    np.testing.assert_allclose(run_imported(loaded, inputs)[0], expected, 0, 1.01 * step)
    assert loaded.kind == "quantized"
    assert loaded.graph.inputs[0].quantization
    for node in loaded.graph.nodes:
        assert node.output.quantization, node.name
        assert not isinstance(node.op, ops.Requantize | ops.Transpose)
        if isinstance(node.op, ops.Weighted):
            scales = node.inputs[1].quantization
            assert len(scales.scales) == (node.output.shape[-1] if per_channel else 1)
            assert scales.axis == (node.op.channel_axis if per_channel else 0)


def test_pytorchs_spelling_of_qdq_keeps_its_scales(tmp_path):
    text = """(float[1, 3, 4, 4] x) => (float[1, 2, 4, 4] y) {
        a = QuantizeLinear(x, s, z)  b = Cast <to = 2> (a)  c = DequantizeLinear(b, s, z)
        v = DequantizeLinear(w, s)  d = Conv(c, v)  e = Relu(d)
        f = QuantizeLinear(e, s)  g = Cast <to = 2> (f)  y = DequantizeLinear(g, s) }"""
    w = np.int8([90, -40, 17, -3, 60, 25]).reshape(2, 3, 1, 1)
    path = save_onnx(tmp_path, text, s=np.float32(1 / 97), z=np.uint8(120), w=w)
    loaded = load_model(path)
    inputs = inputs_for(loaded)
    assert_agree(run_imported(loaded, inputs), OnnxEngine(path, 1, optimize=False).run(inputs))
    assert [end.zero_point for end in (*loaded.graph.inputs, *loaded.graph.outputs)] == [-8, -128]


def test_a_dynamically_quantised_model_is_read_as_float(tmp_path):
    source, path = save_onnx(tmp_path, **CLASSIFIER), tmp_path / "dynamic.onnx"
    quantization.quantize_dynamic(source, path, weight_type=quantization.QuantType.QUInt8)
    loaded = load_model(path)
    inputs = inputs_for(loaded)
    assert loaded.kind == "float"
    assert_agree(run_imported(loaded, inputs), OnnxEngine(source, 1).run(inputs), 0.03)


def test_weights_in_a_side_file_load(tmp_path):
    path = tmp_path / "модель 1.onnx"
    options = {"location": f"{path.name}.data", "size_threshold": 64}
    onnx.save(onnx_model(**CLASSIFIER), path, save_as_external_data=True, **options)
    loaded = load_model(path)
    inputs = inputs_for(loaded)
    assert_agree(run_imported(loaded, inputs), OnnxEngine(path, 1).run(inputs))
    (tmp_path / options["location"]).unlink()
    with pytest.raises(Refusal, match=r"1\.onnx\.data', which is missing"):
        load_model(path)


def test_every_lacking_operator_is_named_with_its_place(tmp_path):
    text = """(float[1, 4, 2] x, bool c) => (float[1, 1, 4, 3] y) {
        [memory] a = LSTM <hidden_size = 3> (x, w, w)
        [special] b = acme.Swirl(a)
        [unused] u = Einsum <equation = "ijk->i"> (x)
        [branch] d = If <then_branch = t () => (float[1] p) { p = Identity(b) },
                         else_branch = e () => (float[1] q) { q = Identity(b) }> (c)
        y = Add(b, d) }"""
    with pytest.raises(Refusal) as refusal:
        load_model(save_onnx(tmp_path, text, w=(1, 12, 2)))
    lines = str(refusal.value).splitlines()
    assert "net.onnx" in lines[0]
    assert "LSTM at 'memory': it keeps recurrent state" in lines[1]
    assert "acme.Swirl at 'special': it is a custom operator" in lines[2]
    assert "If at 'branch': it is control flow" in lines[3]
    assert "--runtime onnx" in lines[4]


@pytest.mark.parametrize(
    ("front", "constants", "told"),
    [
        ("a = Div(x, k)", {"k": 255}, (0, 255)),
        ("b = Sub(x, k)  a = Div(b, m)", {"k": 127, "m": 128}, (0, 255)),
        ("b = Sub(x, k)  a = Div(b, m)", {"k": [0.485, 0.456, 0.406], "m": 0.22}, (0, 1)),
        ("a = Mul(x, k)", {"k": 0.5}, None),
        ("a = Div(x, k)", {"k": 128}, None),
    ],
)
def test_a_model_that_scales_its_pixels_tells_their_range(front, constants, told, tmp_path):
    text = f"(float[1, 3, 4, 4] x) => (float[1, 2, 4, 4] y) {{ {front}  y = Conv(a, w) }}"
    arrays = {name: np.float32(v).reshape(-1, 1, 1) for name, v in constants.items()}
    loaded = load_model(save_onnx(tmp_path, text, w=(2, 3, 1, 1), **arrays))
    assert loaded.preprocessing.get("pixel_range") == told


def test_bytes_that_are_cast_to_float_are_pixels(tmp_path):
    text = (
        "(uint8[1, 3, 4, 4] x) => (float[1, 2, 4, 4] y) { a = Cast <to = 1> (x)  y = Conv(a, w) }"
    )
    path = save_onnx(tmp_path, text, w=(2, 3, 1, 1))
    loaded = load_model(path)
    image = inputs_for(loaded, low=0, high=256)[0].astype(np.uint8)
    assert_agree(run_imported(loaded, [image]), OnnxEngine(path, 1).run([image]))
    assert loaded.preprocessing == {"pixel_range": (0, 255)}


@pytest.mark.parametrize(
    ("metadata", "preprocessing", "labels"),
    [
        (
            {"Image.NominalPixelRange": "Normalized_1_1", "Image.BitmapPixelFormat": "Bgr8"},
            {"pixel_range": (-1, 1), "channel_order": "bgr"},
            (),
        ),
        (
            {"author": "Ultralytics", "names": """{0: 'cup', 1: "Ann's mug"}"""},
            {"pixel_range": (0, 1)},
            ("cup", "Ann's mug"),
        ),
    ],
)
def test_metadata_tells_pixels_and_labels(metadata, preprocessing, labels, tmp_path):
    model = onnx_model(**CLASSIFIER)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, tmp_path / "net.onnx")
    loaded = load_model(tmp_path / "net.onnx")
    assert (loaded.preprocessing, loaded.labels) == (preprocessing, labels)
