"""Takes the layers and their weights out of a `.keras` or `.h5` file."""

from __future__ import annotations

import io
import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from pvc.errors import Refusal
from pvc.formats.identify import DAMAGED_ARCHIVE
from pvc.formats.keras.config import CONFIG_TYPES, TRAINING_SUFFIXES
from pvc.formats.keras.keras1 import upgraded
from pvc.formats.limits import MAX_LAYERS, MAX_NESTING, Allowance, check_shape, file_inside
from pvc.formats.validate import Attributes, Count, checked, named, parsed_by
from pvc.ir.graph import Array
from pvc.ir.ops.base import require

MODELS = ("Sequential", "Functional", "Model")
WRAPPERS = ("QuantizeWrapper", "QuantizeWrapperV2", "PruneLowMagnitude", "QuantizeLayer")
# A wrapper's own variables, and the order in which the layer inside has its weights.
_WRAPPER_VARIABLES = re.compile(r".*_(min|max|step)|mask|threshold")
_WEIGHT_ORDER = ("depthwise_kernel", "pointwise_kernel", "kernel", "bias", "gamma", "beta")
_ATTENTION_PARTS = ("query", "key", "value", "output")
_MAX_CONFIG_BYTES = 64 * 2**20
_MAX_JSON_DEPTH = 5 * MAX_NESTING
_MAX_COMPRESSION = 1000
_DAMAGED_WEIGHTS = "the weights are damaged or cut short. Copy the file again"
_HAS_WEIGHTS = re.compile(
    r".*Conv(olution)?\dD.*|(Einsum)?Dense|PReLU|MultiHeadAttention|.*Normalization(V1)?"
)
# What Keras's releases have called a model's list of layers, with Windows's separator too.
_LAYER_LIST = re.compile(r"(_functional/)?_operations|_layer_checkpoint_dependencies|\b_layers")


@dataclass
class KerasLayer:
    """A layer, a `keras.ops` operation or a model, as its file describes it."""

    kind: str
    name: str
    config: Attributes
    calls: list[Any]
    layers: list[KerasLayer]
    weights: list[Array] = field(default_factory=list)
    release: str = "3"  # of the Keras that wrote it
    input_shape: list[int | None] | None = None  # where the file records it
    variables: dict[str, Array] = field(default_factory=dict)  # a wrapper's own, by name

    @property
    def version(self) -> int:
        return int(self.release[0])

    def unknown_settings(self) -> list[str]:
        return [key for key in self.config.unknown() if not key.endswith(TRAINING_SUFFIXES)]

    def walk(self) -> Iterator[KerasLayer]:
        yield self
        for layer in self.layers:
            yield from layer.walk()


def has_weights(layer: KerasLayer) -> bool:
    return bool(_HAS_WEIGHTS.fullmatch(layer.kind[:99]))


def open_keras(path: Path) -> KerasLayer:
    config = _member(path, "config.json", _MAX_CONFIG_BYTES)
    metadata = _json(_member(path, "metadata.json", _MAX_CONFIG_BYTES))
    model = _parse_model(config, metadata.get("keras_version"))
    with _open_hdf5(io.BytesIO(_member(path, "model.weights.h5", 2**31))) as file:
        datasets = {
            _LAYER_LIST.sub("layers", name.replace("\\", "/")): dataset
            for name, dataset in _objects(file).items()
        }
        _assign_by_path(model, "", datasets, {}, Allowance())
    return model


def open_h5(path: Path) -> KerasLayer:
    with _open_hdf5(path) as file:
        if "model_config" not in file.attrs:
            raise Refusal(
                "this file holds weights but no network, as `save_weights` leaves it. "
                "Build the model, load them, and call `model.save('model.keras')`"
            )
        require(
            _text(file.attrs.get("backend", ""), "backend") != "theano",
            "it was trained on Theano, whose convolutions are mirrored. Save it from TensorFlow",
        )
        model = _parse_model(file.attrs["model_config"], file.attrs.get("keras_version", "2"))
        objects = _objects(file)
        allowance = Allowance()
        for layer in model.layers:
            folder = f"model_weights/{layer.name}"
            weights = {
                name: _read(named(objects, f"{folder}/{name}", "weights"), allowance)
                for name in (_weight_names(objects[folder]) if folder in objects else [])
            }
            if layer.kind in MODELS:
                _share_out(layer, weights)
            elif layer.kind in WRAPPERS:
                _unwrap(layer, weights)
            else:
                layer.weights = list(weights.values())
    return model


