"""The error of pvc's int8 models against float, beside TensorFlow's and ONNX Runtime's.

    python benchmarks/quantisation.py CORPUS [--mobilenet-v3 FILE.onnx] [--only NAME]

Every quantiser gets the same calibration inputs, and is scored on others.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from pvc.data.images import list_images
from pvc.formats import load_model
from pvc.ir.interpreter import batch_size, run_batch
from pvc.ir.quantization import to_real, to_tensor
from pvc.quantize import to_int8

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Case:
    model: Path
    data: Callable[[], tuple[np.ndarray, np.ndarray]]  # calibration and test, NHWC
    is_classifier: bool = True
    size: tuple[int, int] | None = None


def pictures(paths, size, mode="RGB", mean=0.0, deviation=1.0):
    fitted = [ImageOps.fit(Image.open(p).convert(mode), size[::-1], Image.BILINEAR) for p in paths]
    pixels = np.array(fitted, np.float32).reshape(len(paths), *size, -1)
    return (pixels / 255 - np.float32(mean)) / np.float32(deviation)


def split(items, calibration=100, test=1000):
    order = np.random.default_rng(0).permutation(len(items))
    return items[order[:calibration]], items[order[calibration:][:test]]


def folder(path, size, *scaling, counts=()):
    return tuple(
        pictures(part, size, *scaling) for part in split(np.array(list_images(path)), *counts)
    )


def cifar(path):
    parts = (list_images(path / part) for part in ("calibration", "test"))
    return tuple(np.rint(pictures(part, (32, 32)) * 255) for part in parts)


def digits():
    from sklearn.datasets import load_digits

    enlarged = [np.pad(cv2.resize(image / 16, (20, 20)), 4) for image in load_digits().images]
    return split(np.array(enlarged, np.float32)[..., None])


def lettering(size, lines, counts):
    """Random words in random colours, half of them upside down."""
    rng = np.random.default_rng(0)
    pages = np.empty((sum(counts), *size, 3), np.uint8)
    for page in pages:
        page[:] = rng.integers(140, 256, 3)
        for line in range(lines):
            word = "".join(rng.choice(list("abdefghkmnprstuyAEGRT2357"), rng.integers(4, 11)))
            place = int(rng.integers(2, 20)), (4 * line + 3) * size[0] // (4 * lines)
            ink = rng.integers(0, 110, 3).tolist()
            cv2.putText(page, word, place, int(rng.integers(4)), rng.uniform(0.7, 1.1), ink, 2)
        page[:] = cv2.GaussianBlur(page[:: (turn := rng.choice((1, -1))), ::turn], (3, 3), 0)
    return split(pages.astype(np.float32) / 127.5 - 1, *counts)


def cases(corpus: Path, mobilenet_v3: Path | None) -> Iterator[Case]:
    models, data = corpus / "models", corpus / "data"
    objects = partial(folder, data / "objects")
    signed = "RGB", 0.5, 0.5
    yield Case(models / "resnet8_float.tflite", partial(cifar, data / "cifar10"))
    yield Case(models / "resnet8.h5", partial(cifar, data / "cifar10"))
    yield Case(models / "line_follower.keras", partial(folder, data / "lines", (28, 28), "L"))
    yield Case(models / "mobilenet_v1_025_96.h5", partial(objects, (96, 96), *signed))
    yield Case(models / "mnist.onnx", digits)
    yield Case(models / "mobilenet_v2_035_128.onnx", partial(objects, (128, 128), *signed))
    faces = partial(objects, (240, 320), "RGB", 127 / 255, 128 / 255, counts=(50, 100))
    yield Case(models / "ultraface_slim.onnx", faces, is_classifier=False)
    words = partial(lettering, (48, 192), 1, (100, 400))
    yield Case(models / "ppocr_cls_mobilenet_v3.onnx", words, size=(48, 192))
    pages = partial(lettering, (128, 192), 3, (50, 100))
    yield Case(models / "ppocr_det.onnx", pages, is_classifier=False, size=(128, 192))
    if mobilenet_v3:
        yield Case(mobilenet_v3, partial(objects, (224, 224), "RGB", *IMAGENET))


def run(graph, inputs) -> list[np.ndarray]:
    step = batch_size(graph)
    batches = (
        to_tensor(inputs[n : n + step, None], graph.inputs[0]) for n in range(0, len(inputs), step)
    )
    columns = zip(*(run_batch(graph, [batch]) for batch in batches), strict=True)
    return [to_real(np.concatenate(c), t) for c, t in zip(columns, graph.outputs, strict=True)]


def tensorflow_model(path: Path, calibration) -> bytes:
    import keras
    import tensorflow as tf
    from tensorflow.lite.python import convert
    from tensorflow.lite.python.optimize.calibrator import Calibrator

    def samples():
        return ([sample[None]] for sample in calibration)

    if path.suffix == ".tflite":  # the converter's own last two steps
        return convert.mlir_quantize(Calibrator(path.read_bytes()).calibrate(samples))

    class Keras2Depthwise(keras.layers.DepthwiseConv2D):
        def __init__(self, groups=1, **options):
            super().__init__(**options)

    model = keras.saving.load_model(path, {"DepthwiseConv2D": Keras2Depthwise}, compile=False)
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = samples
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    return converter.convert()


def tensorflow(path: Path, calibration, test) -> dict[str, list[np.ndarray]]:
    from tflite_micro.python.tflite_micro import runtime

    model = runtime.Interpreter.from_bytes(tensorflow_model(path, calibration), arena_size=1 << 24)
    outputs = []
    for sample in test:
        model.set_input(sample[None], 0)
        model.invoke()
        outputs.append(model.get_output(0).copy())
    return {"TensorFlow": [np.array(outputs)]}


def with_flat_biases(model):
    """ONNX Runtime's quantiser fails on a Gemm whose bias has the shape (1, n)."""
    biases = {
        name for node in model.graph.node if node.op_type == "Gemm" for name in node.input[2:]
    }
    for tensor in model.graph.initializer:
        if tensor.name in biases and tensor.dims[:-1] == [1]:
            del tensor.dims[0]
    return model


