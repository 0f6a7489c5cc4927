"""One ONNX node, with the values of its inputs and attributes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from pvc.formats.trace.tracer import Tracer, Value, integers, scalar
from pvc.ir.graph import Array
from pvc.ops.base import require


@dataclass(frozen=True)
class Call:
    inputs: Sequence[Value | None]  # None for an optional one that is left out
    attributes: Mapping[str, Any]
    opset: int
    outputs: int = 1
    batch: int = 1  # that the model was exported with, where pvc has cut it to 1

    def __getitem__(self, index: int) -> Value:
        value = self.optional(index)
        require(value is not None, f"its input {index} is missing")
        assert value is not None
        return value

    @property
    def values(self) -> list[Value]:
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
        return float(self.get(name, default)) if value is None else scalar(value, name)


Kernel = Callable[[Tracer, Call], Any]
"""It gives a value, or a list with one for each output."""


def array_of(tensor: onnx.TensorProto) -> Array:
    """Floats of every width become float32."""
    array = numpy_helper.to_array(tensor)
    require(array.dtype.kind not in "OSUc", f"the tensor {tensor.name!r} holds no real numbers")
    return array.astype(np.float32, copy=False) if "float" in array.dtype.name else array


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, onnx.TensorProto):
            return array_of(value)
        return value.decode() if isinstance(value, bytes) else value

    return {item.name: plain(onnx.helper.get_attribute_value(item)) for item in node.attribute}
