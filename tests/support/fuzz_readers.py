"""Damages model files at random, and reports each load that ends in neither a model nor a refusal.

From `tests/`: `python -m support.fuzz_readers tflite|onnx|keras|h5|savedmodel ROUNDS [FIRST_SEED]`.
"""

import faulthandler
import json
import random
import resource
import shutil
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import h5py
import numpy as np
from google.protobuf.message import Message

from pvc.errors import Refusal
from pvc.formats import load_model
from pvc.formats.onnx.read import CONVERTERS
from pvc.formats.tflite import write_tflite
from support import tflite_files
from support.floats import in_float
from support.graphs import random_graph
from support.keras_models import KERAS_2_FILES
from support.onnx_models import NETWORKS, onnx_model

MOST_BYTES = 6 * 2**30
MOST_SECONDS = 10
_NUMBERS = (0, 1, -1, 2, 3, -2, 7, 255, 4096, 10**5, 2**31 - 1, -(2**31), 2**40, 2**63 - 1)
_ODD_VALUES = (None, True, "", "same", "../x", 0.5, float("nan"), float("inf"), [], {}, [[]])
_KIND = ("class_name", "module", "config")
_QUANTISED = {
    "text": """(float[1, 2, 5, 5] x) => (float[1, 3, 2, 2] y) {
        a = QuantizeLinear(x, s, z)  b = QLinearConv(a, s, z, w, each, zeros, s, z)
        c = MaxPool <kernel_shape = [2, 2]> (b)  d = DequantizeLinear(c, s, z)
        e = DequantizeLinear(k, s, z)  y = Mul(d, e) }""",
    "s": np.float32(0.1),
    "z": np.uint8(3),
    "k": np.uint8(9),
    "w": np.ones((3, 2, 3, 3), np.int8),
    "each": np.float32([0.1, 0.2, 0.3]),
    "zeros": np.zeros(3, np.int8),
}


def damaged_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 8))):
        data[rng.randrange(len(data))] = rng.choice((0, 255, 127, rng.randrange(256)))
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.1 else data)


def _fields(message):
    for field, value in message.ListFields():
        yield message, field, value
        if field.message_type:
            parts = [value] if isinstance(value, Message) else value
            for part in parts.values() if hasattr(parts, "values") else parts:
                yield from _fields(part) if isinstance(part, Message) else ()


def damage_message(rng, root):
    fields = list(_fields(root))
    words = [value for _, _, value in fields if isinstance(value, str)]

    def changed(value):
        if isinstance(value, bytes):
            return value and damaged_bytes(rng, value)
        return rng.choice(words) if isinstance(value, str) else type(value)(rng.choice(_NUMBERS))

    for message, field, value in rng.sample(fields, rng.choice((1, 1, 2, 4))):
        try:
            if isinstance(value, Message) or hasattr(value, "values") or rng.random() < 0.1:
                message.ClearField(field.name)
            elif not field.is_repeated:
                setattr(message, field.name, changed(value))
            elif field.message_type or rng.random() < 0.2:
                del value[rng.randrange(len(value))]
            else:
                index = rng.randrange(len(value))
                value[index] = changed(value[index])
        except ValueError:  # out of the field's range
            continue


def _slots(tree):
    for key in list(tree) if isinstance(tree, dict) else range(len(tree)):
        if "initializer" not in str(key) and key != "dtype":
            yield tree, key
            if isinstance(tree[key], dict | list):
                yield from _slots(tree[key])


def damaged_json(rng, text):
    root = json.loads(text)
    slots = list(_slots(root))
    if rng.random() < 0.2:
        tree, key = rng.choice([(tree, key) for tree, key in slots if key == "class_name"])
        others = [other for other, name in slots if name == "class_name"]
        other = json.loads(json.dumps(rng.choice(others)))
        tree.update({name: value for name, value in other.items() if name in _KIND})
        return json.dumps(root)
    for tree, key in rng.sample(slots, rng.choice((1, 1, 2))):
        alike = [t[k] for t, k in slots if type(t[k]) is type(tree[key])]
        pool = _NUMBERS if isinstance(tree[key], int) else alike
        tree[key] = json.loads(json.dumps(rng.choice(rng.choice((pool, pool, _ODD_VALUES)))))
    return json.dumps(root)


