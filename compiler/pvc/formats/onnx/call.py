"""One ONNX node, with the values of its inputs and attributes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import onnx
from onnx import numpy_helper
from pydantic import InstanceOf

from pvc.formats.trace.tracer import Tracer, Value, integers, scalar
from pvc.formats.validate import Attributes, Count, Integer, Positive, parsed_by
from pvc.ir.graph import Array
from pvc.ir.ops.base import require

# These change nothing in float32, or only in a mode or an output that pvc refuses.
_NO_EFFECT = [
    "cubic_coeff_a",
    "exclude_outside",
    "extrapolation_value",
    "momentum",
    "precision",
    "ratio",
    "round_mode",
    "saturate",
    "seed",
    "stash_type",
    "storage_order",
    "num_outputs",
]
_FLAGS = [
    "allowzero",
    "antialias",
    "ceil_mode",
    "channels_last",
    "count_include_pad",
    "exclusive",
    "fmod",
    "keepdims",
    "spatial",
    "noop_with_empty_axes",
    "reverse",
    "select_last_index",
    "training_mode",
    "transA",
    "transB",
]
_WORDS = [
    "approximate",
    "coordinate_transformation_mode",
    "equation",
    "keep_aspect_ratio_policy",
    "mode",
    "nearest_mode",
    "reduction",
]
_ATTRIBUTE_TYPES: dict[str, Any] = {
    **dict.fromkeys(_NO_EFFECT, Any),
    **dict.fromkeys((*_FLAGS, "axis", "start", "end", "p", "opset", "value_int"), Integer),
    **dict.fromkeys(("to", "output_dtype", "block_size", "batch_dims"), Count),
    **dict.fromkeys(("group", "blocksize", "num_groups", "size"), Positive),
    **dict.fromkeys(
        ("alpha", "beta", "gamma", "bias", "epsilon", "min", "max", "value_float"), float
    ),
    **dict.fromkeys(_WORDS, str),
    **dict.fromkeys(("axes", "perm", "pads", "starts", "ends", "split", "shape"), list[Integer]),
    **dict.fromkeys(("steps", "repeats", "sizes", "value_ints"), list[Integer]),
    **dict.fromkeys(("strides", "dilations", "kernel_shape", "output_shape"), list[Positive]),
    **dict.fromkeys(("scales", "value_floats"), list[float]),
    "auto_pad": Literal["", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"],
    **dict.fromkeys(("then_branch", "else_branch"), InstanceOf[onnx.GraphProto]),
    "output_padding": list[Count],
    "value": InstanceOf[np.ndarray] | float,
}


def attributes(values: dict[str, Any]) -> Attributes:
    return Attributes(values, _ATTRIBUTE_TYPES)


@dataclass(frozen=True)
class Call:
    inputs: Sequence[Value | None]  # None for an optional one that is left out
    attributes: Attributes
    opset: int
    outputs: int = 1
    batch: int = 1  # that the model was exported with, where pvc has cut it to 1

    def __getitem__(self, index: int) -> Value:
        value = self.optional(index)
        require(value is not None, f"its input {index} is missing")
        assert value is not None
        return value

    def values(self, count: int | None = None) -> list[Value]:
        require(count in (None, len(self.inputs)), f"it has {len(self.inputs)} inputs")
        return [self[index] for index in range(len(self.inputs))]

    def optional(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def integers(self, name: str, index: int, default: Sequence[int] = ()) -> list[int]:
        """A list that is an attribute in old opsets, and an input in new ones."""
        value = self.get(name, self.optional(index))
        return list(default) if value is None else integers(value, name)

    def number(self, name: str, index: int, default: float) -> float:
        value = self.optional(index)
        return scalar(np.asarray(self.get(name, default)) if value is None else value, name)


Converter = Callable[[Tracer, Call], Any]
"""It gives a value, or a list with one for each output."""


def array_of(tensor: onnx.TensorProto) -> Array:
    """Floats of every width become float32."""
    with parsed_by("onnx", problem=f"the tensor {tensor.name!r} is damaged or cut short"):
        array = numpy_helper.to_array(tensor)
    require(array.dtype.kind not in "OSUc", f"the tensor {tensor.name!r} holds no real numbers")
    return array.astype(np.float32, copy=False) if "float" in array.dtype.name else array


def dtype_of(number: int) -> np.dtype[Any]:
    with parsed_by("onnx", problem=f"ONNX has no type {number}"):
        return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(number))


def plain_attributes(node: onnx.NodeProto) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, onnx.TensorProto):
            return array_of(value)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    with parsed_by("onnx", problem="one of its attributes is damaged"):
        return {a.name: plain(onnx.helper.get_attribute_value(a)) for a in node.attribute}


def attributes_of(node: onnx.NodeProto) -> Attributes:
    found = attributes(plain_attributes(node))
    require(not found.unknown(), f"pvc does not know its attribute {found.unknown()}")
    return found