def _member(path: Path, name: str, limit: int) -> bytes:
    if path.is_dir():
        _check_size(name, file_inside(path, name).stat().st_size, limit)
        return (path / name).read_bytes()
    with parsed_by("zipfile", problem=DAMAGED_ARCHIVE), zipfile.ZipFile(path) as archive:
        if name not in archive.namelist():
            raise Refusal(f"the archive has no {name}. Save the model with `model.save`")
        size = archive.getinfo(name).file_size
        _check_size(name, size, min(limit, _MAX_COMPRESSION * path.stat().st_size // 10))
        with archive.open(name) as member:
            return member.read(size)


def _check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise Refusal(f"its {name} has {size:,} bytes, and the limit is {limit:,}")


def _text(value: object, what: str) -> str:
    return str(checked(value, str, what))


def _json(text: object) -> dict[str, Any]:
    with parsed_by("json", problem="its description of the model is damaged or cut short"):
        tree = json.loads(_text(text, "description"), object_hook=_plain)
    level = [tree]
    for _ in range(_MAX_JSON_DEPTH):
        nodes = (node for node in level if isinstance(node, dict | list))
        level = [x for node in nodes for x in (node.values() if isinstance(node, dict) else node)]
    require(not level, f"the models nest more than {MAX_NESTING} deep")
    return dict(checked(tree, dict[str, Any], "description"))


def _parse_model(text: object, release: object) -> KerasLayer:
    entry, number = _json(text), _text(release, "keras_version")
    require(re.match("[1-9]", number), f"it is from Keras {number[:20]!r}, and pvc reads 1 to 3")
    match entry:
        case {"config": dict(config), "build_config": {"input_shape": list(shape)}}:
            config.setdefault("build_input_shape", shape)
    model = _parse_layer(entry, number, 0)
    if model.kind not in MODELS:
        raise Refusal(
            f"the model is a Python class ({model.kind}), whose code is not in the file. "
            "Call `model.export('folder')`, and give pvc that folder"
        )
    if sum(1 for _ in model.walk()) > MAX_LAYERS:
        raise Refusal(f"the model has more than {MAX_LAYERS:,} layers")
    return model


def _plain(table: dict[str, Any]) -> Any:
    """The value that Keras wrote as a tagged table, since JSON has no such type."""
    match table:
        case {"class_name": "__tuple__" | "TensorShape", "items": items}:
            return items
        case {"class_name": "__tuple__" | "__numpy__" | "__tensor__", "config": {"value": value}}:
            return value
        case {"class_name": "__tuple__" | "TensorShape" | "__slice__", "config": config}:
            return config
        case {"class_name": "__ellipsis__"}:
            return ...
    return table


_ENTRY_TYPES = {
    "class_name": str,
    "config": dict[str, Any] | list[Any],
    "inbound_nodes": list[Any] | None,
    "module": str | None,
    "name": str | None,
}


def _parse_layer(table: object, release: str, depth: int) -> KerasLayer:
    if depth > MAX_NESTING:
        raise Refusal(f"the models nest more than {MAX_NESTING} deep")
    entry = Attributes(checked(table, dict[str, Any], "layer"), _ENTRY_TYPES)
    kind, config = entry["class_name"], entry["config"]
    if isinstance(config, list):  # a Sequential from before Keras 2.2.3
        config = {"layers": config}
    if release < "2":
        kind, config = upgraded(kind, config)
    # Keras gives the user's own classes no module. An .h5 file may leave the key out for all.
    module = entry.get("module", "keras") or "__main__"
    calls = entry.get("inbound_nodes") or []
    # There, what Keras 3 calls and cannot train is an operation.
    is_bare = release >= "3" and "module" not in entry.values and "trainable" not in config
    if module.startswith("keras.src.ops") or (is_bare and calls and kind not in MODELS):
        kind = f"ops.{kind}"
    elif not is_keras_module(module):
        kind = f"{module}.{kind}"  # the user's own class, whatever it is called
    nested = []
    if kind in (*MODELS, "Pipeline"):
        nested = checked(config.get("layers"), list[Any], "list of layers")
    elif kind in WRAPPERS and kind != "QuantizeLayer":
        nested = [config.get("layer")]
    return KerasLayer(
        kind,
        _text(entry.get("name") or config.get("name") or kind, "name"),
        Attributes(config, CONFIG_TYPES),
        calls,
        [_parse_layer(layer, release, depth + 1) for layer in nested],
        release=release,
        input_shape=_recorded_shape(entry.values),
    )


def _recorded_shape(entry: Mapping[str, Any]) -> list[int | None] | None:
    match entry:
        case {"build_config": {"input_shape": [None | int(), *_] as shape}} | {
            "inbound_nodes": [{"args": [{"config": {"shape": shape}}]}]
        }:
            return list(checked(shape, list[Count | None], "input shape"))
    return None


def is_keras_module(module: object) -> bool:
    return bool(
        re.match(r"(tf_|tensorflow(_model_optimization)?\..*)?keras(\.|$)", str(module)[:200])
    )


@contextmanager
def _open_hdf5(source: Path | io.BytesIO) -> Iterator[h5py.File]:
    with (
        parsed_by("h5py", "_collections_abc", "collections", problem=_DAMAGED_WEIGHTS),
        h5py.File(source, "r", locking=False) as file,
    ):
        yield file


def _objects(file: h5py.File) -> dict[str, Any]:
    """Each group and dataset by its path. Links, which may lead to other files, are left out."""
    objects: dict[str, Any] = {}
    file.visititems(objects.__setitem__)
    require(all(isinstance(name, str) for name in objects), _DAMAGED_WEIGHTS)
    return objects


def _read(dataset: h5py.Dataset, allowance: Allowance) -> Array:
    require(isinstance(dataset, h5py.Dataset) and dataset.shape is not None, _DAMAGED_WEIGHTS)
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
    layer: KerasLayer,
    path: str,
    datasets: dict[str, Any],
    seen: dict[tuple[str, str], list[Array]],
    allowance: Allowance,
) -> None:
    """`.keras` files name a layer by its class and by how many of that class came before it."""
    while (name := f"{path}vars/{len(layer.weights)}") in datasets:
        layer.weights.append(_read(datasets[name], allowance))
    for part in _ATTENTION_PARTS if layer.kind == "MultiHeadAttention" else ():
        for name in (f"{path}{lead}{part}_dense/vars/{n}" for lead in ("", "_") for n in (0, 1)):
            layer.weights += [_read(datasets[name], allowance)] if name in datasets else []
    if layer.kind in WRAPPERS:
        _assign_in_wrapper(layer, path, datasets, allowance)
        return
    # A layer that two models share is stored under the first alone.
    first = seen.setdefault((layer.kind, layer.name), layer.weights)
    layer.weights = layer.weights or first
    before: Counter[str] = Counter()
    for inner in layer.layers:
        stem = _snake_case(inner.kind)
        suffix = f"_{before[stem]}" if before[stem] else ""
        before[stem] += 1
        _assign_by_path(inner, f"{path}layers/{stem}{suffix}/", datasets, seen, allowance)


def _assign_in_wrapper(
    wrapper: KerasLayer, path: str, datasets: dict[str, Any], allowance: Allowance
) -> None:
    """Here variables have no names. A wrapper's own come last, in the order that it made them."""
    names = ["input_min", "input_max", "optimizer_step"]
    for inner in wrapper.layers:
        _assign_by_path(inner, f"{path}layer/", datasets, {}, allowance)
        names = _range_names(wrapper, inner) if "Quantize" in wrapper.kind else []
        if not any(array.ndim > 1 for array in inner.weights):  # the wrapper has taken them over
            inner.weights[:0] = wrapper.weights[: sum("kernel_min" in name for name in names)]
    own = wrapper.weights[len(wrapper.weights) - len(names) :]
    wrapper.variables = dict(zip(names, own, strict=False))


def _range_names(wrapper: KerasLayer, inner: KerasLayer) -> list[str]:
    table = checked(wrapper.config.values.get("quantize_config"), dict[str, Any], "quantize_config")
    config = checked(table.get("config"), dict[str, Any], "quantize_config")
    names = list(checked(config.get("weight_attrs", []), list[str], "list of weights"))
    match inner.config.values.get("activation"):
        case {"config": {"activation": str(activation)}}:
            names += ["pre_activation"] * (activation in ("softmax", "sigmoid", "tanh", "gelu"))
            names += ["post_activation"] * (activation in ("linear", "relu", "swish", "gelu"))
    is_output = "Output" in str(table.get("class_name"))
    names += ["output"] * bool(config.get("quantize_output", is_output))
    return [f"{name}_{end}" for name in names for end in ("min", "max")]


def _unwrap(wrapper: KerasLayer, weights: dict[str, Array]) -> None:
    """Parts the wrapper's own variables from the weights of the layer inside."""
    short = {name.rpartition("/")[2].partition(":")[0]: array for name, array in weights.items()}
    wrapper.variables = {k: v for k, v in short.items() if _WRAPPER_VARIABLES.fullmatch(k[:99])}
    names = dict.fromkeys([*(name for name in _WEIGHT_ORDER if name in short), *short])
    for inner in wrapper.layers:
        inner.weights = [short[name] for name in names if name not in wrapper.variables]


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _weight_names(group: h5py.Group) -> list[str]:
    """HDF5 caps an attribute at 64 KiB, so a long list goes on in `weight_names0`, 1 and so on."""
    parts = [key for key in group.attrs if str(key).startswith("weight_names")]
    names = [
        name
        for key in sorted(parts, key=lambda k: (len(k), k))
        for name in np.ravel(group.attrs[key])
    ]
    return [_text(name, "weight name") for name in names]


def _share_out(model: KerasLayer, weights: dict[str, Array]) -> None:
    """`.h5` files keep all of a nested model's weights in one list, the trainable ones first."""
    wrapped: set[int] = set()
    for layer in model.walk():
        if layer.kind in WRAPPERS or layer.kind == "MultiHeadAttention":
            names = {inner.name for inner in layer.walk()}
            own = {n: weights.pop(n) for n in list(weights) if not names.isdisjoint(n.split("/"))}
            layer.weights = list(own.values())
            _unwrap(layer, own)
            wrapped.update(map(id, layer.walk()))
    owners: dict[str, list[Array]] = {}
    for name, array in weights.items():
        owners.setdefault(name.rpartition("/")[0], []).append(array)
    candidates: dict[str, list[list[Array]]] = {}
    for owner, arrays in owners.items():
        for skipped in range(min(owner.count("/"), MAX_NESTING) + 1):
            candidates.setdefault(owner.split("/", skipped)[-1], []).append(arrays)
    by_name = {name: found[0] for name, found in candidates.items() if len(found) == 1}
    layers = [layer for layer in model.walk() if has_weights(layer) and id(layer) not in wrapped]
    if len(layers) == len(owners) and not all(layer.name in by_name for layer in layers):
        layers.sort(key=lambda layer: not layer.config.get("trainable", True))
        for layer, arrays in zip(layers, owners.values(), strict=True):
            layer.weights = arrays
    else:
        for layer in layers:
            layer.weights = by_name.get(layer.name, [])
