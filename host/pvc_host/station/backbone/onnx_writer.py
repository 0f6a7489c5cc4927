"""Writes an ONNX graph that takes one RGB image, as bytes, and gives its features."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Weights = Callable[[str], NDArray[np.float32]]
"""Gives the tensor of a name in a safetensors file."""


class OnnxWriter:
    def __init__(self, side: int) -> None:
        self.side = side
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *inputs: str | NDArray[Any] | np.generic, **more: Any) -> str:
        """Append a node, and return the name of its output. An array becomes a constant."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **more))
        return output

    def reshape(self, x: str, *shape: int) -> str:
        return self.add("Reshape", x, np.array(shape, np.int64))

    def pixels(self, mean: Sequence[float], deviation: Sequence[float]) -> str:
        """The input, normalised and channels last."""
        x = self.add("Cast", "image", to=TensorProto.FLOAT)
        x = self.add("Sub", x, 255 * np.array(mean, np.float32))
        return self.add("Div", x, 255 * np.array(deviation, np.float32))

    def finish(self, features: str) -> onnx.ModelProto:
        shape = [1, self.side, self.side, 3]
        output = self.reshape(features, 1, -1)
        graph = helper.make_graph(
            self._nodes,
            "backbone",
            [helper.make_tensor_value_info("image", TensorProto.UINT8, shape)],
            [helper.make_tensor_value_info(output, TensorProto.FLOAT, [1, None])],
            self._constants,
        )
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)

    def _constant(self, value: NDArray[Any] | np.generic) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name
