"""Takes the layers and their weights out of a `.keras` or `.h5` file."""

from __future__ import annotations

import io
import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from pvc.errors import Refusal
from pvc.formats.limits import MAX_LAYERS, MAX_NESTING, Allowance, check_shape, file_inside
from pvc.ir.graph import Array

MODELS = ("Sequential", "Functional", "Model")
_MAX_CONFIG_BYTES = 64 * 2**20
_MAX_COMPRESSION = 1000
_HAS_WEIGHTS = re.compile(r".*Conv(olution)?\dD.*|Dense|PReLU|.*Normalization(V1)?")
# What Keras's releases have called a model's list of layers, with Windows's separator too.
_LAYER_LIST = re.compile(r"(_functional/)?_operations|_layer_checkpoint_dependencies|\b_layers")


@dataclass
class Layer:
    """A layer, a `keras.ops` operation or a model, as its file describes it."""

    kind: str
    name: str
    config: dict[str, Any]
    calls: list[Any]
    layers: list[Layer]
    weights: list[Array] = field(default_factory=list)
    version: int = 3  # of the Keras that wrote it

    def walk(self) -> Iterator[Layer]:
        yield self
        for layer in self.layers:
            yield from layer.walk()


def open_keras(path: Path) -> Layer:
    config = _member(path, "config.json", _MAX_CONFIG_BYTES)
    metadata = json.loads(_member(path, "metadata.json", _MAX_CONFIG_BYTES))
    model = _parse_model(config, metadata["keras_version"])
    with _open_hdf5(io.BytesIO(_member(path, "model.weights.h5", 2**31))) as file:
        datasets = {
            _LAYER_LIST.sub("layers", name.replace("\\", "/")): dataset
            for name, dataset in _objects(file).items()
        }
        _assign_by_path(model, "", datasets, {}, Allowance())
    return model


def open_h5(path: Path) -> Layer:
    with _open_hdf5(path) as file:
        if "model_config" not in file.attrs:
            raise Refusal(
                "this file holds weights but no network, as `save_weights` leaves it. "
                "Build the model, load them, and call `model.save('model.keras')`"
            )
        model = _parse_model(file.attrs["model_config"], file.attrs.get("keras_version", "2"))
        objects = _objects(file)
        allowance = Allowance()
        for layer in model.layers:
            folder = f"model_weights/{layer.name}"
            weights = {
                name: _read(objects[f"{folder}/{name}"], allowance)
                for name in (_weight_names(objects[folder]) if folder in objects else [])
            }
            if layer.kind in MODELS:
                _share_out(layer, weights)
            else:
                layer.weights = list(weights.values())
    return model