def damaged_onnx(rng, sources, target):
    model = onnx_model(**rng.choice([_QUANTISED, *(network for network, *_ in NETWORKS.values())]))
    if rng.random() < 0.2:
        return target.write_bytes(damaged_bytes(rng, model.SerializeToString()))
    if rng.random() < 0.3:  # so that each operator meets operands that are not meant for it
        node = rng.choice(model.graph.node)
        node.domain, _, node.op_type = rng.choice(sorted(CONVERTERS)).rpartition(".")
        del node.attribute[rng.randrange(2) :]
    else:
        damage_message(rng, model.graph)
    return target.write_bytes(model.SerializeToString())


def damaged_tflite(rng, sources, target):
    graph = random_graph(rng.randrange(60), steps=3, size=5)
    data = write_tflite(in_float(graph) if rng.random() < 0.4 else graph)
    damage = tflite_files.damaged_bytes if rng.random() < 0.3 else tflite_files.damaged_records
    target.write_bytes(damage(data, np.random.default_rng(rng.randrange(2**32))))


def damaged_h5(rng, sources, target):
    source = rng.choice(sorted(sources.glob("*.h5")))
    if rng.random() < 0.3:
        target.write_bytes(damaged_bytes(rng, source.read_bytes()))
        return
    with h5py.File(shutil.copy(source, target), "r+") as file:
        file.attrs["model_config"] = damaged_json(rng, file.attrs["model_config"])


def damaged_keras(rng, sources, target):
    source = rng.choice(sorted(sources.glob("*.keras")))
    chosen = rng.choice(("config.json", "config.json", "model.weights.h5", None))
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            damage = damaged_json if name.endswith("json") else damaged_bytes
            new.writestr(name, damage(rng, old.read(name)) if name == chosen else old.read(name))
    if chosen is None:
        target.write_bytes(damaged_bytes(rng, target.read_bytes()))


def damaged_savedmodel(rng, sources, target):
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    shutil.copytree(sources / "transfer.savedmodel", target, dirs_exist_ok=True)
    if rng.random() < 0.2:
        path = rng.choice(sorted(target.glob("variables/*")))
        path.write_bytes(damaged_bytes(rng, path.read_bytes()))
        return
    saved = SavedModel.FromString((target / "saved_model.pb").read_bytes())
    graph = saved.meta_graphs[0]
    served = [f for f in graph.graph_def.library.function if "wrapped_model" in f.signature.name]
    damage_message(rng, rng.choice((*served, *served, graph.graph_def)))
    (target / "saved_model.pb").write_bytes(saved.SerializeToString())


def fuzz(kind, seeds):
    endings = Counter()
    with tempfile.TemporaryDirectory() as name, zipfile.ZipFile(KERAS_2_FILES) as archive:
        sources, target = Path(name) / "sources", Path(name) / "model"
        archive.extractall(sources)
        for seed in seeds:
            globals()[f"damaged_{kind}"](random.Random(seed), sources, target)
            print(f"\rseed {seed}", end="", file=sys.stderr)
            faulthandler.dump_traceback_later(12 * MOST_SECONDS, exit=True)
            start = time.process_time()
            try:
                write_tflite(load_model(target).graph)
                ending = "loaded"
            except Refusal:
                ending = "refused"
            except Exception:
                ending = "crashed"
                traceback.print_exc(-12)
            ending = "slow" if time.process_time() - start > MOST_SECONDS else ending
            endings[ending] += 1
            if ending in ("crashed", "slow"):
                print(f" {ending}", file=sys.stderr)
    return endings


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    faulthandler.enable()
    warnings.simplefilter("error", RuntimeWarning)
    first = int(sys.argv[3]) if sys.argv[3:] else 0
    counts = fuzz(sys.argv[1], range(first, first + int(sys.argv[2])))
    print(json.dumps(counts))
    sys.exit(bool(counts["crashed"] or counts["slow"]))
