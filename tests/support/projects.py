"""A small model whose right answers are known, and images for it: it tells how light a frame is."""

import numpy as np
from PIL import Image

from pvc.formats.tflite import write_tflite
from pvc.ir import ops
from pvc.ir.builder import GraphBuilder

LABELS = ("dark", "grey", "light")
HOSTILE = ('a "b" */ \\', "<script>alert(1)</script>", "猫 | `x` ]]> @all")
_LEVELS = (40, 128, 215)


def float_graph(side=16, width=8, layer="features", softmax=True):
    """It was "trained" on pixels from 0 to 1. Only the first channel decides."""
    random, graph = np.random.default_rng(0), GraphBuilder()
    filters = random.normal(0, 0.1, (width, 3, 3, 3))
    filters[0] = 1 / 27
    dense = random.normal(0, 0.01, (3, width))
    dense[:, 0] = -20, 0, 20
    x = graph.input("image", (1, side, side, 3))
    relu = ops.Conv2D(activation=ops.Activation.RELU)
    x = graph.add(relu, x, graph.constant(filters), name=layer)
    x = graph.add(ops.Mean((1, 2)), x, name="mean")
    bias = graph.constant([20 / 3, 0, -40 / 3])
    x = graph.add(ops.FullyConnected(), x, graph.constant(dense), bias, name="logits")
    return graph.finish([graph.add(ops.Softmax(), x, name="scores") if softmax else x])


def int8_graph(graph, low=0.0, high=1.0):
    from pvc.quantize import to_int8

    random = np.random.default_rng(0)
    samples = [
        [
            (level + random.normal(0, 0.05, t.shape)).clip(low, high).astype("f")
            for t in graph.inputs
        ]
        for level in np.linspace(low, high, 12)
    ]
    return to_int8(graph, lambda: iter(samples), input_range=(low, high), count=12).graph


def save(graph, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(write_tflite(graph))
    return path


def write_images(folder, each=10, labels=LABELS, size=(24, 32)):
    random = np.random.default_rng(1)
    for label, level in zip(labels, _LEVELS, strict=True):
        (folder / label).mkdir(parents=True)
        for index in range(each):
            pixels = (level + random.integers(-40, 40, (*size, 3))).astype(np.uint8)
            Image.fromarray(pixels).save(folder / label / f"{index}.png")
    return folder


def write_project(folder):
    """`light.tflite` in int8, `float.tflite`, `labels.txt` and `images/`."""
    save(float_graph(), folder / "float.tflite")
    save(int8_graph(float_graph()), folder / "light.tflite")
    (folder / "labels.txt").write_text("\n".join(LABELS))
    write_images(folder / "images")
    return folder


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
