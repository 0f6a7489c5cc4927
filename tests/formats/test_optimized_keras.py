"""Quantisation-aware and pruned models, which `keras2/make_optimized.py` trained."""

import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

from pvc.formats import load_model
from pvc.ir.interpreter import run_batch
from pvc.ir.quantization import to_real, to_tensor
from pvc.quantize import to_int8

AWARE = ["aware.h5", "aware.keras", "aware.savedmodel", "aware.tflite", "aware.float.tflite"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("optimized")
    with zipfile.ZipFile(Path(__file__).parent / "keras2" / "optimized.zip") as archive:
        archive.extractall(folder)
    return folder


def error(graph, folder, name):
    images, wanted = np.load(folder / f"{name.split('.')[0]}.npz").values()
    (found,) = run_batch(graph, [to_tensor(images[:, None], graph.inputs[0])])
    return np.abs(to_real(found, graph.outputs[0])[:, 0] - wanted).max()


@pytest.mark.parametrize("name", ["pruned.h5", "nested.h5", *AWARE[:3]])
def test_it_is_read_as_keras_computes_it(folder, name):
    assert error(load_model(folder / name).graph, folder, name) < 1e-5


@pytest.mark.parametrize("name", AWARE)
def test_the_trained_ranges_are_kept_without_calibration(folder, name):
    loaded = load_model(folder / name)
    graph = loaded.graph if loaded.kind == "int8" else to_int8(loaded.graph, None).graph
    assert error(graph, folder, name) < 0.02

    with h5py.File(folder / "aware.h5") as file:
        names = []
        file.visit(names.append)
        lows = [name for name in names if name.endswith(("activation_min:0", "output_min:0"))]
        steps = [(file[low.replace("_min", "_max")][()] - file[low][()]) / 255 for low in lows]
    scales = [node.output.scale for node in graph.nodes]
    assert len(steps) == 5
    assert all(np.isclose(step, scales, 1e-3).any() for step in steps)
