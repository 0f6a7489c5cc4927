"""`--runtime onnx`, from the command line to the host runtime."""

import json
import shutil
import zipfile

import numpy as np
import onnx
import pytest
from PIL import Image

from pvc.errors import Refusal
from pvc.formats import load_model
from pvc.formats.tflite import write_tflite
from pvc.ir.interpreter import run_graph
from pvc.ir.quantization import to_real
from pvc.runtime.onnx import OnnxEngine
from pvc_host.runtime import open_build
from support.frameworks import assert_agree
from support.graphs import network, random_inputs
from support.keras_models import KERAS_2_FILES
from support.onnx_models import CLASSIFIER, save_onnx

LABELS = ("cup", "чашка", 'a "mug"', "wall")
PIXELS = ("--pixel-range", "0:1", "--mean", "0.4,0.5,0.6", "--std", "0.25")
LACKING = {
    "text": """(float[N, 3, H, W] image) => (float[N, 4] scores) {
        a = Conv(image, w)  b = LRN <size = 3> (a)  c = Einsum <equation = "nchw->nc"> (b)
        d = com.microsoft.QuickGelu(c)  scores = Softmax(d) }""",
    "w": (4, 3, 16, 16),
}


@pytest.fixture
def build(pvc, tmp_path):
    def built(model, *flags):
        out = tmp_path / "out"
        outcome = pvc("build", model, "--target", "host", "--runtime", "onnx", "--out", out, *flags)
        assert outcome.code == 0, outcome.err
        onnx.checker.check_model(out / "model.onnx", full_check=True)
        return out

    return built


@pytest.fixture
def labels(tmp_path):
    (tmp_path / "labels.txt").write_text("\n".join(LABELS), encoding="utf-8")
    return "--labels", tmp_path / "labels.txt"


def picture(seed=0):
    return np.random.default_rng(seed).integers(0, 256, (16, 16, 3), np.uint8)


def as_trained(pixels):
    return ((pixels / 255 - [0.4, 0.5, 0.6]) / 0.25).astype(np.float32).transpose(2, 0, 1)[None]


@pytest.mark.parametrize("model", [CLASSIFIER, LACKING], ids=["known", "lacking"])
def test_an_onnx_model_runs_on_frames_as_its_source_does(model, build, labels, tmp_path, pvc):
    source = save_onnx(tmp_path, **model)
    out = build(source, *PIXELS, *labels, "--task", "classify", "--input-size", "16x16")
    (expected,) = OnnxEngine(source, 1).run([as_trained(picture())])
    alone = shutil.copy(out / "model.onnx", tmp_path / "alone.onnx")
    prediction = open_build(alone, threads=1).step(picture())
    assert_agree(prediction.outputs, [expected])
    assert prediction.label == LABELS[expected.argmax()]
    powers = expected[0] if model is LACKING else np.exp(expected[0])
    np.testing.assert_allclose(prediction.probabilities, powers / powers.sum(), 1e-4)

    report = json.loads((out / "report.json").read_text(encoding="utf-8"))
    assert (report["runtime"], "sources" in report) == ("onnx", False)
    assert report["inputs"][0]["shape"] == [1, 16, 16, 3]
    assert report["macs"] == (3072 if model is LACKING else 13824 + 2592 + 20736 + 288)
    Image.fromarray(picture()).save(tmp_path / "frame.png")
    assert prediction.label in str(pvc("run", out, tmp_path / "frame.png", "--json").json)


def test_an_exported_model_tells_its_own_pixels_and_labels(build, labels, tmp_path):
    out = build(save_onnx(tmp_path, **CLASSIFIER), *PIXELS, *labels, "--task", "classify")
    loaded = load_model(out / "model.onnx")
    assert loaded.labels == LABELS
    assert loaded.preprocessing["mean"] == (0.4, 0.5, 0.6)
    assert loaded.preprocessing["pixel_range"] == (0, 1)


def test_calibration_gives_a_qdq_model_near_the_float_one(build, tmp_path):
    source, samples = save_onnx(tmp_path, **CLASSIFIER), tmp_path / "samples.npy"
    np.save(samples, np.concatenate([as_trained(picture(seed)) for seed in range(30)]))
    out = build(source, *PIXELS, "--calibration", samples)
    assert "QuantizeLinear" in {node.op_type for node in onnx.load(out / "model.onnx").graph.node}
    expected = OnnxEngine(source, 1).run([as_trained(picture())])
    assert_agree(open_build(out).predict(picture()).outputs, expected, 0.06)


def test_a_model_that_pvc_cannot_quantise_runs_in_float_with_a_warning(build, tmp_path):
    np.save(tmp_path / "samples.npy", as_trained(picture()))
    flags = "--input-size", "16x16", "--calibration", tmp_path / "samples.npy"
    out = build(save_onnx(tmp_path, **LACKING), *PIXELS, *flags)
    assert "is not quantised" in (out / "report.json").read_text(encoding="utf-8")
    assert open_build(out).predict(picture()).label


def test_a_keras_model_is_exported_in_float(build, tmp_path):
    with zipfile.ZipFile(KERAS_2_FILES) as archive:
        archive.extractall(tmp_path, ["twins.h5", "twins.npz"])
    arrays = list(np.load(tmp_path / "twins.npz").values())
    assert_agree(open_build(build(tmp_path / "twins.h5")).run(*arrays[:2]).outputs, arrays[2:])


def test_an_int8_tflite_model_is_exported_as_qdq(build, tmp_path):
    graph = network("residual")
    (tmp_path / "net.tflite").write_bytes(write_tflite(graph))
    (image,), (end,) = random_inputs(graph), graph.outputs
    (found,) = (
        open_build(build(tmp_path / "net.tflite")).run(to_real(image, graph.inputs[0])).outputs
    )
    np.testing.assert_allclose(found, to_real(run_graph(graph, [image])[0], end), 0, 6 * end.scale)


def test_sizes_that_depend_on_the_data_stay_open(build, tmp_path):
    text = "(float[N, T] x) => (int64[2, K] places) { a = Relu(x)  places = NonZero(a) }"
    model = open_build(build(save_onnx(tmp_path, text)))
    (places,) = model.run(np.float32([[1, -1, 2]])).outputs
    assert places.tolist() == [[0, 0], [0, 2]]


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [("y = acme.Swirl(x)", "Swirl"), ("c = ConstantOfShape(huge)  y = Less(x, c)", "more than")],
)
def test_a_model_that_onnx_runtime_cannot_run_is_refused_at_the_build(nodes, cause, pvc, tmp_path):
    text = f"(float[1, 1] x) => (float[1, N] y) {{ {nodes} }}"
    path = save_onnx(tmp_path, text, huge=[10**5, 10**5])
    outcome = pvc("build", path, "--target", "pi", "--runtime", "onnx", "--out", tmp_path / "out")
    assert (outcome.code, cause in outcome.err) == (2, True)


def test_the_runtime_names_what_is_wrong_with_a_file(tmp_path):
    with pytest.raises(Refusal, match=r"model\.onnx: there is no such file"):
        open_build(tmp_path)
    with pytest.raises(Refusal, match="does not hold its preprocessing and labels"):
        open_build(save_onnx(tmp_path, **CLASSIFIER))
    (tmp_path / "model.onnx").write_bytes(b"\x08 cut short")
    with pytest.raises(Refusal, match="cannot load"):
        open_build(tmp_path)