def _member(path: Path, name: str, limit: int) -> bytes:
    if path.is_dir():
        _check_size(name, file_inside(path, name).stat().st_size, limit)
        return (path / name).read_bytes()
    with zipfile.ZipFile(path) as archive:
        if name not in archive.namelist():
            raise Refusal(f"the archive has no {name}. Save the model with `model.save`")
        size = archive.getinfo(name).file_size
        _check_size(name, size, min(limit, _MAX_COMPRESSION * path.stat().st_size // 10))
        with archive.open(name) as member:
            return member.read(size)


def _check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise Refusal(f"its {name} has {size:,} bytes, and the limit is {limit:,}")


def _parse_model(text: str | bytes, release: str | bytes) -> Layer:
    entry = json.loads(text, object_hook=_plain)
    model = _parse_layer(entry, int(release[:1]), 0)
    if model.kind not in MODELS:
        raise Refusal(
            f"the model is a Python class ({model.kind}), whose code is not in the file. "
            "Call `model.export('folder')`, and give pvc that folder"
        )
    if sum(1 for _ in model.walk()) > MAX_LAYERS:
        raise Refusal(f"the model has more than {MAX_LAYERS:,} layers")
    if shape := (entry.get("build_config") or {}).get("input_shape"):
        model.config.setdefault("build_input_shape", shape)
    return model


def _plain(table: dict[str, Any]) -> Any:
    """The value that Keras wrote as a tagged table, since JSON has no such type."""
    config = table.get("config")
    match table.get("class_name"):
        case "__tuple__" | "TensorShape":
            items = table.get("items", config)
            return items["value"] if isinstance(items, dict) else items
        case "__numpy__" | "__tensor__" if config:
            return config["value"]
        case "__slice__" if config:
            return config
        case "__ellipsis__":
            return ...
    return table


def _parse_layer(entry: dict[str, Any], version: int, depth: int) -> Layer:
    if depth > MAX_NESTING:
        raise Refusal(f"the models nest more than {MAX_NESTING} deep")
    kind, config = entry["class_name"], entry["config"]
    if isinstance(config, list):  # a Sequential from before Keras 2.2.3
        config = {"layers": config}
    module = entry.get("module") or "keras"
    calls = entry.get("inbound_nodes") or []
    # An .h5 file names no modules. There, what Keras 3 calls and cannot train is an operation.
    is_bare = version >= 3 and "module" not in entry and calls and "trainable" not in config
    if module.startswith("keras.src.ops") or (is_bare and kind not in MODELS):
        kind = f"ops.{kind}"
    elif not re.match(r"(tf_|tensorflow\..*)?keras(\.|$)", module):
        kind = f"{module}.{kind}"  # the user's own class, whatever it is called
    nested = config["layers"] if kind in (*MODELS, "Pipeline") else []
    return Layer(
        kind,
        entry.get("name") or config.get("name") or kind,
        config,
        calls,
        [_parse_layer(layer, version, depth + 1) for layer in nested],
        version=version,
    )


def _open_hdf5(source: Path | io.BytesIO) -> h5py.File:
    try:
        return h5py.File(source, "r", locking=False)
    except OSError:
        raise Refusal("the weights are damaged or cut short. Copy the file again") from None


def _objects(file: h5py.File) -> dict[str, Any]:
    """Each group and dataset by its path. Links, which may lead to other files, are left out."""
    objects: dict[str, Any] = {}
    file.visititems(objects.__setitem__)
    return objects


def _read(dataset: h5py.Dataset, allowance: Allowance) -> Array:
    if dataset.is_virtual or dataset.external:
        raise Refusal(f"the weights {dataset.name} are in another file, which is not read")
    check_shape(dataset.shape)
    if dataset.dtype.kind not in "fiu":
        raise Refusal(f"the weights {dataset.name} are not plain numbers. Save them as float32")
    if dataset.nbytes > _MAX_COMPRESSION * dataset.id.get_storage_size():
        raise Refusal(f"the weights {dataset.name} claim a shape that the file does not hold")
    allowance.spend(4 * dataset.size)
    return np.asarray(dataset[()], np.float32)


def _assign_by_path(
    layer: Layer,
    path: str,
    datasets: dict[str, Any],
    seen: dict[tuple[str, str], list[Array]],
    allowance: Allowance,
) -> None:
    """`.keras` files name a layer by its class and by how many of that class came before it."""
    while (name := f"{path}vars/{len(layer.weights)}") in datasets:
        layer.weights.append(_read(datasets[name], allowance))
    # A layer that two models share is stored under the first alone.
    first = seen.setdefault((layer.kind, layer.name), layer.weights)
    layer.weights = layer.weights or first
    before: Counter[str] = Counter()
    for inner in layer.layers:
        stem = _snake_case(inner.kind)
        suffix = f"_{before[stem]}" if before[stem] else ""
        before[stem] += 1
        _assign_by_path(inner, f"{path}layers/{stem}{suffix}/", datasets, seen, allowance)


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _weight_names(group: h5py.Group) -> list[str]:
    """HDF5 caps an attribute at 64 KiB, so a long list goes on in `weight_names0`, 1 and so on."""
    parts = [key for key in group.attrs if key.startswith("weight_names")]
    names = [name for key in sorted(parts, key=lambda k: (len(k), k)) for name in group.attrs[key]]
    return [name.decode() if isinstance(name, bytes) else name for name in names]


def _share_out(model: Layer, weights: dict[str, Array]) -> None:
    """`.h5` files keep all of a nested model's weights in one list, the trainable ones first."""
    owners: dict[str, list[Array]] = {}
    for name, array in weights.items():
        owners.setdefault(name.rpartition("/")[0], []).append(array)
    candidates: dict[str, list[list[Array]]] = {}
    for owner, arrays in owners.items():
        for skipped in range(min(owner.count("/"), MAX_NESTING) + 1):
            candidates.setdefault(owner.split("/", skipped)[-1], []).append(arrays)
    by_name = {name: found[0] for name, found in candidates.items() if len(found) == 1}
    layers = [layer for layer in model.walk() if _HAS_WEIGHTS.fullmatch(layer.kind[:99])]
    if len(layers) == len(owners) and not all(layer.name in by_name for layer in layers):
        layers.sort(key=lambda layer: not layer.config.get("trainable", True))
        for layer, arrays in zip(layers, owners.values(), strict=True):
            layer.weights = arrays
    else:
        for layer in layers:
            layer.weights = by_name.get(layer.name, [])
