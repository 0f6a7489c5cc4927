"""Other people's models, against their own frameworks."""

import json
import shutil

import h5py
import numpy as np
import onnx
import pytest
from PIL import Image, ImageDraw

from pvc.build.onnx_model import from_graph
from pvc.formats import load_model
from pvc.runtime.onnx import OnnxEngine
from support.frameworks import assert_agree, inputs_for, run_imported, transposes


def photo_for(loaded, corpus, low, high):
    """With some text. Noise leaves a detector silent, which would agree with anything."""
    _, height, width, channels = loaded.graph.inputs[0].shape
    photo = Image.open(min((corpus / "data" / "objects").rglob("*.jpg")))
    photo = photo.convert("RGB" if channels == 3 else "L").resize((width, height))
    writing = {"fill": "black", "font_size": 20, "stroke_width": 3, "stroke_fill": "white"}
    ImageDraw.Draw(photo).text((8, height - 30), "Pipe 42", **writing)
    pixels = np.asarray(photo).reshape(1, height, width, channels)
    image = np.float32(low + pixels / 255 * (high - low))
    return image.transpose(np.argsort(loaded.input_axes.get(0, range(4))))


def check(loaded, inputs, expected, tolerance):
    assert_agree(run_imported(loaded, inputs), expected, tolerance)
    assert max(np.ptp(output) for output in expected) > 0.01
    assert transposes(loaded) == 0
    exported = from_graph(loaded.graph).model
    onnx.checker.check_model(exported, full_check=True)
    found = OnnxEngine(exported.SerializeToString(), 1).run([loaded.to_graph_layout(inputs[0])])
    assert_agree(loaded.to_file_layout(found), expected, tolerance)


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("mnist", None),
        ("mobilenet_v2_035_128", None),
        ("ultraface_slim", None),
        ("ppocr_cls_mobilenet_v3", (48, 192)),
        ("ppocr_det", (96, 128)),
    ],
)
def test_float_onnx_models_agree_with_onnx_runtime(name, size, corpus):
    path = corpus / "models" / f"{name}.onnx"
    loaded = load_model(path, size)
    inputs = [photo_for(loaded, corpus, -1, 1)]
    check(loaded, inputs, OnnxEngine(path, 1).run(inputs), 2e-4)


@pytest.mark.parametrize("name", ["micro_kws_qdq", "micro_kws_qlinear"])
def test_quantised_onnx_models_agree_with_onnx_runtime(name, corpus):
    path = corpus / "models" / f"{name}.onnx"
    loaded = load_model(path)
    inputs = inputs_for(loaded, low=0, high=3)
    check(loaded, inputs, OnnxEngine(path, 1, optimize=False).run(inputs), 0.03)
    assert all(node.output.quantization for node in loaded.graph.nodes)


def for_keras_3(path, folder):
    """Keras 3 rejects an option that Keras 2 wrote for depthwise layers, and never used."""
    if path.suffix != ".h5":
        return path
    with h5py.File(shutil.copyfile(path, folder / path.name), "r+") as file:
        model = json.loads(file.attrs["model_config"])
        for layer in model["config"]["layers"]:
            if layer["class_name"] == "DepthwiseConv2D":
                del layer["config"]["groups"]
        file.attrs["model_config"] = json.dumps(model)
    return folder / path.name


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [("resnet8.h5", 0, 255), ("mobilenet_v1_025_96.h5", -1, 1), ("line_follower.keras", 0, 1)],
)
def test_keras_models_agree_with_keras(name, low, high, corpus, tmp_path):
    import keras

    path = corpus / "models" / name
    loaded = load_model(path)
    image = photo_for(loaded, corpus, low, high)
    model = keras.saving.load_model(for_keras_3(path, tmp_path), compile=False, safe_mode=True)
    check(loaded, [image], [np.asarray(model(image, training=False))], 2e-4)
