"""Takes the graph and the variables out of a SavedModel folder, with TensorFlow's parsers alone."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from pvc.errors import Refusal
from pvc.formats.limits import Allowance, check_shape, file_inside
from pvc.formats.savedmodel.converters import ATTRIBUTE_TYPES
from pvc.formats.validate import Attributes, named, parsed_by
from pvc.ir.graph import Array
from pvc.ir.ops.base import require

# Both keep TensorFlow from printing notices as it starts.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
try:
    import tensorflow as tf
    from tensorflow.core.protobuf import saved_model_pb2
except ImportError:
    raise Refusal(
        "reading a SavedModel needs TensorFlow: install pvc with its `keras` extra. "
        "A .keras or .h5 file of the same model needs nothing more"
    ) from None

_DAMAGED_VARIABLES = "its variables are damaged or cut short. Copy the folder again"


@dataclass(frozen=True)
class Variable:
    """The checkpoint's entry of this name."""

    key: str


def serving_graph(folder: Path) -> Any:
    """The MetaGraphDef."""
    saved = saved_model_pb2.SavedModel()
    try:
        saved.ParseFromString(file_inside(folder, "saved_model.pb").read_bytes())
    except DecodeError:
        raise Refusal("saved_model.pb is damaged or cut short. Copy it again") from None
    for graph in saved.meta_graphs:
        if "serve" in graph.meta_info_def.tags:
            return graph
    raise Refusal("it has no graph for serving. Call `model.export('folder')`")


def attributes_of(node: Any, allowance: Allowance) -> Attributes:
    """A NodeDef's attributes. Those that no converter reads, such as shapes, are left out."""
    found: dict[str, Any] = {}
    for name, attribute in node.attr.items():
        match attribute.WhichOneof("value"):
            case "i" | "f" | "b" as kind:
                found[name] = getattr(attribute, kind)
            case "s":
                found[name] = attribute.s.decode(errors="replace")
            case "type":
                with parsed_by("tensorflow", problem=f"TensorFlow has no type {attribute.type}"):
                    found[name] = tf.as_dtype(attribute.type).name
            case "list":
                found[name] = list(attribute.list.i)
            case "tensor":
                found[name] = _array(attribute.tensor, allowance)
    return Attributes(found, ATTRIBUTE_TYPES)


def _array(tensor: Any, allowance: Allowance) -> Array:
    shape = [size.size for size in tensor.tensor_shape.dim]
    check_shape(shape)
    allowance.spend(8 * int(np.prod(shape)))  # one stored value may stand for them all
    with parsed_by("tensorflow", problem="one of its constants is damaged"):
        return _plain(tf.make_ndarray(tensor))


def _plain(array: Array) -> Array:
    array = np.asarray(array)
    return array.astype(np.float32, copy=False) if "float" in array.dtype.name else array


class Checkpoint:
    def __init__(self, folder: Path, allowance: Allowance) -> None:
        self._folder, self._allowance = folder, allowance
        self._reader: Any = None
        self._read: dict[Variable, Array] = {}

    def __getitem__(self, variable: Variable) -> Array:
        if variable not in self._read:
            with parsed_by("tensorflow", problem=_DAMAGED_VARIABLES):
                self._read[variable] = self._array(variable.key)
        return self._read[variable]

    def _array(self, key: str) -> Array:
        if self._reader is None:
            file_inside(self._folder, "variables/variables.index")
            for path in (self._folder / "variables").iterdir():
                file_inside(self._folder, f"variables/{path.name}")
            prefix = self._folder.resolve() / "variables" / "variables"
            self._reader = tf.compat.v1.train.NewCheckpointReader(str(prefix))
            self._shapes = self._reader.get_variable_to_shape_map()
            self._types = self._reader.get_variable_to_dtype_map()
        require(
            named(self._types, key, "variable").is_numeric, f"the variable {key} holds no numbers"
        )
        check_shape(self._shapes[key])
        self._allowance.spend(8 * int(np.prod(self._shapes[key])))
        return _plain(self._reader.get_tensor(key))
