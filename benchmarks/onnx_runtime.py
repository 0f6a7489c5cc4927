"""The host runtime's time beside bare ONNX Runtime's, on one thread, taking turns.

    python benchmarks/onnx_runtime.py [MODEL.onnx]

Without a file, the model is Keras's ResNet-50 with random weights.
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime

from pvc.build.pipeline import build
from pvc_host.runtime import open_build

ROUNDS = 40


def resnet50(folder: Path) -> Path:
    import keras

    keras.applications.ResNet50(weights=None).save(folder / "resnet50.keras")
    return folder / "resnet50.keras"


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source = Path(sys.argv[1]) if sys.argv[1:] else resnet50(folder)
        start = time.process_time()
        build(source, target="host", runtime="onnx", pixel_range="0:1", out=folder / "out")
        print(f"pvc build of {source.name}: {time.process_time() - start:.1f} s of CPU time")
        model = open_build(folder / "out", threads=1)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        plain = source if source.suffix == ".onnx" else folder / "out" / "model.onnx"
        bare = onnxruntime.InferenceSession(plain, options, ["CPUExecutionProvider"])

    rng = np.random.default_rng(0)
    (end,) = bare.get_inputs()
    feed = {end.name: rng.random([n if isinstance(n, int) else 1 for n in end.shape], np.float32)}
    tensor = rng.random(model.description.inputs[0].shape, np.float32)
    frame = rng.integers(0, 256, (480, 640, 3), np.uint8)
    ways = {
        "bare ONNX Runtime, a tensor": lambda: bare.run(None, feed),
        "Model.run, a tensor": lambda: model.run(tensor),
        "Model.step, a 640x480 frame": lambda: model.step(frame),
    }
    seconds: dict[str, list[float]] = {way: [] for way in ways}
    for _ in range(ROUNDS):
        for way, call in ways.items():
            start = time.process_time()
            call()
            seconds[way].append(time.process_time() - start)
    medians = {way: median(times) for way, times in seconds.items()}
    for way, typical in medians.items():
        print(f"{way:30}{1000 * typical:8.1f} ms{typical / next(iter(medians.values())):7.3f}x")


if __name__ == "__main__":
    main()
