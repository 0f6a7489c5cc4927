"""Files that are no model, are damaged, or ask for what a model may not have."""

import json
import pickle
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

from pvc.errors import Refusal
from pvc.formats import load_model
from pvc.formats.tflite import write_tflite
from support.graphs import network
from support.keras_models import KERAS_2_FILES
from support.onnx_models import CLASSIFIER, onnx_model, save_onnx


def refusal_of(path):
    """The message, which must name the file and come before much memory is spent."""
    tracemalloc.start()
    try:
        with pytest.raises(Refusal) as refusal:
            load_model(path)
        assert tracemalloc.get_traced_memory()[1] < 64 * 2**20
    finally:
        tracemalloc.stop()
    assert str(refusal.value).startswith(f"{path}: ")
    return str(refusal.value)


def keras_file(name, folder):
    with zipfile.ZipFile(KERAS_2_FILES) as archive:
        return Path(archive.extract(name, folder))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (b"\x89PNG\r\n\x1a\n", "an image"),
        (b"PK\x03\x04 cut short", "damaged or cut short"),
        (b"\x89HDF\r\n\x1a\n cut short", "damaged or cut short"),
        (onnx_model(**CLASSIFIER).SerializeToString()[:900], "damaged or cut short"),
        (b'{"modelTopology": {}}', "Teachable Machine"),
        (b"hello", "no model that pvc knows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model_is_told_by_its_content(content, cause, tmp_path):
    (tmp_path / "model.onnx").write_bytes(content)
    assert cause in refusal_of(tmp_path / "model.onnx")


def test_a_model_is_read_whatever_its_suffix(tmp_path):
    path = keras_file("tutorial.h5", tmp_path).rename(tmp_path / "best model.KERAS")
    assert load_model(path).format == "h5"


class Toucher:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("zipped", [False, True])
def test_a_pytorch_file_gets_export_lines_and_is_not_unpickled(zipped, tmp_path, pvc):
    path, data = tmp_path / "best.pt", pickle.dumps(Toucher(tmp_path / "ran"), 2)
    path.write_bytes(data)
    if zipped:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("best/data.pkl", data)
    outcome = pvc("build", path, "--target", "host", "--out", tmp_path / "out")
    assert outcome.code == 2
    assert '    torch.onnx.export(model.cpu().eval(), (example,), "model.onnx")\n' in outcome.err
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("route", ["parent", "absolute", "link"])
def test_onnx_weights_outside_the_models_folder_are_not_read(route, tmp_path):
    folder, outside = tmp_path / "model", tmp_path / "outside.bin"
    folder.mkdir()
    model = onnx_model(**CLASSIFIER)
    weights = model.graph.initializer[0]
    outside.write_bytes(weights.raw_data)
    (folder / "link.bin").symlink_to(outside)
    location = {"parent": "../outside.bin", "absolute": str(outside), "link": "link.bin"}[route]
    weights.ClearField("raw_data")
    weights.data_location = weights.EXTERNAL
    weights.external_data.add(key="location", value=location)
    (folder / "net.onnx").write_bytes(model.SerializeToString())
    assert "outside its own folder" in refusal_of(folder / "net.onnx")


@pytest.mark.parametrize("route", ["link", "external", "virtual", "unwritten"])
def test_h5_weights_that_the_file_does_not_hold_are_not_read(route, tmp_path):
    path, other = keras_file("tutorial.h5", tmp_path), str(tmp_path / "other.h5")
    name = "model_weights/conv2d/conv2d/bias:0"
    with h5py.File(other, "w") as file:
        file["bias"] = np.ones(4, np.float32)
    with h5py.File(path, "r+") as file:
        del file[name]
        if route == "link":
            file[name] = h5py.ExternalLink(other, "bias")
        elif route == "external":
            file.create_dataset(name, (4,), "f4", external=[(other, 0, 16)])
        elif route == "virtual":
            layout = h5py.VirtualLayout((4,), "f4")
            layout[:] = h5py.VirtualSource(other, "bias", (4,))
            file.create_virtual_dataset(name, layout)
        else:
            file.create_dataset(name, (10**8,), "f4", chunks=(1000,))
    assert "bias:0" in refusal_of(path)


@pytest.mark.parametrize(
    "nodes",
    [
        "c = ConstantOfShape(huge)  y = Add(x, c)",
        "c = Expand(w, huge)  y = Add(x, c)",
        "c = Tile(w, huge)  y = Add(x, c)",
        "c = Range(zero, far, one)  y = Add(x, c)",
        "c = Pad(w, widths)  y = Add(x, c)",
        "m = ReduceMean(x)  y = Expand(m, huge)",
        "y = Resize(x, , , huge)",
        "y = Pad(x, widths)",
        "y = Conv <pads = [90000, 90000, 90000, 90000]> (x, w)",
        "y = MaxPool <kernel_shape = [1, 1], strides = [1, 9000000000]> (x)",
        "y = ConvTranspose <dilations = [90000, 90000]> (x, w)",
    ],
)
def test_a_false_shape_does_not_exhaust_memory(nodes, tmp_path):
    text = f"(float[1, 1, 4, 4] x) => (float[1] y) {{ {nodes} }}"
    numbers = {"zero": np.int64(0), "one": np.int64(1), "far": np.int64(10**11)}
    sizes = {"huge": [1, 1, 10**5, 10**5], "widths": [0, 0, 10**5, 10**5] * 2}
    w = (1, 1, 2, 2) if "Conv" in nodes else (1, 1, 1, 1)
    message = refusal_of(save_onnx(tmp_path, text, w=w, **numbers, **sizes))
    assert "limit" in message or "more than" in message


def test_functions_that_multiply_are_refused_before_they_are_written_out(tmp_path):
    functions = "".join(
        f'<domain: "acme", opset_import: ["acme": 1]> f{n} (a) => (c) '
        f"{{ b = acme.f{n + 1}(a)  c = acme.f{n + 1}(b) }}\n"
        for n in range(28)
    )
    text = f"(float[1, 4] x) => (float[1, 4] y) {{ y = acme.f0(x) }}\n{functions}"
    assert "more than 50,000 nodes" in refusal_of(save_onnx(tmp_path, text))


def test_an_archive_that_unpacks_to_far_more_than_its_size_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "net.keras", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("config.json", b" " * 30_000_000)
    assert "config.json has 30,000,000 bytes" in refusal_of(tmp_path / "net.keras")


def test_deeply_nested_models_are_refused(tmp_path):
    model = {"class_name": "Sequential", "config": {"layers": []}}
    for _ in range(40):
        model = {"class_name": "Sequential", "config": {"layers": [model]}}
    with h5py.File(tmp_path / "net.h5", "w") as file:
        file.attrs["model_config"] = json.dumps(model)
    assert "nest more than 32 deep" in refusal_of(tmp_path / "net.h5")


@pytest.mark.parametrize("fault", [TypeError, AssertionError, KeyError, ValueError])
@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("net.onnx", "pvc.formats.trace.nn.convolve"),
        ("tutorial.h5", "pvc.formats.trace.nn.convolve"),
        ("tutorial.h5", "pvc.formats.keras.parse.check_shape"),
        ("net.tflite", "pvc.formats.tflite.parse.check_shape"),
        ("net.tflite", "pvc.formats.tflite.numeric.ops.same_padding"),
    ],
)
def test_a_fault_in_pvc_is_not_blamed_on_the_file(name, function, fault, tmp_path, monkeypatch):
    def broken(*arguments):
        raise fault

    keras_file("tutorial.h5", tmp_path)
    (tmp_path / "net.onnx").write_bytes(onnx_model(**CLASSIFIER).SerializeToString())
    (tmp_path / "net.tflite").write_bytes(write_tflite(network("plain", 8, 1)))
    monkeypatch.setattr(function, broken)
    with pytest.raises(fault):
        load_model(tmp_path / name)


def test_a_model_that_mixes_its_batch_is_not_cut_to_one_image(tmp_path):
    text = "(float[8, 3, 4, 4] x) => (float[1, 3, 4, 4] y) { y = ReduceMean(x, first) }"
    assert "a batch of 8 images" in refusal_of(save_onnx(tmp_path, text, first=[0]))


def test_an_onnx_attribute_that_pvc_does_not_know_is_not_ignored(tmp_path):
    text = "(float[1, 4] x) => (float[1, 4] y) { y = Relu <ceiling = 3.0> (x) }"
    assert "ceiling" in refusal_of(save_onnx(tmp_path, text))


@pytest.mark.parametrize("kind", ["tflite", "onnx", "keras", "h5", "savedmodel"])
def test_damaged_files_load_or_are_refused(kind):
    command = [sys.executable, "-m", "support.fuzz_readers", kind, "60"]
    tests = Path(__file__).parents[1]
    done = subprocess.run(command, cwd=tests, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout).keys() == {"loaded", "refused"}, done.stderr
