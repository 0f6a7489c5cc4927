"""Drawn objects, and a tiny backbone that tells them apart by their colours."""

import cv2
import numpy as np
import onnx
from PIL import Image

from pvc_host.station.backbone.onnx_writer import OnnxWriter

COLOURS = {
    "red": (210, 30, 30),
    "green": (30, 170, 40),
    "blue": (30, 50, 210),
    "yellow": (230, 210, 20),
    "purple": (150, 20, 170),
}
BOX = (50, 30, 60, 60)


def toy_backbone(path, seed=0):
    """Waves over colour, averaged over the picture."""
    random = np.random.default_rng(seed)
    net = OnnxWriter(32)
    x = net.reshape(net.pixels([0.5], [0.5]), -1, 3)
    x = net.add("MatMul", x, random.normal(0, 4, (3, 96)).astype(np.float32))
    x = net.add("Sin", net.add("Add", x, random.uniform(0, 6.3, 96).astype(np.float32)))
    [model] = net.finish(net.add("ReduceMean", x, np.array([0])))
    onnx.save(model, path)
    return path


def scene(*objects, seed=0):
    """A 160x120 floor. An object is a colour's name, or that and a box; each has its own marks."""
    random = np.random.default_rng(seed)
    pixels = random.normal(175, 2, (120, 160, 3)).astype(np.uint8)
    for entry in objects:
        colour, (x, y, width, height) = (entry, BOX) if isinstance(entry, str) else entry
        patch = np.full((6, 6, 3), COLOURS[colour], np.uint8)
        patch[1:5, 1:5] = random.integers(0, 255, (2, 2, 3)).repeat(2, 0).repeat(2, 1)
        patch = cv2.resize(patch, (width, height), interpolation=cv2.INTER_NEAREST)
        pixels[y : y + height, x : x + width] = patch
    return pixels


def write_classes(folder, names, count=12):
    """`names` maps each class's name to its colour."""
    for name, colour in names.items():
        (folder / name).mkdir(parents=True)
        for index in range(count):
            Image.fromarray(scene(colour, seed=1000 + index)).save(folder / name / f"{index}.png")
    return folder