def onnx_runtime(path: Path, calibration, test) -> dict[str, list[np.ndarray]]:
    import onnx
    import onnxruntime
    from onnxruntime import quantization

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    name = onnxruntime.InferenceSession(path, options).get_inputs()[0].name

    def feeds(samples):
        return ({name: sample.transpose(2, 0, 1)[None]} for sample in samples)

    class Reader(quantization.CalibrationDataReader):
        def __init__(self):
            self.get_next = partial(next, feeds(calibration), None)

        get_next = None

    # Run the quantised graph as written: fused x86 kernels can saturate in 16 bits.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        prepared, quantized = Path(scratch, "prepared.onnx"), Path(scratch, "int8.onnx")
        model = onnx.load(path)
        if model.opset_import[0].version < 13:  # the first with a scale for each channel
            model = onnx.version_converter.convert_version(model, 13)
            model.ir_version = max(model.ir_version, 7)
            constants = {tensor.name for tensor in model.graph.initializer}
            for port in [port for port in model.graph.input if port.name in constants]:
                model.graph.input.remove(port)
        folding = onnxruntime.SessionOptions()  # of batch normalisation, as its manual advises
        folding.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        folding.optimized_model_filepath = str(prepared)
        onnxruntime.InferenceSession(model.SerializeToString(), folding)
        onnx.save(with_flat_biases(onnx.load(prepared)), prepared)
        for method in ("MinMax", "Percentile"):
            how = quantization.CalibrationMethod[method]
            quantization.quantize_static(
                prepared, quantized, Reader(), per_channel=True, calibrate_method=how
            )
            session = onnxruntime.InferenceSession(quantized, options)
            rows = [session.run(None, feed) for feed in feeds(test)]
            results[f"ONNX Runtime, {method}"] = [np.array(c) for c in zip(*rows, strict=True)]
    return results


def score(case: Case, wanted, got) -> str:
    pairs = [
        (a.reshape(len(a), -1), b.reshape(len(a), -1)) for a, b in zip(wanted, got, strict=True)
    ]
    text = " and ".join(f"{np.sqrt(np.mean((a - b) ** 2)):.3g}" for a, b in pairs) + " RMS"
    if case.is_classifier:
        text += f", {np.mean(pairs[0][0].argmax(1) != pairs[0][1].argmax(1)):.1%} change class"
    return text


def measure(case: Case, with_peers: bool) -> Iterator[str]:
    calibration, test = case.data()
    graph = load_model(case.model, case.size).graph
    wanted = run(graph, test)
    start = time.process_time()
    int8 = to_int8(graph, lambda: ([sample[None]] for sample in calibration)).graph
    seconds = time.process_time() - start
    yield f"{case.model.name}: {len(calibration)} samples to calibrate, {len(test)} to test"
    yield f"  pvc: {score(case, wanted, run(int8, test))} ({seconds:.1f} CPU s to quantise)"
    if with_peers:
        peer = onnx_runtime if case.model.suffix == ".onnx" else tensorflow
        for name, outputs in peer(case.model, calibration, test).items():
            yield f"  {name}: {score(case, wanted, outputs)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="the folder with models/ and data/")
    parser.add_argument("--mobilenet-v3", type=Path, help="timm's mobilenetv3_small_100, as ONNX")
    parser.add_argument("--only", default="", help="a part of the models' file names")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    lines = [
        line
        for case in cases(arguments.corpus, arguments.mobilenet_v3)
        if arguments.only in case.model.name
        for line in measure(case, not arguments.no_peers)
    ]
    print(*lines, sep="\n")  # at the end, after the converters' own chatter


if __name__ == "__main__":
    main()
